//! What this machine offers a test, and how a test says that something is missing.

use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Ends the test and says why. Where `CI` is set, the test fails instead.
#[macro_export]
macro_rules! skip {
    ($($reason:tt)+) => {{
        $crate::report_skip(&format!($($reason)+));
        return;
    }};
}

/// Skips the test unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($reason:tt)+) => {
        if !$condition {
            $crate::skip!($($reason)+);
        }
    };
}

/// Says that the current test, or a part of it, does not run. Panics where `CI` is set.
#[track_caller]
pub fn report_skip(reason: &str) {
    assert!(
        env::var_os("CI").is_none_or(|value| value.is_empty()),
        "no test may skip in CI: {reason}"
    );
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("test");
    // Not `eprintln!`, whose text the test runner hides when a test passes.
    let _ = writeln!(io::stderr(), "skipped {test}: {reason}");
}

/// Whether the test runs as root.
pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Whether `PATH` has a program of this name.
pub fn has_program(name: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|folder| folder.join(name).is_file())
}

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("the tests are a folder of the checkout")
}

/// The folder of third-party captures that `ORBIT_TEST_DATA` names, if it exists.
pub fn test_data() -> Option<PathBuf> {
    env::var_os("ORBIT_TEST_DATA")
        .map(PathBuf::from)
        .filter(|folder| folder.is_dir())
}

/// How often a test repeats its fault: `usual` times, or as `ORBIT_FAULT_ROUNDS` says for a long run.
pub fn fault_rounds(usual: u64) -> u64 {
    std::env::var("ORBIT_FAULT_ROUNDS").map_or(usual, |rounds| rounds.parse().unwrap())
}
