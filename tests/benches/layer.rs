//! What the Vulkan layer costs a game, beside MangoHud and Mesa's overlay.
//!
//! The arguments `vkcube` and `calls` choose one part. `docs/benchmarks/layer.md` explains the method.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use orbit_tests::{Driver, LAYER_ONLY, Outcome, Program, Run, Sandbox, Table, added, percentile};

const VKCUBE_ROUNDS: usize = 15;

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Nothing,
    OrbitIdle,
    OrbitRecording,
    Mangohud,
    MesaOverlay,
}

const VKCUBE_VARIANTS: [(&str, Tool); 6] = [
    ("No layer", Tool::Nothing),
    ("No layer again (A/A)", Tool::Nothing),
    ("Orbit, idle", Tool::OrbitIdle),
    ("Orbit, recording", Tool::OrbitRecording),
    ("MangoHud, hidden, logging", Tool::Mangohud),
    ("Mesa overlay, hidden, logging", Tool::MesaOverlay),
];

fn run(sandbox: &Sandbox, mut command: Command, tool: Tool) -> Outcome {
    let folder = sandbox.home();
    let folder = folder.display();
    let mangohud = format!("no_display,autostart_log=1,log_interval=0,output_folder={folder}");
    let mesa = format!(
        "no_display,frame,frame_timing,fps_sampling_period=0,output_file={folder}/mesa.csv"
    );
    // With rasteriser threads, each timestamp costs lavapipe several context switches.
    command.env("LP_NUM_THREADS", "0");
    command.env("MANGOHUD_CONFIG", mangohud);
    command.env("VK_LAYER_MESA_OVERLAY_CONFIG", mesa);
    let capture = sandbox.capture("bench.orbitcap");
    match tool {
        Tool::Nothing => {}
        Tool::OrbitIdle => drop(command.env("ENABLE_ORBIT_VULKAN_LAYER", "1")),
        Tool::Mangohud => drop(command.env("MANGOHUD", "1")),
        Tool::MesaOverlay => drop(command.env("VK_INSTANCE_LAYERS", "VK_LAYER_MESA_overlay")),
        Tool::OrbitRecording => {
            // These frames are so short that most would go untimed.
            let options = [&LAYER_ONLY[..], &["--overhead", "100"]].concat();
            command = sandbox.record_command(capture.path(), &options, &command)
        }
    }
    let outcome = command.start().wait_at_most(Duration::from_secs(900));
    assert_eq!(outcome.code(), 0, "{outcome}");
    if tool == Tool::OrbitRecording {
        let report = capture.report();
        assert_eq!(
            report["lost_events"], 0,
            "a layer that drops events is too cheap"
        );
        assert!(
            report["gpu"][0]["total_ns"].as_u64() > Some(0),
            "nothing was timed"
        );
    }
    outcome
}

fn vkcube(sandbox: &Sandbox, frame_clock: &Path, tool: Tool) -> [f64; 2] {
    let mut vkcube = sandbox.command("vkcube");
    vkcube.args(["--c", "2000", "--width", "16", "--height", "16"]);
    vkcube.env("LD_PRELOAD", frame_clock);
    let outcome = run(sandbox, vkcube, tool);
    let (_, figures) = outcome
        .stdout
        .split_once("frame CPU: ")
        .expect("the frame clock's line");
    let mut figures = figures.split_whitespace().flat_map(str::parse);
    [(); 2].map(|()| figures.next().expect("two figures"))
}

fn vkcube_table(sandbox: &Sandbox) {
    let program = Program::new("layer/frame_clock.c").args(["-shared", "-fPIC"]);
    let frame_clock = program.build(sandbox);
    let mut times = VKCUBE_VARIANTS.map(|_| [Vec::new(), Vec::new()]);
    let (mut order, mut random) = (Vec::from_iter(0..times.len()), fastrand::Rng::with_seed(1));
    for _ in 0..VKCUBE_ROUNDS {
        random.shuffle(&mut order);
        for &variant in &order {
            let [thread, process] = vkcube(sandbox, &frame_clock, VKCUBE_VARIANTS[variant].1);
            times[variant][0].push(thread);
            times[variant][1].push(process);
        }
    }
    println!(
        "\n| vkcube, µs a frame | Drawing thread | Whole process, with lavapipe |\n|---|---|---|"
    );
    let [thread, process] = times[0]
        .each_ref()
        .map(|plain| percentile(plain, 0.5) / 1e3);
    println!("| {} | {thread:.1} | {process:.1} |", VKCUBE_VARIANTS[0].0);
    for ((name, _), own) in VKCUBE_VARIANTS.iter().zip(&times).skip(1) {
        let [thread, process] = [0, 1].map(|column| added(&own[column], &times[0][column], 1e3));
        println!("| {name} | {thread} | {process} |");
    }
}

const CALL_COLUMNS: [(&str, f64); 4] = [
    ("draw_ns", 1.0),
    ("frame_ns", 1e3),
    ("marker_ns", 1.0),
    ("threaded_marker_ns", 1.0),
];

fn column(table: &Table, variant: &str, name: &str) -> Vec<f64> {
    (table
        .with("variant", variant)
        .iter()
        .map(|row| row.float(name)))
    .collect()
}

fn calls_row(title: &str, table: &Table, variant: &str, baseline: Option<&str>) {
    let cells = CALL_COLUMNS.map(|(name, unit)| {
        let values = column(table, variant, name);
        match baseline {
            Some(baseline) => added(&values, &column(table, baseline, name), unit),
            None => format!("{:.1}", percentile(&values, 0.5) / unit),
        }
    });
    let sleeps = column(table, variant, "threaded_sleeps");
    println!(
        "| {title} | {} | {} |",
        cells.join(" | "),
        percentile(&sleeps, 0.5)
    );
}

fn calls_table(sandbox: &Sandbox) {
    let program = sandbox.built("orbit-samples", "orbit-call-cost");
    let [idle, recording] = [Tool::OrbitIdle, Tool::OrbitRecording]
        .map(|tool| Table::parse(&run(sandbox, sandbox.command(&program), tool).stdout));
    println!("\n| Calls | Draw, ns | Frame, µs | Marker, ns | Marker on 4 threads, ns | Sleeps |");
    println!("|---|---|---|---|---|---|");
    let plain = Some("plain");
    calls_row("No layer", &recording, "plain", None);
    calls_row("No layer again (A/A)", &recording, "plain-again", plain);
    calls_row(
        "No layer, own timestamps",
        &recording,
        "own-timestamps",
        plain,
    );
    calls_row("Orbit, idle", &idle, "orbit", plain);
    calls_row("Orbit, recording", &recording, "orbit", plain);
    calls_row(
        "Orbit, recording, beyond own timestamps",
        &recording,
        "orbit",
        Some("own-timestamps"),
    );
    calls_row("MangoHud", &recording, "mangohud", plain);
    calls_row("Mesa overlay", &recording, "mesa-overlay", plain);
}

fn main() {
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    sandbox.orbit().arg("install").succeeds();
    let is_asked_for = |part| std::env::args().any(|argument| argument == part);
    if !is_asked_for("calls") {
        vkcube_table(&sandbox);
    }
    if !is_asked_for("vkcube") {
        calls_table(&sandbox);
    }
}
