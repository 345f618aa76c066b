//! GPUs and drivers unlike lavapipe, as the fault layer plays them.

use orbit_tests::{FAULT_LAYER, LAYER_ONLY, VALIDATION_LAYER};

use crate::case::CaseRunner;

const FORWARDED: &str = "fault layer saw labels: 10 begun, 10 ended, 3 inserted";

on_each_driver! {
    fn each_family_is_timed_as_far_as_it_can_be(driver) {
        let case = CaseRunner::new("families", driver).minor_version(2).faults("many-queues");
        let recording = case.record();
        let untimed = ["on transfer label", "on no timestamps"];
        recording.compare().may_be_untimed(&untimed).assert();
        recording.assert_says("no timestamps");
        let untimed = recording.gpu.with("name", "on no timestamps");
        assert_eq!(untimed.texts("duration_ns"), [""; 5]);
    }

    /// Only the host can reset that queue's queries, and the game's own features rule that out.
    fn a_transfer_queue_that_cannot_be_timed_says_so(driver) {
        let case = CaseRunner::new("families", driver).faults("many-queues");
        let recording = case.record();
        recording.compare().may_be_untimed(&["on transfer", "on no timestamps"]).assert();
        recording.assert_says("hostQueryReset");
    }

    fn one_buffer_on_two_queues_at_once(driver) {
        let case = CaseRunner::new("simultaneous-on-two-queues", driver).faults("many-queues");
        let recording = case.record();
        recording.compare().may_be_untimed(&["shared label"]).assert();
        recording.assert_says("SIMULTANEOUS_USE");
    }

    fn a_flagged_queue_is_timed_but_its_protected_work_is_not(driver) {
        let case = CaseRunner::new("protected", driver).minor_version(1).faults("protected-queues");
        let recording = case.record();
        recording.compare().may_be_untimed(&["protected"]).assert();
        recording.assert_says("protected");
        assert_eq!(recording.gpu.with("name", "protected").texts("duration_ns"), [""; 2]);
    }

    fn a_short_counter_with_an_odd_period_wraps(driver) {
        let faults = "valid-bits=36,period=52.083,wrap-ms=700";
        CaseRunner::new("steady", driver).faults(faults).record().assert_exact();
    }

    fn a_counter_that_wraps_at_64_bits(driver) {
        let faults = "period=0.833,wrap-ms=700";
        CaseRunner::new("steady", driver).faults(faults).record().assert_exact();
    }

    /// By the end, a conversion that trusted the period would be 600 µs out.
    fn drift_is_followed(driver) {
        let faults = "period=10.019,drift-ppm=500";
        CaseRunner::new("steady", driver).faults(faults).record().assert_exact();
    }

    fn calibration_against_the_raw_clock_alone(driver) {
        let case = CaseRunner::new("plain", driver).faults("raw-clock-only,period=40");
        case.record().assert_exact();
    }

    fn a_calibration_that_never_gets_precise_again(driver) {
        CaseRunner::new("steady", driver).faults("poor-calibration").record().assert_exact();
    }

    fn without_calibration_durations_hold_and_places_are_estimates(driver) {
        let faults = "no-calibration,valid-bits=32,period=10.019,wrap-ms=700";
        let case = CaseRunner::new("steady", driver).faults(faults);
        let recording = case.record();
        recording.compare().estimated().assert();
        recording.assert_says("estimate");
    }

    fn a_calibration_on_another_clock_is_flagged(driver) {
        let case = CaseRunner::new("plain", driver).faults("shift-ms=12000");
        let recording = case.record();
        recording.compare().estimated().assert();
        recording.assert_says("calibration");
    }

    fn labels_reach_a_driver_that_has_them(driver) {
        for (name, faults) in [("plain", ""), ("debug-marker", "debug-marker")] {
            let case = CaseRunner::new(name, driver).faults(faults);
            let recording = case.record();
            recording.assert_exact();
            let outcome = recording.capture.outcome();
            assert!(outcome.stderr.contains(FORWARDED), "{outcome}");
        }
    }

    fn labels_work_on_a_driver_that_lacks_them(driver) {
        for name in ["plain", "queue-labels", "debug-marker"] {
            CaseRunner::new(name, driver).layers(&[]).faults("no-debug").record().assert_exact();
        }
    }

    /// The fault layer, like RenderDoc's, gives no function without a real instance.
    fn other_layers_may_be_on_both_sides(driver) {
        let case = CaseRunner::new("plain", driver).layers(&[]).faults("");
        case.sandbox.validate_above_orbit();
        case.record().assert_exact();

        let mut game = case.command();
        let capture = case.sandbox.record(&LAYER_ONLY, game.env("VK_LOADER_DEBUG", "layer"));
        let (_, chain) = capture.outcome().stderr.split_once("<Application>").expect("a call stack");
        let places = [VALIDATION_LAYER, "libOrbitVulkanLayer", FAULT_LAYER].map(|it| chain.find(it));
        assert!(places[0].is_some() && places.is_sorted(), "{chain}");
    }

    fn the_games_features_may_be_read_only(driver) {
        let case = CaseRunner::new("read-only-features", driver).faults("many-queues");
        case.record().assert_exact();
    }
}
