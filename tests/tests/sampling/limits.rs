//! Refusals, low limits and lost samples.

use std::process::Command;

use orbit_tests::{Driver, Program, Run, Sandbox, has_program, require};

use crate::processes::{assert_all_workers, workers};
use crate::{ATTACHED, assert_whole, attach, holding, resume, scenes, started};

fn orbit_under(sandbox: &Sandbox, limits: &str) -> Command {
    let mut shell = sandbox.command("sh");
    shell.args(["-c", &format!("{limits} && exec \"$@\""), "sh"]);
    shell.arg(sandbox.orbit().get_program());
    shell
}

#[test]
fn forbidden_events_leave_frames_and_one_remedy() {
    require!(has_program("vkcube"), "vkcube is not installed");
    require!(has_program("bwrap"), "bubblewrap is not installed");
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    let refuse = Program::new("sampling/refuse.c").build(&sandbox);
    for (errno, paranoia, remedy) in [
        (libc::EACCES, "3", "kernel.perf_event_paranoid=2"),
        (libc::EACCES, "2", "in the policy"),
        (libc::EPERM, "2", "--cap-add PERFMON"),
        (libc::ENOENT, "2", "distribution's kernel"),
    ] {
        // The setting is covered up for this one command, and the machine's own stays as it is.
        std::fs::write(sandbox.path("paranoia"), paranoia).unwrap();
        let outcome = sandbox
            .command("bwrap")
            .args(["--dev-bind", "/", "/", "--ro-bind", "paranoia"])
            .arg("/proc/sys/kernel/perf_event_paranoid")
            .arg(&refuse)
            .arg(errno.to_string())
            .arg(sandbox.orbit().get_program())
            .args(["record", "-o", "cube.orbitcap", "--", "vkcube", "--c", "10"])
            .succeeds();
        assert_eq!(outcome.stderr.matches(remedy).count(), 1, "{outcome}");
        let capture = sandbox.capture("cube.orbitcap");
        assert_eq!(capture.table("frames").len(), 9);
        assert!(capture.text_report().contains(remedy));
        let verdicts = capture.orbit("explain").succeeds().stdout;
        assert!(verdicts.contains("without perf events"), "{verdicts}");
    }
}

#[test]
fn little_locked_memory_shrinks_the_buffers_and_is_named() {
    let sandbox = Sandbox::new().unprivileged();
    let outcome = orbit_under(&sandbox, "ulimit -l 64")
        .args([
            "record",
            "-o",
            "small.orbitcap",
            "--frequency",
            "2000",
            "--",
        ])
        .arg(scenes(&sandbox))
        .args(["busy", "busy"])
        .succeeds();
    assert!(outcome.stderr.contains("ulimit -l"), "{outcome}");
    // The kernel's allowance is shared by all of a user's programs, which may have used it up.
    if !outcome.stderr.contains("cannot sample") {
        let samples = sandbox.capture("small.orbitcap").table("samples");
        assert_whole(&samples, "busy", "main;busy");
    }
}

#[test]
fn a_desktops_share_of_locked_memory_holds_a_stall_of_the_recorder() {
    let sandbox = Sandbox::new().unprivileged();
    // What 8 MiB come to for each of 32 hardware threads.
    let limit = 256 * std::thread::available_parallelism().unwrap().get();
    let mut game = started(
        sandbox
            .command(scenes(&sandbox))
            .args(["pause", "brief", "pause"]),
    );
    let orbit = orbit_under(&sandbox, &format!("ulimit -l {limit}"));
    let mut recorder = attach(&sandbox, orbit, game.pid());
    recorder.signal(libc::SIGSTOP);
    game.send_line("");
    game.wait_for_stdout("ready\nready");
    recorder.signal(libc::SIGCONT);
    game.send_line("");
    assert_eq!(game.wait().code(), 0);
    let outcome = recorder.wait();

    // All of a user's programs share the kernel's allowance, and Orbit says when it got too little.
    if !["leaves room for", "cannot sample"]
        .iter()
        .any(|it| outcome.stderr.contains(it))
    {
        let capture = sandbox.capture(ATTACHED);
        assert_eq!(capture.report()["lost_events"], 0, "{outcome}");
        assert!(holding(&capture.table("samples"), "main;busy").len() > 5);
    }
}

#[test]
fn a_low_soft_limit_on_files_costs_nothing() {
    let sandbox = Sandbox::new().unprivileged();
    let game = started(sandbox.command(scenes(&sandbox)).args(["threads", "100"]));
    let (capture, outcome) = resume(&sandbox, orbit_under(&sandbox, "ulimit -S -n 128"), game);
    assert!(!outcome.stderr.contains("ulimit -n"), "{outcome}");
    assert_all_workers(&capture, 100);
}

#[test]
fn a_low_hard_limit_on_files_leaves_threads_out_and_says_so() {
    let sandbox = Sandbox::new().unprivileged();
    let game = started(sandbox.command(scenes(&sandbox)).args(["threads", "200"]));
    let (capture, outcome) = resume(&sandbox, orbit_under(&sandbox, "ulimit -n 256"), game);
    assert!(
        outcome.stderr.contains("threads out; raise the limit"),
        "{outcome}"
    );
    // The main thread is covered, and with it the threads that it starts later.
    assert!(
        (30..200).contains(&workers(&capture).0),
        "{:?}",
        workers(&capture)
    );
}

#[test]
fn samples_that_the_kernel_dropped_are_counted() {
    let sandbox = Sandbox::new().unprivileged();
    let mut game = sandbox.command(scenes(&sandbox));
    let mut game = started(game.args(["pause", "busy", "busy", "busy", "busy"]));
    let mut recorder = attach(&sandbox, sandbox.orbit(), game.pid());
    recorder.signal(libc::SIGSTOP);
    game.send_line("");
    assert_eq!(game.wait().code(), 0);
    recorder.signal(libc::SIGCONT);
    let outcome = recorder.wait();

    let capture = sandbox.capture(ATTACHED);
    let kept = holding(&capture.table("samples"), "main;busy").len() as u64;
    let lost = capture.report()["lost_events"].as_u64().unwrap();
    assert!(
        lost > 100 && kept + lost > 500,
        "{kept} and {lost} of 600: {outcome}"
    );
    assert!(capture.text_report().contains("buffer of samples was full"));
}
