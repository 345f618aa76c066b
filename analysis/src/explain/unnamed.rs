//! Describes the code of a stripped game by what can be known without its symbols: the library
//! functions that it calls, and the text that it refers to.

use std::collections::BTreeMap;

use orbit_capture::{Capture, FunctionClues};
use orbit_symbols::short_name;
use rustc_hash::{FxHashMap, FxHashSet};

use super::activity::{Activity, total_ns};
use super::thresholds::{CLUE_SHARE, FEWEST_TRUNK_SAMPLES};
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
    /// From stacks with their weights. Functions that are `routine` come last, and those of the
    /// `trunk` not at all.
    pub(super) fn of(
        capture: &Capture,
        stacks: &[(&CallStack, f64)],
        routine: &FxHashSet<Step>,
        trunk: &FxHashSet<Step>,
    ) -> Self {
        let total: f64 = stacks.iter().map(|(_, weight)| weight).sum();
        let least = CLUE_SHARE * total;
        let mut called: BTreeMap<Step, f64> = BTreeMap::new();
        // With each function, its weight and its depth.
        let mut functions: BTreeMap<Step, (f64, usize)> = BTreeMap::new();
        for (stack, weight) in stacks {
            let mut own = stack
                .steps
                .iter()
                .enumerate()
                .filter(|(_, it)| it.is_game_code());
            for (depth, step) in own.clone().filter(|(_, it)| !trunk.contains(it)) {
                let is_recursion = stack.steps[..depth].contains(step);
                functions.entry(*step).or_insert((0.0, depth)).0 +=
                    if is_recursion { 0.0 } else { *weight };
            }
            let below = own
                .next_back()
                .map_or(&[][..], |(at, _)| &stack.steps[at + 1..]);
            // What lies beyond Orbit's layer or a driver is the Vulkan call's business.
            let mut libraries = below
                .iter()
                .take_while(|it| it.origin() == Some(CodeOrigin::Library));
            if let Some(step) = libraries.find(|it| is_telling_call(&it.name(capture))) {
                *called.entry(*step).or_default() += weight;
            }
        }
        let mut functions = Vec::from_iter(functions.into_iter().filter(|(_, it)| it.0 >= least));
        functions.sort_by_key(|(step, (weight, depth))| {
            let is_major = *weight >= total / 2.0;
            (routine.contains(step), !is_major, std::cmp::Reverse(*depth))
        });
        let clues = functions.iter().filter_map(|(step, _)| match step {
            Step::Function(id, _) => capture.function_clues(*id),
            _ => None,
        });
        let clues = Vec::from_iter(clues);

        let stands_out = |(step, weight): &(Step, f64)| match is_commonplace(&step.name(capture)) {
            true => *weight >= total / 2.0,
            false => *weight >= least / 2.0,
        };
        let mut called = Vec::from_iter(called.into_iter().filter(stands_out));
        called.sort_by(|a, b| b.1.total_cmp(&a.1));
        let sampled = called
            .iter()
            .map(|(step, _)| step.name(capture).into_owned());
        // Calls that are too quick to be sampled still say what a function is about.
        let in_code = clues.iter().take(2).flat_map(|it| &it.calls);
        let in_code = in_code
            .filter(|it| is_telling_call(it) && !is_commonplace(it))
            .cloned();
        let calls = sampled
            .chain(in_code)
            .map(|it| short_name(&it).into_owned());
        Self {
            calls: distinct(calls, MOST_CALLS),
            texts: distinct(best_texts(&clues), MOST_TEXTS),
        }
    }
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
fn best_texts(functions: &[&FunctionClues]) -> impl Iterator<Item = String> {
    let ranked = |clues: &&FunctionClues| {
        let mut texts = Vec::from_iter(clues.texts.iter().filter_map(|it| sort_of(it)));
        texts.sort_by_key(|(sort, _)| *sort);
        texts
    };
    let mut all = Vec::new();
    for texts in functions.iter().map(ranked) {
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
