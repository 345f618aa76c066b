//! A Windows Vulkan game under Wine.

use std::fs;
use std::process::Command;

use orbit_tests::{Driver, Run, Sandbox, Table, TestCapture, has_program, repository, require};

use crate::{assert_whole, attach, holding, named, shell, stack_of};

const SOURCE: &str = "tests/programs/games/windows_vulkan.c";
pub(crate) const MINGW: &str = "x86_64-w64-mingw32-gcc";
pub(crate) const CLANG: &str = "clang --target=x86_64-w64-mingw32 -gcodeview -fuse-ld=lld -Wl,--pdb= \
                                -L$(dirname $(x86_64-w64-mingw32-gcc -print-libgcc-file-name))";
const GUESSED: &str = "guessed-windows-callers";
const UNKNOWN: &str = "[unknown Windows callers]";

pub(crate) fn is_installed() -> bool {
    let programs = ["wine", "clang", "ld.lld", MINGW];
    programs.into_iter().all(has_program) && Driver::Debian.is_installed()
}

/// A prefix in the sandbox. Its server and services run from the start, so that they are not recorded.
pub(crate) struct Wine<'a>(&'a Sandbox);

impl<'a> Wine<'a> {
    pub(crate) fn start(sandbox: &'a Sandbox) -> Self {
        let wine = Self(sandbox);
        let boot = "mkdir prefix; exec >/dev/null 2>&1; wineserver -p120; wineboot -i";
        wine.command("sh").args(["-ec", boot]).succeeds();
        let headers = "mkdir include; ln -s /usr/include/vulkan /usr/include/vk_video include";
        shell(sandbox, headers, "");
        wine
    }

    pub(crate) fn build(&self, compiler: &str, name: &str) {
        let script = format!("{compiler} -O2 -g -Iinclude \"$0\" -o '{name}'");
        // The sandbox's user may be unable to read the checkout.
        let source = self.0.path("windows_vulkan.c");
        fs::copy(repository().join(SOURCE), &source).unwrap();
        shell(self.0, &script, source);
    }

    pub(crate) fn command(&self, program: &str) -> Command {
        let mut command = self.0.command(program);
        command.env("WINEPREFIX", self.0.path("prefix"));
        command.envs([
            ("WINEDEBUG", "-all"),
            ("WINEDLLOVERRIDES", "mscoree,mshtml="),
        ]);
        command
    }

    pub(crate) fn record(&self, name: &str, presents: usize) -> TestCapture<'a> {
        let mut game = self.command("wine");
        self.0.record(&[], game.arg(name).arg(presents.to_string()))
    }
}

impl Drop for Wine<'_> {
    fn drop(&mut self) {
        self.command("wineserver").arg("-k").run();
    }
}

#[track_caller]
pub(crate) fn assert_frames_and_markers(capture: &TestCapture<'_>, name: &str, presents: usize) {
    assert_eq!(
        capture.table("frames").texts("track"),
        vec![name; presents - 1]
    );
    let markers = capture.table("gpu").with("precision", "exact");
    for (label, depth) in [("scene", 0), ("sky", 1)] {
        assert_eq!(
            markers.with("name", label).ints("depth"),
            vec![depth; presents]
        );
    }
}

fn assert_names(capture: &TestCapture<'_>, name: &str, samples: &Table) {
    let report = capture.report();
    let pid = &report["frame_tracks"][0]["pid"];
    let processes = report["processes"].as_array().unwrap();
    let game = processes.iter().find(|it| it["pid"] == *pid).unwrap();
    assert_eq!(game["name"], name);
    for (thread, function) in [
        ("Game loop", "step_physics"),
        ("Streaming", "decompress_sector"),
    ] {
        let tid = &named(&report["threads"], thread)["tid"];
        assert_eq!(*tid, holding(samples, function)[0].int("tid"));
    }
}

/// The samples from the first present to the last.
fn while_playing(capture: &TestCapture<'_>) -> Table {
    let frames = capture.table("frames");
    let played = frames[0].int("start_ns")..frames.last().unwrap().end_ns();
    (capture.table("samples")).filter(|row| played.contains(&row.int("time_ns")))
}

/// The share of the samples that have this status and end where a thread begins.
fn share_at_root(samples: &Table, status: &str) -> f64 {
    let roots = [
        "RtlUserThreadStart",
        "LdrInitializeThunk",
        "clone3",
        "clone",
        "_start",
    ];
    let is_root = |stack: &str| roots.contains(&stack.split(';').next().unwrap());
    let whole = samples.with("status", status);
    whole.filter(|row| is_root(row.text("stack"))).len() as f64 / samples.len() as f64
}

fn assert_stacks(capture: &TestCapture<'_>) {
    let samples = while_playing(capture);
    let [complete, guessed] = ["complete", GUESSED].map(|it| share_at_root(&samples, it));
    println!("while playing: {complete:.3} complete, {guessed:.3} guessed");
    let with_gap = holding(&samples, UNKNOWN);
    assert_eq!(
        with_gap.with("status", "unknown-windows-callers").len(),
        with_gap.len()
    );
    // How many get their Windows callers depends on how soon the recorder gets a core. Every other
    // stack must reach its root on any machine.
    let unknown = with_gap.len() as f64 / samples.len() as f64;
    assert!(
        complete + guessed + unknown >= 0.97,
        "{complete}, {guessed}, {unknown}"
    );
    assert!(guessed > 0.0 && unknown < 0.25, "{guessed}, {unknown}");
    assert_whole(&samples, "step_physics", "main;run_frame;step_physics");

    // From Unix code back to Windows code.
    let callback = "main;run_frame;nudge_window;KiUserCallbackDispatcher";
    assert_whole(&samples, "lay_out_interface", callback);
    // From Windows code to Unix code, by each dispatcher. No stack has another's callers.
    let joined = samples.filter(|row| !stack_of(row).contains(UNKNOWN));
    let in_unix = joined.filter(|row| row.text("stack").contains(";NtReadFile;__wine_syscall"));
    let from_the_game = holding(&in_unix, "main;run_frame;read_assets;ReadFile");
    assert!(
        in_unix.len() >= 10 && from_the_game.len() == in_unix.len(),
        "{in_unix:#?}"
    );
    let in_vulkan = joined.filter(|row| row.text("stack").contains("__wine_unix_call_dispatcher"));
    let in_vulkan = in_vulkan.filter(|row| row.text("stack").contains("libvulkan_lvp"));
    assert!(!in_vulkan.is_empty());
    let strays = in_vulkan.filter(|row| !stack_of(row).contains(";main;run_frame;draw;"));
    assert!(strays.is_empty(), "{strays:#?}");

    // Two paths reach Wine with the same stack pointer, in alternate frames.
    let frames = capture.table("frames");
    for (function, parity) in [("rest_in_even_frame", 0), ("rest_in_odd_frame", 1)] {
        for time in holding(&samples, function).ints("time_ns") {
            let frame = frames.iter().find(|frame| time < frame.end_ns()).unwrap();
            assert_eq!(frame.int("frame") % 2, parity, "{function}");
        }
    }
}

fn assert_hitches_are_traced(capture: &TestCapture<'_>) {
    let explained = capture.orbit("explain").arg("--json").succeeds().json();
    let hitches = explained["hitches"].as_array().unwrap();
    for (frame, function) in [(60, "plan_route"), (120, "wait_for_autosave")] {
        let hitch = hitches.iter().find(|hitch| hitch["frame"] == frame);
        let mut causes = hitch
            .into_iter()
            .flat_map(|it| it["causes"].as_array().unwrap());
        assert!(
            causes.any(|it| it["summary"].to_string().contains(function)),
            "{function}: {hitch:#?}"
        );
    }

    let listing = capture
        .orbit("annotate")
        .arg("plan_route")
        .succeeds()
        .stdout;
    assert!(
        listing.contains("// hot line") && listing.contains("imul"),
        "{listing}"
    );
    let annotated = capture
        .orbit("annotate")
        .args(["plan_route", "--json"])
        .succeeds()
        .json();
    let lines = annotated["lines"].as_array().unwrap().iter();
    let hottest = lines.max_by_key(|line| line["exclusive"].as_u64()).unwrap();
    let source = fs::read_to_string(repository().join(SOURCE)).unwrap();
    let hot_line = source
        .lines()
        .position(|line| line.ends_with("// hot line"));
    assert_eq!(hottest["line"], hot_line.unwrap() + 1);
}

fn check_launched(compiler: &str) {
    require!(is_installed(), "Wine, MinGW, clang or lavapipe is missing");
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    let wine = Wine::start(&sandbox);
    wine.build(compiler, "game.exe");
    // A starved recorder loses the hitches' samples, and counts them.
    let was_starved = |capture: &TestCapture<'_>| {
        let losses = capture.report()["losses"].as_array().unwrap().clone();
        let is_overflow = |cause: &str| cause.starts_with("the kernel's buffer");
        (losses.iter()).any(|it| is_overflow(it["cause"].as_str().unwrap()))
    };
    let record = || wine.record("game.exe", 170);
    let mut attempts = std::iter::repeat_with(record).take(2);
    let capture = attempts.find(|it| !was_starved(it)).unwrap_or_else(record);
    assert!(capture.outcome().stderr.contains("recording game.exe to"));
    assert_frames_and_markers(&capture, "game.exe", 170);
    assert_names(&capture, "game.exe", &capture.table("samples"));
    assert_stacks(&capture);
    assert_hitches_are_traced(&capture);
}

#[test]
fn a_mingw_build_with_dwarf() {
    check_launched(MINGW);
}

#[test]
fn a_clang_build_with_a_pdb_file() {
    check_launched(CLANG);
}

#[test]
fn an_ordinary_user_attaches_by_exe_name_however_the_code_is_mapped() {
    require!(is_installed(), "Wine, MinGW, clang or lavapipe is missing");
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    sandbox.orbit().arg("install").succeeds();
    let wine = Wine::start(&sandbox);
    for alignment in [512, 4096] {
        // The kernel's name for it would end before the `.exe`.
        let name = format!("Rings {} at {alignment}.exe", std::process::id());
        wine.build(&format!("{MINGW} -Wl,--file-alignment={alignment}"), &name);
        let mut game = wine.command("wine");
        game.env("ENABLE_ORBIT_VULKAN_LAYER", "1");
        let mut game = game.args([&name, "50", "pause"]).start();
        game.wait_for_stdout("ready");

        let maps = fs::read_to_string(format!("/proc/{}/maps", game.pid())).unwrap();
        let code = maps.lines().find(|line| line.starts_with("140001000-"));
        assert_eq!(
            code.unwrap().ends_with(&name),
            alignment == 4096,
            "{code:?}"
        );

        let wanted = name.trim_end_matches(".exe").to_lowercase();
        let (capture, mut recorder) = attach(&sandbox, &["--name", &wanted]);
        game.send_line("");
        assert_eq!(game.wait().code(), 0);
        let outcome = recorder.wait();
        assert!(
            outcome.stderr.contains(&format!("recording {name} to")),
            "{outcome}"
        );

        let samples = capture.table("samples");
        assert_frames_and_markers(&capture, &name, 50);
        assert_names(&capture, &name, &samples);
        assert_whole(&samples, "step_physics", "main;run_frame;step_physics");
        assert_eq!(
            named(&capture.report()["functions"], "step_physics")["module"],
            *name
        );
        fs::remove_file(capture.path()).unwrap();
    }
}

#[test]
fn unitys_map_names_generated_code() {
    require!(is_installed(), "Wine or MinGW is not installed");
    let sandbox = Sandbox::new().graphical(Driver::Debian);
    let wine = Wine::start(&sandbox);
    let source = repository().join("tests/programs/runtimes/unity.c");
    shell(
        &sandbox,
        &format!("{MINGW} -O2 \"$0\" -o unity.exe"),
        source,
    );
    let capture = sandbox.record(&[], wine.command("wine").arg("unity.exe"));
    let samples = capture.table("samples");
    let named = samples.filter(|row| row.text("stack").ends_with("main;Enemy:Think (int)"));
    assert!(named.len() >= 10, "{:#?}", samples.texts("stack"));
}
