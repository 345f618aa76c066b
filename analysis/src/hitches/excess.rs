//! What a thread did beyond what it does in every frame.

use std::collections::BTreeMap;

use super::activity::{Activity, Class};
use super::code::Step;

/// A step that explains this much of its caller's excess is the more specific cause.
const MOST: f64 = 0.7;
/// A step that explains less than this is no cause of its own.
const SOME: f64 = 0.2;
/// Smaller differences are the jitter of any frame.
const JITTER_NS: f64 = 300_000.0;

/// Time beyond the usual in one class, at the most specific path that accounts for it.
#[derive(Debug)]
pub(super) struct Finding {
    pub(super) class: Class,
    pub(super) path: Vec<Step>,
    /// How many steps of the path typical frames take too.
    pub(super) routine: usize,
    pub(super) excess: f64,
}

#[derive(Default)]
struct Node {
    now: f64,
    usual: f64,
    excess: f64,
    children: BTreeMap<Step, usize>,
}

/// The paths of one class. A child comes after its parent.
struct Tree(Vec<Node>);

impl Tree {
    fn add(&mut self, path: &[Step], now: f64, usual: f64) {
        let mut node = 0;
        for depth in 0..=path.len() {
            self.0[node].now += now;
            self.0[node].usual += usual;
            if let Some(step) = path.get(depth) {
                let fresh = self.0.len();
                node = *self.0[node].children.entry(*step).or_insert(fresh);
                if node == fresh {
                    self.0.push(Node::default());
                }
            }
        }
    }

    /// A node's excess is its own or, where new work replaced old, that of its children.
    fn measure(&mut self, period: f64) {
        for index in (0..self.0.len()).rev() {
            let node = &self.0[index];
            // Sample counts vary by their square root, and one sample alone is chance.
            let noise = JITTER_NS.max(1.5 * period + 2.0 * (node.usual * period).sqrt());
            let own = Some(node.now - node.usual).filter(|own| *own > noise);
            let below: f64 = node
                .children
                .values()
                .map(|child| self.0[*child].excess)
                .sum();
            // Waits past the budget for stacks have no path, and may have been at any of them.
            let placed: f64 = node
                .children
                .values()
                .map(|child| self.0[*child].usual)
                .sum();
            let below = if index == 0 {
                below - (node.usual - placed)
            } else {
                below
            };
            self.0[index].excess = own.unwrap_or(0.0).max(below);
        }
    }

    fn findings(&self, class: Class, out: &mut Vec<Finding>) {
        let mut open = vec![(0, Vec::new(), 0, self.0[0].excess)];
        while let Some((index, path, routine, excess)) = open.pop() {
            let node: &Node = &self.0[index];
            let is_routine = node.usual > JITTER_NS / 3.0;
            let children = node
                .children
                .iter()
                .map(|(step, child)| (*step, *child, self.0[*child].excess));
            let mut large =
                Vec::from_iter(children.filter(|(.., it)| *it > 0.0 && *it >= SOME * node.excess));
            // What new code calls in turn belongs to it; only routine code has several causes in it.
            if !is_routine && index != 0 && class == Class::Running {
                large.retain(|(.., it)| *it >= MOST * node.excess);
            }
            let explained: f64 = large.iter().map(|(.., it)| it).sum();
            if explained > 0.0 && explained >= MOST * node.excess {
                let routine = if is_routine { path.len() } else { routine };
                for (step, child, share) in large {
                    open.push((
                        child,
                        [&path[..], &[step]].concat(),
                        routine,
                        excess * share / explained,
                    ));
                }
            } else if excess > 0.0 {
                out.push(Finding {
                    class,
                    path,
                    routine,
                    excess,
                });
            }
        }
    }
}

/// Compares activities with `usual` ones, each of which counts `usual_weight` times. `period` is
/// the time that one sample stands for.
pub(super) fn findings(
    now: &[Activity],
    usual: &[Activity],
    usual_weight: f64,
    period: u64,
) -> Vec<Finding> {
    let mut trees: BTreeMap<Class, Tree> = BTreeMap::new();
    for activity in now {
        let tree = trees
            .entry(activity.class)
            .or_insert_with(|| Tree(vec![Node::default()]));
        tree.add(&activity.path, activity.ns as f64, 0.0);
    }
    for activity in usual {
        if let Some(tree) = trees.get_mut(&activity.class) {
            tree.add(&activity.path, 0.0, activity.ns as f64 * usual_weight);
        }
    }
    let mut found = Vec::new();
    for (class, mut tree) in trees {
        let is_sampled = matches!(
            class,
            Class::Running | Class::Unsampled | Class::PageFault | Class::DriverCompile
        );
        tree.measure(if is_sampled { period as f64 } else { 0.0 });
        tree.findings(class, &mut found);
    }
    found
}
