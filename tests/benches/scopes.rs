//! What a scope costs beside a Tracy zone, and how many scopes a second a recording keeps.
//!
//! The benchmark runs itself as the game, alone and under `orbit record`.

use std::hint::black_box;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use orbit_tests::{Run, Sandbox, thread_cpu_ns};

const BATCH: u32 = 20_000;
const ROUNDS: usize = 300;
const NO_SAMPLES: [&str; 3] = ["--frequency", "0", "--no-thread-states"];
/// That of the `tracy-client-sys` in `Cargo.lock`.
const TRACY_PROTOCOL: u32 = 83;

fn main() {
    let arguments: Vec<_> = env::args().collect();
    match arguments.get(1).map(String::as_str) {
        Some("time-loops") => time_loops(),
        Some("keep-rate") => {
            keep_rate(arguments[2].parse().unwrap(), arguments[3].parse().unwrap())
        }
        _ => {
            let sandbox = Sandbox::new();
            report_costs(&sandbox);
            report_rates(&sandbox);
        }
    }
}

#[inline(never)]
fn empty_loop() {
    (0..BATCH).for_each(|index| _ = black_box(index));
}

#[inline(never)]
fn clock_loop() {
    for _ in 0..BATCH {
        // SAFETY: the instruction touches no memory.
        black_box(unsafe { [std::arch::x86_64::_rdtsc(), std::arch::x86_64::_rdtsc()] });
    }
}

#[inline(never)]
fn orbit_loop() {
    for index in 0..BATCH {
        orbit_api::scope!("step_physics");
        black_box(index);
    }
}

#[inline(never)]
fn tracy_loop() {
    for index in 0..BATCH {
        let _zone = tracy_client::span!("step_physics");
        black_box(index);
    }
}

/// Prints the median cost of a turn of each loop. The rounds are interleaved and count only this
/// thread's CPU time, and the pauses let both readers keep up.
fn time_loops() {
    let _tracy = tracy_client::Client::start();
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
    let loops = [empty_loop, clock_loop, orbit_loop, tracy_loop];
    let mut costs = loops.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (run, costs) in loops.iter().zip(&mut costs) {
            let before = thread_cpu_ns();
            run();
            costs.push((thread_cpu_ns() - before) as f64 / f64::from(BATCH));
            thread::sleep(Duration::from_millis(3));
        }
    }
    for mut costs in costs {
        costs.sort_by(f64::total_cmp);
        print!("{} ", costs[ROUNDS / 2]);
    }
    println!();
    // SAFETY: nothing is left to flush. At a normal exit, Tracy would wait for a real server's leave.
    unsafe { libc::_exit(0) };
}

/// Stands in for Tracy's server. Without one, its client would keep every zone in fresh memory,
/// and be charged for the page faults.
fn drain_tracy(port: u16) {
    let mut client = None;
    orbit_tests::wait_until("Tracy to listen", || {
        client = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok();
        client.is_some()
    });
    let mut client = client.unwrap();
    client
        .write_all(&[&b"TracyPrf"[..], &TRACY_PROTOCOL.to_le_bytes()].concat())
        .unwrap();
    let mut status = [0];
    client.read_exact(&mut status).unwrap();
    assert_eq!(status, [1], "Tracy refused: update TRACY_PROTOCOL");
    thread::spawn(move || std::io::copy(&mut client, &mut std::io::sink()));
}

fn loop_costs(sandbox: &Sandbox, is_recorded: bool) -> [f64; 4] {
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let mut game = sandbox.command(env::current_exe().unwrap());
    game.arg("time-loops").env("TRACY_PORT", port.to_string());
    if is_recorded {
        game = sandbox.record_command(&sandbox.path("costs"), &NO_SAMPLES, &game);
    }
    let mut game = game.start();
    game.wait_for_stdout("ready");
    drain_tracy(port);
    game.send_line("go");
    let printed = game.wait().stdout;
    if is_recorded {
        let lost = &sandbox.capture("costs").report()["lost_events"];
        assert_eq!(lost, 0, "a dropped scope is cheaper than a recorded one");
    }
    let costs: Vec<_> = printed
        .split_whitespace()
        .filter_map(|word| word.parse().ok())
        .collect();
    costs.try_into().unwrap()
}

fn report_costs(sandbox: &Sandbox) {
    let [empty, _, idle, _] = loop_costs(sandbox, false);
    let [_, clock, recorded, tracy] = loop_costs(sandbox, true);
    println!("| one turn of a loop with | ns | against Tracy |\n|---|--:|--:|");
    let rows = [
        ("nothing", empty),
        ("a scope that nobody records", idle),
        ("two readings of the cycle counter", clock),
        ("a recorded scope", recorded),
        ("a Tracy zone", tracy),
    ];
    for (name, cost) in rows {
        println!("| {name} | {cost:.1} | {:.2} |", cost / tracy);
    }
}

/// Makes frames of 1 ms, each with nested scopes of several names.
fn keep_rate(per_second: u64, seconds: u64) {
    const NAMES: [&str; 4] = ["animate", "step_physics", "think", "build_draw_list"];
    let began = Instant::now();
    for frame in 1..=seconds * 1000 {
        for group in 0..per_second / 1000 / 5 {
            orbit_api::scope!("entity");
            for name in NAMES {
                orbit_api::scope!(name);
                black_box(group);
            }
        }
        thread::sleep(Duration::from_millis(frame).saturating_sub(began.elapsed()));
    }
    println!("{}", began.elapsed().as_secs_f64());
}

fn resident_mib(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? / 1024)
}

fn report_rates(sandbox: &Sandbox) {
    const SECONDS: u64 = 10;
    println!(
        "\n| scopes a second | lost | recorder's heap, first half | second half | file bytes a scope |"
    );
    println!("|--:|--:|--:|--:|--:|");
    for rate in [1_000_000, 5_000_000, 8_000_000] {
        let mut game = sandbox.command(env::current_exe().unwrap());
        game.args(["keep-rate", &rate.to_string(), &SECONDS.to_string()]);
        let mut recorder = sandbox
            .record_command(&sandbox.path("rate"), &NO_SAMPLES, &game)
            .start();
        let mut memory = Vec::new();
        while recorder.is_running() {
            memory.extend(resident_mib(recorder.pid()));
            thread::sleep(Duration::from_millis(100));
        }
        let seconds: f64 = recorder.wait().stdout.trim().parse().unwrap();
        let file = fs::read(sandbox.path("rate")).unwrap();
        let capture = orbit_capture::read(&file).unwrap();
        let tracks = capture.tracks_of(orbit_capture::TrackKind::Calls);
        let (kept, lost) = (
            tracks.map(|track| track.len() as u64).sum::<u64>(),
            capture.lost_events(),
        );
        assert_eq!(
            kept + lost,
            rate * SECONDS,
            "every scope is kept or counted"
        );
        let (first, second) = memory.split_at(memory.len() / 2);
        let [first, second] = [first, second].map(|half| half.iter().max().copied().unwrap_or(0));
        let (millions, bytes) = (
            (rate * SECONDS) as f64 / seconds / 1e6,
            file.len() as f64 / kept as f64,
        );
        println!("| {millions:.2} million | {lost} | {first} MiB | {second} MiB | {bytes:.2} |");
    }
}
