//! Replays the records of all CPUs in time order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use orbit_capture::{Level, Loss, Writer};
use orbit_tracepoints::{
    TaskIds, TraceInterpreter, TraceSetup, TracepointDecoder, TracepointRecord,
};
use rustc_hash::FxHashMap;

use super::error::TraceDatError;
use super::header::TraceHeader;
use super::pages::{PageEntry, PageLayout, Pages};
use super::skipped::SkippedEvents;

const SOURCE: &str = "trace.dat";
/// What the expanded chunks of all CPUs may take together. trace-cmd's have ten pages each.
const CHUNK_BUDGET_BYTES: usize = 512 << 20;

struct CpuCursor<'a> {
    cpu: u32,
    pages: Pages<'a>,
    /// The time of the next record, and where it lies.
    time: u64,
    record: Range<usize>,
}

impl CpuCursor<'_> {
    /// Moves to the next record, if there is one, and returns how many are missing before it.
    fn advance(&mut self, header: &TraceHeader<'_>) -> (bool, u64) {
        let mut lost = 0u64;
        while let Some(entry) = self.pages.next() {
            match entry {
                PageEntry::Lost(count) => lost = lost.saturating_add(count.unwrap_or(1).max(1)),
                PageEntry::Record(record) => {
                    (self.time, self.record) = (header.ns_from_ticks(self.pages.ticks), record);
                    return (true, lost);
                }
            }
        }
        (false, lost)
    }
}

/// Returns whether the file is whole.
pub(super) fn replay(header: &TraceHeader<'_>, out: &mut Writer) -> Result<bool, TraceDatError> {
    let layout = header.page_format.as_ref().and_then(PageLayout::new);
    let layout = layout.ok_or(TraceDatError::Damaged("page format"))?;
    let setup = TraceSetup {
        thread_states: true,
        monotonic: header.is_monotonic(),
        ..TraceSetup::default()
    };
    let mut skipped = SkippedEvents::default();
    let mut kernel = TraceInterpreter::new(decoder(header, &mut skipped, out), &setup);
    describe(header, out);

    let max_chunk_bytes = CHUNK_BUDGET_BYTES / header.streams.len().max(1);
    let mut whole = !header.recovered;
    let mut cursors = Vec::new();
    for stream in &header.streams {
        let pages = Pages::new(stream, layout, max_chunk_bytes);
        let mut cursor = CpuCursor {
            cpu: stream.cpu,
            pages,
            time: 0,
            record: 0..0,
        };
        // What a full buffer overwrote lies before the trace, and is not missing from it.
        if cursor.advance(header).0 {
            cursors.push(cursor);
        } else {
            whole &= !cursor.pages.cut_short;
        }
    }
    let starts = || cursors.iter().map(|cursor| cursor.time);
    let (Some(start), Some(all_started)) = (starts().min(), starts().max()) else {
        return if whole {
            Ok(true)
        } else {
            Err(TraceDatError::Damaged("header"))
        };
    };
    let all_cpus_present = match header.recovered {
        true => cursors.len() == header.cpu_count as usize,
        false => whole,
    };
    // Buffers overwrite their oldest pages, so each CPU's history begins at another time, and
    // often nothing in the file says so.
    let trusted_from = if all_cpus_present {
        first_on_last_cpu(&cursors)
    } else {
        u64::MAX
    };
    kernel.gap(None, start, trusted_from, out);
    if all_cpus_present && all_started - start >= 1_000_000 {
        let ms = (trusted_from - start) as f64 / 1e6;
        let message = format!(
            "only some CPUs have events in the first {ms:.0} ms, so thread states begin after \
             that, and GPU jobs may be missing before it"
        );
        out.notice(Level::Info, SOURCE, &message);
    }

    let mut end = start;
    let order = cursors
        .iter()
        .enumerate()
        .map(|(index, cursor)| Reverse((cursor.time, index)));
    let mut order: BinaryHeap<_> = order.collect();
    while let Some(Reverse((time, index))) = order.pop() {
        let cursor = &mut cursors[index];
        let bytes = cursor.pages.record(cursor.record.clone());
        skipped.count(bytes);
        let mut record = TracepointRecord {
            time,
            cpu: cursor.cpu,
            bytes,
            current: None,
        };
        record.current = record.task().and_then(|tid| {
            header
                .process_of_thread
                .get(&tid)
                .map(|&pid| TaskIds { pid, tid })
        });
        kernel.record(&record, out);
        end = end.max(time);

        let (has_next, count) = cursor.advance(header);
        let resumes = if has_next {
            cursor.time.max(time)
        } else {
            u64::MAX
        };
        if has_next {
            order.push(Reverse((cursor.time, index)));
        }
        let is_cut = !has_next && cursor.pages.cut_short;
        whole &= !is_cut;
        if count > 0 || is_cut {
            kernel.gap(Some(cursor.cpu), time, resumes, out);
        }
        if count > 0 && !is_cut {
            let cause = "the trace's buffer overflowed or a page is damaged (at least that many); \
                         give `trace-cmd record` a larger `-b`";
            let (source, cause) = (SOURCE.into(), cause.to_owned());
            let end = if has_next { resumes } else { time };
            out.loss(Loss {
                source,
                cause,
                count,
                start: time,
                end,
                ..Loss::default()
            });
        }
    }
    kernel.finish(end, out);
    out.covers(start..end);
    match skipped.describe(&header.formats) {
        Some(events) if !skipped.has_used_record && whole => {
            return Err(TraceDatError::OnlyOtherEvents(events));
        }
        Some(events) => {
            let message = format!("Orbit does not use some of the file's events: {events}");
            out.notice(Level::Info, SOURCE, &message);
        }
        None => {}
    }
    if !whole {
        let message = "the file is cut short or damaged: some CPUs' events are missing, and with \
                       them the GPU jobs and thread states of that time";
        out.warn(SOURCE, message);
    }
    if header.recovered {
        out.warn(
            SOURCE,
            "the file's table of CPUs is missing, so they are numbered in order",
        );
    }
    Ok(whole)
}

/// A CPU has one stream for each trace instance.
fn first_on_last_cpu(cursors: &[CpuCursor<'_>]) -> u64 {
    let mut firsts = FxHashMap::default();
    for cursor in cursors {
        let first = firsts.entry(cursor.cpu).or_insert(cursor.time);
        *first = cursor.time.min(*first);
    }
    firsts.into_values().max().unwrap_or(0)
}

fn decoder(
    header: &TraceHeader<'_>,
    skipped: &mut SkippedEvents,
    out: &mut Writer,
) -> TracepointDecoder {
    let mut decoder = TracepointDecoder::new(header.kernel_release());
    for format in &header.formats {
        match decoder.add(format) {
            Ok(is_used) => skipped.used_ids.extend(is_used.then_some(format.id)),
            Err(error) => out.warn(SOURCE, &format!("{error}, so those events are left out")),
        }
    }
    if header.unreadable_formats > 0 {
        let count = header.unreadable_formats;
        out.warn(
            SOURCE,
            &format!("{count} event formats are unreadable, so their events are left out"),
        );
    }
    decoder
}

fn describe(header: &TraceHeader<'_>, out: &mut Writer) {
    out.fact("imported-from", "trace.dat");
    for (key, value) in [
        ("kernel", header.kernel_release()),
        ("clock", &header.clock),
    ] {
        if !value.is_empty() {
            out.fact(key, value);
        }
    }
    for (tid, name) in &header.names {
        let pid = header.process_of_thread.get(tid).copied().unwrap_or(0);
        out.thread(pid, *tid, name);
        if pid == *tid {
            out.process(pid, name, false);
        }
    }
}
