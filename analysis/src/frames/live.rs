//! Frames of a recording that is still running, from its batches and in bounded memory.

use std::collections::BTreeMap;

use orbit_capture::{
    Batch, Call, FrameSource, GpuSpan, NameId, Present, Time, TrackId, TrackInfo, TrackKind, Writer,
};
use orbit_symbols::FunctionSpelling;
use rustc_hash::FxHashMap;

use super::named::NameMatch;
use super::track::{Frame, frames_between};
use super::windows::{WindowSequence, sequences};
use crate::gaps::Gaps;

/// The presents of each window that are kept, to tell what is typical.
const RECENT_PRESENTS: usize = 1000;
/// A frame is judged once this many have followed it.
const FRAMES_AFTER: usize = 10;
/// The presents of a window are forgotten once other windows have gone on for this long without it.
const CLOSED_AFTER_NS: u64 = 60_000_000_000;

/// Copies the starts of the calls that define frames as presents.
///
/// A flight recorder and a slow link leave out calls and never presents, so the frames survive.
#[derive(Default)]
pub struct CallStartCopier {
    names: Vec<FrameName>,
    tracks: FxHashMap<TrackId, TrackInfo>,
}

/// A name that the user gave with `--frame-track`.
#[derive(Default)]
struct FrameName {
    typed: String,
    /// The function that was hooked for it, if it is an address or a part of a name.
    taken_for: Option<String>,
    matches: FxHashMap<NameId, NameMatch>,
    /// The closest kind of call that has run: how its name fits, and whether it is a GPU marker.
    closest: Option<(NameMatch, bool)>,
    /// The end of the last call. One that starts before that is a recursion.
    last_end: Time,
}

impl CallStartCopier {
    pub fn new(frame_tracks: &[String]) -> Self {
        let name = |typed: &String| FrameName {
            typed: typed.clone(),
            ..FrameName::default()
        };
        Self {
            names: frame_tracks.iter().map(name).collect(),
            ..Self::default()
        }
    }

    /// Learns the names and tracks that a batch defines. It must see every batch.
    pub fn learn(&mut self, batch: &Batch) {
        for name in &mut self.names {
            let key = FunctionSpelling::parse(&name.typed).fact_key();
            if let Some(function) = batch.fact(&key) {
                name.taken_for = Some(function.to_owned());
            }
            let fit = |text: &str| {
                let is_taken_for = name.taken_for.as_deref() == Some(text);
                NameMatch::of(text, &name.typed).or(is_taken_for.then_some(NameMatch::TakenFor))
            };
            let matching = batch.names().map(|(id, it)| Some((id, fit(&it.text)?)));
            name.matches.extend(matching.flatten());
        }
        if !self.names.is_empty() {
            self.tracks.extend(batch.tracks());
        }
    }

    /// Writes a present for each call of a batch that starts a frame.
    pub fn copy(&mut self, batch: &Batch, writer: &mut Writer) {
        for name in &mut self.names {
            let fit = |id| name.matches.get(&id).copied();
            let calls = batch.events::<Call>().filter_map(|(track, call)| {
                Some(((fit(call.name)?, false), call.start..call.end, track, 0))
            });
            let markers = batch.events::<GpuSpan>().filter_map(|(track, span)| {
                Some((
                    (fit(span.name)?, true),
                    span.start..span.start,
                    track,
                    span.tid,
                ))
            });
            let mut found = Vec::from_iter(calls.chain(markers));
            name.closest = found.iter().map(|(fit, ..)| *fit).chain(name.closest).min();
            found.retain(|(fit, ..)| Some(*fit) == name.closest);
            found.sort_by_key(|(_, span, ..)| span.start);
            for (_, span, track, submitter) in found {
                if span.start < name.last_end {
                    continue;
                }
                name.last_end = span.end;
                let info = self.tracks.get(&track).copied().unwrap_or_default();
                let frames =
                    writer.frame_track(FrameSource::Calls, info.pid, u64::MAX, &name.typed);
                let (time, tid) = (span.start, info.tid().unwrap_or(submitter));
                writer.push(
                    frames,
                    Present {
                        time,
                        tid,
                        ..Present::default()
                    },
                );
            }
        }
    }
}

/// The latest frames of every source, as [`frame_tracks`](super::frame_tracks) would give them.
#[derive(Default)]
pub struct RecentFrames(BTreeMap<TrackId, RecentPresents>);

#[derive(Default)]
struct RecentPresents {
    info: TrackInfo,
    presents: Vec<Present>,
    /// The frames that start before this have been judged.
    judged_until: Time,
}

impl RecentFrames {
    pub fn add(&mut self, batch: &Batch) {
        for (track, info) in batch
            .tracks()
            .filter(|(_, info)| info.kind == TrackKind::Presents)
        {
            self.0.entry(track).or_default().info = info;
        }
        let mut latest = 0;
        for (track, present) in batch.events::<Present>() {
            self.0.entry(track).or_default().presents.push(present);
            latest = latest.max(present.time);
        }
        for RecentPresents { presents, .. } in self.0.values_mut() {
            presents.sort_by_key(|present| present.time);
            if presents
                .last()
                .is_some_and(|it| it.time.saturating_add(CLOSED_AFTER_NS) < latest)
            {
                *presents = Vec::new();
            }
        }
    }

    /// The time up to which frames have been judged, if there are frames.
    pub fn judged_until(&self) -> Option<Time> {
        self.0.values().map(|window| window.judged_until).max()
    }

    /// The hitches that have not been returned before. `find` gives the numbers of those among some frames.
    pub fn new_hitches(&mut self, find: impl Fn(&[Frame]) -> Vec<usize>) -> Vec<Frame> {
        let windows = (self.0.iter())
            .filter_map(|(id, it)| WindowSequence::new(*id, it.info, it.presents.clone()));
        let mut hitches = Vec::new();
        for sequence in sequences(windows) {
            let frames = frames_between(&sequence.presents, &Gaps::default());
            let judged = sequence
                .windows
                .iter()
                .map(|id| self.0[id].judged_until)
                .max();
            let unjudged = frames.partition_point(|frame| Some(frame.start) < judged);
            let ripe = frames.len().saturating_sub(FRAMES_AFTER);
            if unjudged >= ripe {
                continue;
            }
            let new = find(&frames)
                .into_iter()
                .filter(|it| (unjudged..ripe).contains(it));
            hitches.extend(new.map(|number| frames[number]));
            for id in &sequence.windows {
                self.0.entry(*id).or_default().judged_until = frames[ripe].start;
            }
        }
        for RecentPresents { presents, .. } in self.0.values_mut() {
            presents.drain(..presents.len().saturating_sub(RECENT_PRESENTS));
        }
        hitches
    }
}
