//! Builds the test programs.
#![allow(dead_code, reason = "each test file uses a part")]

pub(crate) mod tracer;

use std::path::{Path, PathBuf};
use std::process::Command;

/// False, after saying so, if one of `tools` is not installed. CI has them all.
pub(crate) fn has(tools: &[&str]) -> bool {
    let missing = tools
        .iter()
        .find(|tool| Command::new(tool).arg("--version").output().is_err());
    if let Some(tool) = missing {
        assert!(std::env::var_os("CI").is_none(), "{tool} is not installed");
        eprintln!("skipped: {tool} is not installed");
    }
    missing.is_none()
}

/// Compiles a file of `tests/programs` with a command line such as `gcc -O2`.
pub(crate) fn build(command: &str, source: &str, output: &Path) -> PathBuf {
    let mut words = command.split_whitespace();
    let source = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/programs")
        .join(source);
    let result = Command::new(words.next().unwrap())
        .args(words)
        .arg(source)
        .arg("-o")
        .arg(output)
        .output()
        .unwrap();
    assert!(
        result.status.success(),
        "{command}: {}",
        String::from_utf8_lossy(&result.stderr)
    );
    output.to_owned()
}
