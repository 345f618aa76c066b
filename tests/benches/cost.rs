//! What a whole recording costs four kinds of game, beside perf and MangoHud.
//!
//! `docs/benchmarks/cost.md` explains the method. `SHAPES` and `TOOLS` choose some of the rows and
//! columns, by names with commas; `ROUNDS` and `SECONDS_A_RUN` change their length; and `ORBIT` names
//! the binary to measure instead of the workspace's.

use std::env;
use std::path::Path;
use std::process::Command;

use orbit_tests::{Driver, Run, Sandbox, is_root, percentile, small_game, summary_row};

/// The shapes of `tests/programs/stalls/cost.c`, with their targets.
const SHAPES: [(&str, &str); 4] = [
    ("steady", "+4 points of a core, and +2"),
    ("jobs", "+10%, and +3%"),
    ("fast", "+15%, and +5%"),
    ("threads", "+15%"),
];

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Nothing,
    Orbit(&'static [&'static str]),
    Perf,
    Mangohud,
}

#[derive(Clone, Copy, PartialEq)]
enum User {
    Root,
    Ordinary,
    RefusedPerf,
}

const RECORD: Tool = Tool::Orbit(&[]);
const FLIGHT: Tool = Tool::Orbit(&["--flight-recorder", "10s"]);

/// The first is what the others are compared with.
const VARIANTS: [(&str, Tool, User); 9] = [
    ("nothing", Tool::Nothing, User::Ordinary),
    ("nothing-again", Tool::Nothing, User::Ordinary),
    ("record-root", RECORD, User::Root),
    ("record-user", RECORD, User::Ordinary),
    ("record-no-perf", RECORD, User::RefusedPerf),
    ("flight-root", FLIGHT, User::Root),
    ("flight-user", FLIGHT, User::Ordinary),
    ("perf", Tool::Perf, User::Root),
    ("mangohud", Tool::Mangohud, User::Ordinary),
];

/// What the game printed about one run.
#[derive(Clone, Copy)]
struct Figures {
    median_us: f64,
    mean_us: f64,
    /// In percent of one core: the game and the recorder together, and the recorder alone.
    cpu: f64,
    recorder_cpu: f64,
    recorder_megabytes: f64,
}

/// One user's sandbox, and the game as it was built there.
struct Player {
    sandbox: Sandbox,
    game: Command,
}

impl Player {
    /// All play on the display of `screen`, so that they share one X server.
    fn new(user: User, screen: &Sandbox) -> Self {
        let mut sandbox = match user {
            User::Root => Sandbox::new(),
            User::Ordinary => Sandbox::new().unprivileged(),
            User::RefusedPerf => Sandbox::new().unprivileged().without_perf_events(),
        };
        if let Some(orbit) = env::var_os("ORBIT") {
            sandbox = sandbox.with_orbit(Path::new(&orbit));
        }
        let sandbox = sandbox.headless(Driver::Debian);
        let mut game = small_game(&sandbox, "cost.c");
        game.env("DISPLAY", screen.display().expect("a display"));
        Self { sandbox, game }
    }

    fn play(&self, shape: &str, tool: Tool) -> Figures {
        let (sandbox, capture) = (&self.sandbox, self.sandbox.path("cost.orbitcap"));
        let seconds = env::var("SECONDS_A_RUN").unwrap_or("5".into());
        let mut command = match tool {
            Tool::Orbit(options) => sandbox.record_command(&capture, options, &self.game),
            Tool::Perf => {
                let mut perf = sandbox.command("perf");
                perf.args(["record", "-F1000", "--call-graph=dwarf", "-N", "-B", "--"]);
                perf.arg(self.game.get_program());
                perf
            }
            Tool::Nothing | Tool::Mangohud => sandbox.command(self.game.get_program()),
        };
        command.envs(
            self.game
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        if tool == Tool::Mangohud {
            let folder = sandbox.home().display().to_string();
            let config =
                format!("no_display,autostart_log=1,log_interval=0,output_folder={folder}");
            command.envs([("MANGOHUD", "1"), ("MANGOHUD_CONFIG", &config)]);
        }
        let outcome = command.args([shape, &seconds]).succeeds();
        // Otherwise each would be kept as the one before the next.
        let _ = std::fs::remove_file(capture);
        let (_, line) = outcome
            .stdout
            .split_once("figures: ")
            .expect("the game's line");
        let mut numbers = line.split_whitespace().flat_map(str::parse);
        let [median_us, mean_us, cpu, recorder_cpu, recorder_megabytes] =
            [(); 5].map(|()| numbers.next().expect("five figures"));
        Figures {
            median_us,
            mean_us,
            cpu,
            recorder_cpu,
            recorder_megabytes,
        }
    }
}

fn is_chosen(variable: &str, name: &str) -> bool {
    env::var(variable).map_or(true, |names| names.split(',').any(|it| it == name))
}

/// Prints one variant's row, and returns the figure that its target is about.
fn print_row(
    shape: &str,
    (name, tool): (&str, Tool),
    runs: &[Figures],
    plain: &[Figures],
) -> String {
    let paired = |change: &dyn Fn(&Figures, &Figures) -> f64| {
        let changes = Vec::from_iter(runs.iter().zip(plain).map(|(run, it)| change(run, it)));
        [0.25, 0.5, 0.75].map(|share| percentile(&changes, share))
    };
    let with_quartiles =
        |[low, median, high]: [f64; 3]| format!("{median:+.1} [{low:+.1}, {high:+.1}]");
    let median = paired(&|run, plain| 100.0 * (run.median_us / plain.median_us - 1.0));
    let mean = paired(&|run, plain| 100.0 * (run.mean_us / plain.mean_us - 1.0));
    let cpu = paired(&|run, plain| run.cpu - plain.cpu);
    let recorder = match tool {
        Tool::Nothing | Tool::Mangohud => "|".to_owned(),
        _ => format!(
            "{:.1} | {:.0}",
            paired(&|run, _| run.recorder_cpu)[1],
            paired(&|run, _| run.recorder_megabytes)[1]
        ),
    };
    let cells = [median, mean, cpu].map(with_quartiles).join(" | ");
    println!("| {name} | {cells} | {recorder} |");
    match shape {
        "steady" => format!("{name} {:+.1}", cpu[1]),
        _ => format!("{name} {:+.1}%", median[1]),
    }
}

fn main() {
    assert!(is_root(), "run it as root, to measure every user");
    let screen = Sandbox::new().graphical(Driver::Debian);
    let players =
        [User::Root, User::Ordinary, User::RefusedPerf].map(|it| Player::new(it, &screen));
    let is_wanted = |it: &(&str, Tool, User)| it.0 == "nothing" || is_chosen("TOOLS", it.0);
    let variants = Vec::from_iter(VARIANTS.into_iter().filter(is_wanted));
    let rounds = env::var("ROUNDS").map_or(5, |it| it.parse().expect("ROUNDS is a number"));
    let mut random = fastrand::Rng::with_seed(1);
    for (shape, target) in SHAPES.into_iter().filter(|it| is_chosen("SHAPES", it.0)) {
        let mut runs = vec![Vec::new(); variants.len()];
        let mut order = Vec::from_iter(0..variants.len());
        for _ in 0..rounds {
            random.shuffle(&mut order);
            for &index in &order {
                let (_, tool, user) = variants[index];
                runs[index].push(players[user as usize].play(shape, tool));
            }
        }
        let plain_us = percentile(&Vec::from_iter(runs[0].iter().map(|it| it.median_us)), 0.5);
        println!(
            "\n| {shape}, {plain_us:.0} µs a frame | median frame, % | mean frame, % | CPU, points of a \
             core | the recorder's part | its memory, MB |\n|---|---|---|---|---|---|"
        );
        let rows = (variants.iter().zip(&runs).skip(1))
            .map(|(&(name, tool, _), own)| print_row(shape, (name, tool), own, &runs[0]));
        let measured = Vec::from_iter(rows).join(", ");
        summary_row(
            &format!("Recording `{shape}`, and its flight recorder"),
            target,
            &measured,
        );
    }
}
