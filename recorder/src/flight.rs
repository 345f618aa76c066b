//! The flight recorder: holds the recent past in memory, and lets into the file only what surrounds
//! a hitch, a request or the end. Definitions and presents always go to the file.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use orbit_analysis::frames::{Frame, is_called};
use orbit_analysis::{hitches, units};
use orbit_capture::*;
use orbit_collector::FlightOptions;

const FLIGHT_RECORDER: &str = "flight recorder";
/// The most that is held in memory, whatever the window.
const MOST_HELD: usize = 256 << 20;
/// The frames that hitches are looked for in.
const RECENT_FRAMES: usize = 1000;
/// A frame is judged once this many have followed it.
const FRAMES_AFTER: usize = 10;

/// The event chunks of one flush.
struct HeldChunks {
    during: TimeRange,
    events: u64,
    chunks: Vec<u8>,
}

pub(crate) struct FlightRecorder {
    window: u64,
    disk_budget: u64,
    writer: SharedWriter,
    held: VecDeque<HeldChunks>,
    held_bytes: usize,
    saved_bytes: u64,
    last_flush: Option<Time>,
    /// What follows a hitch is saved too, until then.
    saving_until: Time,
    /// The latest frames of each window. Those that start before the time have been judged.
    frames: BTreeMap<TrackId, (Vec<Frame>, Option<Time>, Time)>,
    /// Calls that define frames are copied as presents, so that they too are kept for the whole run.
    frame_names: Vec<(String, BTreeSet<NameId>, Time)>,
    tracks: BTreeMap<TrackId, TrackInfo>,
}

impl FlightRecorder {
    pub(crate) fn new(
        options: FlightOptions,
        frame_tracks: &[String],
        writer: SharedWriter,
    ) -> Self {
        writer.lock().frame_tracks(Vec::new());
        writer.lock().fact(
            "flight-recorder",
            &units::duration(options.window.as_nanos() as u64),
        );
        Self {
            window: options.window.as_nanos() as u64,
            disk_budget: options.disk_budget,
            writer,
            held: VecDeque::new(),
            held_bytes: 0,
            saved_bytes: 0,
            last_flush: None,
            saving_until: 0,
            frames: BTreeMap::new(),
            frame_names: frame_tracks
                .iter()
                .map(|name| (name.clone(), BTreeSet::new(), 0))
                .collect(),
            tracks: BTreeMap::new(),
        }
    }

    /// Takes a batch, with the chunks that it encodes to, and returns those to write now.
    pub(crate) fn filter(
        &mut self,
        batch: &Batch,
        encoded: &[u8],
        now: Time,
        save: bool,
    ) -> Vec<u8> {
        let mut out = Vec::new();
        let mut held = HeldChunks {
            during: self.last_flush.replace(now).unwrap_or(now)..now,
            events: 0,
            chunks: Vec::new(),
        };
        for chunk in chunks(encoded) {
            if chunk
                .event_kind()
                .is_none_or(|kind| kind == EventKind::Present)
            {
                out.extend_from_slice(chunk.bytes());
            } else {
                held.events += chunk.count() as u64;
                held.chunks.extend_from_slice(chunk.bytes());
            }
        }
        self.held_bytes += held.chunks.len();
        self.held.push_back(held);
        self.copy_frame_calls(batch);
        if let Some(hitch_end) = self.new_hitch(batch) {
            self.saving_until = self.saving_until.max(hitch_end + self.window / 5).max(now);
        }

        // A frame that is still going on may turn out to be a hitch, and its past is wanted then.
        let unjudged = self.frames.values().map(|(.., judged)| *judged).max();
        let wanted_from = unjudged
            .unwrap_or(now)
            .clamp(now.saturating_sub(3 * self.window), now);
        let is_saving = now <= self.saving_until;
        let room = match save {
            true => self.disk_budget,
            false => self.disk_budget / 4 * 3,
        };
        let room = room.saturating_sub(self.saved_bytes) as usize;
        if is_saving && !save && self.held_bytes > room {
            let message = "the disk budget for hitches is used up, so later ones keep only their frame times; raise --disk-budget";
            self.writer.lock().warn(FLIGHT_RECORDER, message);
        }
        let oldest = if save { now } else { wanted_from }.saturating_sub(self.window);
        self.forget(oldest, if save { room } else { MOST_HELD });
        if save || is_saving && self.held_bytes <= room {
            self.saved_bytes += std::mem::take(&mut self.held_bytes) as u64;
            self.held.drain(..).for_each(|held| out.extend(held.chunks));
        }
        out
    }

    fn forget(&mut self, before: Time, most_bytes: usize) {
        while let Some(held) = self
            .held
            .pop_front_if(|it| it.during.end < before || self.held_bytes > most_bytes)
        {
            self.held_bytes -= held.chunks.len();
            let mut writer = self.writer.lock();
            let mut cause = "no hitch was near";
            if held.during.end >= before && held.events > 0 {
                cause = "there was no room for them";
                let message = "a window was larger than the disk budget that was left, or than 256 MiB, so its oldest part is left out; raise --disk-budget or shorten the window";
                writer.warn(FLIGHT_RECORDER, message);
            }
            writer.loss(Loss {
                source: LossSource::FlightRecorder,
                cause: cause.into(),
                count: held.events,
                start: held.during.start,
                end: held.during.end,
                tid: None,
                omitted: true,
            });
        }
    }

    fn copy_frame_calls(&mut self, batch: &Batch) {
        if self.frame_names.is_empty() {
            return;
        }
        self.tracks.extend(batch.tracks());
        for (name, ids, last_end) in &mut self.frame_names {
            ids.extend(
                batch
                    .names()
                    .filter(|(_, it)| is_called(&it.text, name))
                    .map(|(id, _)| id),
            );
            let calls = batch
                .events::<Call>()
                .filter(|(_, call)| ids.contains(&call.name));
            let mut starts =
                Vec::from_iter(calls.map(|(track, call)| (call.start, call.end, track)));
            if starts.is_empty() && *last_end == 0 {
                let spans = batch
                    .events::<GpuSpan>()
                    .filter(|(_, span)| ids.contains(&span.name));
                starts.extend(spans.map(|(track, span)| (span.start, 0, track)));
            }
            starts.sort_unstable();
            let mut writer = self.writer.lock();
            for (time, end, track) in starts {
                // Within the last one, it is a recursion.
                if time >= *last_end {
                    *last_end = end;
                    let info = self.tracks.get(&track).copied().unwrap_or_default();
                    let (window, tid) = (
                        writer.track(TrackKind::Presents, info.pid, u64::MAX, name),
                        info.tid().unwrap_or(0),
                    );
                    writer.push(
                        window,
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

    /// The end of the last hitch that the batch's presents reveal.
    fn new_hitch(&mut self, batch: &Batch) -> Option<Time> {
        for (track, present) in batch.events::<Present>() {
            let (frames, last, _) = self.frames.entry(track).or_default();
            let start = last
                .replace(present.time)
                .filter(|start| !present.after_gap && *start <= present.time);
            frames.extend(start.map(|start| Frame {
                start,
                end: present.time,
                tid: present.tid,
            }));
        }
        let mut latest = None;
        for (frames, _, judged) in self.frames.values_mut() {
            let Some(ripe) = frames
                .len()
                .checked_sub(FRAMES_AFTER)
                .filter(|ripe| frames[*ripe].start > *judged)
            else {
                continue;
            };
            let found = hitches::find(frames, None)
                .hitches
                .into_iter()
                .filter(|number| *number < ripe);
            let new = found
                .map(|number| frames[number])
                .filter(|frame| frame.start >= *judged);
            latest = latest.max(new.map(|frame| frame.end).max());
            *judged = frames[ripe].start;
            frames.drain(..frames.len().saturating_sub(RECENT_FRAMES));
        }
        latest
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const MS: u64 = 1_000_000;

    /// Two minutes of 20 ms frames with a call in each, flushed every 20 frames. Returns the seconds
    /// whose calls are in the file, and the most that was held in memory.
    fn fly(
        hitch_frames: &[u64],
        request_frame: u64,
        disk_budget: u64,
    ) -> (Capture, BTreeSet<u64>, usize) {
        let shared = SharedWriter::new();
        let options = FlightOptions {
            window: Duration::from_secs(5),
            disk_budget,
        };
        let mut flight = FlightRecorder::new(options, &["tick".to_owned()], shared.clone());
        let (mut file, mut time, mut most_held) = (FILE_HEADER.to_vec(), 0, 0);
        for frame in 1..=6000 {
            let mut writer = shared.lock();
            let (track, name) = (
                writer.thread_track(TrackKind::Calls, 1, 1),
                writer.name("tick(int)"),
            );
            writer.push(
                track,
                Call {
                    start: time,
                    end: time + MS,
                    name,
                    ..Call::default()
                },
            );
            time += if hitch_frames.contains(&frame) {
                120 * MS
            } else {
                20 * MS
            };
            if frame % 20 == 0 {
                let (batch, mut encoded) = (writer.take(), Vec::new());
                drop(writer);
                batch.encode(&mut encoded);
                file.extend(flight.filter(
                    &batch,
                    &encoded,
                    time,
                    frame == request_frame || frame == 6000,
                ));
                most_held = most_held.max(flight.held.len());
            }
        }
        shared.lock().take().encode(&mut file);
        let capture = read(&file).unwrap();
        let calls = capture
            .tracks_of(TrackKind::Calls)
            .flat_map(|track| track.events::<Call>(&ALL_TIME));
        let seconds = calls.map(|call| call.start / (1000 * MS)).collect();
        (capture, seconds, most_held)
    }

    #[test]
    fn only_the_windows_around_a_hitch_a_request_and_the_end_are_kept() {
        let (capture, seconds, most_held) = fly(&[1000], 3000, 1 << 30);
        for (second, kept) in [
            (5, false),
            (16, true),
            (20, true),
            (30, false),
            (56, true),
            (62, false),
            (116, true),
        ] {
            assert_eq!(
                seconds.contains(&second),
                kept,
                "second {second} of {seconds:?}"
            );
        }
        assert!(most_held <= 17, "{most_held} flushes were held");
        let tracks = orbit_analysis::frames::frame_tracks(&capture);
        assert_eq!(
            (tracks.len(), tracks[0].frames.len(), capture.lost_events()),
            (1, 5999, 0)
        );
        let omitted: u64 = capture.losses().iter().map(|loss| loss.count).sum();
        assert_eq!(capture.event_count() as u64 + omitted, 2 * 6000);
    }

    #[test]
    fn hitches_cannot_use_up_the_room_for_the_end() {
        let hitches = Vec::from_iter((1..20).map(|index| index * 300));
        let (capture, seconds, _) = fly(&hitches, 0, 8000);
        assert!(
            seconds.contains(&5) && !seconds.contains(&90) && seconds.contains(&121),
            "{seconds:?}"
        );
        assert!(capture.notices()[0].message.contains("--disk-budget"));
    }
}
