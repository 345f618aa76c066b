//! Pairs the starts and stops of scopes, and nests them with the hooked calls of their thread.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use orbit_capture::{Call, CallSource, Ending, Instant, NameId, TrackId, TrackKind, Writer};
use prost::Message;
use rustc_hash::FxHashMap;

use super::messages::{ApiScopeStart, ApiScopeStop, AsyncString};
use super::names;

#[derive(Default)]
struct ThreadSpans {
    pid: u32,
    open: Vec<Call>,
    ended: Vec<Call>,
}

#[derive(Default)]
pub(super) struct ImportedCalls {
    threads: BTreeMap<u32, ThreadSpans>,
    open_async: FxHashMap<u64, (TrackId, Call)>,
    /// Stops whose starts came before the capture's.
    pub unpaired: u64,
}

fn colored(out: &mut Writer, text: &str, rgba: u32) -> NameId {
    out.colored_name(text, (rgba != 0).then(|| rgba.to_be_bytes()))
}

fn unfinished(call: Call, end: u64) -> Call {
    Call {
        end: end.max(call.start),
        ending: Ending::Unfinished,
        ..call
    }
}

impl ImportedCalls {
    pub(super) fn add(&mut self, pid: u32, tid: u32, call: Call) {
        self.thread(pid, tid).ended.push(call);
    }

    /// Returns the event's time, as do the others that decode one.
    pub(super) fn start(
        &mut self,
        event: &[u8],
        source: CallSource,
        out: &mut Writer,
    ) -> Option<u64> {
        let (start, text) = (ApiScopeStart::decode(event).ok()?, names::of_scope(event)?);
        let name = colored(out, &text, start.color);
        let call = Call {
            start: start.time,
            name,
            source,
            link: start.id,
            ..Call::default()
        };
        if source == CallSource::Async {
            let track = out.track(TrackKind::Async, start.pid, 0, &text);
            if let Some((track, earlier)) = self.open_async.insert(start.id, (track, call)) {
                out.push(track, unfinished(earlier, start.time));
            }
        } else {
            self.thread(start.pid, start.tid).open.push(call);
        }
        Some(start.time)
    }

    pub(super) fn stop(&mut self, stop: &ApiScopeStop) {
        let thread = self.threads.entry(stop.tid).or_default();
        match thread.open.pop() {
            Some(call) => thread.ended.push(Call {
                end: stop.time,
                ..call
            }),
            None => self.unpaired += 1,
        }
    }

    pub(super) fn stop_async(&mut self, stop: &ApiScopeStop, out: &mut Writer) {
        match self.open_async.remove(&stop.id) {
            Some((track, call)) => out.push(
                track,
                Call {
                    end: stop.time,
                    ..call
                },
            ),
            None => self.unpaired += 1,
        }
    }

    pub(super) fn async_string(&mut self, event: &[u8], out: &mut Writer) -> Option<u64> {
        let AsyncString {
            pid,
            time,
            id,
            color,
        } = AsyncString::decode(event).ok()?;
        let name = colored(out, &names::of_scope(event)?, color);
        match self.open_async.get_mut(&id) {
            Some((_, call)) if call.detail == NameId::NONE => call.detail = name,
            _ => {
                let track = out.track(TrackKind::Instants, pid, 0, "async strings");
                out.push(
                    track,
                    Instant {
                        time,
                        name,
                        link: id,
                    },
                );
            }
        }
        Some(time)
    }

    pub(super) fn finish(self, end: u64, out: &mut Writer) {
        for (track, call) in self.open_async.into_values() {
            out.push(track, unfinished(call, end));
        }
        for (
            tid,
            ThreadSpans {
                pid,
                open,
                mut ended,
            },
        ) in self.threads
        {
            ended.extend(open.into_iter().map(|call| unfinished(call, end)));
            ended.sort_by_key(|call| (call.start, Reverse(call.end)));
            let track = out.thread_track(TrackKind::Calls, pid, tid);
            let mut enclosing_ends = Vec::new();
            for call in ended {
                while enclosing_ends.pop_if(|end| *end <= call.start).is_some() {}
                let depth = u16::try_from(enclosing_ends.len()).unwrap_or(u16::MAX);
                out.push(track, Call { depth, ..call });
                enclosing_ends.push(call.end);
            }
        }
    }

    fn thread(&mut self, pid: u32, tid: u32) -> &mut ThreadSpans {
        let thread = self.threads.entry(tid).or_default();
        thread.pid = pid;
        thread
    }
}
