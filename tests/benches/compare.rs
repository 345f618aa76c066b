//! How often `orbit compare --fail-above 5%` is right about a CPU-bound game, with five runs a side.
//!
//! An argument, if any, is the number of trials.

use std::fs;

use orbit_tests::{Driver, Run, Sandbox, steady_game};

/// Each side's folder and its work in percent. What exceeds 100 is in `update_physics`.
const SIDES: [(&str, &str); 3] = [("base", "100"), ("same", "100"), ("slower", "125")];

fn main() {
    let trials = std::env::args()
        .find_map(|argument| argument.parse().ok())
        .unwrap_or(20);
    let sandbox = Sandbox::new().graphical(Driver::Debian);
    let mut game = steady_game(&sandbox);
    let (mut false_alarms, mut caught, mut attributed) = (0, 0, 0);
    for _ in 0..trials {
        for (run, (folder, work)) in (0..5).flat_map(|run| SIDES.map(|side| (run, side))) {
            fs::create_dir_all(sandbox.path(folder)).unwrap();
            game.env("WORK_PERCENT", work);
            let path = sandbox.path(format!("{folder}/{run}.orbitcap"));
            sandbox.record_command(&path, &[], &game).succeeds();
        }
        let compare = |after| {
            sandbox
                .orbit()
                .args(["compare", "base", after, "--fail-above", "5%", "--json"])
                .run()
        };
        false_alarms += u32::from(compare("same").code() == 1);
        let regression = compare("slower");
        let first = regression.json()["culprit"]["name"].to_string();
        caught += u32::from(regression.code() == 1);
        attributed += u32::from(regression.code() == 1 && first.contains("update_physics"));
    }
    println!("| of {trials} trials | |\n|---|---|");
    println!("| Unchanged, and the gate failed | {false_alarms} |");
    println!("| 25% more work, and the gate failed | {caught} |");
    println!("| That, with the right function as the culprit | {attributed} |");
}
