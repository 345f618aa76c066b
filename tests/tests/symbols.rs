//! `orbit symbols`, `orbit unwind`, and the names of JIT code.

use std::fs;

use orbit_tests::{Program, Run, Sandbox, TestCapture, has_program, repository, require};
use serde_json::Value;

/// Each sample's status, and its stack from the root.
fn stacks(capture: &TestCapture<'_>) -> Vec<(String, String)> {
    let table = capture.table("samples");
    table
        .iter()
        .map(|row| (row.text("status").to_owned(), row.text("stack").to_owned()))
        .collect()
}

fn count(stacks: &[(String, String)], part: &str) -> usize {
    stacks
        .iter()
        .filter(|(_, stack)| stack.contains(part))
        .count()
}

#[test]
fn symbols_are_added_to_a_capture_later() {
    let sandbox = Sandbox::new();
    let program = Program::new("symbols/heat.c")
        .args(["-DSEED=1"])
        .build(&sandbox);
    Program::new("symbols/heat.c")
        .args(["-DSEED=2"])
        .name("other")
        .build(&sandbox);
    let split = "mkdir right wrong; objcopy --only-keep-debug heat right/heat.debug; mv other wrong/heat.debug; strip heat";
    sandbox.command("sh").args(["-ec", split]).succeeds();
    let capture = sandbox.record(&[], &sandbox.command(&program));
    let nameless = stacks(&capture);
    assert!(count(&nameless, "heat+0x") > 100 && count(&nameless, "simulate") == 0);
    assert!(
        capture
            .orbit("symbols")
            .succeeds()
            .stdout
            .contains("heat.debug: not found")
    );
    fs::remove_file(program).unwrap();

    let refused = capture
        .orbit("symbols")
        .args(["--symbols", "wrong"])
        .succeeds();
    assert!(
        refused.stderr.contains("wrong/heat.debug: another build"),
        "{}",
        refused.stderr
    );
    assert_eq!(stacks(&capture), nameless);
    assert_eq!(
        capture
            .orbit("symbols")
            .args(["--symbols", "absent"])
            .run()
            .code(),
        2
    );

    let added: Value = serde_json::from_str(
        &capture
            .orbit("symbols")
            .args(["--symbols", "right", "--json"])
            .succeeds()
            .stdout,
    )
    .unwrap();
    let heat = added["modules"]
        .as_array()
        .unwrap()
        .iter()
        .find(|module| module["name"] == "heat")
        .unwrap();
    assert_eq!(heat["loaded_from"], "right/heat.debug");
    let named = stacks(&capture);
    assert!(named.len() == nameless.len() && count(&named, ";main;simulate;mix") * 2 > named.len());

    // With nothing to be found, what is known stays.
    let file = fs::read(capture.path()).unwrap();
    capture.orbit("symbols").arg("--add").succeeds();
    assert_eq!(fs::read(capture.path()).unwrap(), file);
}

#[test]
fn missing_split_dwarf_gives_plain_names_and_a_warning() {
    let sandbox = Sandbox::new();
    let program = Program::new("symbols/heat.c")
        .args(["-DSEED=1", "-gsplit-dwarf"])
        .build(&sandbox);
    sandbox
        .command("sh")
        .args(["-ec", "mkdir parts; mv *.dwo parts"])
        .succeeds();
    let capture = sandbox.record(&[], &sandbox.command(program));
    assert!(
        capture.outcome().stderr.contains(".dwo is missing"),
        "{}",
        capture.outcome().stderr
    );
    let plain = stacks(&capture);
    assert!(count(&plain, ";main;simulate") > 100 && count(&plain, ";mix") == 0);

    capture
        .orbit("symbols")
        .args(["--symbols", "parts"])
        .succeeds();
    assert!(count(&stacks(&capture), ";main;simulate;mix") > 100);
}

fn copy_of_snapshot() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .command("cp")
        .arg("-r")
        .arg(repository().join("tests/fixtures/arm64-snapshot"))
        .arg("snapshot")
        .succeeds();
    sandbox
}

fn unwind(sandbox: &Sandbox) -> Value {
    serde_json::from_str(
        &sandbox
            .orbit()
            .args(["unwind", "snapshot", "--json"])
            .succeeds()
            .stdout,
    )
    .unwrap()
}

#[test]
fn a_stored_snapshot_unwinds_however_its_text_was_saved() {
    let sandbox = copy_of_snapshot();
    let clean = unwind(&sandbox);
    let frames = clean["frames"]
        .as_array()
        .unwrap()
        .iter()
        .map(|frame| format!("{} {}", frame["module"], frame["function"]));
    assert_eq!(
        Vec::from_iter(frames),
        ["c", "b", "a", "main"].map(|name| format!("\"sampled\" \"{name}\""))
    );
    // libc is not among its modules.
    assert!(
        clean["complete"] == false
            && clean["reason"]
                .as_str()
                .unwrap()
                .contains("not in any mapped code")
    );
    assert!(
        sandbox
            .orbit()
            .args(["unwind", "snapshot"])
            .succeeds()
            .stdout
            .contains("Stopped early")
    );

    for (name, change) in [
        ("regs.txt", str::to_uppercase as fn(&str) -> String),
        ("maps.txt", |text| format!("000{text}")),
    ] {
        let path = sandbox.path("snapshot").join(name);
        let text = change(&fs::read_to_string(&path).unwrap());
        fs::write(path, format!("\u{feff}{}", text.replace('\n', " \r\n\r\n"))).unwrap();
    }
    assert_eq!(unwind(&sandbox), clean);

    // A module that is no more than a header still has its frame.
    sandbox
        .command("truncate")
        .args(["-s64", "snapshot/sampled"])
        .succeeds();
    assert_eq!(unwind(&sandbox)["frames"][0]["module"], "sampled");
}

#[test]
fn a_broken_snapshot_names_the_file_and_the_fault() {
    let cases = [
        ("rm regs.txt", "regs.txt: not found"),
        ("echo 'pc = 1' > regs.txt", "regs.txt: line 1 is not"),
        ("sed -i /^sp/d regs.txt", "no stack pointer"),
        (
            "printf 'rip: 1\\nrsp: 2' > regs.txt",
            "another architecture",
        ),
        ("echo nonsense >> maps.txt", "maps.txt: line 2 is not"),
        ("truncate -s4 stack.data", "stack.data: too short"),
        ("truncate -s1G stack.data", "larger than 256 MiB"),
        ("rm stack.data; mkfifo stack.data", "not a regular file"),
        ("rm -r ../snapshot", "not a folder"),
    ];
    for (damage, message) in cases {
        let sandbox = copy_of_snapshot();
        sandbox
            .command("sh")
            .args(["-ec", &format!("cd snapshot; {damage}")])
            .succeeds();
        let outcome = sandbox.orbit().args(["unwind", "snapshot"]).run();
        assert!(
            outcome.code() == 2 && outcome.stderr.contains(message),
            "{damage}: {}",
            outcome.stderr
        );
    }
}

#[test]
fn javascript_is_named_from_a_perf_map_and_from_a_jitdump() {
    require!(has_program("node"), "node is not installed");
    for flag in ["--perf-basic-prof", "--perf-prof"] {
        let sandbox = Sandbox::new();
        let script = repository().join("tests/programs/symbols/spin.js");
        let capture = sandbox.record(&[], sandbox.command("node").arg(flag).arg(script));
        let _ = fs::remove_file(format!("/tmp/perf-{}.map", capture.outcome().stdout.trim()));
        let stacks = stacks(&capture);
        let whole = stacks
            .iter()
            .filter(|(status, stack)| status == "complete" && stack.contains("churnNumbers"))
            .count();
        assert!(
            whole > 100 && whole * 10 >= count(&stacks, "churnNumbers") * 9,
            "{flag}: {whole} of {}",
            stacks.len()
        );
    }
}

#[test]
fn a_deep_stack_of_code_registered_with_gdb_is_whole() {
    require!(
        has_program("clang") && has_program("lli"),
        "clang or LLVM is not installed"
    );
    let sandbox = Sandbox::new();
    let program = Program::new("symbols/nested.c")
        .compiler("clang")
        .args(["-c", "-emit-llvm"])
        .build(&sandbox);
    let stacks = stacks(&sandbox.record(
        &[],
        sandbox.command("lli").arg("--jit-kind=mcjit").arg(program),
    ));
    let expected = format!(";main{}", ";descend".repeat(69));
    let whole = stacks
        .iter()
        .filter(|(status, stack)| status == "complete" && stack.contains(&expected))
        .count();
    assert!(
        whole > 50
            && whole == count(&stacks, "descend")
            && count(&stacks, &";descend".repeat(70)) == 0,
        "{whole} of {stacks:?}"
    );
}
