//! Whatever the game or the driver does, the game goes on as it would without Orbit.

use orbit_tests::{Driver, LAYER_ONLY, Outcome, Run, require};

use crate::case::CaseRunner;

/// Half a run's labels are 4,800 KiB of text, so a leak of those or of its buffers exceeds this.
const ALLOWED_GROWTH_KIB: i64 = 512;

on_each_driver! {
    fn unbalanced_labels(driver) {
        let case = CaseRunner::new("unbalanced-labels", driver).hiding_labels_from_the_driver();
        case.record().compare().may_be_untimed(&["never ended"]).assert();
    }

    fn null_huge_and_broken_labels(driver) {
        // Validation would refuse the null label, and not pass it on.
        let case = CaseRunner::new("odd-labels", driver).layers(&[]);
        let recording = case.record();
        recording.assert_exact();
        let markers = recording.gpu.with("kind", "marker");
        let names = markers.texts("name");
        assert!(names[2].starts_with("hugé hugé") && names[2].len() < 4096, "{}", names[2].len());
        assert!(!names[2].contains('\u{fffd}'), "a character was cut in two");
        assert_eq!(names[3], "caf\u{fffd} \u{fffd}\u{fffd}");
        assert!(names[4].contains("1+1,\"quoted\"") && !names[4].starts_with('='), "{}", names[4]);
        assert!(!recording.capture.text_report().contains('\x1b'));
    }

    fn structures_that_nobody_knows(driver) {
        let case = CaseRunner::new("unknown-structures", driver);
        let recording = case.record();
        recording.compare().may_be_untimed(&["extended"]).assert();
        let timed = recording.gpu.filter(|row| !row.text("duration_ns").is_empty());
        assert_eq!(timed.with("name", "extended").len(), 3);
        assert_eq!(timed.with("name", "extended label").len(), 3);
    }

    fn arguments_that_vulkan_ignores(driver) {
        CaseRunner::new("ignored-arguments", driver).record().assert_exact();
    }

    fn a_driver_with_no_query_pools_to_spare(driver) {
        let case = CaseRunner::new("plain", driver).faults("query-pools=0");
        let recording = case.record();
        recording.compare().may_be_untimed(&[""]).assert();
        assert!(recording.gpu.iter().all(|row| row.text("duration_ns").is_empty()));
        recording.assert_says("ran out");
    }

    fn a_submit_that_fails(driver) {
        // Validation takes the refused buffers for pending ones, and then refuses their retry.
        CaseRunner::new("failed-submit", driver).layers(&[]).faults("").record().assert_exact();
    }

    fn a_lost_device(driver) {
        // Debian's validation does not know that work on a lost device counts as finished.
        let case = CaseRunner::new("lost-device", driver);
        let case = if driver != Driver::New { case.layers(&[]) } else { case }.faults("");
        let mut recording = case.record();
        recording.assert_says("lost its Vulkan device");
        // The submit that was pending may have been seen to finish.
        let is_timed = |row: &orbit_tests::Row| !row.text("duration_ns").is_empty();
        recording.gpu = recording.gpu.filter(|row| is_timed(row) && !row.text("name").starts_with("lost"));
        recording.compare().assert();
    }

    fn a_forked_child_adds_nothing(driver) {
        // A child would inherit the locks of validation's own threads.
        let case = CaseRunner::new("fork", driver).layers(&[]);
        let recording = case.record();
        recording.assert_exact();
        let calls = recording.capture.table("calls");
        assert_eq!(calls.with("name", "vkAllocateMemory").len(), 1, "{calls:?}");
    }

    fn the_library_is_closed_and_opened_again(driver) {
        CaseRunner::new("reload", driver).record().assert_exact();
    }

    fn an_exit_with_work_in_flight(driver) {
        let case = CaseRunner::new("exit-while-busy", driver).layers(&[]);
        let mut recording = case.record();
        let submitted_last = recording.truth.ints("done_ns").into_iter().max();
        recording.gpu = recording.gpu.filter(|row| row.optional_int("submit_ns") < submitted_last);
        recording.compare().assert();
    }
}

#[test]
fn a_hundred_thousand_labels_in_a_frame_are_timed_or_counted() {
    require!(Driver::Debian.is_installed(), "lavapipe is not installed");
    let case = CaseRunner::new("label-flood", Driver::Debian).layers(&[]);
    let mut recording = case.record();
    let shown = recording.gpu.with("name", "drop").len() as u64;
    let lost = recording.report["lost_events"].as_u64().expect("a count");
    assert!(
        shown <= 100_000 && shown + lost >= 100_000,
        "{shown} shown, {lost} lost"
    );

    let is_ordinary = |row: &orbit_tests::Row| !["drop", "flood"].contains(&row.text("name"));
    recording.truth = recording.truth.filter(is_ordinary);
    recording.gpu = recording.gpu.filter(is_ordinary);
    recording.compare().assert();
}

#[test]
fn a_game_runs_to_its_end_past_a_stopped_recorder_and_what_it_dropped_is_counted() {
    require!(Driver::Debian.is_installed(), "lavapipe is not installed");
    let case = CaseRunner::new("soak", Driver::Debian)
        .layers(&[])
        .hiding_labels_from_the_driver();
    let mut shell = case.sandbox.command("sh");
    shell.args(["-c", r#"echo ready; read go; "$@" && echo finished"#, "sh"]);
    let game = case.command();
    shell.arg(game.get_program()).args(game.get_args());
    case.sandbox.offer_layers(&mut shell, "");
    let capture = case.sandbox.capture("stopped.orbitcap");
    let mut recorder = case
        .sandbox
        .record_command(capture.path(), &LAYER_ONLY, &shell)
        .start();
    recorder.wait_for_stdout("ready");
    recorder.signal(libc::SIGSTOP);
    recorder.send_line("go");
    recorder.wait_for_stdout("finished");
    recorder.signal(libc::SIGCONT);
    assert_eq!(recorder.wait().code(), 0);
    let report = capture.report();
    assert!(
        report["losses"].to_string().contains("ring was full"),
        "{report}"
    );
    assert!(report["lost_events"] != 0 && !capture.table("gpu").is_empty());
}

#[track_caller]
fn assert_flat_memory(outcome: &Outcome) {
    let sizes: Vec<i64> = outcome.stdout.lines().flat_map(str::parse).collect();
    assert!(sizes[1] - sizes[0] < ALLOWED_GROWTH_KIB, "{outcome}");
}

#[test]
fn memory_stays_flat_with_a_collector() {
    require!(Driver::Debian.is_installed(), "lavapipe is not installed");
    let case = CaseRunner::new("soak", Driver::Debian)
        .layers(&[])
        .hiding_labels_from_the_driver();
    let capture = case.sandbox.record(&LAYER_ONLY, &case.command());
    assert_flat_memory(capture.outcome());
}

#[test]
fn memory_stays_flat_without_a_collector() {
    require!(Driver::Debian.is_installed(), "lavapipe is not installed");
    let case = CaseRunner::new("soak", Driver::Debian)
        .layers(&[])
        .hiding_labels_from_the_driver();
    assert_flat_memory(&crate::attach::with_installed_layer(&case).succeeds());
}
