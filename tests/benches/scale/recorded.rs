//! Real recordings: of many scopes, and of a long play of the sample game.

use std::env;
use std::thread::sleep;
use std::time::{Duration, Instant};

use orbit_capture::{Track, TrackKind};
use orbit_tests::{Driver, LAYER_ONLY, Run, Running, Sandbox, summary_row};

use crate::{OpenedCapture, cpu_seconds, memory};

/// The recorder's largest heap in each quarter of the time until `is_over`. That comes before the
/// recorder's end, at which it reads the capture back.
fn heap_by_quarter(recorder: &mut Running, is_over: impl Fn(&Running) -> bool) -> String {
    let mut sizes = Vec::new();
    loop {
        sleep(Duration::from_millis(50));
        let size = memory(recorder.pid(), "RssAnon");
        if is_over(recorder) {
            break;
        }
        assert!(recorder.is_running(), "{}", recorder.wait());
        sizes.extend(size);
    }
    let quarters = sizes.chunks(sizes.len().div_ceil(4));
    let largest = quarters.map(|quarter| quarter.iter().copied().fold(0.0, f64::max));
    let largest = Vec::from_iter(largest.map(|bytes| format!("{:.0}", bytes / 1e6)));
    format!("{} MB", largest.join(", "))
}

pub(crate) fn scope_rates() {
    println!("\n| scopes a second | for | lost | recorder's heap, by quarter |\n|--:|--:|--:|--:|");
    let sandbox = Sandbox::new();
    let path = sandbox.path("rate");
    for (millions, seconds) in [(1, 10), (5, 20), (8, 10)] {
        let mut game = sandbox.command(env::current_exe().unwrap());
        game.args([
            "keep-rate",
            &format!("{millions}000000"),
            &seconds.to_string(),
        ]);
        let mut recorder = sandbox.record_command(&path, &LAYER_ONLY, &game).start();
        let heap = heap_by_quarter(&mut recorder, |it| !it.stdout().is_empty());
        let took: f64 = recorder.wait().stdout.trim().parse().unwrap();

        let capture = OpenedCapture::new(&path).capture;
        let kept: usize = capture.tracks_of(TrackKind::Calls).map(Track::len).sum();
        let (made, lost) = (millions * seconds * 1_000_000, capture.lost_events());
        assert_eq!(kept as u64 + lost, made, "every scope is kept or counted");
        let rate = format!("{:.2} million", made as f64 / took / 1e6);
        println!("| {rate} | {seconds} s | {lost} | {heap} |");
        if millions == 5 {
            summary_row(
                "Recording scopes",
                "5 million a second, none lost, flat memory",
                &format!("{rate}, {lost} lost; heap by quarter {heap}"),
            );
        }
    }
}

pub(crate) fn scope_sizes() {
    let sandbox = Sandbox::new();
    let mut game = sandbox.command(env::current_exe().unwrap());
    let opened = OpenedCapture::new(sandbox.record(&LAYER_ONLY, game.arg("vary")).path());
    let [file, memory] = [opened.file, opened.memory].map(|bytes| format!("{bytes:.1} bytes"));
    let scopes = opened.capture.event_count();
    println!("\nOf {scopes} varied scopes, each takes {file} in the file and {memory} in memory.");
    summary_row(
        "Memory of an open capture",
        "at most 16 bytes a scope",
        &memory,
    );
    summary_row("File size", "at most 4 bytes a scope", &file);
}

pub(crate) fn play(seconds: u64) {
    let sandbox = Sandbox::new().graphical(Driver::Debian);
    let path = sandbox.path("play.orbitcap");
    let mut game = sandbox.sample();
    game.args(["--size", "320x180", "--hitch-every", "300"]);
    let mut recorder = sandbox.record_command(&path, &["--memory"], &game).start();
    let began = Instant::now();
    let heap = heap_by_quarter(&mut recorder, |_| began.elapsed().as_secs() >= seconds);
    let share = 100.0 * cpu_seconds(recorder.pid()) / began.elapsed().as_secs_f64();
    recorder.signal(libc::SIGINT);
    assert_eq!(recorder.wait().code(), 0);

    let opened = OpenedCapture::new(&path);
    let (events, lost) = (opened.capture.event_count(), opened.capture.lost_events());
    println!(
        "\n| events | {} |\n|{}",
        OpenedCapture::COLUMNS,
        "---|".repeat(9)
    );
    println!("| {events}, recorded | {} |", opened.cells());
    let measured = format!(
        "{:.0} MB, {lost} lost, {share:.1}% of a core; heap by quarter {heap}; opens in {:.2} s",
        opened.file * events as f64 / 1e6,
        opened.load
    );
    println!("\nRecording it: {measured}.");
    summary_row(
        &format!("Recording {seconds} s of play"),
        "flat memory",
        &measured,
    );
    idle_viewer(&sandbox);
}

fn idle_viewer(sandbox: &Sandbox) {
    let mut viewer = sandbox.orbit().args(["view", "play.orbitcap"]).start();
    let mut cpu_during = |seconds| {
        let before = cpu_seconds(viewer.pid());
        sleep(Duration::from_secs(seconds));
        viewer
            .is_running()
            .then(|| cpu_seconds(viewer.pid()) - before)
    };
    // It loads and analyses first.
    _ = (0..30).find(|_| cpu_during(2).is_none_or(|cpu| cpu < 0.05));
    let measured = match cpu_during(10) {
        Some(cpu) => format!("{cpu:.2} s in 10 s"),
        None => format!("it did not run: {}", viewer.wait().stderr.trim()),
    };
    println!("\nThe CPU time of a viewer that shows it and is left alone: {measured}.");
    summary_row("An idle viewer", "no CPU time", &measured);
}
