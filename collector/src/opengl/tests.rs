use orbit_capture::{ALL_TIME, Capture, FrameSource, GpuSpan, Precision, TrackKind, Writer};
use orbit_shared_mem::RingRecord;
use orbit_shared_mem::opengl::{GpuSpanRecord, kind, span_flag};
use orbit_shared_mem::vulkan::{Calibration, PresentRecord};
use zerocopy::IntoBytes;

use super::start::swaps_among;
use crate::calls::{CallNester, GameThread};
use crate::ring_decoder::DecoderOutput;
use crate::{Context, Options, Target};

const PID: u32 = 7;
const MS: u64 = 1_000_000;
/// What the GPU's clock is ahead of the CPU's.
const GPU_ORIGIN: u64 = 1 << 50;

fn decode(mut writer: Writer, kind: u16, payloads: &[&[u8]]) -> Capture {
    let context = Context::new(Target::Running(PID), Options::default(), &[]);
    let (mut decoder, mut calls) = (super::decoder(&context, PID), CallNester::default());
    let mut out = DecoderOutput::new(&mut writer, &mut calls);
    for &payload in payloads {
        let thread = GameThread { pid: PID, tid: PID };
        let record = RingRecord {
            kind,
            tag: 0,
            payload,
        };
        decoder.record(thread, record, &mut out).unwrap();
        decoder.flush(&mut out);
    }
    decoder.finish(&mut out);
    writer.into_capture()
}

/// What becomes of a batch that was issued from 10 to 20 ms, and whose timestamps are at `ms`.
fn batch(flags: u16, ms: [u64; 2]) -> (u64, u64, Precision) {
    let record = GpuSpanRecord {
        opened_ns: 10 * MS,
        closed_ns: 20 * MS,
        seen_ns: 40 * MS,
        ticks: ms.map(|ms| GPU_ORIGIN + ms * MS),
        calibration: Calibration {
            ticks: GPU_ORIGIN + MS,
            time_ns: MS,
            error_ns: 0,
        },
        valid_bits: 64,
        flags,
        ..GpuSpanRecord::default()
    };
    let capture = decode(Writer::new(), kind::GPU_SPAN, &[record.as_bytes()]);
    let track = capture
        .tracks_of(TrackKind::GpuCommandBuffers)
        .next()
        .unwrap();
    let span: GpuSpan = track.events(&ALL_TIME).next().unwrap();
    (span.start / MS, span.end / MS, span.precision)
}

#[test]
fn a_batch_is_busy_time_only_if_the_gpu_had_all_of_it() {
    assert_eq!(
        batch(span_flag::TIMED, [21, 25]),
        (21, 25, Precision::Exact)
    );
    assert_eq!(
        batch(span_flag::TIMED, [12, 25]),
        (12, 25, Precision::Elapsed)
    );
}

#[test]
fn a_tiled_batch_runs_from_its_flush_to_its_last_tile() {
    let flags = span_flag::TIMED | span_flag::TILED;
    assert_eq!(batch(flags, [25, 25]), (20, 25, Precision::Approximate));
    assert_eq!(batch(flags, [15, 25]), (10, 25, Precision::Elapsed));
}

#[test]
fn a_batch_with_missing_or_impossible_timestamps_is_untimed() {
    assert_eq!(batch(0, [21, 25]), (20, 20, Precision::Untimed));
    assert_eq!(
        batch(span_flag::TIMED, [21, 900]),
        (20, 20, Precision::Untimed)
    );
}

#[test]
fn swaps_over_vulkan_are_frames_only_if_the_layer_has_none() {
    let presents = [1, 2, 3].map(|number| PresentRecord {
        start_ns: u64::from(number) * MS,
        end_ns: u64::from(number) * MS,
        number,
        ..PresentRecord::default()
    });
    let payloads = presents.each_ref().map(IntoBytes::as_bytes);
    for (layers_process, expected) in [(PID, 0), (PID + 1, 3)] {
        let mut writer = Writer::new();
        writer.frame_track(FrameSource::Vulkan, layers_process, 0, "game");
        let capture = decode(writer, kind::PRESENT_OVER_VULKAN, &payloads);
        let tracks = capture.tracks_of(TrackKind::Presents);
        assert_eq!(tracks.map(|it| it.len()).sum::<usize>(), expected);
    }
}

#[test]
fn only_a_window_system_that_is_in_use_is_hooked() {
    let glvnd = [
        "libGL.so.1.7.0",
        "libGLX.so.0.0.0",
        "libEGL.so.1.1.0",
        "libGLdispatch.so.0.0.0",
    ];
    let with = |vendor| swaps_among(&[&glvnd[..], &[vendor]].concat());
    assert_eq!(with("libc.so.6"), []);
    assert_eq!(with("libGLX_mesa.so.0.0.0"), [("libGLX", "glXSwapBuffers")]);
    assert_eq!(
        with("libEGL_nvidia.so.550.1"),
        [("libEGL", "eglSwapBuffers")]
    );
    assert_eq!(
        swaps_among(&["libGL.so.1.2.0"]),
        [("libGL", "glXSwapBuffers")]
    );
    // NVIDIA's Vulkan driver is this file.
    assert_eq!(swaps_among(&["libGLX_nvidia.so.550.1"]), []);
}
