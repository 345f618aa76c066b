//! What recording the scheduler costs, beside `perf record` on the same events, and what share of
//! a core the whole collector takes while it records a game. Run it as root.

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use orbit_tests::{Driver, Program, Run, Sandbox, has_program, is_root, percentile};

const ROUNDS: usize = 11;
const HANDOVERS: &str = "200000";
const EVENTS: &str = "sched:sched_switch,sched:sched_waking,sched:sched_wakeup_new,\
                      timer:hrtimer_expire_entry,timer:hrtimer_expire_exit";
const VARIANTS: [&str; 4] = ["plain", "plain again", "perf record", "orbit record"];

#[derive(Clone, Copy, Default)]
struct Round {
    switches: f64,
    wall_ns: f64,
    program_cpu_ns: f64,
    recorder_cpu_ns: f64,
    lost: u64,
    bytes: f64,
}

fn children_cpu_ns() -> f64 {
    // SAFETY: all zeros is a valid `rusage`.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: `usage` is writable for the length of the call.
    unsafe { libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage) };
    let ns = |time: libc::timeval| time.tv_sec as f64 * 1e9 + time.tv_usec as f64 * 1e3;
    ns(usage.ru_utime) + ns(usage.ru_stime)
}

fn run(sandbox: &Sandbox, game: &Command, variant: &str) -> Round {
    let path = sandbox.path(variant);
    let mut command = match variant {
        "orbit record" => {
            sandbox.record_command(&path, &["--frequency", "0", "--no-wait-stacks"], game)
        }
        _ => {
            let mut command = sandbox.command("env");
            if variant == "perf record" {
                // perf mounts tracefs if it must, and would leave it mounted.
                command.args([
                    "unshare", "--mount", "perf", "record", "-q", "-a", "-k", "mono",
                ]);
                command
                    .args(["-m", "4M", "--no-buildid", "--synth=no", "-e", EVENTS, "-o"])
                    .arg(&path);
            }
            command.arg(game.get_program()).args(game.get_args());
            command
        }
    };
    let before = children_cpu_ns();
    let said = command.succeeds().stdout;
    let all_cpu_ns = children_cpu_ns() - before;
    let figures: Vec<f64> = said
        .split_whitespace()
        .skip(1)
        .map(|it| it.parse().unwrap())
        .collect();
    let lost = match variant {
        "orbit record" => sandbox.capture(&path).report()["lost_events"]
            .as_u64()
            .unwrap(),
        "perf record" => {
            let stats = sandbox
                .command("perf")
                .args(["report", "--stats", "-i"])
                .arg(&path)
                .succeeds()
                .stdout;
            let counts = stats
                .lines()
                .filter_map(|line| line.trim().strip_prefix("LOST_SAMPLES events:"));
            counts
                .skip(1)
                .filter_map(|it| it.split_whitespace().next()?.parse::<u64>().ok())
                .sum()
        }
        _ => 0,
    };
    let bytes = fs::metadata(&path).map_or(0, |file| file.len()) as f64;
    _ = fs::remove_file(&path);
    let [wall_ns, program_cpu_ns, switches] = figures[..] else {
        panic!("{said}")
    };
    Round {
        switches,
        wall_ns,
        program_cpu_ns,
        recorder_cpu_ns: all_cpu_ns - program_cpu_ns,
        lost,
        bytes,
    }
}

fn context_switches() {
    let sandbox = Sandbox::new();
    let mut game = sandbox.command(Program::new("kernel/ping_pong.c").build(&sandbox));
    game.arg(HANDOVERS);
    let mut random = fastrand::Rng::with_seed(1);
    let mut rounds = vec![[Round::default(); 4]; ROUNDS];
    for round in &mut rounds {
        let mut order = [0, 1, 2, 3];
        random.shuffle(&mut order);
        for variant in order {
            round[variant] = run(&sandbox, &game, VARIANTS[variant]);
        }
    }

    println!(
        "| variant | switches a second | run time | program's CPU time | recorder's CPU a switch | bytes a switch | lost |"
    );
    println!("|---|---|---|---|---|---|---|");
    for (index, variant) in VARIANTS.iter().enumerate() {
        let quartiles = |figure: fn(&Round, &Round) -> f64| {
            let values: Vec<f64> = rounds.iter().map(|it| figure(&it[index], &it[0])).collect();
            [0.5, 0.25, 0.75].map(|share| percentile(&values, share))
        };
        let ratio = |[median, low, high]: [f64; 3]| format!("×{median:.2} [{low:.2}, {high:.2}]");
        println!(
            "| {variant} | {:.0} | {} | {} | {:.0} ns | {:.1} | {} |",
            quartiles(|it, _| it.switches / it.wall_ns * 1e9)[0],
            ratio(quartiles(|it, plain| it.wall_ns / plain.wall_ns)),
            ratio(quartiles(
                |it, plain| it.program_cpu_ns / plain.program_cpu_ns
            )),
            quartiles(|it, _| it.recorder_cpu_ns / it.switches)[0],
            quartiles(|it, _| it.bytes / it.switches)[0],
            rounds.iter().map(|it| it[index].lost).sum::<u64>(),
        );
    }
}

/// The CPU time of each of a process's threads, by name.
fn thread_times(pid: u32) -> Vec<(String, f64)> {
    let read = |task: fs::DirEntry| {
        let name = fs::read_to_string(task.path().join("comm")).ok()?;
        let times = fs::read_to_string(task.path().join("schedstat")).ok()?;
        let name = format!("{} {}", name.trim(), task.file_name().display());
        Some((name, times.split(' ').next()?.parse().ok()?))
    };
    fs::read_dir(format!("/proc/{pid}/task"))
        .unwrap()
        .flatten()
        .filter_map(read)
        .collect()
}

fn collector_share(name: &str, driver: Driver, line: &str) {
    /// The game has loaded by then, and the symbols of its libraries have been read.
    const WARM_UP: Duration = Duration::from_secs(15);
    const WINDOW: Duration = Duration::from_secs(10);
    let sandbox = Sandbox::new().graphical(driver);
    let mut game = sandbox.command("sh");
    game.args(["-c", &format!("exec {line}")]).envs([
        ("MESA_LOADER_DRIVER_OVERRIDE", "zink"),
        ("GALLIUM_DRIVER", "zink"),
        ("LIBGL_ALWAYS_SOFTWARE", "1"),
        ("SDL_AUDIODRIVER", "dummy"),
        ("ALSOFT_DRIVERS", "null"),
    ]);
    let path = sandbox.path("game.orbitcap");
    let mut recorder = sandbox.record_command(&path, &["--memory"], &game).start();
    sleep(WARM_UP);
    let (before, start) = (thread_times(recorder.pid()), Instant::now());
    sleep(WINDOW);
    let (mut shares, wall_ns) = (
        thread_times(recorder.pid()),
        start.elapsed().as_nanos() as f64,
    );
    recorder.signal(libc::SIGINT);
    recorder.wait();

    for (thread, time) in &mut shares {
        let earlier = before
            .iter()
            .find(|it| it.0 == *thread)
            .map_or(0.0, |it| it.1);
        *time = 100.0 * (*time - earlier) / wall_ns;
    }
    shares.sort_by(|one, other| other.1.total_cmp(&one.1));
    let largest = shares.iter().take(5).map(|(thread, share)| {
        format!(
            "{} {share:.1}%",
            thread
                .rsplit_once(' ')
                .unwrap()
                .0
                .trim_start_matches("orbit ")
        )
    });
    let report = sandbox.capture(path).report();
    println!(
        "| {name} | {} | {} | {:.1}% | {} | {} |",
        report["frame_tracks"][0]["frames"],
        report["samples"]["total"],
        shares.iter().map(|it| it.1).sum::<f64>(),
        Vec::from_iter(largest).join(", "),
        report["lost_events"],
    );
}

fn main() {
    assert!(
        is_root() && has_program("perf"),
        "this benchmark needs root and perf"
    );
    let is_wanted = |part: &str| {
        let mut named = std::env::args()
            .skip(1)
            .filter(|it| !it.starts_with('-'))
            .peekable();
        named.peek().is_none() || named.any(|it| it == part)
    };
    if is_wanted("switches") {
        context_switches();
    }
    if !is_wanted("games") {
        return;
    }
    println!("\n| game | frames | samples | collector's share of a core | by thread | lost |");
    println!("|---|---|---|---|---|---|");
    let openarena = "/usr/games/openarena +set net_enabled 0 +set cl_motd 0 +set s_initsound 0 \
        +set r_fullscreen 0 +set r_mode -1 +set r_customwidth 320 +set r_customheight 240 \
        +set com_hunkmegs 256 +set r_vertexlight 1 +set r_picmip 3 +set cl_renderer opengl1 \
        +demo demo088-test1";
    let vkcube = "/usr/bin/vkcube";
    for (name, line) in [("OpenArena", openarena), ("vkcube", vkcube)] {
        match fs::exists(line.split(' ').next().unwrap()) {
            Ok(true) => collector_share(name, Driver::Debian, line),
            _ => println!("| {name} | not installed | | | | |"),
        }
    }
}
