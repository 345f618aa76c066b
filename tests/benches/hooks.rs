//! What a hooked call costs the game's thread, by each method in turn.

use std::ops::Range;

use orbit_tests::{Program, Sandbox, is_root, percentile};

const ROUNDS: usize = 5;

struct HookSetup {
    label: &'static str,
    method: &'static str,
    /// Of `cost.c`.
    function: &'static str,
    calls_in_batch: usize,
    /// The batches that count, of those that run.
    batches: Range<usize>,
}

/// A thread's first 300,000 calls fill fresh pages of its lane in the ring, and pay for the faults.
const VARIANTS: [HookSetup; 4] = [
    HookSetup {
        label: "user-space hook",
        method: "user-space",
        function: "leaf",
        calls_in_batch: 20_000,
        batches: 16..27,
    },
    HookSetup {
        label: "user-space hook, a thread's first 300,000 calls",
        method: "user-space",
        function: "leaf",
        calls_in_batch: 20_000,
        batches: 1..10,
    },
    HookSetup {
        label: "uprobe and return probe",
        method: "uprobes",
        function: "leaf",
        calls_in_batch: 2_000,
        batches: 1..16,
    },
    HookSetup {
        label: "uprobes on entry and `ret`",
        method: "uprobes",
        function: "open_ended",
        calls_in_batch: 1_000,
        batches: 1..10,
    },
];

fn main() {
    let sandbox = Sandbox::new();
    let program = Program::new("hooks/cost.c").build(&sandbox);
    let variants = &VARIANTS[..if is_root() { 4 } else { 2 }];
    let mut costs = vec![Vec::new(); variants.len()];
    for _ in 0..ROUNDS {
        for (variant, costs) in variants.iter().zip(&mut costs) {
            let &HookSetup {
                method,
                function,
                calls_in_batch,
                ref batches,
                ..
            } = variant;
            let options = [
                "--frequency=0",
                "--no-thread-states",
                "--hook-method",
                method,
                "--hook",
                function,
            ];
            let arguments = [
                function,
                &batches.end.to_string(),
                &calls_in_batch.to_string(),
            ];
            let capture = sandbox.record(&options, sandbox.command(&program).args(arguments));
            assert_eq!(
                capture.table("calls").len(),
                batches.end * calls_in_batch,
                "not every call was recorded"
            );
            let lines = capture.outcome().stdout.lines().skip(batches.start);
            costs.extend(lines.map(|line| line.parse::<f64>().unwrap()));
        }
    }

    println!("| Method | ns a call | Quartiles | Times a user-space hook |\n|---|---|---|---|");
    let user_space = percentile(&costs[0], 0.5);
    for (HookSetup { label, .. }, costs) in variants.iter().zip(&costs) {
        let [low, median, high] = [0.25, 0.5, 0.75].map(|share| percentile(costs, share));
        println!(
            "| {label} | {median:.0} | {low:.0} to {high:.0} | {:.1} |",
            median / user_space
        );
    }
    if !is_root() {
        println!("\nUprobes were skipped: they need root.");
    }
}
