//! Lets `tests/fuzz` reach the decoders, which otherwise read only from a game or from the kernel.

use orbit_capture::{Capture, Writer};
use orbit_shared_mem::{RingKind, RingRecord, now_ns, scopes};

use crate::calls::{CallNester, GameThread};
pub use crate::perf::fuzzing::parse_perf_record;
use crate::ring_decoder::DecoderOutput;
use crate::{Context, Options, Target};

/// What a ring's reader tells its decoder. The numbers are thread ids.
pub enum RingEvent<'a> {
    Record(u32, RingRecord<'a>),
    Lost(u32),
    EndOfRound,
}

/// Decodes the events of one ring. A hook's record with the tag 0 is of a function that is hooked.
pub fn decode_ring<'a>(ring: RingKind, events: impl Iterator<Item = RingEvent<'a>>) -> Capture {
    let pid = std::process::id();
    let context = Context::new(Target::Running(pid), Options::default(), &[]);
    let first_tag = context.hooks.add_function("hooked").tag;
    let mut decoder = crate::rings::decoder(ring, &context, pid);
    let (mut writer, mut calls) = (Writer::new(), CallNester::default());
    let mut out = DecoderOutput::new(&mut writer, &mut calls);
    // As if the machine had just started, so that small numbers are plausible times.
    out.watermark = 1_000_000;
    for event in events {
        match event {
            RingEvent::Record(tid, mut record) => {
                if record.kind >= scopes::KIND_LIMIT {
                    record.tag = record.tag.wrapping_add(first_tag);
                }
                _ = decoder.record(GameThread { pid, tid }, record, &mut out);
            }
            RingEvent::Lost(tid) => decoder.lost(GameThread { pid, tid }, &mut out),
            RingEvent::EndOfRound => {
                decoder.flush(&mut out);
                out.calls.advance(out.watermark, 1..=now_ns(), out.writer);
                out.watermark += 60_000_000;
            }
        }
    }
    decoder.finish(&mut out);
    calls.finish(1..=now_ns(), &mut writer);
    writer.into_capture()
}
