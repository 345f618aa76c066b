//! Finds what cargo built in the running test's profile.
//!
//! `cargo test` does not build another package's binaries or shared libraries, so one that is
//! missing or older than its sources is built here. After `cargo build --workspace`, none is.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, time::SystemTime};

use crate::repository;

const I686: &str = "i686-unknown-linux-gnu";
/// What runs inside a 32-bit game, besides Orbit's own layer.
pub(crate) const I686_PACKAGES: [&str; 2] = ["orbit-samples", "orbit-fault-layer"];

/// The path of `file`, a binary or a shared library of `package`.
pub(crate) fn find(package: &str, file: &str) -> PathBuf {
    let folder = profile_folder();
    let artifact = folder.join(file);
    let _lock = lock(&folder);
    let sources = sources(&artifact);
    if !is_fresh(&artifact, &sources) {
        let viewer = repository().join("viewer");
        let had_no_viewer =
            !sources.is_empty() && !sources.iter().any(|source| source.starts_with(&viewer));
        let lean = package == "orbit" && had_no_viewer;
        run(cargo_build(package, &folder).args(lean.then_some("--no-default-features")));
    }
    assert!(artifact.is_file(), "{package} did not build {artifact:?}");
    artifact
}

/// The path of the 32-bit build of `file`, a binary or a shared library of `package`.
pub(crate) fn find_i686(package: &str, file: &str) -> PathBuf {
    let folder = profile_folder();
    let profile = folder.file_name().expect("a profile's folder");
    let artifact = folder.with_file_name(I686).join(profile).join(file);
    let _lock = lock(&folder);
    if !is_fresh(&artifact, &sources(&artifact)) {
        let flags = i686_flags().expect("ask `Driver::is_installed` first");
        let mut cargo = cargo_build(package, &folder);
        if !file.ends_with(".so") {
            cargo.args(["--bin", file]);
        }
        run(cargo
            .args(["--target", I686])
            .env("CARGO_ENCODED_RUSTFLAGS", flags));
    }
    artifact
}

/// The compiler's flags for 32-bit code, if it has a standard library for that.
pub(crate) fn i686_flags() -> Option<String> {
    if let Some(sysroot) = env::var("ORBIT_I686_SYSROOT")
        .ok()
        .filter(|it| !it.is_empty())
    {
        return Some(format!("--sysroot={sysroot}"));
    }
    let mut rustc = Command::new("rustc");
    let printed = rustc
        .args(["--print=target-libdir", "--target", I686])
        .output();
    let folder = String::from_utf8(printed.ok()?.stdout).ok()?;
    Path::new(folder.trim_end()).is_dir().then(String::new)
}

/// Test runners use several threads or processes. One builds while the others wait.
fn lock(folder: &Path) -> File {
    let lock = File::create(folder.join(".orbit-tests-lock")).expect("create the build lock");
    lock.lock().expect("take the build lock");
    lock
}

/// `target/PROFILE`, above the `deps` folder that holds the running test.
fn profile_folder() -> PathBuf {
    let test = env::current_exe().expect("find the running test");
    let folder = test.ancestors().nth(2);
    folder.expect("tests run from a target folder").to_owned()
}

/// The files listed in the Makefile rule that cargo writes beside an artifact.
fn sources(artifact: &Path) -> Vec<PathBuf> {
    let rule = fs::read_to_string(artifact.with_extension("d")).unwrap_or_default();
    let listed = rule.split_once(": ").map_or("", |(_, listed)| listed);
    let listed = listed.replace("\\ ", "\0");
    let paths = listed.split_whitespace();
    paths.map(|path| path.replace('\0', " ").into()).collect()
}

fn is_fresh(artifact: &Path, sources: &[PathBuf]) -> bool {
    let modified = |path: &Path| -> Option<SystemTime> { path.metadata().ok()?.modified().ok() };
    let Some(built) = modified(artifact) else {
        return false;
    };
    let is_older = |source: &PathBuf| modified(source).is_some_and(|changed| changed <= built);
    sources.iter().any(|path| path.starts_with(repository())) && sources.iter().all(is_older)
}

fn cargo_build(package: &str, profile_folder: &Path) -> Command {
    let profile = match profile_folder.file_name().and_then(|name| name.to_str()) {
        Some("debug") | None => "dev",
        Some(name) => name,
    };
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(repository());
    cargo.args(["build", "--package", package, "--profile", profile]);
    cargo.arg("--target-dir").args(profile_folder.parent());
    // Cargo sets these for the test. Some build scripts watch them, and would run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo
}

fn run(cargo: &mut Command) {
    let output = cargo.output().expect("run cargo");
    let messages = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{cargo:?} failed:\n{messages}");
}
