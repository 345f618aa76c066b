//! However a game finds OpenGL, each swap is one present.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use orbit_tests::{
    Driver, LAYER_ONLY, OpenGlGame, Program, Row, Run, Sandbox, Table, TestCapture, has_program,
    repository, require, wait_until,
};

use crate::{LINKED, LOADED, build, sandbox};

const SWAPS: usize = 20;

/// Records `game.c`, and asserts that each present lies within the swap that it logged.
#[track_caller]
fn record_swaps<'a>(sandbox: &'a Sandbox, game: &mut Command, windows: usize) -> TestCapture<'a> {
    let capture = sandbox.record(
        &LAYER_ONLY,
        game.args([SWAPS, windows].map(|it| it.to_string())),
    );
    capture.assert_nothing_lost();
    let outcome = capture.outcome();
    assert!(!outcome.stderr.contains("libOrbit"), "{outcome}");
    let swaps = Table::parse(&outcome.stdout);
    let mut presents = capture.table("presents").ints("time_ns");
    presents.sort_unstable();
    assert_eq!(
        [presents.len(), swaps.len()],
        [SWAPS * windows; 2],
        "{outcome}"
    );
    for (present, swap) in presents.iter().zip(swaps.iter()) {
        assert!(
            (swap.int("start_ns")..=swap.end_ns()).contains(present),
            "{swap:?}"
        );
    }
    capture
}

/// The game loads and unloads OpenGL for each of two windows.
#[track_caller]
fn assert_fully_recorded(sandbox: &Sandbox, game: &mut Command) {
    let capture = record_swaps(sandbox, game, 2);
    assert_eq!(capture.table("frames").len(), 2 * SWAPS - 1);

    let linked = capture.table("pipelines").with("call", "glLinkProgram");
    assert_eq!(
        linked.with("kind", "gl-program").texts("name"),
        ["red paint"; 2]
    );

    let calls = capture.table("calls").with("source", "opengl");
    for (function, detail, count) in [
        ("glLinkProgram", "red paint", 1),
        ("glCompileShader", "shader 2", 1),
        ("glBufferData", "24 B", 1),
        ("glTexImage2D", "8x4", 1),
        ("glReadPixels", "1x1", 1),
        ("glClientWaitSync", "", SWAPS),
        ("glFinish", "", SWAPS),
    ] {
        let found = calls.with("name", function).with("detail", detail);
        assert_eq!(found.len(), 2 * count, "{function}");
    }

    let gpu = capture.table("gpu");
    let timed = gpu.filter(|span| span.text("precision") != "untimed");
    for (group, depth) in [("scene", "0"), ("sky", "1")] {
        assert_eq!(
            timed.with("name", group).with("depth", depth).len(),
            2 * SWAPS,
            "{gpu:?}"
        );
    }
    // Each frame sleeps for 2 ms before it draws, which is no work of the GPU's.
    let frames = capture.table("frames");
    let shows_sleep = |frame: &Row| frame.optional_int("gpu_idle_ns") >= Some(1_500_000);
    assert!(frames.iter().any(shows_sleep), "{frames:?}");
}

#[test]
fn glx_and_egl_linked_or_loaded() {
    let sandbox = sandbox();
    let with_protected_imports = &["-lGL", "-fno-plt", "-Wl,-z,relro,-z,now"];
    for flags in [
        LINKED,
        LOADED,
        with_protected_imports,
        &["-lGLX", "-lOpenGL", "-no-pie", "-fno-pie"],
        &["-DEGL", "-lEGL", "-lOpenGL"],
        &["-DEGL", "-DES", "-DLOADED"],
    ] {
        println!("{flags:?}");
        assert_fully_recorded(
            &sandbox,
            &mut sandbox.command(build(&sandbox, "game.c", flags)),
        );
    }
}

#[test]
fn a_game_in_a_library_whose_opengl_only_it_can_see() {
    let sandbox = sandbox();
    let game = build(&sandbox, "game.c", &["-shared", "-fPIC", "-lGL"]);
    let mut host = sandbox.command(Program::new("opengl/host.c").build(&sandbox));
    assert_fully_recorded(&sandbox, host.arg(game));
}

#[test]
fn a_32_bit_game_with_an_unaligned_stack() {
    require!(
        Driver::I386.is_installed(),
        "the i386 packages are not installed"
    );
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::I386);
    let prefix = PathBuf::from(env::var_os("ORBIT_TEST_I386_LAVAPIPE").unwrap());
    let libraries = prefix.join("usr/lib/i386-linux-gnu");
    for flags in [&["-l:libGL.so.1"], LOADED] {
        let game = Program::new("opengl/game.c")
            .args([
                "-m32",
                "-mpreferred-stack-boundary=2",
                "-Wl,--allow-shlib-undefined",
                "-L",
            ])
            .args([&libraries])
            .args(flags)
            .args(["-l:libX11.so.6"]);
        let mut game = sandbox.command(game.build(&sandbox));
        assert_fully_recorded(
            &sandbox,
            game.env("LIBGL_DRIVERS_PATH", libraries.join("dri")),
        );
    }
}

#[test]
fn beside_mangohud_which_goes_on_drawing() {
    require!(has_program("mangohud"), "MangoHud is not installed");
    let sandbox = sandbox();
    for flags in [LINKED, LOADED] {
        let mut game = sandbox.command("mangohud");
        // Its limiter shows that it still gets every swap.
        game.env("MANGOHUD_CONFIG", "fps_limit=40");
        game.arg("--dlsym").arg(build(&sandbox, "game.c", flags));
        let frames = record_swaps(&sandbox, &mut game, 1).table("frames");
        assert!(
            frames.ints("duration_ns")[2..].iter().sum::<i64>() > 300_000_000,
            "{frames:?}"
        );
    }
}

#[test]
fn inside_steams_container() {
    require!(has_program("bwrap"), "bubblewrap is not installed");
    let sandbox = sandbox();
    let entry_point = sandbox.path("_v2-entry-point");
    fs::copy(
        repository().join("tests/programs/games/_v2-entry-point"),
        &entry_point,
    )
    .unwrap();
    let folder = sandbox.path("bin");
    fs::rename(build(&sandbox, "game.c", LOADED), folder.join("game")).unwrap();
    let mut steam = sandbox.command("bash");
    steam
        .env("STEAM_COMPAT_INSTALL_PATH", &folder)
        .arg(entry_point);
    steam
        .args(["--verb=waitforexitandrun", "--"])
        .arg(folder.join("game"));
    assert_fully_recorded(&sandbox, &mut steam);
}

#[test]
fn under_zink_each_frame_counts_once_with_or_without_the_layer() {
    let sandbox = sandbox();
    let program = build(&sandbox, "game.c", LINKED);
    for layer in [
        "ENABLE_ORBIT_VULKAN_LAYER=1",
        "DISABLE_ORBIT_VULKAN_LAYER=1",
    ] {
        let mut game = sandbox.command("env");
        game.args([
            layer,
            "MESA_LOADER_DRIVER_OVERRIDE=zink",
            "GALLIUM_DRIVER=zink",
        ]);
        game.env("LIBGL_ALWAYS_SOFTWARE", "1")
            .arg(&program)
            .arg(SWAPS.to_string());
        let capture = sandbox.record(&LAYER_ONLY, &game);
        assert_eq!(capture.table("presents").len(), SWAPS, "{layer}");
        assert_eq!(
            capture.table("calls").with("name", "glXSwapBuffers").len(),
            SWAPS
        );
    }
}

#[test]
fn glmark2_has_as_many_presents_as_apitrace_has_swaps() {
    let sandbox = sandbox();
    for game in [OpenGlGame::Glmark2, OpenGlGame::Glmark2Es] {
        require!(
            game.is_installed() && has_program("apitrace"),
            "{game:?} or apitrace is missing"
        );
        let (capture, swaps) = game.record_beside_apitrace(&sandbox, 40);
        assert!(swaps >= 40);
        assert_eq!(capture.table("presents").len(), swaps, "{game:?}");
    }
}

/// Records a running game until it has ten frames, and asserts that the game goes on afterwards.
#[track_caller]
fn attach<'a>(sandbox: &'a Sandbox, game: &mut Command, name: &str) -> TestCapture<'a> {
    let game = game.arg("0").start();
    wait_until("the first swaps", || game.stdout().lines().count() > 3);
    let capture = sandbox.capture(name);
    let mut orbit = sandbox.orbit();
    orbit
        .args(["record", "-o"])
        .arg(capture.path())
        .args(LAYER_ONLY);
    let mut recorder = orbit.arg(format!("--pid={}", game.pid())).start();
    wait_until("ten frames", || {
        let mut export = capture.orbit("export");
        let so_far = export.args(["--format", "csv", "--table", "frames"]).run();
        so_far.stdout.lines().count() > 10 || !recorder.is_running()
    });
    recorder.signal(libc::SIGINT);
    let outcome = recorder.wait();
    let logged = game.stdout().lines().count();
    wait_until("more swaps", || game.stdout().lines().count() > logged + 3);

    let printed = game.stdout();
    let swaps = Table::parse(&printed[..printed.rfind('\n').unwrap()]);
    let starts = capture.table("frames").ints("start_ns");
    assert!(starts.len() >= 10, "{outcome}");
    let swaps = swaps.iter().skip_while(|swap| swap.end_ns() < starts[0]);
    for (start, swap) in starts.iter().zip(swaps) {
        // A hook's clock is the cycle counter, which is converted to within microseconds.
        let during = swap.int("start_ns") - 200_000..swap.end_ns() + 200_000;
        assert!(during.contains(start), "{start} is not in {swap:?}");
    }
    capture
}

#[test]
fn attaching_gives_the_frames_of_a_game_that_knows_nothing_of_orbit() {
    let sandbox = Sandbox::new().graphical(Driver::Debian);
    for (number, flags) in [LINKED, LOADED, &["-DEGL", "-DLOADED"]].iter().enumerate() {
        let mut game = sandbox.command(build(&sandbox, "game.c", flags));
        attach(&sandbox, &mut game, &format!("{number}.orbitcap"));
    }
}

#[test]
fn attaching_to_a_game_with_the_installed_library_gives_gpu_times_too() {
    let sandbox = sandbox();
    let advice = sandbox.orbit().arg("install").succeeds().stderr;
    let library = advice.split('\'').nth(1).unwrap();
    let mut game = sandbox.command(build(&sandbox, "game.c", LOADED));
    let capture = attach(
        &sandbox,
        game.env("LD_PRELOAD", library),
        "attached.orbitcap",
    );
    assert!(!capture.table("gpu").with("name", "sky").is_empty());
}
