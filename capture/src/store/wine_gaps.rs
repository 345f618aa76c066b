//! Corrects the status of stacks in older captures.
//!
//! Recorders used to call a stack complete even if it had the frame `[unknown Windows callers]`.

use rustc_hash::FxHashSet;

use crate::events::RowLayout;
use crate::rows::Rows;
use crate::{Capture, Sample, StackId, StackStatus, WINE_GAP_MODULE};

/// The stacks in which a frame stands for missing Windows callers.
#[derive(Default)]
pub(super) struct WineGaps {
    stacks: FxHashSet<StackId>,
    /// How many of the capture's stacks have been looked at.
    checked: usize,
}

impl WineGaps {
    /// For adding to a capture that has been corrected, and that gets no more old samples.
    pub(super) fn after(capture: &Capture) -> Self {
        Self {
            checked: capture.stacks.len(),
            ..Self::default()
        }
    }

    /// Looks at the stacks that have been defined since the last call.
    pub(super) fn update(&mut self, capture: &Capture) {
        let new = std::mem::replace(&mut self.checked, capture.stacks.len())..self.checked;
        let has_gaps = || capture.modules.iter().any(|it| it.path == WINE_GAP_MODULE);
        if new.is_empty() || !has_gaps() {
            return;
        }
        // A stack's parent has a lower id, so it has been looked at.
        for id in new {
            let (node, _) = capture.stacks.get(id);
            let module = capture.module(capture.location(node.location).module);
            if module.path == WINE_GAP_MODULE || self.stacks.contains(&node.parent) {
                self.stacks.insert(StackId(id as u32));
            }
        }
    }

    /// `samples` are rows of [`Sample`]s.
    pub(super) fn correct(&self, samples: &mut Rows) {
        if self.stacks.is_empty() {
            return;
        }
        let stored = std::mem::take(samples);
        for row in 0..stored.len {
            let mut values = stored.columns.iter().map(|column| column.get(row));
            let mut sample = Sample::read_row(0, &mut || values.next().unwrap_or(0));
            if sample.status == StackStatus::Complete && self.stacks.contains(&sample.stack) {
                sample.status = StackStatus::UnknownWindowsCallers;
            }
            samples.push(&sample);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::*;

    #[test]
    fn a_stack_with_unknown_callers_does_not_open_as_complete() {
        let mut writer = Writer::new();
        let [game, gap] = ["game.exe", WINE_GAP_MODULE].map(|path| {
            let module = writer.module(&Module {
                path: path.into(),
                ..Module::default()
            });
            writer.location(module, 0)
        });
        let track = writer.thread_track(TrackKind::Samples, 1, 1);
        for (time, frames) in (0..).zip([&[game, game][..], &[game, gap], &[game, gap, game]]) {
            let sample = Sample {
                time,
                stack: writer.stack(frames),
                status: StackStatus::Complete,
                ..Sample::default()
            };
            writer.push(track, sample);
        }
        let capture = writer.into_capture();
        let samples = capture.track(track).events::<Sample>(&ALL_TIME);
        let unknown = StackStatus::UnknownWindowsCallers;
        assert_eq!(
            Vec::from_iter(samples.map(|sample| sample.status)),
            [StackStatus::Complete, unknown, unknown]
        );
    }
}
