//! The in-game libraries fit into any game: a 32-bit one, or one that brings old libraries along.
//!
//! `scripts/test` and `scripts/package` check the glibc that a release's libraries need.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use orbit_tests::{
    Driver, LAYER_ONLY, Program, Run, Sandbox, Table, TestCapture, has_program, require, wait_until,
};
use serde_json::Value;

/// For each library, with its symbol table. docs/internals/packaging.md states it.
const SIZE_BUDGET: u64 = 1280 << 10;

const LAYER: &str = ".local/share/orbit/libOrbitVulkanLayer.so";
const LAYER_32: &str = ".local/share/orbit/i686/libOrbitVulkanLayer.so";
const OPENGL: &str = ".local/share/orbit/x86_64/libOrbitOpenGL.so";
const OPENGL_32: &str = ".local/share/orbit/i686/libOrbitOpenGL.so";
const INSTRUMENT: &str = ".local/share/orbit/libOrbitInstrument.so";
const MANIFESTS: &str = ".local/share/vulkan/implicit_layer.d";
const MANIFEST: &str = "VkLayer_Orbit_implicit.json";
const MANIFEST_32: &str = "VkLayer_Orbit_implicit_32.json";
const NO_I386: &str = "32-bit games need Rust's i686 target and the i386 lavapipe";

/// Installs the libraries that `orbit` embeds. Returns each with its entry points.
fn libraries(sandbox: &Sandbox) -> Vec<(PathBuf, &'static [&'static str])> {
    sandbox.orbit().arg("install").succeeds();
    let layer: &[&str] = &["vkNegotiateLoaderLayerInterfaceVersion"];
    let instrument = &[
        "orbit_connect_google_v2",
        "orbit_connect_v1",
        "orbit_hooks_prepare_v1",
    ];
    let opengl: &[&str] = &[
        "dlsym",
        "eglCreatePlatformWindowSurface",
        "eglCreateWindowSurface",
        "eglGetDisplay",
        "eglGetPlatformDisplay",
        "eglGetProcAddress",
        "eglMakeCurrent",
        "eglSwapBuffers",
        "glXCreateWindow",
        "glXGetProcAddress",
        "glXGetProcAddressARB",
        "glXMakeContextCurrent",
        "glXMakeCurrent",
        "glXSwapBuffers",
    ];
    let mut libraries = vec![(LAYER, layer), (INSTRUMENT, instrument), (OPENGL, opengl)];
    if Driver::I386.is_installed() || sandbox.home().join(LAYER_32).exists() {
        libraries.extend([(LAYER_32, layer), (OPENGL_32, opengl)]);
    }
    let at_home = |(path, exports)| (sandbox.home().join(path), exports);
    libraries.into_iter().map(at_home).collect()
}

fn binutils(tool: &str, options: &[&str], file: &Path) -> String {
    Command::new(tool).args(options).arg(file).succeeds().stdout
}

#[test]
fn the_libraries_need_only_libc_and_libgcc() {
    let sandbox = Sandbox::new();
    for (library, _) in libraries(&sandbox) {
        let headers = binutils("objdump", &["-p"], &library);
        let needed = headers
            .lines()
            .filter_map(|line| Some(line.trim().strip_prefix("NEEDED")?.trim()));
        let needed = Vec::from_iter(needed);
        // Before glibc 2.34, the last two were files of their own.
        let allowed = [
            "libc.so",
            "libgcc_s.so",
            "ld-linux",
            "libdl.so",
            "libpthread.so",
        ];
        let is_allowed = |name: &&str| allowed.iter().any(|start| name.starts_with(start));
        assert!(needed.contains(&"libc.so.6"), "{library:?}: {headers}");
        assert!(needed.iter().all(is_allowed), "{library:?}: {needed:?}");
        for unwanted in [
            "GLIBCXX",
            "CXXABI",
            "GLIBC_PRIVATE",
            "RPATH",
            "RUNPATH",
            "TEXTREL",
        ] {
            assert!(!headers.contains(unwanted), "{library:?}: {headers}");
        }
    }
}

#[test]
fn the_libraries_export_only_their_entry_points() {
    let sandbox = Sandbox::new();
    for (library, entry_points) in libraries(&sandbox) {
        let exports = binutils("nm", &["--dynamic", "--defined-only"], &library);
        let names = exports.lines().filter_map(|line| line.rsplit(' ').next());
        assert_eq!(Vec::from_iter(names), entry_points, "{library:?}");
    }
}

#[test]
fn the_libraries_stay_within_their_size_budget() {
    let sandbox = Sandbox::new();
    for (library, _) in libraries(&sandbox) {
        let bytes = fs::metadata(&library).unwrap().len();
        assert!(bytes <= SIZE_BUDGET, "{library:?} has {bytes} bytes");
    }
}

#[test]
fn a_game_with_an_old_libstdcxx_of_its_own_can_load_them() {
    require!(has_program("c++"), "there is no C++ compiler");
    let sandbox = Sandbox::new();
    fs::write(
        sandbox.path("versions"),
        "GLIBCXX_3.4 { global: *; }; CXXABI_1.3 {};",
    )
    .unwrap();
    let source = "portability/old_runtime.cpp";
    let library = |name: &str| Program::new(source).name(name).args(["-shared", "-fPIC"]);
    library("libstdc++.so.6")
        .args([
            "-DRUNTIME",
            "-nostdlib",
            "-Wl,--version-script=versions,-soname=libstdc++.so.6",
        ])
        .build(&sandbox);
    let cpp_layer = library("cpp_layer.so").args(["-DLAYER"]).build(&sandbox);
    let game = Program::new(source)
        .compiler("cc")
        .args(["libstdc++.so.6", "-ldl", "-Wl,-rpath,$ORIGIN"])
        .build(&sandbox);

    let refused = sandbox.command(&game).arg(cpp_layer).run();
    assert!(refused.stderr.contains("GLIBCXX_3.4."), "{refused}");
    sandbox.orbit().arg("install").succeeds();
    let ours = [LAYER, INSTRUMENT].map(|path| sandbox.home().join(path));
    sandbox.command(&game).args(ours).succeeds();
}

fn sample(sandbox: &Sandbox, presents: u32) -> Command {
    let mut sample = sandbox.sample();
    sample.args(["--size", "64x36", "--asteroids", "10", "--log", "log.csv"]);
    sample.arg(format!("--frames={presents}"));
    sample
}

/// Starts the sample with nothing but the variable, and attaches until `is_enough` likes a capture.
/// Returns that, and the game's memory map.
fn attach(sandbox: &Sandbox, is_enough: fn(&TestCapture) -> bool) -> (TestCapture<'_>, String) {
    let mut game = sample(sandbox, 1_000_000);
    let game = game.env("ENABLE_ORBIT_VULKAN_LAYER", "1").start();
    let pid = game.pid().to_string();
    let maps = || fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    wait_until("the game to draw", || {
        fs::read_to_string(sandbox.path("log.csv")).is_ok_and(|log| log.contains(",present"))
    });
    let capture = sandbox.capture("attached.orbitcap");
    wait_until("a capture", || {
        let mut orbit = sandbox.orbit();
        orbit.args(["record", "--pid", &pid, "--duration", "300ms", "-o"]);
        orbit.arg(capture.path()).args(LAYER_ONLY).succeeds();
        is_enough(&capture)
    });
    let maps = maps();
    drop(game);
    fs::remove_file(sandbox.path("log.csv")).unwrap();
    (capture, maps)
}

#[test]
fn each_game_gets_the_installed_layer_of_its_word_size() {
    require!(Driver::I386.is_installed(), "{NO_I386}");
    for (driver, right, wrong) in [
        (Driver::I386, LAYER_32, LAYER),
        (Driver::Debian, LAYER, LAYER_32),
        (Driver::New, LAYER, LAYER_32),
    ] {
        require!(driver.is_installed(), "there is no {driver:?} lavapipe");
        let sandbox = Sandbox::new().unprivileged().graphical(driver);
        sandbox.orbit().arg("install").succeeds();
        let assert_right = || {
            let (_, maps) = attach(&sandbox, |capture| !capture.table("frames").is_empty());
            assert!(maps.contains(right) && !maps.contains(wrong), "{maps}");
        };
        assert_right();

        // As a loader from before `library_arch` sees them, with either found first.
        let (late, early) = (MANIFESTS, ".config/vulkan/implicit_layer.d");
        let [late, early] = [late, early].map(|folder| sandbox.home().join(folder));
        fs::create_dir_all(&early).unwrap();
        for name in [MANIFEST, MANIFEST_32] {
            let mut json: Value =
                serde_json::from_slice(&fs::read(late.join(name)).unwrap()).unwrap();
            json["layer"]
                .as_object_mut()
                .unwrap()
                .remove("library_arch")
                .unwrap();
            fs::write(late.join(name), json.to_string()).unwrap();
        }
        for first in [MANIFEST, MANIFEST_32] {
            fs::rename(late.join(first), early.join(first)).unwrap();
            assert_right();
            fs::rename(early.join(first), late.join(first)).unwrap();
        }
    }
}

fn doctor_on_32_bits(sandbox: &Sandbox) -> Value {
    let report = sandbox.orbit().args(["doctor", "--json"]).run().json();
    let mut checks = report["checks"].as_array().unwrap().iter();
    checks
        .find(|it| it["name"] == "layer-32-bit")
        .unwrap()
        .clone()
}

#[test]
fn without_its_layer_a_32_bit_game_is_unharmed_and_the_user_learns_why() {
    require!(Driver::I386.is_installed(), "{NO_I386}");
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::I386);
    sandbox.orbit().arg("install").succeeds();
    fs::remove_file(sandbox.home().join(MANIFESTS).join(MANIFEST_32)).unwrap();

    let (capture, maps) = attach(&sandbox, |_| true);
    assert!(!maps.contains("libOrbit"), "{maps}");
    let report = capture.text_report();
    assert!(report.contains("found no 32-bit layer"), "{report}");
    assert_eq!(doctor_on_32_bits(&sandbox)["remedy"], "run `orbit install`");

    let [off, on] = ["0", "1"].map(|switch| {
        let mut game = sample(&sandbox, 3);
        game.env("ENABLE_ORBIT_VULKAN_LAYER", switch);
        game.args(["--dump", "picture.ppm"]).succeeds();
        fs::read(sandbox.path("picture.ppm")).unwrap()
    });
    assert!(off == on, "the pictures differ");
}

#[test]
fn a_launched_32_bit_game_has_its_frames_with_every_source_on() {
    require!(Driver::I386.is_installed(), "{NO_I386}");
    let sandbox = Sandbox::new().graphical(Driver::I386);
    let game = sample(&sandbox, 20);
    assert_eq!(fs::read(game.get_program()).unwrap()[..5], *b"\x7fELF\x01");
    // An installed copy must not shadow the one that `record` brings.
    sandbox.orbit().arg("install").succeeds();
    fs::write(sandbox.home().join(LAYER_32), "not a library").unwrap();

    let capture = sandbox.record(&[], &game);
    let log = Table::parse(&fs::read_to_string(sandbox.path("log.csv")).unwrap());
    assert_eq!(log.with("event", "present").len(), 20);
    assert_eq!(capture.table("frames").len(), 19);
    assert_eq!(capture.table("gpu").with("name", "bloom").len(), 20);
    capture.orbit("explain").succeeds();
}

#[test]
fn doctor_says_whether_there_is_a_32_bit_layer() {
    let sandbox = Sandbox::new().unprivileged().headless(Driver::Debian);
    sandbox.orbit().arg("install").succeeds();
    let library = sandbox.home().join(LAYER_32);
    let check = doctor_on_32_bits(&sandbox);
    if !library.exists() {
        assert_eq!(check["status"], "limited");
        let remedy = check["remedy"].as_str().unwrap();
        assert!(remedy.contains("rustup target add i686"), "{check}");
        assert!(!sandbox.home().join(MANIFESTS).join(MANIFEST_32).exists());
        return;
    }
    assert_eq!(check["status"], "ok", "{check}");
    fs::write(library, "another build").unwrap();
    assert_eq!(doctor_on_32_bits(&sandbox)["remedy"], "run `orbit install`");
}
