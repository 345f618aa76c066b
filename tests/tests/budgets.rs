//! Large captures and chatty games keep to a budget of memory or disk.

use std::fs;

use orbit_capture::{Batch, Call, FILE_HEADER, TrackKind, Writer};
use orbit_tests::{LAYER_ONLY, Program, Run, Sandbox, wait_until};

/// A tenth of 50 million spans in 2 GB. The `scale` benchmark has the peak at full size.
#[test]
fn five_million_spans_open_in_200_megabytes_and_a_range_is_saved_apart() {
    let (mut writer, mut rng) = (Writer::new(), fastrand::Rng::with_seed(1));
    let names = Vec::from_iter((0..500).map(|number| writer.name(&format!("scope {number}"))));
    let tracks = [1, 2, 3, 4].map(|tid| writer.thread_track(TrackKind::Calls, 1, tid));
    let mut file = FILE_HEADER.to_vec();
    writer.covers(0..0);
    for number in 0..5_000_000 {
        let start = number as u64 * 10_000 + rng.u64(1..1000);
        let call = Call {
            start,
            end: start + rng.u64(..9000),
            name: names[number % 500],
            ..Call::default()
        };
        writer.push(tracks[number % 4], call);
        if number % 100_000 == 99_999 {
            writer.take().encode(&mut file);
        }
    }
    Batch::encode_end(&mut file);
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("large"), file).unwrap();

    let script = r#"ulimit -d 200000
        "$0" export large --format orbitcap --from 20s --to 20.01s -o range"#;
    let mut shell = sandbox.command("sh");
    // Each thread's stack counts against the limit.
    shell.env("RAYON_NUM_THREADS", "2").args(["-ec", script]);
    shell.arg(sandbox.orbit().get_program()).succeeds();
    assert_eq!(sandbox.capture("range").table("calls").len(), 1000);
}

#[test]
fn a_chatty_game_keeps_to_the_disk_budget_and_the_capture_says_what_it_left_out() {
    const BUDGET: u64 = 50_000;
    let sandbox = Sandbox::new();
    let mut game = sandbox.command(Program::new("scopes/puppet.c").build(&sandbox));
    let budget = format!("--disk-budget={BUDGET}");
    let options = [&LAYER_ONLY[..], &["--flight-recorder=1000s", &budget]].concat();
    let capture = sandbox.capture("chatty");
    let mut recorder = (sandbox.record_command(capture.path(), &options, game.arg("busy"))).start();
    recorder.wait_for_stderr("recording");
    wait_until("more than the budget", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        recorder.signal(libc::SIGUSR1);
        capture.report()["losses"]
            .to_string()
            .contains("flight recorder")
    });
    recorder.signal(libc::SIGINT);
    assert_eq!(recorder.wait().code(), 0);

    let file = fs::read(capture.path()).unwrap();
    let of_events = orbit_capture::chunks(&file).filter(|chunk| chunk.event_kind().is_some());
    assert!(
        of_events
            .map(|chunk| chunk.bytes().len() as u64)
            .sum::<u64>()
            <= BUDGET
    );
    assert_eq!(capture.report()["complete"], true);
    let text = capture.text_report();
    assert!(text.contains("--disk-budget"), "{text}");
}
