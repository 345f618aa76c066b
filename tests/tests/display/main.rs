//! Display times, against what the compositor, the X server or the driver says it did.

mod driver;
mod presentmon;
mod wayland;
mod x11;

use std::process::Command;

use orbit_tests::{Outcome, Program, Sandbox, Table};

/// `tests/programs/display/presenter.c`.
fn presenter(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    let program = Program::new("display/presenter.c").args(["-lvulkan", "-lxcb", "-lxcb-present"]);
    let mut command = sandbox.command(program.build(sandbox));
    command.args(arguments);
    command
}

/// The numbers of the lines `LABEL,NUMBER` that were printed.
fn printed(outcome: &Outcome, label: &str) -> Vec<i64> {
    let numbers = outcome
        .stdout
        .lines()
        .filter_map(|line| line.strip_prefix(label)?.strip_prefix(','));
    numbers.map(|number| number.parse().unwrap()).collect()
}

/// When each frame was displayed: 0 if it was dropped, and `None` if that is unknown.
fn displayed(frames: &Table) -> Vec<Option<i64>> {
    let of_frame = |frame: &orbit_tests::Row| {
        let time = frame.optional_int("displayed_ns");
        assert_eq!(time.is_some(), frame.text("dropped") == "0", "{frame:?}");
        frame.optional_int("dropped").map(|_| time.unwrap_or(0))
    };
    frames.iter().map(of_frame).collect()
}
