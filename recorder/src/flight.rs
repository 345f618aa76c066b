//! The flight recorder: holds the recent past in memory, and lets into the file only what surrounds
//! a hitch, a request or the end. Definitions and presents always go to the file.

use std::collections::VecDeque;

use orbit_analysis::explain::SlowFrames;
use orbit_analysis::frames::{CallStartCopier, RecentFrames};
use orbit_analysis::units;
use orbit_capture::*;
use orbit_collector::FlightOptions;

const FLIGHT_RECORDER: &str = "flight recorder";
/// The most that is held in memory, whatever the window.
const MOST_HELD: usize = 256 << 20;

/// The sources hand over an event at most this long after it happened, unless they are starved.
const SOURCES_DELAY: u64 = 1_000_000_000;

/// Memory that a burst of work has left free goes back to the system this often.
const TRIM_PERIOD: u64 = 5_000_000_000;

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
    frames: RecentFrames,
    call_starts: CallStartCopier,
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
            frames: RecentFrames::default(),
            call_starts: CallStartCopier::new(frame_tracks),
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
            if chunk.event_kind().is_none_or(EventKind::describes_frames) {
                out.extend_from_slice(chunk.bytes());
            } else {
                held.events += chunk.count() as u64;
                held.chunks.extend_from_slice(chunk.bytes());
            }
        }
        if held.during.start / TRIM_PERIOD != now / TRIM_PERIOD {
            // SAFETY: it has no preconditions, and releases only pages that no allocation uses.
            unsafe { libc::malloc_trim(0) };
        }
        self.held_bytes += held.chunks.len();
        self.held.push_back(held);
        self.call_starts.learn(batch);
        self.call_starts.copy(batch, &mut self.writer.lock());
        self.frames.add(batch);
        let hitches = (self.frames).new_hitches(|frames| SlowFrames::find(frames, None).hitches);
        if let Some(hitch_end) = hitches.iter().map(|frame| frame.end).max() {
            let after = (self.window / 5).max(SOURCES_DELAY);
            self.saving_until = self.saving_until.max(hitch_end + after).max(now);
        }
        if save {
            self.saving_until = self.saving_until.max(now + SOURCES_DELAY);
        }

        // A frame that is still going on may turn out to be a hitch, and its past is wanted then.
        let unjudged = self.frames.judged_until();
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
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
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
