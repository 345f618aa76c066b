//! Joins the windows that a game shows one after another into one track of frames.
//!
//! Games make their window again to go full screen or to change the resolution, and under Wine
//! every new surface is a new window. To the player it is all one sequence of frames.

use std::collections::BTreeMap;

use orbit_capture::{ALL_TIME, Capture, FrameSource, Present, TrackKind};

use super::track::{FrameTrack, frames_between, unmarked_gaps};
use crate::gaps::Gaps;

/// A game may return to an earlier window, as when it leaves full screen. Two windows take turns
/// if each turn averages this many presents; with fewer, they are shown at the same time.
const PRESENTS_PER_TURN: usize = 20;
/// A window is tried against this many of its process's latest sequences, which bounds the time
/// that a file with thousands of simultaneous windows takes.
const MOST_CANDIDATES: usize = 16;

/// The presents of one window, or of several that follow each other.
struct WindowSequence<'a> {
    name: &'a str,
    source: FrameSource,
    /// In time order, and never empty.
    presents: Vec<Present>,
    /// Each present that was the first of a window other than the first.
    first_of_window: Vec<Present>,
}

impl WindowSequence<'_> {
    fn last(&self) -> &Present {
        &self.presents[self.presents.len() - 1]
    }

    /// Whether `window`, which began later, was shown only while these windows were not.
    fn is_continued_by(&self, window: &Self) -> bool {
        if !self.source.is_window() || !window.source.is_window() {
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
        self.first_of_window.push(first);
        self.presents.extend(window.presents);
        self.presents[later..].sort_by_key(|present| present.time);
    }

    /// Presents are numbered within a window, so only a loss tells whether one is missing between
    /// two windows.
    fn mark_losses_between_windows(&mut self, losses: &Gaps) {
        for first in &self.first_of_window {
            let at = self.presents.partition_point(|it| it.time < first.time);
            let previous = self.presents[at.saturating_sub(1)].time;
            self.presents[at].after_gap |= losses.touch(&(previous..first.time));
        }
    }
}

/// A track for each sequence of windows, and one for each imported log.
pub(super) fn window_tracks(capture: &Capture) -> Vec<FrameTrack> {
    let mut windows = Vec::new();
    for track in capture.tracks() {
        let info = track.info();
        if let Some(source) = info.frame_source().filter(|it| *it != FrameSource::Calls) {
            let window = WindowSequence {
                name: capture.text(info.name),
                source,
                presents: track.events(&ALL_TIME).collect(),
                first_of_window: Vec::new(),
            };
            windows.extend((!window.presents.is_empty()).then_some((info.pid, window)));
        }
    }
    windows.sort_by_key(|(_, window)| window.presents[0].time);

    let mut by_process: BTreeMap<u32, Vec<WindowSequence<'_>>> = BTreeMap::new();
    for (pid, window) in windows {
        let sequences = by_process.entry(pid).or_default();
        let candidates = sequences.iter_mut().rev().take(MOST_CANDIDATES);
        let continued = candidates.filter(|sequence| sequence.is_continued_by(&window));
        // If a tool's window closed long ago, the new one replaces the window that closed last.
        match continued.max_by_key(|sequence| sequence.last().time) {
            Some(sequence) => sequence.join(window),
            None => sequences.push(window),
        }
    }

    let losses = Gaps::of_losses(capture, |loss| loss.affects(TrackKind::Presents));
    let gaps = unmarked_gaps(capture);
    let mut tracks = Vec::new();
    for (pid, sequences) in by_process {
        for mut sequence in sequences {
            sequence.mark_losses_between_windows(&losses);
            tracks.push(FrameTrack {
                name: sequence.name.to_owned(),
                pid,
                source: sequence.source,
                frames: frames_between(&sequence.presents, &gaps),
                excerpt: capture.excerpt().cloned(),
            });
        }
    }
    tracks
}
