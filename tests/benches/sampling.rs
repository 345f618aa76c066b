//! Sampling real programs, beside perf and samply: what it costs, and how many stacks are whole.
//!
//! It needs mpv and perf. samply and OpenArena are used if they are installed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::{Command, Stdio};
use std::time::Instant;

use orbit_capture::{ALL_TIME, EventKind, Sample, TrackKind};
use orbit_tests::{Driver, Run, Sandbox, TestCapture, has_program, percentile};

const ROUNDS: usize = 3;
const OPENARENA: &str = "/usr/games/openarena";

fn mpv(sandbox: &Sandbox) -> Command {
    let info = sandbox.command("vulkaninfo").arg("--summary").succeeds();
    let device = info.stdout.lines().find(|line| line.contains("deviceName"));
    let device = device.and_then(|line| line.split_once("= ")).unwrap().1;
    let options = "--no-config --really-quiet --vo=gpu-next --gpu-api=vulkan --gpu-context=x11vk \
                   --ao=null --untimed --frames=400 av://lavfi:testsrc2=size=640x360:rate=30";
    let mut mpv = sandbox.command("mpv");
    mpv.arg(format!("--vulkan-device={device}"));
    mpv.args(options.split_whitespace());
    mpv
}

fn openarena(sandbox: &Sandbox) -> Command {
    let options = "+set net_enabled 0 +set cl_motd 0 +set s_initsound 0 +set r_fullscreen 0 \
                   +set r_mode -1 +set r_customwidth 320 +set r_customheight 240 +set timedemo 1 \
                   +set nextdemo quit +set com_hunkmegs 256 +set r_vertexlight 1 +set r_picmip 3 \
                   +set cl_renderer opengl1 +demo demo088-test1 +wait 600 +quit";
    let mut game = sandbox.command("env");
    game.args(["MESA_LOADER_DRIVER_OVERRIDE=zink", "GALLIUM_DRIVER=zink"]);
    game.args([
        "LIBGL_ALWAYS_SOFTWARE=1",
        "SDL_AUDIODRIVER=dummy",
        OPENARENA,
    ]);
    game.args(options.split_whitespace());
    game
}

/// `perf record OPTIONS -- INNER`, at 1 kHz.
fn under_perf(sandbox: &Sandbox, options: &str, inner: &Command) -> Command {
    let mut perf = sandbox.command("perf");
    perf.args(["record", "-q", "-N", "-F", "1000", "-o", "perf.data"]);
    perf.args(options.split(' ')).arg("--");
    perf.arg(inner.get_program()).args(inner.get_args());
    perf
}

/// Seconds of a command: its own CPU time, that with its children's, and the time that passed.
#[derive(Clone, Copy, Default)]
struct CommandTimes {
    own: f64,
    all: f64,
    wall: f64,
}

fn cost_of(command: &mut Command) -> CommandTimes {
    use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
    let start = Instant::now();
    let quiet = command.stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = quiet.spawn().unwrap();
    // A process that has exited and has not been reaped still shows its times.
    let exited = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    waitid(WaitId::Pid(Pid::from_child(&child)), exited).unwrap();
    let wall = start.elapsed().as_secs_f64();
    let stat = fs::read_to_string(format!("/proc/{}/stat", child.id())).unwrap();
    let status = child.wait().unwrap();
    if !status.success() {
        println!("\n**Not a clean run:** {status} from `{command:?}`");
    }
    let fields = stat.rsplit(')').next().unwrap().split_whitespace();
    let ticks: Vec<f64> = fields
        .skip(11)
        .take(4)
        .map(|it| it.parse().unwrap())
        .collect();
    CommandTimes {
        own: (ticks[0] + ticks[1]) / 100.0,
        all: ticks.iter().sum::<f64>() / 100.0,
        wall,
    }
}

/// The size of a capture without the events that are not samples. All definitions count.
fn sampling_bytes(capture: &TestCapture) -> f64 {
    let file = fs::read(capture.path()).unwrap();
    let chunks = orbit_capture::chunks(&file);
    let kept = chunks.filter(|it| it.event_kind().is_none_or(|kind| kind == EventKind::Sample));
    kept.map(|chunk| chunk.bytes().len() as f64).sum()
}

fn costs(sandbox: &Sandbox) {
    let game = mpv(sandbox);
    let size = |file: &str| fs::metadata(sandbox.path(file)).unwrap().len() as f64;
    let mut figures = BTreeMap::<_, Vec<f64>>::new();
    for _ in 0..ROUNDS {
        let mut note =
            |table: u32, name, value| figures.entry((table, name)).or_default().push(value);
        let capture = sandbox.capture("samples.orbitcap");
        for name in [
            "orbit record --frequency 0",
            "orbit record",
            "orbit record --no-thread-states",
        ] {
            let options: Vec<_> = name.split(' ').skip(2).collect();
            let cost = cost_of(&mut sandbox.record_command(capture.path(), &options, &game));
            note(0, name, cost.own);
            note(1, name, cost.all - cost.own);
        }
        let samples = capture.table("samples").len() as f64;
        note(
            2,
            "orbit, samples with their names and lines",
            sampling_bytes(&capture) / samples,
        );
        note(
            2,
            "orbit, with scheduling and Vulkan too",
            size("samples.orbitcap") / samples,
        );
        let report = cost_of(capture.orbit("report").arg("--top-down"));
        note(3, "orbit report --top-down", report.wall * 1e3);

        let options = "-e cpu-clock:u --user-callchains --call-graph dwarf";
        let perf = cost_of(&mut under_perf(sandbox, options, &game));
        let script = sandbox
            .command("perf")
            .args(["script", "-i", "perf.data", "-G", "-F", "tid"])
            .succeeds();
        let samples = script.stdout.lines().count() as f64;
        note(0, "perf record", perf.own);
        note(1, "perf record", perf.all - perf.own);
        note(2, "perf", size("perf.data") / samples);
        let mut report = sandbox.command("perf");
        report.args(["report", "-i", "perf.data", "--stdio", "--no-inline"]);
        note(
            3,
            "perf report --stdio --no-inline",
            cost_of(&mut report).wall * 1e3,
        );

        if has_program("samply") {
            let mut samply = sandbox.command("samply");
            samply.args([
                "import",
                "--save-only",
                "-o",
                "profile.json.gz",
                "perf.data",
            ]);
            note(
                0,
                "perf record and samply import",
                perf.own + cost_of(&mut samply).own,
            );
            note(
                2,
                "samply, without names",
                size("profile.json.gz") / samples,
            );
        }
        note(1, "no profiler", cost_of(&mut mpv(sandbox)).all);
    }
    let titles = [
        "tool's CPU seconds",
        "mpv's CPU seconds",
        "bytes a sample",
        "report, ms",
    ];
    let mut last = None;
    for ((table, name), values) in figures {
        if last.replace(table) != Some(table) {
            println!(
                "\n| {} | median | range |\n|---|---|---|",
                titles[table as usize]
            );
        }
        let [least, median, most] = [0.0, 0.5, 1.0].map(|share| percentile(&values, share));
        println!("| {name} | {median:.2} | {least:.2} to {most:.2} |");
    }
}

/// Both tools sample one run, so that they see the same work.
fn stacks(sandbox: &Sandbox, name: &str, game: &Command) {
    let capture = sandbox.capture("stacks.orbitcap");
    let orbit = sandbox.record_command(capture.path(), &[], game);
    cost_of(&mut under_perf(sandbox, "-e cpu-clock:u", &orbit));

    let samples = capture.table("samples");
    let tabled = samples.filter(|row| !row.text("stack").ends_with("[jit]"));
    println!("\n| {name} | samples | whole stacks |\n|---|---|---|");
    for (kind, rows) in [("in code with unwind tables", &tabled), ("all", &samples)] {
        let whole = rows.with("status", "complete").len() as f64 / rows.len() as f64;
        println!("| {kind} | {} | {:.2}% |", rows.len(), whole * 100.0);
    }
    println!("| lost | {} | |", capture.report()["lost_events"]);

    let mut failures = SamplesByName::new();
    for row in tabled.iter().filter(|row| row.text("status") != "complete") {
        let last = row.text("stack").split(';').next().unwrap_or_default();
        *failures
            .entry(format!("{} at {last}", row.text("status")))
            .or_default() += 1.0;
    }
    for line in largest(&failures) {
        println!("| of the incomplete: {line} | | |");
    }

    let (ours, theirs) = (our_functions(&capture), perfs_functions(sandbox, &capture));
    println!("\n| hottest, by orbit | by perf |\n|---|---|");
    for (ours, theirs) in ours.iter().zip(&theirs) {
        for (ours, theirs) in largest(ours).zip(largest(theirs)) {
            println!("| {ours} | {theirs} |");
        }
    }
}

type SamplesByName = BTreeMap<String, f64>;

/// The five largest but for the nameless, with their shares.
fn largest(counts: &SamplesByName) -> impl Iterator<Item = String> {
    let total: f64 = counts.values().sum();
    let mut rows = Vec::from_iter(counts.iter().filter(|(name, _)| !name.is_empty()));
    rows.sort_by(|a, b| b.1.total_cmp(a.1));
    (rows.into_iter().take(5))
        .map(move |(name, count)| format!("`{name}` {:.1}%", 100.0 * count / total))
}

/// Samples by module, and by function with all that is inlined into it.
fn our_functions(capture: &TestCapture) -> [SamplesByName; 2] {
    let capture = orbit_capture::read(&fs::read(capture.path()).unwrap()).unwrap();
    let [mut modules, mut functions] = [SamplesByName::new(), SamplesByName::new()];
    for track in capture.tracks_of(TrackKind::Samples) {
        let samples = track.events::<Sample>(&ALL_TIME);
        for location in samples.filter_map(|sample| capture.stack(sample.stack).next()) {
            let module = capture.module(capture.location(location).module).name();
            let name = capture.location_names(location).next_back().unwrap();
            // perf does not group code without symbols into functions.
            let name = if name.starts_with(module) { "" } else { &name };
            *modules.entry(module.into()).or_default() += 1.0;
            *functions.entry(name.into()).or_default() += 1.0;
        }
    }
    [modules, functions]
}

fn perfs_functions(sandbox: &Sandbox, capture: &TestCapture) -> [SamplesByName; 2] {
    // perf also sampled Orbit's own threads.
    let tids = BTreeSet::from_iter(capture.table("samples").ints("tid"));
    let mut perf = sandbox.command("perf");
    perf.args("report -i perf.data --stdio -q -n --sort pid,dso,sym -t \t".split(' '));
    let [mut modules, mut functions] = [SamplesByName::new(), SamplesByName::new()];
    for line in perf.succeeds().stdout.lines() {
        let fields: Vec<_> = line.split('\t').map(str::trim).collect();
        if let [_, count, thread, module, symbol] = fields[..]
            && tids.contains(&thread.split(':').next().unwrap().parse().unwrap())
        {
            let module = if module.starts_with("[JIT]") {
                "[jit]"
            } else {
                module
            };
            let name = symbol
                .strip_prefix("[.] ")
                .filter(|name| !name.starts_with("0x"));
            let count: f64 = count.parse().unwrap();
            *modules.entry(module.into()).or_default() += count;
            *functions
                .entry(name.unwrap_or_default().into())
                .or_default() += count;
        }
    }
    [modules, functions]
}

fn main() {
    let wanted = |part: &str| {
        let mut named = std::env::args()
            .skip(1)
            .filter(|it| !it.starts_with('-'))
            .peekable();
        named.peek().is_none() || named.any(|it| it == part)
    };
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    if wanted("costs") {
        costs(&sandbox);
    }
    if wanted("mpv") {
        stacks(&sandbox, "mpv", &mpv(&sandbox));
    }
    // Debian's driver crashes as the game exits.
    if wanted("openarena") && has_program(OPENARENA) && Driver::New.is_installed() {
        let sandbox = Sandbox::new().unprivileged().graphical(Driver::New);
        stacks(&sandbox, "OpenArena", &openarena(&sandbox));
    }
}
