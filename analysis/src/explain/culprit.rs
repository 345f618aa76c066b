//! Chooses the few functions of a long stack that a developer needs to see, and their source line.

use orbit_capture::Capture;
use rustc_hash::FxHashSet;

use super::activity::heaviest;
use crate::call_stack::{CallStack, Step};
use crate::code::{CodeOrigin, is_generated_stub};

/// How many functions are named, besides the one through which new work was entered.
const MOST_NAMES: usize = 3;

/// The code to blame.
pub(super) struct CodeCulprit {
    /// Innermost first.
    steps: Vec<Step>,
    /// The one that says most: the innermost of the game's functions that typical frames lack.
    pub(super) headline: Step,
}

/// Whether a step is one that the game's developers named: their function, their scope, or the
/// function of an overlay that they may want to turn off.
fn is_own(step: Step) -> bool {
    matches!(step, Step::Scope(_))
        || matches!(step.origin(), Some(CodeOrigin::Game | CodeOrigin::Overlay))
}

impl CodeCulprit {
    /// `routine` are the steps that typical frames take too. With `with_library`, the library
    /// function that the game called is named too, as `memcpy` or `inflate` is worth knowing.
    pub(super) fn choose(
        capture: &Capture,
        path: &[Step],
        routine: &FxHashSet<Step>,
        with_library: bool,
    ) -> Option<Self> {
        let is_named = |at: &usize| !path[*at].is_unnamed(capture);
        let own = Vec::from_iter((0..path.len()).rev().filter(|at| is_own(path[*at])));
        let Some(&innermost) = own.first() else {
            let named = (0..path.len()).rev().filter(is_named).take(1);
            let is_graphics = |at: &usize| path[*at].origin().is_some_and(CodeOrigin::is_graphics);
            let at = (0..path.len())
                .rfind(is_graphics)
                .into_iter()
                .chain(named)
                .next();
            let headline = *path.get(at.unwrap_or(path.len().checked_sub(1)?))?;
            return Some(Self {
                steps: vec![headline],
                headline,
            });
        };
        let is_main = |at: &usize| {
            let name = short_name(capture, path[*at]);
            matches!(name.rsplit([':', '.']).next(), Some("main" | "Main"))
        };
        let callers = own[1..].iter().copied().filter(|at| !is_main(at));
        let (new, usual): (Vec<usize>, Vec<usize>) =
            callers.partition(|at| !routine.contains(&path[*at]));
        let is_stub = |at: &usize| {
            let name = path[*at].name(capture);
            name.ends_with("@plt") || is_generated_stub(&name)
        };
        let called = (innermost + 1..path.len()).find(|at| {
            with_library && is_named(at) && !is_stub(at) && path[innermost].origin().is_some()
        });

        let mut chosen: Vec<usize> = Vec::new();
        let mut choose = |at: usize, room: usize| {
            let name = path[at].name(capture);
            if chosen.len() < room && chosen.iter().all(|it| path[*it].name(capture) != name) {
                chosen.push(at);
            }
        };
        let by_worth = [innermost]
            .into_iter()
            .chain(new.iter().copied())
            .chain(called)
            .chain(usual.iter().copied());
        by_worth.for_each(|at| choose(at, MOST_NAMES));
        // Where routine code turned to the new work, which a deep call would otherwise hide.
        let entry = new.last().filter(|at| {
            own.iter()
                .any(|it| it < *at && routine.contains(&path[*it]))
        });
        let scope = new.iter().find(|at| matches!(path[**at], Step::Scope(_)));
        entry
            .into_iter()
            .chain(scope)
            .for_each(|at| choose(*at, MOST_NAMES + 2));

        let innermost_new = own.iter().filter(|at| !routine.contains(&path[**at]));
        let headline = innermost_new
            .clone()
            .copied()
            .find(is_named)
            .or(innermost_new.copied().next());
        let headline = headline.unwrap_or(innermost);
        choose(headline, usize::MAX);
        chosen.sort_by_key(|at| std::cmp::Reverse(*at));
        Some(Self {
            steps: chosen.into_iter().map(|at| path[at]).collect(),
            headline: path[headline],
        })
    }

    /// Adds the function of a thread that waited for this code, where the code alone has no name
    /// of the game's: it may be wineserver's, or a child program's.
    pub(super) fn waited_for_in(mut self, waiting: Option<Step>) -> Self {
        let has_own_name = |step: &Step| is_own(*step) && !matches!(step, Step::Address(..));
        if let (false, Some(step @ Step::Function(..))) =
            (self.steps.iter().any(has_own_name), waiting)
        {
            self.steps.retain(|step| is_own(*step));
            self.steps.truncate(1);
            self.steps.push(step);
            self.headline = step;
        }
        self
    }

    /// The whole names, innermost first.
    pub(super) fn full_names(&self, capture: &Capture) -> String {
        Vec::from_iter(self.steps.iter().map(|step| step.name(capture))).join(" < ")
    }

    /// The steps that the headline calls, and those that call it. Both are innermost first.
    pub(super) fn around_headline(&self) -> (&[Step], &[Step]) {
        let at = self.steps.iter().position(|it| *it == self.headline);
        at.map_or((&[], &[]), |at| (&self.steps[..at], &self.steps[at + 1..]))
    }
}

/// A function's name without its parameters and template arguments, which can fill several lines.
pub(super) fn short_name(capture: &Capture, step: Step) -> String {
    let name = step.name(capture);
    match step {
        Step::Function(..) => orbit_symbols::short_name(&name).into_owned(),
        // A hooked C++ function. Brackets in the name of a scope are the game's own words.
        Step::Scope(_) if name.contains("::") => orbit_symbols::short_name(&name).into_owned(),
        _ => name.into_owned(),
    }
}

/// The line at which most of some stacks stand in the game's function `function`, as `file:line`.
pub(super) fn source_line<'a>(
    capture: &Capture,
    function: Step,
    stacks: impl Iterator<Item = (&'a CallStack, f64)>,
) -> Option<String> {
    let Step::Function(function, CodeOrigin::Game) = function else {
        return None;
    };
    let lines = stacks.filter_map(|(stack, weight)| {
        let mut frames = capture
            .stack(stack.id)
            .flat_map(|it| capture.source_frames(it));
        let frame = frames.find(|it| it.function == function && it.line != 0)?;
        Some(((frame.file, frame.line), weight))
    });
    let (file, line) = heaviest(lines)?;
    let file = capture.text(file);
    (!file.is_empty()).then(|| format!("{file}:{line}"))
}
