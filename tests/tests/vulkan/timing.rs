//! Every legal way to record and submit work gives one row for each execution.

use orbit_tests::{Driver, Run};

use crate::case::{CaseRunner, RecordedCase};

on_each_driver! {
    fn every_version_of_vulkan(driver) {
        let newest = if driver == Driver::New { 4 } else { 3 };
        for minor in 0..=newest {
            CaseRunner::new("plain", driver).minor_version(minor).record().assert_exact();
        }
    }

    fn vulkan_1_0_with_no_extension(driver) {
        CaseRunner::new("no-extensions", driver).minor_version(0).record().assert_exact();
    }

    fn a_recording_submitted_a_thousand_times(driver) {
        let case = CaseRunner::new("reuse", driver);
        let recording = case.record();
        recording.assert_exact();
        assert_eq!(recording.gpu.with("name", "in child").len(), 1000);
    }

    fn simultaneous_use(driver) {
        CaseRunner::new("simultaneous", driver).record().assert_exact();
    }

    fn secondary_buffers(driver) {
        CaseRunner::new("secondaries", driver).record().assert_exact();
    }

    fn a_simultaneous_secondary_is_untimed_and_says_so(driver) {
        let case = CaseRunner::new("simultaneous-secondary", driver);
        let recording = case.record();
        recording.compare().may_be_untimed(&["twice"]).assert();
        recording.assert_says("SIMULTANEOUS_USE");
    }

    fn secondary_buffers_inside_render_passes(driver) {
        let case = CaseRunner::new("secondaries-in-passes", driver);
        case.record().compare().may_be_untimed(&["edge"]).assert();
    }

    fn markers_that_span_buffers_and_submits(driver) {
        let case = CaseRunner::new("spanning-labels", driver).hiding_labels_from_the_driver();
        case.record().assert_exact();
    }

    fn queue_labels(driver) {
        CaseRunner::new("queue-labels", driver).record().assert_exact();
    }

    fn render_passes_are_named_after_themselves_or_their_attachments(driver) {
        let case = CaseRunner::new("render-passes", driver);
        let recording = case.record();
        recording.assert_exact();
        let passes = recording.gpu.with("kind", "render-pass");
        let unnamed = passes[1].text("name");
        assert!(unnamed.contains("192") && unnamed.contains("128"), "{unnamed}");
    }

    fn multiview(driver) {
        CaseRunner::new("multiview", driver).record().assert_exact();
    }

    fn suspended_rendering(driver) {
        let case = CaseRunner::new("suspended-rendering", driver).hiding_labels_from_the_driver();
        case.record().compare().may_be_untimed(&["edge"]).assert();
    }

    fn empty_and_several_batches(driver) {
        CaseRunner::new("batches", driver).record().assert_exact();
    }

    fn submit2(driver) {
        CaseRunner::new("submit2", driver).record().assert_exact();
    }

    fn a_timeline_wait_before_its_signal(driver) {
        CaseRunner::new("wait-before-signal", driver).record().assert_exact();
    }

    fn pools_that_are_reset_trimmed_and_destroyed(driver) {
        CaseRunner::new("pools", driver).record().assert_exact();
    }

    fn several_threads(driver) {
        CaseRunner::new("threads", driver).record().assert_exact();
    }

    fn several_devices_and_instances(driver) {
        CaseRunner::new("devices", driver).record().assert_exact();
    }

    fn a_compute_program_that_never_presents(driver) {
        let case = CaseRunner::new("compute", driver);
        let recording = case.record();
        recording.assert_exact();
        assert!(recording.capture.table("frames").is_empty());
    }

    fn each_window_has_its_own_frames(driver) {
        let case = CaseRunner::new("swapchains", driver).with_display(driver);
        let recording = case.record();
        recording.assert_exact();
        crate::calls::assert_calls_match(&recording);
        assert_each_window_has_a_track(&recording);
    }

    fn marker_depth_keeps_markers_that_span_buffers(driver) {
        let case = CaseRunner::new("deep-labels", driver).hiding_labels_from_the_driver();
        let case = case.options(&["--marker-depth", "2"]);
        let mut recording = case.record();
        let is_too_deep = |name: &str| ["depth 2", "depth 3"].contains(&name);
        recording.truth = recording.truth.filter(|row| !is_too_deep(row.text("name")));
        recording.assert_exact();
        assert_eq!(recording.gpu.with("name", "spanning 3").len(), 2);
    }

    fn debug_marker_is_offered_where_the_driver_lacks_it(driver) {
        // Validation offers the extension too, and the newer lavapipe has it.
        let alone = CaseRunner::new("debug-marker", driver).layers(&[]);
        assert!(driver == Driver::New || alone.command().run().code() != 0, "the driver has it");
        alone.record().assert_exact();
        CaseRunner::new("debug-marker", driver).record().assert_exact();
    }
}

#[track_caller]
fn assert_each_window_has_a_track(recording: &RecordedCase) {
    let frames = recording.capture.table("frames");
    assert_eq!(
        recording.report["frame_tracks"].as_array().map(Vec::len),
        Some(2)
    );
    // The windows differ in their number of presents, and `left` makes the last one.
    let left_track = frames.last().expect("frames").text("track");
    for (window, is_left) in [("left", true), ("right", false)] {
        let presents = recording.truth.with("kind", "present").with("name", window);
        let frames = frames.filter(|frame| (frame.text("track") == left_track) == is_left);
        assert_eq!(frames.len(), presents.len() - 1, "{window}");
        for (frame, present) in frames.iter().zip(&presents) {
            let call = present.int("call_entry_ns")..=present.int("call_return_ns");
            assert!(
                call.contains(&frame.int("start_ns")),
                "{frame:?} {present:?}"
            );
        }
    }
}
