//! The decoder of the instrument ring. It passes the records of user-space hooks on to theirs.

use orbit_capture::{CallSource, Counter, NameId, Time, TrackId, TrackKind, Value, Writer, limits};
use orbit_shared_mem::now_ns;
use orbit_shared_mem::scopes::{self as records, ScopeGap, TimedId};
use orbit_shared_mem::{MalformedRecord, RingRecord};
use rustc_hash::FxHashMap;

use super::async_spans::{AsyncChange, AsyncSpans};
use super::color::rgba;
use crate::Context;
use crate::calls::GameThread;
use crate::calls::{CallEnd, CallInfo};
use crate::ring_decoder::{DecoderOutput, RingDecoder};

/// A game that makes up new names all the time must not fill the caches for ever.
const MAX_CACHED_BYTES: usize = 16 << 20;
/// A record is read soon after it is written, unless the recorder is stopped for longer than this.
const MAX_AGE_NS: u64 = 24 * 3600 * 1_000_000_000;

pub(crate) fn decoder(context: &Context, pid: u32) -> Box<dyn RingDecoder> {
    Box::new(ScopeDecoder {
        pid,
        names: TextIdCache::default(),
        counters: TextIdCache::default(),
        async_spans: AsyncSpans::new(pid),
        last_times: FxHashMap::default(),
        latest: None,
        hooks: crate::hooks::decoder(context, pid),
    })
}

/// Remembers ids by the bytes and colour that the game sent, which spares decoding them again.
#[derive(Default)]
struct TextIdCache<Id> {
    plain: FxHashMap<Box<[u8]>, Id>,
    colored: FxHashMap<u32, FxHashMap<Box<[u8]>, Id>>,
    bytes: usize,
}

impl<Id: Copy + Default> TextIdCache<Id> {
    #[inline]
    fn get(
        &mut self,
        text: &[u8],
        color: u32,
        make: impl FnOnce(&str, Option<[u8; 4]>) -> Id,
    ) -> Id {
        let ids = if color == 0 {
            &mut self.plain
        } else {
            self.colored.entry(color).or_default()
        };
        if let Some(id) = ids.get(text) {
            return *id;
        }
        let readable = String::from_utf8_lossy(if text.is_empty() { b"(unnamed)" } else { text });
        let id = make(&readable, rgba(color));
        ids.insert(text.into(), id);
        self.bytes += text.len() + 128;
        if self.bytes > MAX_CACHED_BYTES {
            *self = Self::default();
        }
        id
    }
}

struct ScopeDecoder {
    pid: u32,
    names: TextIdCache<NameId>,
    counters: TextIdCache<TrackId>,
    async_spans: AsyncSpans,
    /// When each thread last started or stopped a scope. The busy thread's is in `latest`.
    last_times: FxHashMap<GameThread, Time>,
    latest: Option<(GameThread, Time)>,
    hooks: Box<dyn RingDecoder>,
}

impl ScopeDecoder {
    #[inline]
    fn name(&mut self, text: &[u8], color: u32, writer: &mut Writer) -> NameId {
        self.names
            .get(text, color, |text, color| writer.colored_name(text, color))
    }

    #[inline]
    fn step_time(&mut self, thread: GameThread, ticks: u64, out: &DecoderOutput) -> Time {
        let time = out.ns_from_ticks(ticks);
        if let Some((other, time)) = self
            .latest
            .replace((thread, time))
            .filter(|(last, _)| *last != thread)
        {
            self.last_times.insert(other, time);
        }
        time
    }

    /// The ring was full, and the game has counted the scopes that it closed and opened meanwhile.
    /// This replays those, so that later stops end the right scopes.
    fn bridge(&mut self, thread: GameThread, gap: ScopeGap, out: &mut DecoderOutput) {
        self.last_times.extend(self.latest.take());
        let time = self
            .last_times
            .get(&thread)
            .copied()
            .unwrap_or(out.watermark);
        let at_most = |count: u32| 0..count.min(limits::DEPTH.into());
        for _ in at_most(gap.closed) {
            out.calls
                .end_with(thread, CallSource::Scope, time, CallEnd::Unknown);
        }
        for _ in at_most(gap.opened) {
            out.calls
                .begin(thread, CallInfo::new(CallSource::Scope, NameId::NONE), time);
        }
    }

    #[inline(never)]
    fn record_rare(
        &mut self,
        thread: GameThread,
        record: RingRecord<'_>,
        out: &mut DecoderOutput,
    ) -> Result<(), MalformedRecord> {
        if record.kind == records::GAP {
            self.bridge(thread, record.parse()?.0, out);
            return Ok(());
        }
        let (TimedId { ticks, id }, text) = record.parse()?;
        let time = out.ns_from_ticks(ticks);
        // Reading the clock again is for the few records that were written during this round.
        if time.saturating_add(MAX_AGE_NS) < out.watermark
            || (time > out.watermark && time > now_ns() + 100_000)
        {
            return Err(MalformedRecord);
        }
        let change = match record.kind {
            records::START_ASYNC => {
                let name = self.name(text, record.tag, out.writer);
                let track = self.async_spans.track(name, text, out.writer);
                AsyncChange::Start { name, track }
            }
            records::STOP_ASYNC => AsyncChange::Stop,
            records::ASYNC_STRING => {
                AsyncChange::Describe(String::from_utf8_lossy(text).into(), record.tag)
            }
            kind => {
                let value = match kind {
                    records::VALUE_SIGNED => Value::Signed(id as i64),
                    records::VALUE_UNSIGNED => Value::Unsigned(id),
                    records::VALUE_REAL => Value::Float(f64::from_bits(id)),
                    _ => return Err(MalformedRecord),
                };
                // A graph is identified by its name alone, and keeps the colour of its first value.
                let track = self.counters.get(text, 0, |name, _| {
                    let name = out.writer.colored_name(name, rgba(record.tag));
                    out.writer
                        .named_track(TrackKind::Counter, self.pid, 0, name)
                });
                out.writer.push(track, Counter { time, value });
                return Ok(());
            }
        };
        self.async_spans.add(time, id, change);
        Ok(())
    }
}

impl RingDecoder for ScopeDecoder {
    fn record(
        &mut self,
        thread: GameThread,
        record: RingRecord<'_>,
        out: &mut DecoderOutput,
    ) -> Result<(), MalformedRecord> {
        let (ticks, link, text) = match record.kind {
            records::STOP => {
                let time = self.step_time(thread, record.parse()?.0, out);
                out.calls.end(thread, CallSource::Scope, time);
                return Ok(());
            }
            records::START => record.parse().map(|(ticks, text)| (ticks, 0, text))?,
            records::START_IN_GROUP => record
                .parse()
                .map(|(TimedId { ticks, id }, text)| (ticks, id, text))?,
            records::KIND_LIMIT.. => return self.hooks.record(thread, record, out),
            _ => return self.record_rare(thread, record, out),
        };
        let span = CallInfo {
            link,
            ..CallInfo::new(CallSource::Scope, self.name(text, record.tag, out.writer))
        };
        let time = self.step_time(thread, ticks, out);
        out.calls.begin(thread, span, time);
        Ok(())
    }

    fn lost(&mut self, thread: GameThread, out: &mut DecoderOutput) {
        self.async_spans.doubt_open_spans();
        self.hooks.lost(thread, out);
    }

    fn flush(&mut self, out: &mut DecoderOutput) {
        self.async_spans.advance(out.watermark, out.writer);
        self.hooks.flush(out);
    }

    fn finish(&mut self, out: &mut DecoderOutput) {
        self.async_spans.finish(out.watermark, out.writer);
        self.hooks.finish(out);
    }
}
