//! Spans that may start on one thread and stop on another.

use orbit_capture::{Call, CallSource, Ending, Instant, NameId, Time, TrackId, TrackKind, Writer};
use orbit_shared_mem::scopes::MAX_NAME;
use rustc_hash::{FxHashMap, FxHashSet};

use super::color::rgba;
use crate::calls::SHOW_OPEN_AFTER_NS;

/// With this many open, the older half is written as unfinished.
const MAX_OPEN: usize = 1 << 17;
/// While recording, open spans are shown only up to this many.
const MAX_SHOWN: usize = 1024;

pub(super) enum AsyncChange {
    Start {
        name: NameId,
        track: TrackId,
    },
    Stop,
    /// Text, and its colour.
    Describe(String, u32),
}

struct OpenAsyncSpan {
    start: Time,
    name: NameId,
    track: TrackId,
    text: String,
    color: u32,
    /// How many losses there had been when it started.
    losses_before: usize,
}

#[derive(Default)]
pub(super) struct AsyncSpans {
    pid: u32,
    tracks: FxHashMap<NameId, TrackId>,
    /// Lanes are read one after another, so a stop can be read before its start.
    waiting: Vec<(Time, u64, AsyncChange)>,
    open: FxHashMap<u64, OpenAsyncSpan>,
    advanced_until: Time,
    /// For each loss while spans were open, the time up to which nothing was missing.
    losses: Vec<Time>,
    started_since_loss: bool,
    shown: FxHashSet<u64>,
    shown_tracks: Vec<TrackId>,
    shown_at: Time,
    shown_is_stale: bool,
}

impl AsyncSpans {
    pub(super) fn new(pid: u32) -> Self {
        Self {
            pid,
            ..Self::default()
        }
    }

    /// Spans of one name share a track, whatever their colours.
    pub(super) fn track(&mut self, name: NameId, text: &[u8], writer: &mut Writer) -> TrackId {
        let define = || {
            writer.track(
                TrackKind::Async,
                self.pid,
                0,
                &String::from_utf8_lossy(text),
            )
        };
        *self.tracks.entry(name).or_insert_with(define)
    }

    pub(super) fn add(&mut self, time: Time, id: u64, change: AsyncChange) {
        self.started_since_loss |= matches!(change, AsyncChange::Start { .. });
        self.waiting.push((time, id, change));
    }

    /// Records were lost, perhaps a stop: a span that stays open is known to last only until then.
    pub(super) fn doubt_open_spans(&mut self) {
        if std::mem::take(&mut self.started_since_loss) {
            self.losses.push(self.advanced_until);
        }
    }

    pub(super) fn advance(&mut self, watermark: Time, writer: &mut Writer) {
        self.apply_until(watermark, writer);
        if self.shown_is_stale || watermark >= self.shown_at + SHOW_OPEN_AFTER_NS {
            self.show_open(watermark, writer);
        }
    }

    /// Spans that are still open are unfinished at `end`.
    pub(super) fn finish(&mut self, end: Time, writer: &mut Writer) {
        self.apply_until(Time::MAX, writer);
        for (id, open) in std::mem::take(&mut self.open) {
            self.write(
                id,
                &open,
                self.known_end(&open, end),
                Ending::Unfinished,
                writer,
            );
        }
        self.show_open(end, writer);
    }

    fn apply_until(&mut self, watermark: Time, writer: &mut Writer) {
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.sort_by_key(|(time, ..)| *time);
        let ready = waiting.partition_point(|(time, ..)| *time <= watermark);
        for (time, id, change) in waiting.drain(..ready) {
            self.apply(time, id, change, writer);
        }
        (self.waiting, self.advanced_until) = (waiting, watermark);
    }

    fn apply(&mut self, time: Time, id: u64, change: AsyncChange, writer: &mut Writer) {
        match change {
            AsyncChange::Start { name, track } => {
                let losses_before = self
                    .losses
                    .partition_point(|loss| *loss < self.advanced_until);
                let open = OpenAsyncSpan {
                    start: time,
                    name,
                    track,
                    text: String::new(),
                    color: 0,
                    losses_before,
                };
                if let Some(earlier) = self.open.insert(id, open) {
                    self.write(
                        id,
                        &earlier,
                        self.known_end(&earlier, time),
                        Ending::Unfinished,
                        writer,
                    );
                }
                if self.open.len() >= MAX_OPEN {
                    self.give_up_older_half(time, writer);
                }
            }
            AsyncChange::Stop => {
                if let Some(open) = self.open.remove(&id) {
                    self.write(id, &open, time, Ending::Returned, writer);
                }
            }
            AsyncChange::Describe(text, color) => match self.open.get_mut(&id) {
                Some(open) if open.text.len() < MAX_NAME => {
                    open.text += if open.text.is_empty() { "" } else { "; " };
                    open.text += &text;
                    open.color = color;
                }
                _ => {
                    let track = writer.track(TrackKind::Instants, self.pid, 0, "async strings");
                    let name = writer.colored_name(&text, rgba(color));
                    writer.push(
                        track,
                        Instant {
                            time,
                            name,
                            link: id,
                        },
                    );
                }
            },
        }
    }

    fn give_up_older_half(&mut self, now: Time, writer: &mut Writer) {
        let mut ids: Vec<_> = self
            .open
            .iter()
            .map(|(id, open)| (open.start, *id))
            .collect();
        ids.sort_unstable();
        for (_, id) in &ids[..ids.len() / 2] {
            if let Some(open) = self.open.remove(id) {
                self.write(
                    *id,
                    &open,
                    self.known_end(&open, now),
                    Ending::Unfinished,
                    writer,
                );
            }
        }
        let message = format!(
            "{MAX_OPEN} async spans were open at once, so the older ones are shown as unfinished; \
             look for an ORBIT_START_ASYNC without its ORBIT_STOP_ASYNC"
        );
        writer.warn("instrumentation", &message);
    }

    fn known_end(&self, open: &OpenAsyncSpan, now: Time) -> Time {
        self.losses
            .get(open.losses_before)
            .map_or(now, |loss| now.min(*loss))
    }

    fn write(
        &mut self,
        id: u64,
        open: &OpenAsyncSpan,
        end: Time,
        ending: Ending,
        writer: &mut Writer,
    ) {
        self.shown_is_stale |= self.shown.remove(&id);
        let detail = match open.text.as_str() {
            "" => NameId::NONE,
            text => writer.colored_name(text, rgba(open.color)),
        };
        writer.push(
            open.track,
            Call {
                detail,
                ..open.call(id, end, ending)
            },
        );
    }

    fn show_open(&mut self, now: Time, writer: &mut Writer) {
        let mut by_track: FxHashMap<_, _> = self
            .shown_tracks
            .drain(..)
            .map(|track| (track, Vec::new()))
            .collect();
        self.shown.clear();
        let old = self
            .open
            .iter()
            .filter(|(_, open)| open.start + SHOW_OPEN_AFTER_NS <= now);
        for (id, open) in old.take(MAX_SHOWN) {
            self.shown.insert(*id);
            let call = open.call(*id, self.known_end(open, now), Ending::Unfinished);
            by_track.entry(open.track).or_default().push(call);
        }
        for (track, calls) in by_track {
            self.shown_tracks
                .extend((!calls.is_empty()).then_some(track));
            writer.open_calls(track, calls);
        }
        (self.shown_at, self.shown_is_stale) = (now, false);
    }
}

impl OpenAsyncSpan {
    fn call(&self, id: u64, end: Time, ending: Ending) -> Call {
        let (start, name, source) = (self.start, self.name, CallSource::Async);
        Call {
            start,
            end: end.max(start),
            name,
            source,
            ending,
            link: id,
            ..Call::default()
        }
    }
}
