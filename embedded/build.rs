//! Builds the in-game libraries with a nested cargo, since stable cargo has no artifact
//! dependencies, and leaves them in `OUT_DIR` for `include_bytes!`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const LIBRARIES: [&str; 2] = ["libOrbitVulkanLayer", "libOrbitInstrument"];

/// Cargo's dependency files list sources only.
const MANIFESTS: [&str; 5] = [
    "Cargo.lock",
    "Cargo.toml",
    "instrument/Cargo.toml",
    "layer/Cargo.toml",
    "shared-mem/Cargo.toml",
];

fn main() -> Result<(), Box<dyn Error>> {
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("..");
    let target = env::var("TARGET")?;
    // Beside the outer build's profile folders, so that clippy, debug and release share one nested
    // build. It must not be the outer folder itself, whose lock the outer cargo holds.
    let nested = out_dir.ancestors().nth(4).unwrap_or(&out_dir);
    let nested = nested.join("in-game-build");

    let status = Command::new(env::var("CARGO")?)
        .current_dir(&root)
        .args(["build", "--locked", "--profile=in-game"])
        .args(["-p=orbit-layer", "-p=orbit-instrument", "--target", &target])
        .env("CARGO_TARGET_DIR", &nested)
        .env("CARGO_BUILD_BUILD_DIR", &nested)
        // Keeps `target-cpu=native`, coverage and `panic=abort` out of the game.
        .env("CARGO_ENCODED_RUSTFLAGS", "")
        // Clippy's wrapper would turn a lint in the layer into a failed build script.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .stdout(io::stderr())
        .status()?;
    if !status.success() {
        return Err("the in-game libraries did not build; see the messages above".into());
    }

    let built = nested.join(target).join("in-game");
    for library in LIBRARIES {
        let file = format!("{library}.so");
        copy_if_changed(&built.join(&file), &out_dir.join(&file))?;
        for source in sources(&fs::read_to_string(built.join(format!("{library}.d")))?) {
            println!("cargo::rerun-if-changed={source}");
        }
    }
    for manifest in MANIFESTS {
        println!("cargo::rerun-if-changed={}", root.join(manifest).display());
    }
    Ok(())
}

fn copy_if_changed(from: &Path, to: &Path) -> io::Result<()> {
    let bytes = fs::read(from)?;
    if fs::read(to).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    fs::write(to, bytes)
}

/// The paths after the colon of a Makefile rule, where a space within a path is written `\ `.
fn sources(rule: &str) -> Vec<String> {
    let listed = rule.split_once(": ").map_or("", |(_, listed)| listed);
    listed
        .replace("\\ ", "\0")
        .split_whitespace()
        .map(|path| path.replace('\0', " "))
        .collect()
}
