//! Lets `tests/fuzz` reach the parser of the kernel's records.

use super::event::{PerfEvent, PerfEventKind};
use super::record::{PerfData, PerfHeader};

/// Returns whether `bytes` begin with a record. Each bit of `fields` adds a field to samples.
pub fn parse_perf_record(fields: u8, bytes: &[u8]) -> bool {
    let has = |bit: u8| fields >> bit & 1 == 1;
    let event = PerfEvent {
        user_chain: has(0),
        registers: if has(1) { 0b11 } else { 0 },
        stack_bytes: if has(2) { 64 } else { 0 },
        ..PerfEvent::new(if has(3) {
            PerfEventKind::Tracepoint(1)
        } else {
            PerfEventKind::CpuClock
        })
    };
    let header = bytes.first_chunk().copied().map(PerfHeader::new);
    let Some(header) = header.filter(|it| it.is_plausible() && it.len <= bytes.len()) else {
        return false;
    };
    assert!(header.time_offset().max(header.id_offset()) + 8 <= header.len);
    let parsed = header.parse(&bytes[..header.len], 0, &event, 0);
    if let Some((_, _, PerfData::Sample(sample))) = parsed {
        let words = sample.registers().chain(sample.user_chain());
        assert!(words.count().max(sample.kernel_chain().count()) <= header.len / 8);
    }
    parsed.is_some()
}
