//! What managed runtimes add to a frame: the pauses of a collector, and compiles on first use.

use std::rc::Rc;

use orbit_capture::{Capture, Event, GcPause, JitCompile, Sample, TimeRange, TrackKind};
use orbit_symbols::RuntimeWork;

use super::thresholds::{JIT_NOTICE_DELAY, PAUSE_SHARE, PAUSE_SLACK};
use crate::call_stack::{CallStack, CallStacks};
use crate::selection::{clip, length};
use crate::system_calls::KernelReason;

/// The events of one kind, of the process of thread `tid`, that touch `range`.
fn process_events<E: Event>(
    capture: &Capture,
    kind: TrackKind,
    tid: u32,
    range: &TimeRange,
) -> Vec<E> {
    let pid = capture.thread(tid).map(|thread| thread.pid);
    let tracks = capture
        .tracks_of(kind)
        .filter(|it| Some(it.info().pid) == pid);
    tracks.flat_map(|it| it.events_touching(range)).collect()
}

/// Tells the waits of one thread that its runtime imposed.
pub(super) struct RuntimeWaits(Vec<GcPause>);

impl RuntimeWaits {
    pub(super) fn read(
        capture: &Capture,
        stacks: &CallStacks<'_>,
        tid: u32,
        window: &TimeRange,
    ) -> Self {
        Self(match stacks.origins().has_gc_pauses() {
            true => process_events(capture, TrackKind::GcPauses, tid, window),
            false => Vec::new(),
        })
    }

    /// Whether the stack says so, or the wait lay mostly in a pause and ended with it. A stripped
    /// runtime's wait looks like any other, and a short one may have no stack.
    pub(super) fn include(&self, wait: &TimeRange, stack: Option<&CallStack>) -> bool {
        use KernelReason::{File, PageFault, Sleep};
        // A collector's own threads also wait for their next task.
        let of_the_game = stack.filter(|it| it.innermost_game_step().is_some());
        match of_the_game.and_then(|it| it.runtime) {
            None => {}
            Some(RuntimeWork::ClassLoading) => return false,
            Some(_) => return true,
        }
        let overlaps = self
            .0
            .iter()
            .filter(|it| it.start < wait.end && it.end > wait.start);
        let overlaps = overlaps.map(|it| clip(it.start..it.end, wait));
        let paused: u64 = overlaps.clone().map(|it| length(&it)).sum();
        let slack = PAUSE_SLACK.max(length(wait) / 4);
        paused as f64 >= PAUSE_SHARE * length(wait) as f64
            && overlaps
                .map(|it| wait.end - it.end)
                .min()
                .is_some_and(|it| it <= slack)
            && !matches!(
                stack.and_then(|it| it.kernel),
                Some(File | PageFault | Sleep)
            )
    }
}

/// The collections behind a cause.
pub(super) struct Collections {
    /// How long the game was held still. `None` if the collector only worked beside it.
    pub(super) pause_ns: Option<u64>,
    /// Whether the runtime itself timed that.
    pub(super) is_exact: bool,
    /// The runtime's reason for the longest of them.
    pub(super) reason: Option<String>,
    /// The stacks of the game's code that asked for a collection, with their threads.
    pub(super) triggers: Vec<(u32, Rc<CallStack>)>,
}

impl Collections {
    /// Those that cost thread `tid` `lost_ns` within `range`.
    pub(super) fn find(
        capture: &Capture,
        stacks: &CallStacks<'_>,
        (tid, range): (u32, &TimeRange),
        lost_ns: Option<u64>,
    ) -> Self {
        const MOST_STACKS_OF_A_THREAD: usize = 200;
        let pauses: Vec<GcPause> = process_events(capture, TrackKind::GcPauses, tid, range);
        let longest = pauses.iter().max_by_key(|it| it.duration());
        let paused = longest.map(|_| pauses.iter().map(Event::duration).sum());
        let is_exact = longest.is_some_and(|it| it.exact);
        let whole = longest.map_or(range.clone(), |it| it.start..it.end);
        // A thread asks for a collection a little before the others have stopped.
        let asked = whole.start.saturating_sub(2 * PAUSE_SLACK)..whole.end;

        let pid = capture.thread(tid).map(|thread| thread.pid);
        let tracks = [
            TrackKind::Samples,
            TrackKind::WaitStacks,
            TrackKind::WakeStacks,
        ]
        .map(|it| capture.tracks_of(it));
        let mut triggers = Vec::new();
        for track in tracks
            .into_iter()
            .flatten()
            .filter(|it| Some(it.info().pid) == pid)
        {
            let samples = track.events::<Sample>(&asked).take(MOST_STACKS_OF_A_THREAD);
            let asking = samples.map(|it| stacks.get(it.stack)).filter(|stack| {
                stack.runtime == Some(RuntimeWork::Collection)
                    && stack.innermost_game_step().is_some()
            });
            triggers.extend(asking.map(|stack| (track.info().id as u32, stack)));
        }
        Self {
            // Samples miss the time in which a collector had no core.
            pause_ns: if is_exact {
                paused
            } else {
                paused.max(lost_ns)
            },
            is_exact,
            reason: (longest.map(|it| capture.text(it.reason).to_owned()))
                .filter(|it| !it.is_empty()),
            triggers,
        }
    }
}

/// The largest method that the runtime of thread `tid` finished compiling in `range`.
pub(super) fn largest_compiled(capture: &Capture, tid: u32, range: &TimeRange) -> Option<String> {
    let noticed = range.start..range.end.saturating_add(JIT_NOTICE_DELAY);
    let compiled: Vec<JitCompile> = process_events(capture, TrackKind::JitCompiles, tid, &noticed);
    let methods = (compiled.iter())
        .filter(|it| it.after <= range.end.saturating_add(PAUSE_SLACK))
        .map(|it| (it.code, capture.text(it.method)));
    let (_, name) = methods
        .filter(|(_, name)| !crate::code::is_generated_stub(name))
        .max()?;
    Some(name.to_owned())
}
