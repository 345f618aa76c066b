//! Recording through a service: how soon a frame is on the viewer's screen, and what the link carries.
//!
//! The delay runs from the game's own log of a present until the pixels of its bar change in the X
//! server. The game presents seldom, so that each change belongs to one present.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use orbit_tests::{
    Driver, Run, Sandbox, Table, TestService, has_program, monotonic_ns, percentile, summary_row,
};
use x11rb::protocol::xproto::{ConnectionExt, ImageFormat};

/// A row of pixels near the foot of the frame graph, whose bars are 12 wide.
const GRAPH: (i16, i16, u16) = (56, 163, 740);
const FRAMES: usize = 44;

/// In milliseconds.
fn delays(options: &[String], sandbox: &Sandbox) -> Vec<f64> {
    let mut game = sandbox.sample();
    game.args([
        "--fps",
        "2",
        "--size",
        "16x16",
        "--asteroids",
        "10",
        "--log",
        "log.csv",
    ]);
    let _game = game.env("ENABLE_ORBIT_VULKAN_LAYER", "1").start();
    sleep(Duration::from_secs(2));
    let _viewer = sandbox.orbit().args(options).start();
    sleep(Duration::from_secs(4));
    let press = "xdotool windowfocus $(xdotool search --name '^Orbit$') mousemove 700 5 key F5";
    sandbox.command("sh").args(["-c", press]).succeeds();
    sleep(Duration::from_secs(3));

    let (x11, screen) = x11rb::connect(sandbox.display()).unwrap();
    let root = x11rb::connection::Connection::setup(&x11).roots[screen].root;
    let reach = || {
        let image = x11.get_image(
            ImageFormat::Z_PIXMAP,
            root,
            GRAPH.0,
            GRAPH.1,
            GRAPH.2,
            1,
            !0,
        );
        let pixels = image.unwrap().reply().unwrap().data;
        let is_colorful =
            |pixel: &[u8]| pixel[..3].iter().max().unwrap() - pixel[..3].iter().min().unwrap() > 30;
        pixels.chunks(4).rposition(is_colorful)
    };
    let (mut last, mut changes, began) = (reach(), Vec::new(), Instant::now());
    while changes.len() < FRAMES {
        assert!(
            began.elapsed() < Duration::from_secs(60),
            "the frame graph does not grow"
        );
        let now = reach();
        if now > last.map(|last| last + 6) {
            changes.push(monotonic_ns());
            last = now;
        }
        sleep(Duration::from_millis(3));
    }
    let log = fs::read_to_string(sandbox.path("log.csv")).unwrap();
    let presents = Table::parse(&log[..log.rfind('\n').unwrap()])
        .with("event", "present")
        .ints("start_ns");
    let latest = |change: &i64| presents.partition_point(|present| present < change) - 1;
    assert!(
        changes
            .windows(2)
            .all(|pair| latest(&pair[0]) + 1 == latest(&pair[1])),
        "a bar came a whole frame late"
    );
    Vec::from_iter(
        changes
            .iter()
            .map(|change| (change - presents[latest(change)]) as f64 / 1e6),
    )
}

/// A port that leads to the service, and the count of the bytes that pass either way.
fn meter(service: &TestService) -> (u16, Arc<AtomicU64>) {
    let (listener, bytes) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        Arc::new(AtomicU64::new(0)),
    );
    let (port, far_port, count) = (
        listener.local_addr().unwrap().port(),
        service.port,
        bytes.clone(),
    );
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect(("127.0.0.1", far_port)).unwrap();
            for (from, to) in [(&near, &far), (&far, &near)] {
                let (mut from, mut to, count) = (
                    from.try_clone().unwrap(),
                    to.try_clone().unwrap(),
                    count.clone(),
                );
                thread::spawn(move || {
                    let mut buffer = [0; 65536];
                    while let Ok(length @ 1..) = from.read(&mut buffer) {
                        count.fetch_add(length as u64, Ordering::Relaxed);
                        let _ = to.write_all(&buffer[..length]);
                    }
                    let _ = to.shutdown(std::net::Shutdown::Write);
                });
            }
        }
    });
    (port, bytes)
}

/// What the viewer's link carries in a second of `game`, with root's sources on.
fn bandwidth(game: &mut std::process::Command, sandbox: &Sandbox, service: &TestService) -> f64 {
    const SECONDS: u64 = 15;
    let _game = game.env("ENABLE_ORBIT_VULKAN_LAYER", "1").start();
    sleep(Duration::from_secs(8));
    let (port, bytes) = meter(service);
    let _viewer = sandbox.orbit().args(service.options_through(port)).start();
    sleep(Duration::from_secs(6));
    let press = "xdotool windowfocus $(xdotool search --name '^Orbit$') key F5";
    sandbox.command("sh").args(["-c", press]).succeeds();
    let before = bytes.load(Ordering::Relaxed);
    sleep(Duration::from_secs(SECONDS));
    let said = service.process.stderr();
    assert!(
        said.lines().last().unwrap().contains(": recording process"),
        "{said}"
    );
    (bytes.load(Ordering::Relaxed) - before) as f64 / SECONDS as f64
}

fn main() {
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    sandbox.orbit().arg("install").succeeds();
    let service = TestService::start_as_root(&sandbox);

    println!(
        "| from a present to its bar on the screen | median | worst of {FRAMES} |\n|---|---|---|"
    );
    for (way, options) in [
        ("through root's service", &service.options()[..]),
        ("without a service", &[]),
    ] {
        let delays = delays(options, &sandbox);
        let [median, worst] = [0.5, 1.0].map(|share| percentile(&delays, share));
        println!("| {way} | {median:.0} ms | {worst:.0} ms |");
        if !options.is_empty() {
            summary_row(
                "A live frame reaches the screen",
                "within 250 ms",
                &format!("{median:.0} ms; at worst {worst:.0}"),
            );
        }
    }

    println!("\n| the link of a live capture | carries |\n|---|---|");
    let mut games = vec![("the sample game", sandbox.sample())];
    if has_program("vkcube") {
        games.push(("vkcube", sandbox.command("vkcube")));
    }
    let mut most: f64 = 0.0;
    for (name, game) in &mut games {
        let rate = bandwidth(game, &sandbox, &service) / 1e3;
        println!("| {name} | {rate:.0} kB/s |");
        most = most.max(rate);
    }
    summary_row(
        "The link of a live capture",
        "under 1 MB/s",
        &format!("at most {most:.0} kB/s"),
    );
}
