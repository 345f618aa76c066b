//! The Vulkan calls that explain hitches, and those that must cost nothing.

use std::collections::BTreeMap;
use std::process::Command;

use orbit_tests::{Driver, Run};

use crate::case::{CaseRunner, RecordedCase};

const MIB: f64 = 1_048_576.0;

/// A game calls these thousands of times a frame.
const DRAWING: [&str; 9] = [
    "vkCmdDraw",
    "vkCmdDrawIndexed",
    "vkCmdDrawIndirect",
    "vkCmdDrawIndexedIndirect",
    "vkCmdBindPipeline",
    "vkCmdBindDescriptorSets",
    "vkCmdBindVertexBuffers",
    "vkCmdPushConstants",
    "vkUpdateDescriptorSets",
];

/// The layer hooks these, and a Vulkan 1.1 device without extensions lacks most of them.
const OPTIONAL: [&str; 10] = [
    "vkQueuePresentKHR",
    "vkCreateSwapchainKHR",
    "vkQueueSubmit2KHR",
    "vkCmdBeginRenderingKHR",
    "vkCmdBeginRenderPass2KHR",
    "vkWaitSemaphoresKHR",
    "vkWaitForPresentKHR",
    "vkCreateRayTracingPipelinesKHR",
    "vkCmdDebugMarkerBeginEXT",
    "vkNoSuchFunction",
];

/// Asserts that each logged call has one row, on its thread and within its times.
#[track_caller]
pub(crate) fn assert_calls_match(recording: &RecordedCase) {
    let captured = recording.capture.table("calls").with("source", "vulkan");
    let logged = recording.truth.with("kind", "call");
    assert!(!logged.is_empty());
    for call in &logged {
        let rows = captured
            .with("name", call.text("name"))
            .with("tid", call.text("tid"));
        let within = rows.filter(|row| {
            row.int("start_ns") >= call.int("call_entry_ns")
                && row.end_ns() <= call.int("call_return_ns")
        });
        assert_eq!(within.len(), 1, "{call:?} among {rows:?}");
    }
}

/// The library that each function comes from, or `none`.
fn libraries(command: &mut Command) -> BTreeMap<String, String> {
    let mut program = command.start();
    for name in DRAWING.iter().chain(&OPTIONAL).chain(&["vkQueueSubmit"]) {
        program.send_line(name);
    }
    program.close_stdin();
    let outcome = program.wait();
    assert_eq!(outcome.code(), 0, "{outcome}");
    let pairs = outcome
        .stdout
        .lines()
        .filter_map(|line| line.split_once(' '));
    pairs
        .map(|(name, library)| (name.into(), library.into()))
        .collect()
}

on_each_driver! {
    fn calls_that_cause_hitches_are_timed_on_their_threads(driver) {
        // Validation layers from before late 2024 can miss a host signal that ends a host wait, and
        // time out: KhronosGroup/Vulkan-ValidationLayers#8519.
        let case = CaseRunner::new("slow-calls", driver);
        let case = if driver == Driver::New { case } else { case.layers(&[]) };
        let case = case.faults("slow-allocation-ms=15");
        let recording = case.record();
        recording.assert_exact();
        assert_calls_match(&recording);

        let calls = recording.capture.table("calls");
        let allocations = calls.with("name", "vkAllocateMemory");
        assert_eq!(allocations.texts("detail"), ["8192 KiB", "32 MiB", "16 MiB"]);
        assert!(allocations.ints("duration_ns").iter().all(|&ns| ns >= 15_000_000));

        let counters = recording.capture.table("counters");
        let in_use = counters.filter(|row| row.text("name").to_lowercase().contains("memory"));
        let in_use: Vec<_> = in_use.iter().map(|row| row.float("value") / MIB).collect();
        let steps = [8.0, 40.0, 56.0, 24.0, 8.0];
        assert!(in_use.windows(5).any(|found| found == steps), "{in_use:?}");
    }

    fn draws_go_straight_to_the_driver_and_missing_functions_stay_missing(driver) {
        let case = CaseRunner::new("functions", driver).minor_version(1).layers(&[]);
        let mut plain = libraries(&mut case.command());
        let mut with_orbit = libraries(&mut crate::attach::with_installed_layer(&case));
        assert_ne!(plain.remove("vkQueueSubmit"), with_orbit.remove("vkQueueSubmit"));
        assert!(plain["vkCmdDraw"].contains("lvp") && plain["vkQueuePresentKHR"] == "none");
        assert_eq!(plain, with_orbit);
    }
}
