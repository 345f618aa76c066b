//! Files that Google's Orbit and MangoHud really wrote.

use std::collections::HashSet;
use std::fs;

use orbit_tests::{Driver, Run, Sandbox, Table, has_program, require, test_data, wait_until};

fn distinct(table: &Table, column: &str) -> usize {
    HashSet::<&str>::from_iter(table.texts(column)).len()
}

#[test]
fn googles_captures_give_the_counts_that_its_own_schema_gives() {
    require!(test_data().is_some(), "ORBIT_TEST_DATA is not set");
    let (sandbox, folder) = (Sandbox::new(), test_data().unwrap().join("google-orbit"));
    for (file, pid, expected) in [
        ("OrbitTest_capture.orbit", "3103", [1898, 14, 7973, 8]),
        ("test_capture.orbit", "25083", [35, 5, 1795, 8]),
    ] {
        let capture = sandbox.capture(folder.join(file));
        let (samples, slices) = (capture.table("samples"), capture.table("scheduling"));
        assert_eq!(
            [
                samples.len(),
                distinct(&samples, "tid"),
                slices.len(),
                distinct(&slices, "cpu")
            ],
            expected
        );
        assert!(!slices.with("pid", pid).is_empty());
        assert_eq!(capture.report()["complete"], true);
    }

    let capture = sandbox.capture(folder.join("OrbitTest_capture.orbit"));
    let complete = capture.table("samples").with("status", "complete");
    assert_eq!(
        (complete.len(), capture.table("thread-states").len()),
        (1509, 12_758)
    );
    let is_named = |stack: &&str| {
        stack.contains("OrbitTestImpl::Loop();") && stack.contains("BusyWork(unsigned long)")
    };
    assert!(complete.texts("stack").iter().any(is_named));

    let calls = capture.table("calls");
    for (function, expected) in [
        (
            "TestFunc(unsigned int)",
            [253, 2202, 1_000_965_611, 107_481_247_942],
        ),
        (
            "BusyWork(unsigned long)",
            [15, 100_006_878, 100_009_611, 1_500_125_761],
        ),
        (
            "TestFunc2(unsigned int)",
            [10, 1_000_636_331, 1_000_749_934, 10_006_936_186],
        ),
    ] {
        let mut times = calls
            .with("name", &format!("OrbitTestImpl::{function}"))
            .ints("duration_ns");
        times.sort_unstable();
        assert_eq!(
            [
                times.len() as i64,
                times[0],
                times[times.len() - 1],
                times.iter().sum()
            ],
            expected
        );
    }
    // Each start is a row. Each stop ends one, or is counted because its start was not recorded.
    let [scopes, spans] = ["scope", "async"].map(|source| calls.with("source", source));
    let ended = scopes.with("ending", "returned").len() + spans.with("ending", "returned").len();
    let unpaired = capture.report()["losses"][0]["count"].as_u64().unwrap() as usize;
    assert_eq!(
        [scopes.len(), spans.len(), ended + unpaired],
        [600, 274, 556 + 271]
    );
}

#[test]
fn half_of_googles_capture_opens_and_says_so() {
    require!(test_data().is_some(), "ORBIT_TEST_DATA is not set");
    let sandbox = Sandbox::new();
    let whole = fs::read(
        test_data()
            .unwrap()
            .join("google-orbit/OrbitTest_capture.orbit"),
    )
    .unwrap();
    fs::write(sandbox.path("half"), &whole[..whole.len() / 2]).unwrap();
    let report = sandbox.capture("half").report();
    assert!(report["complete"] == false && report["notices"].to_string().contains("cut short"));
    assert!((1..1898).contains(&report["samples"]["total"].as_u64().unwrap()));
}

#[test]
fn orbits_older_format_is_refused_by_name() {
    let sandbox = Sandbox::new();
    fs::write(
        sandbox.path("old.orbit"),
        b"\x06\0\0\0\x0a\x041.59\x10\0\0\0",
    )
    .unwrap();
    let refusal = sandbox.orbit().args(["report", "old.orbit"]).run();
    assert!(
        refusal.code() == 2 && refusal.stderr.contains("older format of Google's Orbit"),
        "{}",
        refusal.stderr
    );
}

#[test]
fn mangohuds_own_log_gives_its_frames_also_after_a_spreadsheet() {
    require!(
        has_program("mangohud") && has_program("vkcube"),
        "mangohud or vkcube is not installed"
    );
    let sandbox = Sandbox::new().graphical(Driver::Debian);
    let folder = sandbox.path("logs");
    fs::create_dir(&folder).unwrap();
    let options = "no_display,autostart_log=1,log_duration=2,log_interval=0,fps_limit=50";
    let mut game = sandbox.command("vkcube");
    game.env("MANGOHUD", "1").env(
        "MANGOHUD_CONFIG",
        format!("{options},output_folder={}", folder.display()),
    );
    let game = game.start();
    let files = || {
        let mut paths: Vec<_> = fs::read_dir(&folder)
            .unwrap()
            .map(|it| it.unwrap().path())
            .collect();
        paths.retain(|path| fs::metadata(path).unwrap().len() > 0);
        paths.sort();
        paths
    };
    // The log is written in one go, and its last row is the first after two seconds.
    let is_finished = |log: String| {
        let elapsed = log
            .strip_suffix('\n')
            .and_then(|it| it.rsplit(',').next()?.parse::<u64>().ok());
        elapsed >= Some(2_000_000_000)
    };
    wait_until("MangoHud's log", || {
        files().len() == 2 && is_finished(fs::read_to_string(&files()[0]).unwrap())
    });
    drop(game);

    let log = fs::read_to_string(&files()[0]).unwrap();
    let rows = Table::parse(&log[log.find("fps,").unwrap()..]);
    let capture = sandbox.capture(&files()[0]);
    let frames = capture.table("frames").ints("duration_ns");
    assert!(frames.len() + 1 >= rows.len() && !frames.is_empty());
    for (frame, row) in frames.iter().rev().zip(rows.iter().rev()) {
        assert!(
            (*frame as f64 * row.float("fps") / 1e9 - 1.0).abs() < 1e-3,
            "{frame} {row:?}"
        );
    }
    assert_eq!(capture.report()["frame_tracks"][0]["frames"], frames.len());

    let saved = log
        .replace(',', ";")
        .replace('.', ",")
        .replace('\n', "\r\n;;\r\n");
    fs::write(sandbox.path("saved.csv"), format!("\u{feff}{saved}")).unwrap();
    assert_eq!(
        sandbox
            .capture("saved.csv")
            .table("frames")
            .ints("duration_ns"),
        frames
    );
    let summary = sandbox.capture(&files()[1]).orbit("report").run();
    assert!(summary.code() == 2 && summary.stderr.contains("MangoHud's summary"));
}
