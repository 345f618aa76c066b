//! The records that the collector reads: the kernel's, the layer's, and those of scopes and hooks.

use orbit_collector::fuzzing::{RingEvent, decode_ring, parse_perf_record};
use orbit_shared_mem::vulkan::{self, GpuStep, StepTiming, VulkanFunction, kind, write_text};
use orbit_shared_mem::{RingKind, RingRecord, hooks, scopes};
use zerocopy::IntoBytes;

use super::commands::exercise;
use super::parts::{join, split};

/// The first byte says which fields the event's samples have, and the record follows.
pub(super) fn parse_perf(input: &[u8]) -> bool {
    (input.split_first()).is_some_and(|(fields, record)| parse_perf_record(*fields, record))
}

pub(super) fn perf_seeds() -> Vec<Vec<u8>> {
    let record = |fields: u8, kind: u64, body: &[u64]| {
        let header = kind | (8 + 8 * body.len() as u64) << 48;
        [&[fields], header.as_bytes(), body.as_bytes()].concat()
    };
    // The id, thread and time; a chain; a payload; two registers; a stack.
    let sample = [1, 2, 3, 2, -512i64 as u64, 9, 4, 2, 7, 7, 16, 1, 1, 8];
    let others = [2, 3, 4, 6, 7, 10, 14, 15].map(|kind| record(0, kind, &[1; 12]));
    [&others[..], &[record(0xff, 9, &sample)]].concat()
}

/// Each part is a thread, a kind, a tag and a payload. One that is too short for that ends a round
/// of reading if it is empty, and is a loss otherwise.
fn decode(ring: RingKind, input: &[u8]) -> bool {
    let events = split(input).map(|part| match *part {
        [] => RingEvent::EndOfRound,
        [tid, low, high, tag, ref payload @ ..] => {
            let (kind, tag) = (u16::from_le_bytes([low, high]), tag.into());
            RingEvent::Record(tid.into(), RingRecord { kind, tag, payload })
        }
        [tid, ..] => RingEvent::Lost(tid.into()),
    });
    let capture = decode_ring(ring, events);
    exercise(&capture);
    capture.event_count() > 0
}

fn part(kind: u16, payload: &[&[u8]]) -> Vec<u8> {
    [&[1], &kind.to_le_bytes()[..], &[0], &payload.concat()].concat()
}

pub(super) fn parse_layer(input: &[u8]) -> bool {
    decode(RingKind::Vulkan, input)
}

/// What the GPU did for the submit that was made at `submit` microseconds.
#[rustfmt::skip]
fn gpu_work(submit: u64, is_calibrated: bool) -> Vec<u8> {
    let (mut script, mut texts, submit_ns) = (Vec::new(), Vec::new(), submit * 1000);
    for (step, timing) in [
        (GpuStep::Point, StepTiming::Bracket),
        (GpuStep::QueueLabelBegin([0; 4], b"frame"), StepTiming::Previous),
        (GpuStep::BufferBegin(b"buffer"), StepTiming::Previous),
        (GpuStep::LabelBegin([1; 4], b"label"), StepTiming::Stamp),
        (GpuStep::PassBegin, StepTiming::Stamp),
        (GpuStep::PassEnd, StepTiming::Stamp),
        (GpuStep::LabelEnd, StepTiming::Stamp),
        (GpuStep::BufferEnd, StepTiming::Bracket),
        (GpuStep::QueueLabelEnd, StepTiming::Previous),
    ] {
        step.write(timing, &mut script);
    }
    [&b"queue"[..], b"pass"].iter().for_each(|text| write_text(text, &mut texts));
    let ticks = [1, 2, 3, 4, 0, 5].map(|tick| submit_ns + 10 * tick);
    let work = vulkan::GpuWorkHeader {
        submit, submit_ns, seen_ns: submit_ns + 900, ns_per_tick: 1.0, valid_bits: 64,
        calibration: vulkan::Calibration { ticks: 1, time_ns: is_calibrated.into(), error_ns: 0 },
        script_len: script.len() as u32, texts_len: texts.len() as u32, stamps: 4, brackets: 2,
        ..Default::default()
    };
    let message = [work.as_bytes(), &script, &texts, ticks.as_bytes()].concat();
    let head = vulkan::MessagePart { queue: 1, sequence: submit as u32 - 1, offset: 0, message_len: message.len() as u32 };
    part(kind::PART, &[head.as_bytes(), &message])
}

#[rustfmt::skip]
pub(super) fn layer_seeds() -> Vec<Vec<u8>> {
    let seed = |is_calibrated| {
        let mut parts = vec![part(kind::DEVICE, &[&[0; 4], b"\x03gpu\x06driver"])];
        for submit in 1..5 {
            let (start_ns, end_ns) = (submit * 1000, submit * 1000 + 5);
            let call = vulkan::CallRecord { start_ns, end_ns, submit, amount: 1, function: VulkanFunction::QueueSubmit as u32, result: 0, queue: 1 };
            let present = vulkan::PresentRecord { start_ns: end_ns, end_ns, number: submit as u32, ..Default::default() };
            parts.extend([
                part(kind::CALL_ENTERED, &[call.as_bytes()]),
                part(kind::CALL, &[call.as_bytes()]),
                part(kind::PRESENT, &[present.as_bytes()]),
                part(kind::MEMORY, &[[end_ns, 1, 2].as_bytes()]),
                gpu_work(submit, is_calibrated),
                Vec::new(),
            ]);
        }
        join(parts)
    };
    vec![seed(true), seed(false)]
}

pub(super) fn parse_instrument(input: &[u8]) -> bool {
    decode(RingKind::Instrument, input)
}

pub(super) fn instrument_seeds() -> Vec<Vec<u8>> {
    use {hooks::*, scopes::*};
    let scopes = [
        START,
        START_IN_GROUP,
        STOP,
        START_ASYNC,
        ASYNC_STRING,
        STOP_ASYNC,
        VALUE_REAL,
        STOP,
    ];
    let hooks = [
        ENTER, TAIL_ENTER, RETURN, ENTER, LANDING, UNTIMED, ENTER, RETURN,
    ];
    let seed = |kinds: [u16; 8]| {
        let record = |(kind, step): (u16, u64)| {
            part(kind, &[[step * 1000, 0x100, 0x200].as_bytes(), b"name"])
        };
        join(kinds.into_iter().zip(1..).map(record))
    };
    vec![seed(scopes), seed(hooks)]
}
