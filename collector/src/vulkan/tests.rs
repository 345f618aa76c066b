//! What a real driver will not produce on demand: reordered, lost and damaged records.

use orbit_capture::{Capture, GpuSpan, Precision, Present};
use orbit_shared_mem::vulkan::StepTiming::{Bracket, Previous, Stamp};
use orbit_shared_mem::vulkan::{
    Calibration, GpuStep, GpuWorkHeader, MessagePart, StepTally, StepTiming, Untimed,
    VulkanFunction, write_text,
};
use zerocopy::IntoBytes;

use super::*;
use crate::calls::CallNester;

const PLAIN: [u8; 4] = [0; 4];

struct DecoderHarness {
    decoder: VulkanDecoder,
    writer: Writer,
    calls: CallNester,
}

impl DecoderHarness {
    fn new() -> Self {
        Self {
            decoder: VulkanDecoder::new(1, None),
            writer: Writer::new(),
            calls: CallNester::default(),
        }
    }

    fn with<R>(&mut self, work: impl FnOnce(&mut VulkanDecoder, &mut DecoderOutput) -> R) -> R {
        work(
            &mut self.decoder,
            &mut DecoderOutput::new(&mut self.writer, &mut self.calls),
        )
    }

    fn record(&mut self, tid: u32, kind: u16, payload: &[u8]) -> Result<(), MalformedRecord> {
        let record = RingRecord {
            kind,
            tag: 0,
            payload,
        };
        self.with(|decoder, out| decoder.record(GameThread { pid: 1, tid }, record, out))
    }

    fn round(&mut self) {
        self.with(|decoder, out| decoder.flush(out));
    }

    /// Sends a message in small parts.
    fn send(&mut self, tid: u32, sequence: u32, message: &[u8]) {
        for (offset, piece) in (0..).step_by(50).zip(message.chunks(50)) {
            let part = MessagePart {
                queue: 1,
                sequence,
                offset,
                message_len: message.len() as u32,
            };
            self.record(tid, kind::PART, &[part.as_bytes(), piece].concat())
                .unwrap();
        }
    }

    fn submit(&mut self, submit: u64) {
        let call = records::CallRecord {
            start_ns: submit * 1000,
            submit,
            amount: 1,
            function: VulkanFunction::QueueSubmit as u32,
            queue: 1,
            ..Default::default()
        };
        self.record(7, kind::CALL_ENTERED, call.as_bytes()).unwrap();
    }

    fn present(&mut self, tid: u32, number: u32, start_ns: Time) {
        let present = records::PresentRecord {
            start_ns,
            end_ns: start_ns,
            number,
            ..Default::default()
        };
        self.record(tid, kind::PRESENT, present.as_bytes()).unwrap();
    }

    fn finish(mut self) -> Capture {
        self.with(|decoder, out| decoder.finish(out));
        self.writer.into_capture()
    }
}

/// One command buffer around `steps`. Submit N is made at N µs, and its ticks are 10 ns apart.
fn message(submit: u64, open_labels: u32, steps: &[(GpuStep, StepTiming)]) -> Vec<u8> {
    let (mut script, mut texts) = (Vec::new(), Vec::new());
    let start = [
        (GpuStep::Point, Bracket),
        (GpuStep::BufferBegin(b"buffer"), Previous),
    ];
    for (step, timing) in [&start, steps, &[(GpuStep::BufferEnd, Bracket)]].concat() {
        step.write(timing, &mut script);
    }
    write_text(b"queue", &mut texts);
    let submit_ns = submit * 1000;
    let stamps = steps.iter().filter(|step| step.1 == Stamp).count() as u64;
    let ticks = (1..=stamps)
        .chain([0, stamps + 1])
        .map(|tick| submit_ns + tick * 10);
    let work = GpuWorkHeader {
        submit,
        submit_ns,
        seen_ns: submit_ns + 999,
        calibration: Calibration {
            ticks: 1,
            time_ns: 1,
            error_ns: 0,
        },
        ns_per_tick: 1.0,
        valid_bits: 64,
        open_labels,
        open_queue_labels: 0,
        script_len: script.len() as u32,
        texts_len: texts.len() as u32,
        stamps: stamps as u32,
        brackets: 2,
    };
    [
        work.as_bytes(),
        &script,
        &texts,
        ticks.collect::<Vec<_>>().as_bytes(),
    ]
    .concat()
}

fn begin(name: &str) -> (GpuStep<'_>, StepTiming) {
    (GpuStep::LabelBegin(PLAIN, name.as_bytes()), Stamp)
}

const END: (GpuStep, StepTiming) = (GpuStep::LabelEnd, Stamp);

/// Each span as `name depth start..end`, or `name depth untimed`.
fn spans(capture: &Capture, kind: TrackKind) -> Vec<String> {
    let all = 0..Time::MAX;
    let mut spans: Vec<_> = capture
        .tracks_of(kind)
        .flat_map(|it| it.events::<GpuSpan>(&all))
        .collect();
    spans.sort_by_key(|span| (span.start, span.depth));
    let describe = |span: &GpuSpan| match (capture.text(span.name), span.precision) {
        (name, Precision::Untimed) => format!("{name} {} untimed", span.depth),
        (name, _) => format!("{name} {} {}..{}", span.depth, span.start, span.end),
    };
    spans.iter().map(describe).collect()
}

#[test]
fn messages_that_overtake_each_other_still_pair_their_labels() {
    let mut bench = DecoderHarness::new();
    bench.send(2, 1, &message(2, 1, &[begin("inner"), END, END]));
    bench.round();
    bench.send(1, 0, &message(1, 0, &[begin("outer")]));
    bench.round();
    let markers = spans(&bench.finish(), TrackKind::GpuMarkers);
    assert_eq!(markers, ["outer 0 1010..2030", "inner 1 2010..2020"]);
}

#[test]
fn a_lost_message_is_untimed_and_no_label_pairs_across_it() {
    let mut bench = DecoderHarness::new();
    (1..=3).for_each(|submit| bench.submit(submit));
    bench.send(1, 0, &message(1, 0, &[begin("closed in the gap")]));
    bench.send(1, 2, &message(3, 1, &[begin("inner"), END, END]));
    let capture = bench.finish();
    assert_eq!(
        spans(&capture, TrackKind::GpuMarkers),
        ["inner 1 3010..3020"]
    );
    let buffers = [
        "buffer 0 1000..1020",
        "Command buffer 0 untimed",
        "buffer 0 3000..3040",
    ];
    assert_eq!(spans(&capture, TrackKind::GpuCommandBuffers), buffers);
}

#[test]
fn timestamps_that_the_driver_left_at_zero_time_nothing() {
    let mut unwritten = message(1, 0, &[]);
    let ticks = unwritten.len() - size_of::<[u64; 2]>();
    unwritten[ticks..].fill(0);
    let mut bench = DecoderHarness::new();
    bench.send(1, 0, &unwritten);
    let buffers = spans(&bench.finish(), TrackKind::GpuCommandBuffers);
    assert_eq!(buffers, ["buffer 0 untimed"]);
}

#[test]
fn labels_that_were_only_counted_keep_the_depth_of_the_others() {
    let tally = StepTally {
        spans: 5,
        closes: 1,
        opens: 2,
        pass_edges: 0,
    };
    let skipped = (
        GpuStep::Skipped(Untimed::Exhausted, tally),
        StepTiming::Unknown,
    );
    let steps = [
        begin("outer"),
        begin("cut"),
        skipped,
        begin("deep"),
        END,
        END,
        END,
        END,
    ];
    let mut bench = DecoderHarness::new();
    bench.send(1, 0, &message(1, 0, &steps));
    let capture = bench.finish();
    let markers = ["cut 1 untimed", "outer 0 1010..1070", "deep 3 1030..1040"];
    assert_eq!(spans(&capture, TrackKind::GpuMarkers), markers);
    assert_eq!(capture.lost_events(), 5);
}

#[test]
fn a_frame_whose_work_has_only_partly_arrived_gets_an_untimed_row() {
    let mut bench = DecoderHarness::new();
    (1..=3).for_each(|submit| bench.submit(submit));
    bench.present(7, 0, 2500);
    bench.present(7, 1, 3500);
    bench.send(1, 0, &message(1, 0, &[]));
    let buffers = spans(&bench.finish(), TrackKind::GpuCommandBuffers);
    assert_eq!(buffers, ["buffer 0 1000..1010", "Command buffer 0 untimed"]);
}

#[test]
fn only_a_missing_present_breaks_the_frames() {
    let mut bench = DecoderHarness::new();
    bench.present(2, 6, 200);
    bench.round();
    bench.present(1, 5, 100);
    for (number, time) in [(8, 400), (0, 500), (1, 600)] {
        bench.present(1, number, time);
    }
    let capture = bench.finish();
    let track = capture.tracks_of(TrackKind::Presents).next().unwrap();
    let gaps = track
        .events::<Present>(&(0..1000))
        .filter(|present| present.after_gap);
    assert_eq!(
        (track.len(), gaps.map(|present| present.time).collect()),
        (5, vec![400])
    );
}

#[test]
fn damaged_records_never_panic_or_give_an_impossible_time() {
    let tally = StepTally {
        spans: 1,
        closes: 1,
        opens: 1,
        pass_edges: 1,
    };
    let steps = [
        (GpuStep::QueueLabelBegin(PLAIN, b"frame"), Previous),
        begin("outer"),
        (GpuStep::BufferBegin(b""), Stamp),
        (
            GpuStep::Skipped(Untimed::NoPlace, tally),
            StepTiming::Unknown,
        ),
        (GpuStep::BufferEnd, Stamp),
        END,
        (GpuStep::QueueLabelEnd, Previous),
    ];
    let (mut random, mut bench) = (fastrand::Rng::with_seed(3), DecoderHarness::new());
    let rounds = std::env::var("ORBIT_FUZZ_ROUNDS").map_or(0, |rounds| rounds.parse().unwrap());
    for sequence in 0..rounds.max(20_000) {
        let mut bytes = message(u64::from(sequence) + 1, 0, &steps);
        for _ in 0..random.usize(..4) {
            let place = random.usize(..bytes.len());
            bytes[place] = [0, 0xff, random.u8(..)][random.usize(..3)];
        }
        bench.send(1, sequence, &bytes);
        let _ = bench.record(2, random.u16(..10), &bytes[random.usize(..bytes.len())..]);
        bench.round();
    }
    let (capture, now) = (bench.finish(), now_ns());
    assert!(capture.lost_events() > 0);
    assert!(spans(&capture, TrackKind::GpuCommandBuffers).len() > 10_000);
    assert!(capture.range().start > 0 && capture.range().end <= now + 1);
}
