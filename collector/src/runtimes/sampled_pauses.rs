//! Finds the pauses of collectors that keep no times of their own, in the samples of their work.

use orbit_capture::{GcPause, LocationId, SharedWriter, Time, TimeRange, TrackKind};
use rustc_hash::{FxHashMap, FxHashSet};

/// A collector that has no sample for this long has finished, rather than lost its core.
const LONGEST_GAP: u64 = 30_000_000;

/// A stack, innermost frame first.
pub(crate) struct SampledStack {
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) time: Time,
    /// The CPU time that it stands for: 0 unless it is a sample of a running thread.
    pub(crate) cpu_ns: u64,
    pub(crate) is_complete: bool,
    pub(crate) locations: Vec<LocationId>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum CodeSort {
    /// Only generated code gets no name from a module.
    #[default]
    Managed,
    Native,
    Collector,
}

struct OpenPause {
    range: TimeRange,
    /// The threads that were seen to collect.
    tids: FxHashSet<u32>,
}

pub(crate) struct PauseFinder {
    writer: SharedWriter,
    /// By location id.
    code: Vec<CodeSort>,
    has_collector: bool,
    /// By process.
    open: FxHashMap<u32, OpenPause>,
}

impl PauseFinder {
    pub(crate) fn new(writer: SharedWriter) -> Self {
        Self {
            writer,
            code: Vec::new(),
            has_collector: false,
            open: FxHashMap::default(),
        }
    }

    /// Takes note of a location in a module, before the first stack that has it.
    pub(crate) fn add_location(&mut self, location: LocationId, collects: bool) {
        let len = self.code.len().max(location.index() + 1);
        self.code.resize(len, CodeSort::Managed);
        self.code[location.index()] = match collects {
            true => CodeSort::Collector,
            false => CodeSort::Native,
        };
        self.has_collector |= collects;
    }

    /// Stacks must come in time order.
    pub(crate) fn add_stack(&mut self, stack: &SampledStack) {
        if !self.has_collector {
            return;
        }
        let sort = |it: &LocationId| self.code.get(it.index()).copied().unwrap_or_default();
        // A finaliser is managed code that the collector calls, and no part of a pause.
        let innermost = (stack.locations.iter().map(sort)).find(|it| *it != CodeSort::Native);
        let collects = innermost == Some(CodeSort::Collector);
        // A stack that is cut short may be the collector's, and so may a wait outside managed code.
        let is_back_in_game =
            !collects && (innermost.is_some() || stack.is_complete && stack.cpu_ns > 0);
        self.close(|pause| {
            stack.time > pause.range.end.saturating_add(LONGEST_GAP)
                || is_back_in_game && pause.tids.contains(&stack.tid)
        });
        if collects && stack.cpu_ns > 0 {
            let start = stack.time.saturating_sub(stack.cpu_ns / 2);
            let pause = self.open.entry(stack.pid).or_insert_with(|| OpenPause {
                range: start..start,
                tids: FxHashSet::default(),
            });
            pause.range.end = pause.range.end.max(start.saturating_add(stack.cpu_ns));
            pause.tids.insert(stack.tid);
        }
    }

    fn close(&mut self, has_ended: impl Fn(&OpenPause) -> bool) {
        for (pid, pause) in self.open.extract_if(|_, pause| has_ended(pause)) {
            let mut writer = self.writer.lock();
            let event = GcPause {
                start: pause.range.start,
                end: pause.range.end,
                collector: writer.name("garbage collection"),
                ..GcPause::default()
            };
            let track = writer.track(TrackKind::GcPauses, pid, 0, "GC pauses");
            writer.push(track, event);
        }
    }
}

impl Drop for PauseFinder {
    fn drop(&mut self) {
        self.close(|_| true);
    }
}

#[cfg(test)]
mod tests {
    use orbit_capture::ALL_TIME;

    use super::*;

    const MS: u64 = 1_000_000;

    #[test]
    fn a_pause_lasts_until_its_thread_is_back_in_the_game() {
        let [mark, libc, script] = [1, 2, 3].map(LocationId);
        let writer = SharedWriter::new();
        let mut finder = PauseFinder::new(writer.clone());
        finder.add_location(mark, true);
        finder.add_location(libc, false);
        let stacks = [
            (10, 1, vec![libc, mark, script]),
            // Another thread runs native code, and one stack of the collector is cut short.
            (11, 2, vec![libc, script]),
            (12, 1, vec![libc]),
            (19, 1, vec![mark, script]),
            (20, 1, vec![script]),
            (21, 1, vec![mark, script]),
            // A finaliser.
            (50, 3, vec![script, mark]),
        ];
        for (ms, tid, locations) in stacks {
            finder.add_stack(&SampledStack {
                pid: 1,
                tid,
                time: ms * MS + MS / 2,
                cpu_ns: MS,
                is_complete: false,
                locations,
            });
        }
        drop(finder);
        let capture = std::mem::take(&mut *writer.lock()).into_capture();
        let tracks = capture.tracks_of(TrackKind::GcPauses);
        let pauses = tracks.flat_map(|it| it.events::<GcPause>(&ALL_TIME));
        let pauses = Vec::from_iter(pauses.map(|it| (it.start / MS, it.end / MS)));
        assert_eq!(pauses, [(10, 20), (21, 22)]);
    }
}
