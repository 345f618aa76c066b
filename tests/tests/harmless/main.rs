//! By default, Orbit destroys no file, leaks no credential, and leaves the game as the user started it.

mod credentials;
mod files;
mod game;

use std::fs;
use std::process::Command;

use orbit_tests::{LAYER_ONLY, Run, Sandbox, TestService};

/// `orbit record`, without the sources that these tests have no use for.
fn record(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    let mut orbit = sandbox.orbit();
    orbit.arg("record").args(LAYER_ONLY).args(arguments);
    orbit
}

/// The command line that a capture holds.
fn command_in(sandbox: &Sandbox, capture: &str) -> String {
    let report = sandbox.capture(capture).report();
    report["facts"]["command"].as_str().unwrap().to_owned()
}
