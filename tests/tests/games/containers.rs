//! The Vulkan sample in bubblewrap, as an ordinary user.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use orbit_tests::{
    Driver, LAYER_ONLY, Run, Sandbox, Table, TestCapture, has_program, require, wait_until,
};

use crate::{attach, holding, named};

const GAME: &str = "orbit-sample";
const OPTIONS: [&str; 5] = [
    "--size=160x90",
    "--fps=0",
    "--asteroids=50",
    "--hitch-every=5",
    "--log=run/log.csv",
];

pub(crate) fn is_installed() -> bool {
    has_program("bwrap") && Driver::Debian.is_installed()
}

/// Its own mount, PID and user namespaces, `/tmp` and `/dev/shm`. It sees the home folder, and has
/// the game at a path that does not exist outside.
fn contained(sandbox: &Sandbox, options: &[&str]) -> Command {
    let mut bwrap = sandbox.command("bwrap");
    let layout = "--unshare-user --unshare-pid --die-with-parent --ro-bind / / --proc /proc --dev /dev \
                  --tmpfs /dev/shm --tmpfs /tmp --ro-bind /tmp/.X11-unix /tmp/.X11-unix";
    bwrap.args(layout.split_whitespace());
    for folder in [sandbox.home(), sandbox.path("run")] {
        bwrap.arg("--bind").arg(&folder).arg(&folder);
    }
    let inside = format!("/tmp/app/{GAME}");
    bwrap
        .arg("--ro-bind")
        .arg(sandbox.sample().get_program())
        .arg(&inside);
    bwrap.args(options).args(["--", &inside]).args(OPTIONS);
    bwrap
}

/// What must not depend on where the game runs.
#[derive(Debug, PartialEq)]
struct Look {
    threads: BTreeSet<String>,
    markers: BTreeSet<String>,
    /// Down to the functions that hitch, on the main thread and on another.
    stacks: BTreeSet<String>,
}

const SLOW: [&str; 2] = [
    "orbit_sample::hitch::plan_route",
    "orbit_sample::hitch::decompress_sector",
];

fn look(sandbox: &Sandbox, capture: &TestCapture<'_>) -> Look {
    let log = Table::parse(&fs::read_to_string(sandbox.path("run/log.csv")).unwrap());
    let (frames, presents) = (capture.table("frames"), log.with("event", "present"));
    let first = presents
        .iter()
        .position(|it| frames[0].int("start_ns") <= it.end_ns());
    let presents = &presents[first.unwrap()..];
    assert!(frames.len() >= 10 && frames.len() < presents.len());
    for (frame, present) in frames.iter().zip(presents) {
        assert_eq!(frame.text("track"), GAME);
        assert!((present.int("start_ns")..=present.end_ns()).contains(&frame.int("start_ns")));
    }

    // The layer, the sampler and the scheduler agree on the main thread's id.
    let (report, samples, gpu) = (
        capture.report(),
        capture.table("samples"),
        capture.table("gpu"),
    );
    let pid = report["frame_tracks"][0]["pid"].as_i64().unwrap();
    let calls = capture.table("calls").with("name", "vkQueuePresentKHR");
    for table in [&calls, &gpu, &holding(&samples, SLOW[0])] {
        assert_eq!(BTreeSet::from_iter(table.ints("tid")), [pid].into());
    }
    let streamer = holding(&samples, SLOW[1])[0].int("tid");
    assert_eq!(named(&report["threads"], "streamer")["tid"], streamer);
    let scheduled = capture.table("thread-states").ints("tid");
    assert!(scheduled.contains(&pid) && scheduled.contains(&streamer));

    let threads = report["threads"].as_array().unwrap().iter();
    let down_to = |function: &'static str| {
        // Orbit's own signal handler runs on the alternate stack, and only that one is copied.
        let own = holding(&samples, function).into_iter();
        let own = own.filter(|row| !row.text("stack").contains("__restore_rt"));
        own.map(move |row| {
            let callers = row.text("stack").split(function).next().unwrap();
            format!("{}: {callers}", row.text("status"))
        })
    };
    Look {
        threads: (threads.filter(|it| it["pid"] == pid))
            .map(|it| it["name"].to_string())
            .collect(),
        markers: (gpu.with("kind", "marker").iter())
            .map(|it| it.text("name").to_owned())
            .collect(),
        stacks: SLOW.into_iter().flat_map(down_to).collect(),
    }
}

#[test]
fn launched_and_attached_it_looks_as_it_does_outside() {
    require!(is_installed(), "bubblewrap or lavapipe is not installed");
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    let outside = sandbox.record(&[], sandbox.sample().args(OPTIONS).arg("--frames=40"));
    let expected = look(&sandbox, &outside);
    assert!(expected.stacks.iter().all(|it| it.starts_with("complete")));

    let launched = sandbox.record(&[], contained(&sandbox, &[]).arg("--frames=40"));
    assert_eq!(launched.table("frames").len(), 39);
    assert_eq!(look(&sandbox, &launched), expected);

    sandbox.orbit().arg("install").succeeds();
    fs::remove_file(sandbox.path("run/log.csv")).unwrap();
    let game = contained(&sandbox, &["--setenv", "ENABLE_ORBIT_VULKAN_LAYER", "1"]).start();
    let presents = || {
        fs::read_to_string(sandbox.path("run/log.csv"))
            .map_or(0, |log| log.matches("\npresent,").count())
    };
    wait_until("a present", || presents() > 0);
    let (attached, mut recorder) = attach(&sandbox, &["--pid", &game.pid().to_string()]);
    let before = presents();
    wait_until("each hitch", || presents() > before + 45);
    recorder.signal(libc::SIGINT);
    assert_eq!(recorder.wait().code(), 0);
    let before = presents();
    wait_until("the log to catch up", || presents() > before + 1);
    drop(game);
    assert_eq!(look(&sandbox, &attached), expected);
}

#[test]
fn a_game_needs_no_network_and_the_flatpak_recipe_brings_a_hidden_layer() {
    require!(is_installed(), "bubblewrap or lavapipe is not installed");
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    let record = |options: &[&str]| {
        sandbox.record(&LAYER_ONLY, contained(&sandbox, options).arg("--frames=60"))
    };
    let (never_loaded, cut_off) = ("layer never loaded", "could not connect");
    let says = |capture: &TestCapture<'_>| {
        [never_loaded, cut_off].map(|it| capture.outcome().stderr.contains(it))
    };

    let without_network = record(&["--unshare-net"]);
    assert_eq!(says(&without_network), [false, false]);
    assert_eq!(without_network.table("presents").len(), 60);

    // Flatpak replaces the search paths, and shows an application only its own part of the home.
    let app = sandbox.home().join(".var/app/org.example.Rings");
    let data = app.join("data");
    sandbox.command("mkdir").arg("-p").arg(&data).succeeds();
    let (home, app, data) = (
        sandbox.home(),
        app.to_str().unwrap(),
        data.to_str().unwrap(),
    );
    let flatpak = [
        &["--tmpfs", home.to_str().unwrap()][..],
        &["--bind", app, app],
        &["--setenv", "XDG_CONFIG_DIRS", "/app/etc/xdg:/etc/xdg"],
        &["--setenv", "XDG_DATA_DIRS", "/app/share:/usr/share"],
        &["--setenv", "XDG_DATA_HOME", data],
    ]
    .concat();
    let hidden = record(&flatpak);
    assert_eq!(says(&hidden), [true, false]);
    assert!(hidden.table("frames").is_empty());

    sandbox
        .orbit()
        .env("XDG_DATA_HOME", data)
        .arg("install")
        .succeeds();
    let installed = record(&flatpak);
    assert_eq!(says(&installed), [false, false]);
    assert_eq!(installed.table("frames").len(), 59);
}
