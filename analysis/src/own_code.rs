//! Finds the game's own code in a stack or a verdict, among the libraries around it.

use std::cmp::Reverse;

use orbit_capture::{
    Capture, FunctionId, LocationId, ModuleId, Sample, SourceFrame, StackId, ThreadState, TrackKind,
};
use rustc_hash::FxHashMap;

use crate::code::{CodeOrigin, CodeOrigins};
use crate::explain::{Cause, Evidence, EvidenceTrack};
use crate::samples::{StackLabel, wait_stack};

pub use crate::code::is_library_source;

/// Of `modules`, the one that is most likely the game itself, and not its launcher or a library: the
/// one of the game's own in which stacks have the most addresses. Of equals, the first.
pub fn likeliest_game_module(
    capture: &Capture,
    modules: impl Iterator<Item = ModuleId>,
) -> Option<ModuleId> {
    let mut addresses = FxHashMap::<ModuleId, usize>::default();
    for id in (0..).map(LocationId).take(capture.location_count()) {
        *addresses.entry(capture.location(id).module).or_default() += 1;
    }
    modules.min_by_key(|id| {
        let is_games = CodeOrigin::of_module(capture.module(*id)) == CodeOrigin::Game;
        Reverse((is_games, addresses.get(id)))
    })
}

/// A place in the game's code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourcePlace {
    pub function: FunctionId,
    /// The file and the line, where they are known.
    pub line: Option<(String, u32)>,
}

/// Which functions of libraries an outline of a stack keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Libraries {
    None,
    /// Of those that the game called last, the first and the last. Start-up code and wrappers go.
    Called,
    All,
}

pub struct OwnCode<'a> {
    capture: &'a Capture,
    origins: CodeOrigins<'a>,
}

impl<'a> OwnCode<'a> {
    pub fn new(capture: &'a Capture) -> Self {
        Self {
            capture,
            origins: CodeOrigins::new(capture),
        }
    }

    /// A stack's functions, outermost first, each with whether it is the game's.
    fn functions(&self, stack: StackId) -> Vec<(StackLabel, bool)> {
        let mut functions = Vec::new();
        for location in self.capture.stack(stack) {
            let frames = self.capture.source_frames(location);
            if frames.is_empty() {
                let is_own = self.origins.of_location(location) == CodeOrigin::Game;
                functions.push((StackLabel::Address(location), is_own));
            }
            functions.extend(
                frames
                    .iter()
                    .map(|it| (StackLabel::Function(it.function), self.is_own(location, it))),
            );
        }
        functions.reverse();
        functions
    }

    /// A stack's functions, outermost first. One with none of the game's keeps them all.
    pub fn outline(&self, stack: StackId, libraries: Libraries) -> Vec<StackLabel> {
        let functions = self.functions(stack);
        let innermost = functions.iter().rposition(|(_, is_own)| *is_own);
        let is_kept = |at: usize| match (libraries, innermost) {
            (Libraries::All, _) | (_, None) => true,
            (Libraries::None, _) => functions[at].1,
            (Libraries::Called, Some(own)) => {
                functions[at].1 || at == own + 1 || at + 1 == functions.len()
            }
        };
        (0..functions.len())
            .filter(|at| is_kept(*at))
            .map(|at| functions[at].0)
            .collect()
    }

    fn is_own(&self, location: LocationId, frame: &SourceFrame) -> bool {
        self.origins.of_frame(location, frame) == CodeOrigin::Game
    }

    fn place(&self, frame: &SourceFrame) -> SourcePlace {
        let file = self.capture.text(frame.file);
        SourcePlace {
            function: frame.function,
            line: (!file.is_empty() && frame.line != 0).then(|| (file.to_owned(), frame.line)),
        }
    }

    fn own_frames(
        &self,
        locations: impl Iterator<Item = LocationId>,
    ) -> impl Iterator<Item = &'a SourceFrame> {
        let capture = self.capture;
        locations.flat_map(move |location| {
            let frames = capture.source_frames(location).iter();
            frames.filter(move |frame| self.is_own(location, frame))
        })
    }

    /// The line that a cause names or, if it names none, the innermost of its culprit's functions that
    /// is the game's.
    pub fn place_of_cause(&self, cause: &Cause) -> Option<SourcePlace> {
        let capture = self.capture;
        let locations = || (1..capture.location_count() as u32).map(LocationId);
        let culprits = Vec::from_iter(cause.culprit.iter().flat_map(|it| it.split(" < ")));
        let rank = |frame: &SourceFrame| {
            culprits
                .iter()
                .position(|it| *it == capture.function_name(frame.function))
        };
        // Few locations match, so their origin, which takes longer to tell, is asked for last.
        let best = |matches: &dyn Fn(&SourceFrame) -> bool| {
            let likely = locations().filter(|it| capture.source_frames(*it).iter().any(matches));
            let frames = self.own_frames(likely).filter(|it| matches(it));
            frames.min_by_key(|it| rank(it).unwrap_or(usize::MAX))
        };
        let at_location = cause.location.as_ref().and_then(|location| {
            let (file, line) = location.rsplit_once(':')?;
            let line: u32 = line.parse().ok()?;
            best(&|it| it.line == line && capture.text(it.file) == file)
        });
        at_location.map(|it| self.place(it)).or_else(|| {
            let function = best(&|it| rank(it).is_some())?.function;
            Some(SourcePlace {
                function,
                line: None,
            })
        })
    }

    /// Where a thread on a critical path stood: in its longest wait, or else where it spun.
    pub fn place_of_wait(&self, evidence: &Evidence) -> Option<SourcePlace> {
        let (capture, EvidenceTrack::Thread(tid)) = (self.capture, evidence.track) else {
            return None;
        };
        let states = capture
            .thread_track(TrackKind::ThreadStates, tid)
            .into_iter();
        let states = states.flat_map(|it| it.events_touching::<ThreadState>(&evidence.range));
        let longest = states.max_by_key(|it| {
            it.end
                .min(evidence.range.end)
                .saturating_sub(it.start.max(evidence.range.start))
        });
        let spin = || {
            let middle = evidence.range.start.midpoint(evidence.range.end);
            let samples = capture.thread_track(TrackKind::Samples, tid)?;
            samples
                .events::<Sample>(&(middle..evidence.range.end))
                .next()
        };
        let stack = longest
            .and_then(|it| wait_stack(capture, tid, &it))
            .or_else(spin)?
            .stack;
        self.own_frames(capture.stack(stack))
            .next()
            .map(|it| self.place(it))
    }
}

#[cfg(test)]
mod tests {
    use orbit_capture::{Module, Writer};

    use super::*;

    #[test]
    fn the_game_is_neither_its_launcher_nor_a_busier_library() {
        let mut writer = Writer::new();
        for (path, addresses) in [
            ("/games/launcher", 2),
            ("/usr/lib/x86_64-linux-gnu/libc.so.6", 90),
            ("/games/game", 30),
        ] {
            let module = writer.module(&Module {
                path: path.into(),
                ..Module::default()
            });
            (0..addresses).for_each(|address| _ = writer.location(module, address));
        }
        let capture = writer.into_capture();
        let found = likeliest_game_module(&capture, capture.modules().map(|(id, _)| id));
        assert_eq!(capture.module(found.unwrap()).name(), "game");
    }
}
