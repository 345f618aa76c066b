//! The set-up of the other tests can fail: it finds the mistakes that it is there to find.

use std::panic::{AssertUnwindSafe, catch_unwind};

use orbit_tests::{FAULT_LAYER, Run, VALIDATION_LAYER, validation_messages};

use crate::case::CaseRunner;

on_each_driver! {
    fn a_missing_barrier_is_caught(driver) {
        let case = CaseRunner::new("hazard", driver);
        let messages = validation_messages(case.record_unchecked().capture.outcome());
        assert!(messages.contains("SYNC-HAZARD-WRITE-AFTER-WRITE"), "{messages:?}");
    }

    /// The fault layer, between Orbit and validation, makes Orbit forget to reset its queries.
    fn a_mistake_of_the_layer_is_caught(driver) {
        let case = CaseRunner::new("plain", driver).faults("drop-resets");
        let case = case.layers(&[FAULT_LAYER, VALIDATION_LAYER]);
        assert!(validation_messages(&case.command().succeeds()).is_empty());
        let mut recorder = case.sandbox.record_command(&case.sandbox.path("x"), &[], &case.command());
        let outcome = recorder.run();
        let messages = validation_messages(&outcome);
        let is_about_resets = |kind: &String| kind.contains("QueryNotReset") || kind.contains("vkCmdWriteTimestamp");
        assert!(messages.iter().any(is_about_resets), "{outcome}");
    }

    /// The GPU's clock is 1 ms ahead of its calibration.
    fn a_span_in_the_wrong_place_is_caught(driver) {
        let case = CaseRunner::new("plain", driver).faults("shift-ms=1");
        let recording = case.record();
        assert!(catch_unwind(AssertUnwindSafe(|| recording.compare().assert())).is_err());
    }
}
