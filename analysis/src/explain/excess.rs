//! Where one set of activities took longer than another: the call tree of the difference.

use std::collections::BTreeMap;

use super::activity::Activity;
use super::classify::ActivityClass;
use super::thresholds::{JITTER, MOST_OF_EXCESS, NOISE_PERIODS, SOME_OF_EXCESS};
use crate::call_stack::Step;

/// Time beyond the usual in one class, at the most specific path that accounts for it.
#[derive(Clone, Debug)]
pub(super) struct Excess {
    pub(super) class: ActivityClass,
    pub(super) path: Vec<Step>,
    pub(super) ns: f64,
    /// The time that is usually spent at that path.
    pub(super) usual_ns: f64,
}

impl Excess {
    pub(super) fn includes(&self, class: ActivityClass, path: &[Step]) -> bool {
        self.class == class && path.starts_with(&self.path)
    }
}

#[derive(Default)]
struct ExcessNode {
    now: f64,
    usual: f64,
    excess: f64,
    /// Whether any of its time is known from samples, and so only roughly.
    is_sampled: bool,
    children: BTreeMap<Step, usize>,
}

/// The paths of one class. The root is first, and a child comes after its parent.
struct ExcessTree(Vec<ExcessNode>);

impl ExcessTree {
    fn add_now(&mut self, activity: &Activity) {
        let mut node = 0;
        for depth in 0..=activity.path.len() {
            self.0[node].now += activity.ns;
            self.0[node].is_sampled |= activity.is_sample();
            if let Some(step) = activity.path.get(depth) {
                let fresh = self.0.len();
                node = *self.0[node].children.entry(*step).or_insert(fresh);
                if node == fresh {
                    self.0.push(ExcessNode::default());
                }
            }
        }
    }

    /// Paths that the slow frame lacks get no nodes, since they cannot be in excess.
    fn add_usual(&mut self, path: &[Step], ns: f64) {
        let (mut node, mut steps) = (Some(0), path.iter());
        while let Some(index) = node {
            self.0[index].usual += ns;
            node = steps
                .next()
                .and_then(|step| self.0[index].children.get(step).copied());
        }
    }

    /// A node's excess is its own or, where new work replaced old, that of its children.
    fn measure(&mut self, sampling_period: f64) {
        for index in (0..self.0.len()).rev() {
            let node = &self.0[index];
            // One sample alone is chance, and the usual count varies by about its square root.
            let period = if node.is_sampled {
                sampling_period
            } else {
                0.0
            };
            let noise = (JITTER as f64).max(NOISE_PERIODS * period + (node.usual * period).sqrt());
            let own = Some(node.now - node.usual).filter(|own| *own > noise);
            let below: f64 = node.children.values().map(|it| self.0[*it].excess).sum();
            self.0[index].excess = own.unwrap_or(0.0).max(below);
        }
    }

    /// Goes down from the root for as long as a few callees account for their caller's excess.
    fn collect(&self, class: ActivityClass, total: f64, out: &mut Vec<Excess>) {
        let mut open = vec![(0, Vec::new(), total)];
        while let Some((index, path, ns)) = open.pop() {
            let node: &ExcessNode = &self.0[index];
            // What new code of the game calls in turn belongs to it. Only code that typical frames
            // run too, such as the main loop, has several causes in it.
            let is_new_work =
                node.usual < JITTER as f64 / 3.0 && path.iter().any(|it: &Step| it.is_game_code());
            let least = if is_new_work {
                MOST_OF_EXCESS
            } else {
                SOME_OF_EXCESS
            } * node.excess;
            let children = node
                .children
                .iter()
                .map(|(step, it)| (*step, *it, self.0[*it].excess));
            let large = Vec::from_iter(children.filter(|(.., it)| *it > 0.0 && *it >= least));
            let explained: f64 = large.iter().map(|(.., it)| it).sum();
            // Above the game's code there is nothing to name, so any large callee is better.
            let needed = if path.iter().any(|it| it.is_game_code()) {
                MOST_OF_EXCESS
            } else {
                0.5
            };
            if explained > 0.0 && explained >= needed * node.excess {
                let shared = explained.max(MOST_OF_EXCESS * node.excess);
                for (step, child, share) in large {
                    open.push((child, [&path[..], &[step]].concat(), ns * share / shared));
                }
            } else if ns > 0.0 {
                let usual_ns = node.usual;
                out.push(Excess {
                    class,
                    path,
                    ns,
                    usual_ns,
                });
            }
        }
    }
}

/// Compares activities with `usual` ones, each of which counts `usual_weight` times.
pub(super) fn compare(
    now: &[Activity],
    usual: &[Activity],
    usual_weight: f64,
    sampling_period: u64,
) -> Vec<Excess> {
    // With each tree, the usual time that has no stack.
    let mut trees: BTreeMap<ActivityClass, (ExcessTree, f64)> = BTreeMap::new();
    for activity in now {
        let fresh = || (ExcessTree(vec![ExcessNode::default()]), 0.0);
        let (tree, unplaced) = trees.entry(activity.class).or_insert_with(fresh);
        tree.add_now(activity);
        if activity.path.is_empty() {
            *unplaced -= activity.ns;
        }
    }
    for activity in usual {
        if let Some((tree, unplaced)) = trees.get_mut(&activity.class) {
            tree.add_usual(&activity.path, activity.ns * usual_weight);
            if activity.path.is_empty() {
                *unplaced += activity.ns * usual_weight;
            }
        }
    }
    let mut found = Vec::new();
    for (class, (mut tree, unplaced)) in trees {
        tree.measure(sampling_period as f64);
        // Short waits often have no stack. Those of typical frames may have been at any path.
        let root = &tree.0[0];
        let total = (root.excess - unplaced.max(0.0)).max((root.now - root.usual).min(root.excess));
        tree.collect(class, total, &mut found);
    }
    found
}

/// Divides activities as a whole, by class and by the few paths that have most of each.
pub(super) fn whole(activities: &[Activity]) -> Vec<Excess> {
    let mut parts: BTreeMap<(ActivityClass, &[Step]), f64> = BTreeMap::new();
    for activity in activities {
        // Calls into libraries, and places within a function that has no name, are no parts.
        let is_telling = |step: &Step| match *step {
            Step::Function(..) => step.is_game_code(),
            Step::Address(..) => false,
            Step::Scope(_) | Step::VulkanCall(_) | Step::Process(_) => true,
        };
        let depth = activity
            .path
            .iter()
            .rposition(is_telling)
            .map_or(0, |it| it + 1);
        *parts
            .entry((activity.class, &activity.path[..depth]))
            .or_default() += activity.ns;
    }
    let excess = |((class, path), ns): ((ActivityClass, &[Step]), f64)| Excess {
        class,
        path: path.to_vec(),
        ns,
        usual_ns: 0.0,
    };
    parts.into_iter().map(excess).collect()
}
