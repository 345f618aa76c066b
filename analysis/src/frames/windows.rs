//! Joins the windows that a game shows one after another into one track of frames.
//!
//! Games make their window again to go full screen or to change the resolution, and under Wine
//! every new surface is a new window. To the player it is all one sequence of frames.

use std::collections::BTreeMap;

use orbit_capture::{ALL_TIME, Capture, FrameSource, Present, Time, TrackId, TrackInfo, TrackKind};

use super::display::DisplayTimes;
use super::track::{FrameTrack, frames_between, unmarked_gaps};
use crate::gaps::Gaps;

/// A game may return to an earlier window, as when it leaves full screen. Two windows take turns
/// if each turn averages this many presents; with fewer, they are shown at the same time.
const PRESENTS_PER_TURN: usize = 20;
/// A window is tried against this many of its process's latest sequences, which bounds the time
/// that a file with thousands of simultaneous windows takes.
const MOST_CANDIDATES: usize = 16;

/// The presents of one window, or of several that follow each other.
pub(super) struct WindowSequence {
    /// Of the first window.
    info: TrackInfo,
    pub(super) windows: Vec<TrackId>,
    /// In time order, and never empty.
    pub(super) presents: Vec<Present>,
    /// When each window after the first began.
    changes: Vec<Time>,
}

impl WindowSequence {
    /// One window, with its presents in time order. `None` if it has none.
    pub(super) fn new(track: TrackId, info: TrackInfo, presents: Vec<Present>) -> Option<Self> {
        (!presents.is_empty()).then(|| Self {
            info,
            windows: vec![track],
            presents,
            changes: Vec::new(),
        })
    }

    fn source(&self) -> FrameSource {
        self.info.frame_source().unwrap_or_default()
    }

    fn last(&self) -> &Present {
        &self.presents[self.presents.len() - 1]
    }

    /// Whether `window`, which began later, was shown only while these windows were not.
    fn is_continued_by(&self, window: &Self) -> bool {
        if !self.source().is_window() || !window.source().is_window() {
            return false;
        }
        let overlapping = (window.presents.iter()).take_while(|it| it.time < self.last().time);
        let most_turns = self.presents.len().min(window.presents.len()) / PRESENTS_PER_TURN;
        let (mut turns, mut last_pause) = (0, None);
        for present in overlapping {
            let pause = self.presents.partition_point(|it| it.time < present.time);
            turns += usize::from(last_pause.replace(pause) != Some(pause));
            // Another thread's window that goes on while this one stalls must not hide the stall.
            if turns > most_turns || self.presents[pause].tid != present.tid {
                return false;
            }
        }
        true
    }

    fn join(&mut self, window: Self) {
        let first = window.presents[0];
        let later = self.presents.partition_point(|it| it.time <= first.time);
        self.changes.push(first.time);
        self.windows.extend(window.windows);
        self.presents.extend(window.presents);
        self.presents[later..].sort_by_key(|present| present.time);
    }

    /// Presents are numbered within a window, so only a loss tells whether one is missing between
    /// two windows.
    fn mark_losses_between_windows(&mut self, losses: &Gaps) {
        for &change in &self.changes {
            let at = self.presents.partition_point(|it| it.time < change);
            let previous = self.presents[at.saturating_sub(1)].time;
            self.presents[at].after_gap |= losses.touch(&(previous..change));
        }
    }
}

/// Arranges windows into sequences.
pub(super) fn sequences(windows: impl Iterator<Item = WindowSequence>) -> Vec<WindowSequence> {
    let mut windows = Vec::from_iter(windows);
    windows.sort_by_key(|window| window.presents[0].time);
    let mut by_process: BTreeMap<u32, Vec<WindowSequence>> = BTreeMap::new();
    for window in windows {
        let sequences = by_process.entry(window.info.pid).or_default();
        let candidates = sequences.iter_mut().rev().take(MOST_CANDIDATES);
        let continued = candidates.filter(|sequence| sequence.is_continued_by(&window));
        // If a tool's window closed long ago, the new one replaces the window that closed last.
        match continued.max_by_key(|sequence| sequence.last().time) {
            Some(sequence) => sequence.join(window),
            None => sequences.push(window),
        }
    }
    by_process.into_values().flatten().collect()
}

/// A track for each sequence of windows, and one for each imported log.
pub(super) fn window_tracks(capture: &Capture) -> Vec<FrameTrack> {
    let tracks = capture.tracks_of(TrackKind::Presents);
    let windows = tracks
        .filter(|track| track.info().frame_source() != Some(FrameSource::Calls))
        .filter_map(|it| WindowSequence::new(it.id(), *it.info(), it.events(&ALL_TIME).collect()));
    let losses = Gaps::of_losses(capture, |loss| loss.affects(TrackKind::Presents));
    let gaps = unmarked_gaps(capture);
    let track = |mut sequence: WindowSequence| {
        sequence.mark_losses_between_windows(&losses);
        let frames = frames_between(&sequence.presents, &gaps);
        FrameTrack {
            name: capture.text(sequence.info.name).to_owned(),
            pid: sequence.info.pid,
            source: sequence.source(),
            display: DisplayTimes::of(
                capture,
                &sequence.windows,
                &sequence.presents,
                frames.iter().map(|it| it.end),
            ),
            frames,
            excerpt: capture.excerpt().cloned(),
        }
    };
    sequences(windows).into_iter().map(track).collect()
}
