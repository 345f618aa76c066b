//! Whether a frame waited for what some thread did, such as a compile.

use std::cell::RefCell;

use orbit_capture::TimeRange;
use rustc_hash::FxHashMap;

use super::blame;
use super::critical_path::hops;
use super::verdict::{CauseKind, EvidenceTrack, Hitch};
use super::window::{CaptureWindow, Subject};
use crate::selection::{clip, length};

/// Answers for the compiles of one frame track.
pub struct AwaitedCompiles<'a> {
    pub(super) subject: &'a Subject<'a>,
    /// In time order.
    pub(super) hitches: Vec<Hitch>,
    /// By frame number: the threads on its critical path, and when each was.
    pub(super) paths: RefCell<FxHashMap<usize, Vec<(u32, TimeRange)>>>,
}

impl AwaitedCompiles<'_> {
    /// The number of a frame that waited while thread `tid` compiled during `range`.
    pub fn waiting_frame(&self, tid: u32, range: &TimeRange) -> Option<usize> {
        /// A compile in the background may span many frames. One that waits for it is among the last.
        const MOST_FRAMES: usize = 4;
        let frames = &self.subject.track.frames;
        let first = frames.partition_point(|frame| frame.end <= range.start);
        let end = frames.partition_point(|frame| frame.start < range.end);
        let overlaps = |other: &TimeRange| other.start < range.end && other.end > range.start;
        let by_verdict = |number: &usize| {
            let hitch = self.hitches.binary_search_by_key(number, |it| it.frame);
            let causes = hitch.map_or(&[][..], |at| &self.hitches[at].causes);
            (causes.iter().filter(|it| it.kind == CauseKind::Pipeline))
                .flat_map(|cause| &cause.evidence)
                .any(|it| it.track == EvidenceTrack::Thread(tid) && overlaps(&it.range))
        };
        let by_path = |number: &usize| {
            let mut paths = self.paths.borrow_mut();
            let path = paths
                .entry(*number)
                .or_insert_with(|| self.path_of(*number));
            let on_path = path.iter().filter(|it| it.0 == tid && overlaps(&it.1));
            let waited: u64 = on_path.map(|it| length(&clip(it.1.clone(), range))).sum();
            // A thread that merely takes a lock from the compiling one waits for a moment.
            waited > length(range).min(frames[*number].duration()) / 10
        };
        let mut numbers = (first..end).rev().take(MOST_FRAMES);
        numbers.find(|number| {
            self.subject.frame_threads.contains(&frames[*number], tid)
                || by_verdict(number)
                || by_path(number)
        })
    }

    fn path_of(&self, number: usize) -> Vec<(u32, TimeRange)> {
        let (frame, stacks) = (self.subject.track.frames[number], self.subject.stacks());
        let window = CaptureWindow::new(self.subject, &stacks, frame.range());
        let mut path = Vec::new();
        for activity in blame::ordinary_path(&window, frame.tid) {
            let threads = hops(&activity.chain)
                .map(|hop| hop.tid)
                .chain([activity.tid]);
            let awaited = threads.filter(|_| !activity.holds_core());
            path.extend(awaited.map(|tid| (tid, activity.range.clone())));
        }
        path
    }
}
