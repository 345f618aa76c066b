//! Describes the code of a stripped game by what can be known without its symbols: the library
//! functions that it calls, and the text that it refers to.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use orbit_capture::{Capture, FunctionClues};
use orbit_symbols::short_name;
use rustc_hash::{FxHashMap, FxHashSet};

use super::activity::{Activity, heaviest, total_ns};
use super::thresholds::{CLUE_SHARE, FEWEST_TRUNK_SAMPLES, NEARBY_CODE};
use crate::call_stack::{CallStack, Step};
use crate::code::CodeOrigin;

const MOST_CALLS: usize = 2;
const MOST_TEXTS: usize = 3;
const LONGEST_TEXT: usize = 48;

/// The functions that are most of a thread's work in typical frames, such as its main loop. Without
/// a name, blaming one of them says nothing.
pub(super) fn trunk(usual: &[Activity]) -> FxHashSet<Step> {
    let mut of_threads: FxHashMap<u32, usize> = FxHashMap::default();
    let mut of_steps: FxHashMap<(u32, Step), usize> = FxHashMap::default();
    for sample in usual.iter().filter(|it| it.is_sample()) {
        *of_threads.entry(sample.tid).or_default() += 1;
        for step in FxHashSet::from_iter(sample.path.iter().filter(|it| it.is_game_code())) {
            *of_steps.entry((sample.tid, *step)).or_default() += 1;
        }
    }
    let is_most = |(tid, _): &(u32, Step), count: usize| {
        count >= FEWEST_TRUNK_SAMPLES && 2 * count > of_threads[tid]
    };
    let steps = of_steps
        .into_iter()
        .filter(|(key, count)| is_most(key, *count));
    steps.map(|((_, step), _)| step).collect()
}

/// What is known about unnamed code.
#[derive(Default)]
pub(super) struct CodeClues {
    pub(super) calls: Vec<String>,
    /// The most telling first.
    pub(super) texts: Vec<String>,
}

impl CodeClues {
    /// From stacks with their weights.
    pub(super) fn of(
        capture: &Capture,
        stacks: &[(&CallStack, f64)],
        routine: &FxHashSet<Step>,
        trunk: &FxHashSet<Step>,
    ) -> Self {
        let total: f64 = stacks.iter().map(|(_, weight)| weight).sum();
        let mut functions = SampledFunction::all(capture, stacks);
        functions.retain(|it| it.weight() >= CLUE_SHARE * total);
        let (of_trunk, mut others): (Vec<_>, Vec<_>) = functions
            .into_iter()
            .partition(|it| trunk.contains(&it.step));
        others.sort_by_key(|it| {
            let is_major = it.weight() >= total / 2.0;
            (routine.contains(&it.step), !is_major, Reverse(it.depth))
        });
        let mut texts = Vec::from_iter(others.iter().map(|it| it.texts(u64::MAX)));
        // Compilers inline much of a game into its main loop, whose texts are therefore about all
        // sorts of things. Only those beside the instructions that were sampled are about this.
        let innermost = of_trunk.iter().max_by_key(|it| it.depth);
        if let Some(trunk) = innermost.filter(|it| it.weight_near_hottest() >= total / 2.0)
            && others.iter().all(|it| it.weight() < total / 2.0)
            && texts.iter().all(Vec::is_empty)
        {
            texts.push(trunk.texts(NEARBY_CODE));
        }

        // Calls that are too quick to be sampled still say what a function is about.
        let in_code = others.iter().take(2).flat_map(|it| &it.clues.calls);
        let in_code = in_code.filter(|it| is_telling_call(it) && !is_commonplace(it));
        let calls = sampled_calls(capture, stacks, total).chain(in_code.cloned());
        Self {
            calls: distinct(calls.map(|it| short_name(&it).into_owned()), MOST_CALLS),
            texts: distinct(in_turns(texts), MOST_TEXTS),
        }
    }
}

/// An unnamed function of the game in some stacks.
struct SampledFunction<'a> {
    step: Step,
    clues: &'a FunctionClues,
    depth: usize,
    /// The weight of the stacks that stand at each of its addresses.
    addresses: BTreeMap<u64, f64>,
}

impl<'a> SampledFunction<'a> {
    /// Those that have clues.
    fn all(capture: &'a Capture, stacks: &[(&CallStack, f64)]) -> Vec<Self> {
        let mut functions = BTreeMap::new();
        for (stack, weight) in stacks {
            // A recursive function counts once.
            let mut seen = FxHashSet::default();
            for location in capture.stack(stack.id) {
                let Some(id) = capture.source_frames(location).last().map(|it| it.function) else {
                    continue;
                };
                let step = Step::Function(id, CodeOrigin::Game);
                if let Some(clues) = capture.function_clues(id).filter(|_| seen.insert(id))
                    && let Some(depth) = stack.steps.iter().position(|it| *it == step)
                {
                    let function = functions.entry(id).or_insert_with(|| Self {
                        step,
                        clues,
                        depth,
                        addresses: BTreeMap::new(),
                    });
                    let address = capture.location(location).address;
                    *function.addresses.entry(address).or_default() += weight;
                }
            }
        }
        functions.into_values().collect()
    }

    fn weight(&self) -> f64 {
        self.addresses.values().sum()
    }

    fn hottest(&self) -> u64 {
        heaviest(
            self.addresses
                .iter()
                .map(|(address, weight)| (*address, *weight)),
        )
        .unwrap_or(0)
    }

    fn weight_near_hottest(&self) -> f64 {
        let hottest = self.hottest();
        let near = (self.addresses.iter()).filter(|it| it.0.abs_diff(hottest) <= NEARBY_CODE);
        near.map(|(_, weight)| weight).sum()
    }

    /// The texts that it refers to within `reach` of its hottest address, the most telling first.
    fn texts(&self, reach: u64) -> Vec<(TextSort, String)> {
        let hottest = self.hottest();
        let distances = self.clues.addresses.iter().map(|it| it.abs_diff(hottest));
        let near = (self.clues.texts.iter().zip(distances)).filter(|(_, it)| *it <= reach);
        let mut texts = Vec::from_iter(near.filter_map(|(text, it)| Some((sort_of(text)?, it))));
        texts.sort_by_key(|((sort, _), distance)| (*sort, *distance));
        texts.into_iter().map(|(text, _)| text).collect()
    }
}

/// The library functions that the game's innermost code was calling, the most sampled first.
fn sampled_calls(
    capture: &Capture,
    stacks: &[(&CallStack, f64)],
    total: f64,
) -> impl Iterator<Item = String> {
    let mut called: BTreeMap<Step, f64> = BTreeMap::new();
    for (stack, weight) in stacks {
        let innermost = stack.steps.iter().rposition(|it| it.is_game_code());
        let below = innermost.map_or(&[][..], |at| &stack.steps[at + 1..]);
        // What lies beyond Orbit's layer or a driver is the graphics call's business.
        let mut libraries =
            (below.iter()).take_while(|it| it.origin() == Some(CodeOrigin::Library));
        if let Some(step) = libraries.find(|it| is_telling_call(&it.name(capture))) {
            *called.entry(*step).or_default() += weight;
        }
    }
    let named = called
        .into_iter()
        .map(|(step, weight)| (step.name(capture).into_owned(), weight));
    let least_share = |name: &str| {
        if is_commonplace(name) {
            0.5
        } else {
            CLUE_SHARE / 2.0
        }
    };
    let mut named =
        Vec::from_iter(named.filter(|(name, weight)| *weight >= least_share(name) * total));
    named.sort_by(|a, b| b.1.total_cmp(&a.1));
    named.into_iter().map(|(name, _)| name)
}

/// The path to the function that most of `activities` ran beyond the `trunk`, if it stands out.
pub(super) fn beyond_trunk(activities: &[Activity], trunk: &FxHashSet<Step>) -> Option<Vec<Step>> {
    let mut branches: BTreeMap<&[Step], f64> = BTreeMap::new();
    for activity in activities {
        let is_branch = |step: &Step| step.is_game_code() && !trunk.contains(step);
        if let Some(at) = activity.path.iter().position(is_branch) {
            *branches.entry(&activity.path[..=at]).or_default() += activity.ns;
        }
    }
    let (path, ns) = branches.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    (ns >= total_ns(activities) / 2.0).then(|| path.to_vec())
}

fn distinct(items: impl Iterator<Item = String>, most: usize) -> Vec<String> {
    let mut kept = Vec::new();
    for item in items {
        if kept.len() < most && !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

fn is_telling_call(name: &str) -> bool {
    !orbit_symbols::is_unnamed(name) && !name.starts_with('[') && !name.ends_with("@plt")
}

/// Whether code of any purpose calls it.
fn is_commonplace(name: &str) -> bool {
    const STARTS: [&str; 16] = [
        "_",
        "std::",
        "operator",
        "mem",
        "str",
        "malloc",
        "calloc",
        "realloc",
        "free",
        "abort",
        "raise",
        "gettext",
        "dcgettext",
        "pthread_",
        "clock_",
        "exit",
    ];
    STARTS.iter().any(|it| name.starts_with(it)) || name.contains("printf")
}

/// The best text of each function, then the second best of each, and so on.
fn in_turns(functions: Vec<Vec<(TextSort, String)>>) -> impl Iterator<Item = String> {
    let mut all = Vec::new();
    for texts in functions {
        let turns = texts.into_iter().enumerate();
        all.extend(turns.map(|(turn, (sort, text))| ((sort == TextSort::Other, turn), text)));
    }
    all.sort_by_key(|(order, _)| *order);
    all.into_iter()
        .map(|(_, text)| match text.len() > LONGEST_TEXT {
            true => format!("{}…", &text[..text.floor_char_boundary(LONGEST_TEXT)]),
            false => text,
        })
}

/// What a text seems to be, the most telling first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum TextSort {
    /// Logs and assertions quote the name of their function, and its file.
    FunctionName,
    SourceFile,
    Words,
    /// Such as an asserted expression, or a format with few words.
    Other,
}

/// The sort of a text, and the part of it to show. `None` for the standard library's own messages.
fn sort_of(text: &str) -> Option<(TextSort, String)> {
    const LIBRARY_MESSAGES: [&str; 6] = [
        "basic_string",
        "::_M_",
        "cannot create std::",
        "/include/",
        "/rustc/",
        "called `",
    ];
    const SOURCE_FILES: [&str; 7] = [".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".rs"];
    if LIBRARY_MESSAGES.iter().any(|it| text.contains(it)) {
        return None;
    }
    if SOURCE_FILES.iter().any(|it| text.ends_with(it)) && !text.contains(' ') {
        return Some((
            TextSort::SourceFile,
            text.rsplit(['/', '\\']).next()?.to_owned(),
        ));
    }
    let is_name = |text: &str| {
        let has_parts = text.contains(['_', ':']) || text.chars().skip(1).any(char::is_uppercase);
        has_parts
            && text.contains(char::is_lowercase)
            && text
                .chars()
                .all(|it| it.is_alphanumeric() || "_:~".contains(it))
    };
    // `__PRETTY_FUNCTION__` has a return type and parameters.
    let short = short_name(text);
    let function = short
        .rsplit([' ', '*', '&'])
        .next()
        .filter(|it| is_name(it));
    if let Some(name) = function.filter(|it| *it == text || text.contains(&format!("{it}("))) {
        return Some((TextSort::FunctionName, name.to_owned()));
    }
    let is_code = text.contains(['=', '<', '>', '&', '|', '[']) || text.matches('%').count() > 2;
    Some((
        if is_code {
            TextSort::Other
        } else {
            TextSort::Words
        },
        text.to_owned(),
    ))
}
