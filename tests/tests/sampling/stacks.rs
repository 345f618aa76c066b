//! Stacks that are hard to unwind come out right, or say that they are incomplete.

use std::fs;

use orbit_tests::{Program, Run, Sandbox, is_root, require};

use crate::{assert_whole, holding, play};

#[test]
fn a_stack_beyond_the_copy_is_marked_and_the_remedy_given() {
    let sandbox = Sandbox::new().unprivileged();
    for scene in [&["array"][..], &["deep", "5000"]] {
        let capture = play(&sandbox, &[], scene);
        let busy = holding(&capture.table("samples"), "busy");
        assert!(busy.len() > 10);
        assert_eq!(busy.with("status", "stack-too-small").len(), busy.len());
        assert!(holding(&busy, "main").is_empty());

        let report = capture.orbit("report").arg("--top-down").succeeds().stdout;
        assert!(
            report.contains("[incomplete: stack copy too small]"),
            "{report}"
        );
        assert!(report.contains("--stack-size"), "{report}");
    }
}

#[test]
fn untouched_pages_cut_only_the_first_stacks() {
    let sandbox = Sandbox::new().unprivileged();
    let samples = play(&sandbox, &[], &["sparse", "sparse"]).table("samples");
    let last = holding(&samples, "busy").last().unwrap().clone();
    assert!(
        last.text("stack").contains("main;under_sparse_array;busy"),
        "{last:?}"
    );
}

#[test]
fn the_stack_size_decides_how_deep_stacks_go() {
    let sandbox = Sandbox::new().unprivileged();
    let busy = |options| {
        holding(
            &play(&sandbox, options, &["deep", "200"]).table("samples"),
            "busy",
        )
    };
    assert_whole(
        &busy(&[]),
        "busy",
        &format!("main;{}busy", "deep;".repeat(201)),
    );
    let cut = busy(&["--stack-size", "1001"]);
    assert!(!cut.is_empty() && cut.with("status", "stack-too-small").len() == cut.len());
}

#[test]
fn a_signal_handler_sits_on_what_it_interrupted() {
    let sandbox = Sandbox::new().unprivileged();
    let samples = play(&sandbox, &[], &["signal"]).table("samples");
    assert_whole(&samples, "handler", "main;interrupted");
    assert!(!holding(&holding(&samples, "handler"), "interrupted;tiny").is_empty());
}

#[test]
fn a_handler_on_another_stack_invents_no_callers() {
    let sandbox = Sandbox::new().unprivileged();
    let samples = play(&sandbox, &[], &["sigaltstack"]).table("samples");
    let in_handler = holding(&samples, "handler");
    assert!(in_handler.len() > 10);
    let whole = in_handler.with("status", "complete");
    assert_eq!(holding(&whole, "main;interrupted").len(), whole.len());
}

#[test]
fn the_vdso_and_stubs_have_callers() {
    let sandbox = Sandbox::new().unprivileged();
    let capture = play(&sandbox, &["--frequency", "4000"], &["vdso"]);
    assert_whole(&capture.table("samples"), "in_vdso", "main;in_vdso");
    assert_eq!(capture.report()["functions"][0]["module"], "[vdso]");
}

#[test]
fn a_library_at_a_reused_address_has_its_own_names() {
    let sandbox = Sandbox::new().unprivileged();
    for name in ["first", "second"] {
        let flags = ["-shared", "-fPIC", &format!("-DNAME=in_{name}")];
        let library = Program::new("sampling/plugin.c").args(flags);
        library.name(format!("lib{name}.so")).build(&sandbox);
    }
    let capture = play(&sandbox, &[], &["plugins"]);
    let addresses: Vec<_> = capture.outcome().stdout.lines().collect();
    assert_eq!(addresses[0], addresses[1]);
    let samples = capture.table("samples");
    assert_whole(&samples, "in_first", "first_plugin;run;in_first");
    assert_whole(&samples, "in_second", "second_plugin;run;in_second");
}

#[test]
fn a_false_root_is_not_taken_for_the_real_one() {
    let sandbox = Sandbox::new().unprivileged();
    let samples = play(&sandbox, &[], &["busy", "busy", "false-root"]).table("samples");
    let below = holding(&samples, "false_root;busy");
    assert!(below.len() > 10);
    assert!(below.with("status", "complete").is_empty(), "{below:#?}");
    assert_whole(&samples, "main;busy", "_start");
}

#[test]
fn a_failed_unwind_is_saved_and_fails_alike_offline() {
    let sandbox = Sandbox::new().unprivileged();
    play(&sandbox, &["--save-failed-unwinds", "failed"], &["array"]);
    let saved = fs::read_dir(sandbox.path("failed")).unwrap().flatten();
    let offline = saved.map(|it| {
        sandbox
            .orbit()
            .args(["unwind", "--json"])
            .arg(it.path())
            .succeeds()
    });
    let outermost = offline.map(|it| {
        it.json()["frames"]
            .as_array()
            .unwrap()
            .last()
            .unwrap()
            .clone()
    });
    let outermost: Vec<_> = outermost.collect();
    assert!(
        outermost
            .iter()
            .any(|it| it["function"] == "under_large_array"),
        "{outermost:?}"
    );
}

#[test]
fn a_saved_stack_holds_no_arguments_or_environment() {
    let sandbox = Sandbox::new().unprivileged();
    let mut game = sandbox.command(crate::scenes(&sandbox));
    game.args(["busy", "false-root", "pause"])
        .env("PASSWORD", "swordfish");
    let options = ["--save-failed-unwinds", "failed"];
    let mut recorder = sandbox
        .record_command(&sandbox.path("out"), &options, &game)
        .start();
    let stack = sandbox.path("failed/unusual-root-1/stack.data");
    orbit_tests::wait_until("the snapshot", || stack.exists());
    recorder.send_line("");
    assert_eq!(recorder.wait().code(), 0);
    let stack = String::from_utf8_lossy(&fs::read(stack).unwrap()).into_owned();
    assert!(
        stack.contains(std::env::consts::ARCH),
        "the copy reaches the end of the stack"
    );
    assert!(!stack.contains("swordfish") && !stack.contains("false-root"));
}

#[test]
fn root_sees_time_in_system_calls() {
    require!(is_root(), "sampling the kernel needs root");
    let sandbox = Sandbox::new();
    let samples = play(&sandbox, &[], &["kernel"]).table("samples");
    let under = holding(&samples, "main;in_kernel");
    assert!(under.len() > 30, "{samples:#?}");
    assert!(
        holding(&under, "sys_read").len() * 10 > under.len() * 8,
        "{under:#?}"
    );
}

#[test]
fn page_faults_are_weighed_and_bounded() {
    let sandbox = Sandbox::new().unprivileged();
    let report = play(&sandbox, &[], &["faults"]).report();
    let faults = &report["page_faults"];
    let first = &faults["functions"][0];
    assert_eq!(first["name"], "touch_pages", "{faults}");
    let counted = first["exclusive_faults"].as_u64().unwrap();
    assert!((64_000..=67_000).contains(&counted), "{counted} of 65536");
    assert!(faults["samples"].as_u64().unwrap() < 300, "{faults}");
}
