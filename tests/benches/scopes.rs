//! What a scope costs beside a Tracy zone.
//!
//! The benchmark runs itself as the game, alone and under `orbit record`.

use std::hint::black_box;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;
use std::{env, thread};

use orbit_tests::{LAYER_ONLY, Run, Sandbox, thread_cpu_ns};

const BATCH: u32 = 20_000;
const ROUNDS: usize = 300;
/// That of the `tracy-client-sys` in `Cargo.lock`.
const TRACY_PROTOCOL: u32 = 83;

fn main() {
    match env::args().nth(1).as_deref() {
        Some("time-loops") => time_loops(),
        _ => report_costs(&Sandbox::new()),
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
        game = sandbox.record_command(&sandbox.path("costs"), &LAYER_ONLY, &game);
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
