//! A program behaves the same with the library as without it.

use std::process::Command;

use orbit_tests::{LAYER_ONLY, Program, Run, Sandbox, TestCapture};

use crate::{LINKED, build, sandbox};

#[track_caller]
fn record_unchanged<'a>(sandbox: &'a Sandbox, program: &mut Command) -> TestCapture<'a> {
    let capture = sandbox.record(&LAYER_ONLY, program);
    assert_eq!(capture.outcome().stdout, program.succeeds().stdout);
    assert!(
        !capture.outcome().stderr.contains("ld.so"),
        "{}",
        capture.outcome()
    );
    capture
}

#[test]
fn state_errors_queries_and_the_debug_callback_are_untouched() {
    let sandbox = sandbox();
    let capture = record_unchanged(
        &sandbox,
        &mut sandbox.command(build(&sandbox, "picky.c", LINKED)),
    );
    // The library went on timing all the while.
    let groups = capture.table("gpu").with("kind", "marker");
    assert_eq!(groups.texts("name"), ["scene"; 47]);
    assert!(groups.with("precision", "untimed").len() < 10, "{groups:?}");
}

#[test]
fn a_program_without_opengl_finds_the_same_symbols() {
    let sandbox = Sandbox::new();
    let bystander = || Program::new("opengl/bystander.c");
    for link in ["first", "second"] {
        let library = bystander().args(["-shared", "-fPIC", &format!("-DLINK={link}")]);
        library.name(format!("lib{link}.so")).build(&sandbox);
    }
    let linked = [
        "-L.",
        "-Wl,-rpath,$ORIGIN,--no-as-needed",
        "-lfirst",
        "-lsecond",
    ];
    // AddressSanitizer calls `dlsym` before anything works, and wants to be the first library.
    for flags in [&[][..], &["-fsanitize=address"]] {
        let mut program = sandbox.command(bystander().args(linked).args(flags).build(&sandbox));
        let capture = record_unchanged(&sandbox, program.env("ASAN_OPTIONS", "detect_leaks=0"));
        assert!(
            capture
                .outcome()
                .stdout
                .starts_with("first\nsecond\nglXSwapBuffers: found 0, error 1")
        );
    }
}

#[test]
fn the_users_preloads_stay_and_a_variable_keeps_the_library_out() {
    let sandbox = Sandbox::new();
    let mut shell = sandbox.command("sh");
    shell.args([
        "-c",
        "echo $LD_PRELOAD; ls /proc/$$/fd -l | grep -c orbit-ring || true",
    ]);
    let printed = |shell: &Command| sandbox.record(&LAYER_ONLY, shell).outcome().stdout.clone();
    assert!(
        printed(shell.env("LD_PRELOAD", "libm.so.6"))
            .ends_with("/libOrbitOpenGL.so:libm.so.6\n0\n")
    );
    assert_eq!(
        printed(shell.env("DISABLE_ORBIT_OPENGL", "1")),
        "libm.so.6\n0\n"
    );
}
