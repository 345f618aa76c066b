//! Records `orbit-hitches`, and puts what it did beside what `orbit explain` says.

use std::fs;

use serde_json::Value;

use crate::{Capture, FAULT_LAYER, Row, Run, Sandbox, Table};

pub const HITCH_SHAPES: [&str; 3] = ["single", "pipelined", "jobs"];

/// Every kind but `unknown`.
pub const HITCH_KINDS: [&str; 10] = [
    "cpu",
    "lock",
    "sleep",
    "io",
    "page-faults",
    "preempted",
    "pipeline",
    "gpu-memory",
    "gpu",
    "present",
];

/// One hitch that the game caused.
#[derive(Debug)]
pub struct Verdict {
    /// Its causes, the longer first, with the columns `kind`, `culprit` and `duration_ns`.
    pub truth: Table,
    /// The explained hitch that overlaps the longer cause most; null if there is none.
    pub explained: Value,
}

impl Verdict {
    /// The causes that `explain` gives, largest first.
    pub fn causes(&self) -> &[Value] {
        self.explained["causes"]
            .as_array()
            .map_or(&[], Vec::as_slice)
    }

    /// Whether an explained cause has the kind and the culprit of a logged one.
    pub fn agree(logged: &Row, explained: &Value) -> bool {
        let culprit = explained["culprit"].as_str().unwrap_or_default();
        explained["kind"] == logged.text("kind") && culprit.contains(logged.text("culprit"))
    }
}

impl Sandbox {
    /// Records `orbit-hitches ARGUMENTS` with every source that the sandbox's user may use.
    #[track_caller]
    pub fn record_hitches(&self, arguments: &[&str]) -> (Capture<'_>, Vec<Verdict>) {
        let mut game = self.command(self.built("orbit-samples", "orbit-hitches"));
        self.offer_layers(&mut game, "");
        game.env("VK_INSTANCE_LAYERS", FAULT_LAYER);
        let capture = self.record(&[], game.args(["--log", "hitches.csv"]).args(arguments));
        let log = fs::read_to_string(self.path("hitches.csv")).expect("read the log");
        let log = Table::parse(&log);

        let explained = capture.orbit("explain").arg("--json").succeeds().json();
        let explained = explained["hitches"].as_array().expect("a list of hitches");
        let mut numbers = log.texts("hitch");
        numbers.dedup();
        let verdicts = numbers.into_iter().map(|number| {
            let truth = log.with("hitch", number);
            let overlapping = explained
                .iter()
                .filter(|hitch| overlap_ns(&truth[0], hitch) > 0);
            let best = overlapping.max_by_key(|hitch| overlap_ns(&truth[0], hitch));
            let explained = best.cloned().unwrap_or_default();
            Verdict { truth, explained }
        });
        (capture, verdicts.collect())
    }
}

/// Only the cause's beginning counts: GPU work may end sooner than planned, before the next hitch.
fn overlap_ns(cause: &Row, hitch: &Value) -> i64 {
    let [start, duration] =
        ["start_ns", "duration_ns"].map(|name| hitch[name].as_i64().expect("a time"));
    let end = cause.end_ns().min(cause.int("start_ns") + 40_000_000);
    end.min(start + duration) - cause.int("start_ns").max(start)
}
