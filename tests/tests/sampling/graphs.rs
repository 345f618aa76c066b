//! A known call graph, from each compiler, with and without frame pointers, in both modes.

use std::path::Path;

use orbit_tests::{Program, Run, Sandbox, has_program, repository, require};

const CHAIN: [&str; 5] = ["main", "chain", "a", "b", "c"];

/// Whether the program can have these frames in a row, and from `main` on if the stack is whole.
fn is_possible(frames: &[&str], whole: bool) -> bool {
    let recursion = [&["main"], &["recurse"; 10][..], &["leaf"]].concat();
    let fits = |path: &[&str]| {
        let starts = if whole { 0..1 } else { 0..path.len() };
        starts.into_iter().any(|at| path[at..].starts_with(frames))
    };
    fits(&CHAIN) || fits(&recursion)
}

fn check(sandbox: &Sandbox, program: &Path, prefix: &str, has_frame_pointers: bool) {
    for mode in ["dwarf", "fp"] {
        let options = ["--unwind", mode, "--frequency", "2000"];
        let capture = sandbox.record(&options, &sandbox.command(program));
        let (mut ours, mut whole) = (0, 0);
        for row in capture.table("samples") {
            let frames = row.text("stack").split(';');
            let frames: Vec<_> = frames
                .filter_map(|frame| frame.strip_prefix(prefix))
                .filter(|frame| CHAIN.contains(frame) || ["recurse", "leaf"].contains(frame))
                .collect();
            let is_whole = row.text("status") == "complete";
            assert!(
                is_possible(&frames, is_whole),
                "{program:?} {mode}: {row:?}"
            );
            ours += usize::from(!frames.is_empty());
            whole += usize::from(!frames.is_empty() && is_whole);
        }
        assert!(ours > 200, "{program:?} {mode}: {ours}");
        if mode == "fp" && !has_frame_pointers {
            continue;
        }
        assert!(
            whole * 100 >= ours * 99,
            "{program:?} {mode}: {whole} of {ours}"
        );

        let report = capture.report();
        let inclusive = |name: &str| {
            let mut functions = report["functions"].as_array().unwrap().iter();
            let function = functions.find(|it| it["name"] == format!("{prefix}{name}"));
            function.unwrap()["inclusive"].as_f64().unwrap()
        };
        let printed = capture.outcome().stdout.split_whitespace();
        let truth: Vec<f64> = printed.map(|it| it.parse().unwrap()).collect();
        for (name, time) in [("chain", truth[0]), ("recurse", truth[1])] {
            let share = inclusive(name) / inclusive("main");
            let expected = time / (truth[0] + truth[1]);
            assert!(
                (share - expected).abs() < 0.06,
                "{name}: {share}, not {expected}"
            );
        }
    }
}

fn check_c(compiler: &str) {
    require!(has_program(compiler), "{compiler} is not installed");
    let sandbox = Sandbox::new().unprivileged();
    for flag in ["-fomit-frame-pointer", "-fno-omit-frame-pointer"] {
        let program = Program::new("sampling/graph.c").compiler(compiler);
        let program = program
            .args([flag])
            .name(format!("graph{flag}"))
            .build(&sandbox);
        check(&sandbox, &program, "", flag.starts_with("-fno"));
    }
}

#[test]
fn gcc() {
    check_c("gcc");
}

#[test]
fn clang() {
    check_c("clang");
}

#[test]
fn rustc() {
    require!(has_program("rustc"), "rustc is not installed");
    let sandbox = Sandbox::new().unprivileged();
    for frame_pointers in [false, true] {
        let program = sandbox.path(format!("graph-{frame_pointers}"));
        std::process::Command::new("rustc")
            .args(["--edition=2024", "-g", "-Copt-level=2"])
            .arg(format!("-Cforce-frame-pointers={frame_pointers}"))
            .arg(repository().join("tests/programs/sampling/graph.rs"))
            .arg("-o")
            .arg(&program)
            .succeeds();
        check(&sandbox, &program, "graph::", frame_pointers);
    }
}

#[test]
fn other_linkers() {
    let sandbox = Sandbox::new().unprivileged();
    for (linker, program) in [("lld", "ld.lld"), ("mold", "mold")] {
        require!(has_program(program), "{linker} is not installed");
        let flags = [&format!("-fuse-ld={linker}"), "-fno-omit-frame-pointer"];
        let program = Program::new("sampling/graph.c").args(flags).name(linker);
        check(&sandbox, &program.build(&sandbox), "", true);
    }
}
