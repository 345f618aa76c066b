//! Builds the in-game libraries with a nested cargo, since stable cargo has no artifact
//! dependencies, and leaves them in `OUT_DIR` for `include_bytes!`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const LAYER: Library = ("orbit-layer", "libOrbitVulkanLayer");
const INSTRUMENT: Library = ("orbit-instrument", "libOrbitInstrument");
const OPENGL: Library = ("orbit-opengl", "libOrbitOpenGL");

const I686: &str = "i686-unknown-linux-gnu";
/// Names a sysroot with the 32-bit standard library, for a compiler whose own has none.
const I686_SYSROOT: &str = "ORBIT_I686_SYSROOT";

/// Cargo's dependency files list sources only.
const MANIFESTS: &[&str] = &[
    "Cargo.lock",
    "Cargo.toml",
    "display/Cargo.toml",
    "instrument/Cargo.toml",
    "layer/Cargo.toml",
    "opengl/Cargo.toml",
    "shared-mem/Cargo.toml",
];

/// A package, and the stem of its file.
type Library = (&'static str, &'static str);
type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("..");
    // Beside the outer build's profile folders, so that clippy, debug and release share one nested
    // build. It must not be the outer folder itself, whose lock the outer cargo holds.
    let nested = out_dir.ancestors().nth(4).unwrap_or(&out_dir);
    let nested = nested.join("in-game-build");

    let [layer, instrument, opengl] = build(
        &root,
        &nested,
        &env::var("TARGET")?,
        "",
        [LAYER, INSTRUMENT, OPENGL],
    )?;
    let [layer_32, opengl_32] = match i686_flags()? {
        Some(flags) => build(&root, &nested, I686, &flags, [LAYER, OPENGL]).unwrap_or_else(|_| {
            // The target is often there without the C libraries that linking needs.
            println!(
                "cargo::warning=the layer for 32-bit games did not build, so it is left out; \
                 install gcc-multilib, then run `cargo clean -p orbit-embedded` and build again"
            );
            Default::default()
        }),
        None => Default::default(),
    };
    write_if_changed(&out_dir.join("layer.so"), &layer)?;
    write_if_changed(&out_dir.join("layer-32.so"), &layer_32)?;
    write_if_changed(&out_dir.join("opengl.so"), &opengl)?;
    write_if_changed(&out_dir.join("opengl-32.so"), &opengl_32)?;
    write_if_changed(&out_dir.join("instrument.so"), &instrument)?;
    for manifest in MANIFESTS {
        println!("cargo::rerun-if-changed={}", root.join(manifest).display());
    }
    Ok(())
}

/// The compiler's flags for 32-bit code, if there is a standard library for it.
fn i686_flags() -> Result<Option<String>> {
    println!("cargo::rerun-if-env-changed={I686_SYSROOT}");
    if let Some(sysroot) = env::var(I686_SYSROOT).ok().filter(|it| !it.is_empty()) {
        return Ok(Some(format!("--sysroot={sysroot}")));
    }
    let mut rustc = Command::new(env::var("RUSTC")?);
    let sysroot = String::from_utf8(rustc.arg("--print=sysroot").output()?.stdout)?;
    let targets = Path::new(sysroot.trim_end()).join("lib/rustlib");
    // `rustup target add` rewrites this list. Watching a missing file would rebuild every time.
    let components = targets.join("components");
    if components.exists() {
        println!("cargo::rerun-if-changed={}", components.display());
    }
    Ok(targets.join(I686).join("lib").is_dir().then(String::new))
}

/// Returns the bytes of each library.
fn build<const N: usize>(
    root: &Path,
    nested: &Path,
    target: &str,
    flags: &str,
    libraries: [Library; N],
) -> Result<[Vec<u8>; N]> {
    // zig takes "strip the debug data" for "strip everything". Samples inside these libraries need
    // their symbol tables, so binutils does it afterwards.
    let is_zig = env::var("RUSTC_LINKER").is_ok_and(|linker| linker.contains("zigcc"));
    let unstripped = [
        "--config=profile.in-game.strip='none'",
        "--config=profile.in-game.package.orbit-layer.strip='none'",
    ];
    let status = Command::new(env::var("CARGO")?)
        .current_dir(root)
        .args(["build", "--locked", "--profile=in-game", "--target", target])
        .args(libraries.map(|(package, _)| format!("-p={package}")))
        .args(unstripped.iter().filter(|_| is_zig))
        .env("CARGO_TARGET_DIR", nested)
        .env("CARGO_BUILD_BUILD_DIR", nested)
        // Keeps the outer build's `target-cpu=native`, coverage and `panic=abort` out of the game.
        .env("CARGO_ENCODED_RUSTFLAGS", flags)
        // Clippy's wrapper would turn a lint in the layer into a failed build script.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .stdout(io::stderr())
        .status()?;
    if !status.success() {
        return Err("the in-game libraries did not build; see the messages above".into());
    }

    let built = nested.join(target).join("in-game");
    let mut files = [const { Vec::new() }; N];
    for (bytes, (_, stem)) in files.iter_mut().zip(libraries) {
        let file = built.join(format!("{stem}.so"));
        *bytes = fs::read(if is_zig {
            without_debug_data(&file)?
        } else {
            file
        })?;
        for source in sources(&fs::read_to_string(built.join(format!("{stem}.d")))?) {
            println!("cargo::rerun-if-changed={source}");
        }
    }
    Ok(files)
}

fn without_debug_data(library: &Path) -> Result<PathBuf> {
    let stripped = library.with_extension("stripped");
    let mut objcopy = Command::new("objcopy");
    match objcopy
        .arg("--strip-debug")
        .args([library, &stripped])
        .status()
    {
        Ok(status) if status.success() => Ok(stripped),
        _ => Err("`objcopy --strip-debug` failed; install binutils".into()),
    }
}

fn write_if_changed(to: &Path, bytes: &[u8]) -> io::Result<()> {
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
