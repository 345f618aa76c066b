//! A file of each format version, which every later release must open whole.
//!
//! The files in `fixtures/` are never written again. For a new version, add a file and a test.

use orbit_capture::*;

fn only<E: Event>(capture: &Capture, kind: TrackKind) -> E {
    let events = Vec::from_iter(
        capture
            .tracks_of(kind)
            .flat_map(|track| track.events::<E>(&ALL_TIME)),
    );
    assert_eq!(events.len(), 1, "{kind:?}");
    events[0]
}

#[test]
fn version_1_opens_whole() {
    let capture = &read(include_bytes!("fixtures/version-1.orbitcap")).unwrap();
    assert!(capture.is_complete());
    assert_eq!(
        (
            capture.range(),
            capture.event_count(),
            capture.lost_events()
        ),
        (5..2001, 113, 3)
    );

    let window = capture.tracks_of(TrackKind::Presents).next().unwrap();
    let presents = Vec::from_iter(window.events::<Present>(&ALL_TIME));
    assert_eq!(
        (capture.text(window.info().name), presents.len()),
        ("window", 100)
    );
    assert_eq!(
        presents[99],
        Present {
            time: 1000,
            blocked: Some(1099),
            tid: 2,
            after_gap: true
        }
    );

    let call: Call = only(capture, TrackKind::Calls);
    assert_eq!(
        (call.start, call.end, call.depth, call.link, call.result),
        (10, 20, 1, 7, Some(u64::MAX))
    );
    assert_eq!(
        (call.source, call.ending),
        (CallSource::Vulkan, Ending::Unwound)
    );
    assert_eq!(
        (capture.text(call.name), capture.name(call.name).color),
        ("näme", Some([1, 2, 3, 4]))
    );
    assert_eq!(capture.text(call.detail), "detail");
    assert_eq!(
        only::<Call>(capture, TrackKind::Async).ending,
        Ending::Unfinished
    );
    assert_eq!(
        only::<CallArguments>(capture, TrackKind::CallArguments).values,
        [1, 2, 3, 4, 5, 6]
    );

    let span: GpuSpan = only(capture, TrackKind::GpuMarkers);
    assert_eq!(
        (span.kind, span.precision),
        (GpuSpanKind::RenderPass, Precision::Approximate)
    );
    assert_eq!(
        (
            span.start,
            span.end,
            span.submit,
            span.submit_time,
            span.tid
        ),
        (30, 40, 7, 10, 2)
    );
    assert_eq!(only::<GpuSpan>(capture, TrackKind::GpuCommandBuffers), span);
    let job: GpuJob = only(capture, TrackKind::GpuJobs);
    assert_eq!(
        (job.context, job.seqno, job.pid, job.tid),
        (8, 9, Some(1), None)
    );
    assert_eq!(
        [job.submitted, job.scheduled, job.started, job.finished],
        [11, 12, 13, 14].map(Some)
    );

    let sample: Sample = only(capture, TrackKind::Samples);
    assert_eq!(
        (sample.status, sample.weight, sample.detail),
        (StackStatus::StackTooSmall, 1000, Some(3))
    );
    assert_eq!(only::<Sample>(capture, TrackKind::WaitStacks), sample);
    let names = capture
        .stack(sample.stack)
        .flat_map(|frame| capture.location_names(frame));
    assert_eq!(Vec::from_iter(names), ["inlined", "outer", "game+0x20"]);
    let frame = capture.source_frames(capture.stack(sample.stack).next().unwrap())[0];
    assert_eq!(
        (capture.text(frame.file), frame.line, frame.column),
        ("game.c", 12, 3)
    );

    assert_eq!(
        only::<Slice>(capture, TrackKind::Cpu),
        Slice {
            start: 50,
            end: 60,
            pid: 1,
            tid: 2
        }
    );
    let state: ThreadState = only(capture, TrackKind::ThreadStates);
    assert_eq!(
        (state.state, state.wakeup, state.waker, state.cpu),
        (State::Runnable, Wakeup::Thread, Some(3), Some(0))
    );
    assert_eq!(
        only::<Counter>(capture, TrackKind::Counter).value,
        Value::Float(-1.5)
    );
    assert_eq!(
        only::<Counter>(capture, TrackKind::ByteCounter).value,
        Value::Unsigned(4096)
    );
    assert_eq!(only::<Instant>(capture, TrackKind::Instants).link, 15);

    let (module, _) = capture
        .modules()
        .find(|(_, it)| it.build_id == "abcd")
        .unwrap();
    assert_eq!(capture.symbol_status(module).unwrap().tried, ["elsewhere"]);
    assert_eq!(
        (
            &*capture.process(1).unwrap().name,
            &*capture.thread(2).unwrap().name
        ),
        ("game", "render")
    );
    assert_eq!(
        (&*capture.facts()["gpu"], &*capture.notices()[0].message),
        ("a GPU", "a notice")
    );
    assert_eq!(capture.frame_tracks(), ["näme"]);
}

#[test]
fn stored_numbers_keep_their_meaning() {
    fn labels<T: Copy>(all: &[T], label: fn(T) -> &'static str) -> String {
        Vec::from_iter(all.iter().map(|it| label(*it))).join(" ")
    }
    let released = [
        (
            labels(CallSource::ALL, CallSource::label),
            "scope hook async vulkan",
        ),
        (
            labels(Ending::ALL, Ending::label),
            "returned unwound unfinished",
        ),
        (
            labels(GpuSpanKind::ALL, GpuSpanKind::label),
            "command-buffer marker render-pass queue-label",
        ),
        (
            labels(Precision::ALL, Precision::label),
            "exact approximate untimed",
        ),
        (
            labels(Wakeup::ALL, Wakeup::label),
            "unknown preempted thread interrupt timer created",
        ),
        (
            labels(State::ALL, State::label),
            "running runnable sleeping uninterruptible stopped traced dead zombie parked idle blocked",
        ),
        (
            labels(StackStatus::ALL, StackStatus::label),
            "complete dwarf-error frame-pointer-error stack-too-small innermost-dwarf-error in-uprobe \
             in-hook patching-failed unusual-root",
        ),
    ];
    for (now, then) in released {
        assert!(now.starts_with(then), "{now}");
    }
}
