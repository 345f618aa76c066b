//! What a hooked call costs the game's thread, by each method in turn.

use orbit_tests::{Program, Sandbox, is_root, percentile};

const ROUNDS: usize = 7;
const BATCHES: usize = 9;

/// A label, the method, the function of `cost.c`, and the calls in each batch.
const VARIANTS: [(&str, &str, &str, usize); 3] = [
    ("user-space hook", "user-space", "leaf", 50_000),
    ("uprobe and return probe", "uprobes", "leaf", 10_000),
    ("uprobes on entry and `ret`", "uprobes", "open_ended", 2_000),
];

fn main() {
    let sandbox = Sandbox::new();
    let program = Program::new("hooks/cost.c").build(&sandbox);
    let variants = if is_root() {
        &VARIANTS[..]
    } else {
        &VARIANTS[..1]
    };
    let mut costs = vec![Vec::new(); variants.len()];
    for _ in 0..ROUNDS {
        for (&(_, method, function, calls), costs) in variants.iter().zip(&mut costs) {
            let options = [
                "--frequency=0",
                "--no-thread-states",
                "--hook-method",
                method,
                "--hook",
                function,
            ];
            let capture = sandbox.record(
                &options,
                sandbox
                    .command(&program)
                    .args([function, &calls.to_string()]),
            );
            assert_eq!(
                capture.table("calls").len(),
                BATCHES * calls,
                "not every call was recorded"
            );
            costs.extend(
                capture
                    .outcome()
                    .stdout
                    .lines()
                    .map(|line| line.parse::<f64>().unwrap()),
            );
        }
    }

    println!("| Method | ns a call | Quartiles | Times a user-space hook |\n|---|---|---|---|");
    let user_space = percentile(&costs[0], 0.5);
    for ((label, ..), costs) in variants.iter().zip(&costs) {
        let [low, median, high] = [0.25, 0.5, 0.75].map(|share| percentile(costs, share));
        println!(
            "| {label} | {median:.0} | {low:.0} to {high:.0} | {:.0} |",
            median / user_space
        );
    }
    if !is_root() {
        println!("\nUprobes were skipped: they need root.");
    }
}
