//! What the OpenGL library costs a game beside MangoHud, and whether it counts real games' frames as
//! apitrace does.
//!
//! The arguments `cost` and `games` choose one part. `docs/benchmarks/opengl.md` explains the method.

use std::path::Path;

use orbit_tests::{
    Driver, LAYER_ONLY, OpenGlGame, Program, Run, Sandbox, added, percentile, report_skip,
};

const ROUNDS: usize = 15;

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Nothing,
    OwnTimestamps,
    OrbitIdle,
    OrbitRecording,
    Mangohud,
}

const VARIANTS: [(&str, Tool); 6] = [
    ("Nothing", Tool::Nothing),
    ("Nothing again (A/A)", Tool::Nothing),
    ("The game's own two timestamps", Tool::OwnTimestamps),
    ("Orbit, idle", Tool::OrbitIdle),
    ("Orbit, recording", Tool::OrbitRecording),
    ("MangoHud, hidden, logging", Tool::Mangohud),
];

/// The nanoseconds of a frame and of a draw call.
fn measure(sandbox: &Sandbox, program: &Path, tool: Tool) -> [f64; 2] {
    let mut game = sandbox.command("env");
    let home = sandbox.home();
    // With rasteriser threads, each timestamp costs llvmpipe several context switches.
    game.env("LP_NUM_THREADS", "0");
    if tool == Tool::Mangohud {
        let logging = "no_display,autostart_log=1,log_interval=0,output_folder";
        game.env("MANGOHUD_CONFIG", format!("{logging}={}", home.display()));
        game.arg("mangohud");
    } else if tool == Tool::OrbitIdle {
        game.env(
            "LD_PRELOAD",
            home.join(".local/share/orbit/x86_64/libOrbitOpenGL.so"),
        );
    }
    game.arg(program)
        .args((tool == Tool::OwnTimestamps).then_some("timestamps"));
    let printed = if tool == Tool::OrbitRecording {
        // Frames this short would otherwise have their GPU times thinned.
        let options = [&LAYER_ONLY[..], &["--overhead", "100"]].concat();
        let capture = sandbox.record(&options, &game);
        capture.assert_nothing_lost();
        assert!(
            capture.report()["gpu"][0]["total_ns"].as_u64() > Some(0),
            "nothing was timed"
        );
        capture.outcome().stdout.clone()
    } else {
        game.succeeds().stdout
    };
    let (_, figures) = printed.split_once("cost: ").expect("the program's line");
    let mut figures = figures.split_whitespace().flat_map(str::parse);
    [(); 2].map(|()| figures.next().expect("two figures"))
}

fn cost_table(sandbox: &Sandbox) {
    sandbox.orbit().arg("install").succeeds();
    let program = Program::new("opengl/cost.c")
        .args(["-lGL", "-lX11"])
        .build(sandbox);
    let (mut frames, mut draws) = (VARIANTS.map(|_| Vec::new()), VARIANTS.map(|_| Vec::new()));
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..ROUNDS {
        let mut order = Vec::from_iter(VARIANTS.iter().enumerate());
        random.shuffle(&mut order);
        for (place, (_, tool)) in order {
            let [frame, draw] = measure(sandbox, &program, *tool);
            frames[place].push(frame);
            draws[place].push(draw);
        }
    }
    println!("\n| | Frame, µs | Draw call, ns |\n|---|---|---|");
    let (frame, draw) = (
        percentile(&frames[0], 0.5) / 1e3,
        percentile(&draws[0], 0.5),
    );
    println!("| {} | {frame:.1} | {draw:.1} |", VARIANTS[0].0);
    let row = |title: &str, place: usize, baseline: usize| {
        let frame = added(&frames[place], &frames[baseline], 1e3);
        println!(
            "| {title} | {frame} | {} |",
            added(&draws[place], &draws[baseline], 1.0)
        );
    };
    (1..VARIANTS.len()).for_each(|place| row(VARIANTS[place].0, place, 0));
    let place_of = |tool| {
        VARIANTS
            .iter()
            .position(|it| it.1 == tool)
            .expect("a variant")
    };
    let [recording, timestamps] = [Tool::OrbitRecording, Tool::OwnTimestamps].map(place_of);
    row(
        "Orbit, recording, beyond the timestamps",
        recording,
        timestamps,
    );
}

fn games_table(sandbox: &Sandbox) {
    println!("\n| Program | Swaps in apitrace | Presents in Orbit |\n|---|--:|--:|");
    for game in OpenGlGame::ALL {
        if !game.is_installed() {
            report_skip(&format!("{game:?} is not installed"));
            continue;
        }
        let (capture, swaps) = game.record_beside_apitrace(sandbox, 200);
        println!(
            "| {game:?} | {swaps} | {} |",
            capture.table("presents").len()
        );
    }
}

fn main() {
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    let is_asked_for = |part| std::env::args().any(|argument| argument == part);
    if !is_asked_for("games") {
        cost_table(&sandbox);
    }
    if !is_asked_for("cost") {
        games_table(&sandbox);
    }
}
