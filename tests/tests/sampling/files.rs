//! Programs whose files are deleted, replaced, stripped or corrupt get no wrong name.

use std::fs;

use orbit_tests::{Program, Run, Sandbox};

use crate::{assert_whole, holding, play, resume, scenes, started};

#[test]
fn a_program_that_was_deleted_or_rebuilt_keeps_its_names() {
    for rebuilt in [false, true] {
        let sandbox = Sandbox::new().unprivileged();
        let program = scenes(&sandbox);
        let game = started(sandbox.command(&program).args(["pause", "busy"]));
        fs::remove_file(&program).unwrap();
        if rebuilt {
            let other = Program::new("sampling/scenes.c").args(["-DBUSY=impostor"]);
            assert_eq!(other.build(&sandbox), program);
        }
        let samples = resume(&sandbox, sandbox.orbit(), game).0.table("samples");
        assert_whole(&samples, "busy", "main;busy");
        assert!(holding(&samples, "impostor").is_empty());
    }
}

#[test]
fn two_builds_at_one_path_each_have_their_names() {
    let sandbox = Sandbox::new().unprivileged();
    scenes(&sandbox);
    let other = Program::new("sampling/scenes.c").args(["-DBUSY=rebuilt"]);
    other.name("other").build(&sandbox);
    let script = "./scenes deep 1 && mv -f other scenes && ./scenes busy";
    let capture = sandbox.record(&[], sandbox.command("sh").args(["-c", script]));
    let samples = capture.table("samples");
    assert_whole(&samples, "rebuilt", "main;rebuilt");
    // If the first had gone before we could open it, it has no names at all.
    assert!(holding(&samples, "main;busy").is_empty());
}

#[test]
fn a_capture_reads_the_same_without_the_game() {
    let sandbox = Sandbox::new();
    let capture = play(&sandbox, &[], &["busy"]);
    let before = capture.table("samples");
    assert_whole(&before, "busy", "main;busy");

    let elsewhere = Sandbox::new();
    fs::copy(capture.path(), elsewhere.path("copy.orbitcap")).unwrap();
    drop(sandbox);
    assert_eq!(
        *elsewhere.capture("copy.orbitcap").table("samples"),
        *before
    );
}

#[test]
fn stripped_code_is_grouped_by_function() {
    let sandbox = Sandbox::new().unprivileged();
    let program = Program::new("sampling/scenes.c")
        .args(["-s"])
        .build(&sandbox);
    let report = sandbox
        .record(&[], sandbox.command(program).arg("busy"))
        .report();
    let hottest = &report["functions"][0];
    assert!(
        hottest["name"].as_str().unwrap().starts_with("scenes+0x"),
        "{hottest}"
    );
    let total = report["samples"]["total"].as_u64().unwrap();
    assert!(
        hottest["exclusive"].as_u64().unwrap() * 10 > total * 8,
        "{report}"
    );
}

#[test]
fn a_corrupt_program_that_still_runs_gets_no_wrong_name() {
    let sandbox = Sandbox::new().unprivileged();
    let intact = fs::read(scenes(&sandbox)).unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    let section_table = u64::from_le_bytes(intact[0x28..0x30].try_into().unwrap()) as usize;
    let mut garbled = intact.clone();
    random.fill(&mut garbled[section_table..]);
    let mut misdirected = intact.clone();
    misdirected[0x28..0x30].fill(0x7f);

    for bytes in [garbled, misdirected, intact[..section_table].to_vec()] {
        // Through `cp`, since a file that this process has open for writing could not be run.
        fs::write(sandbox.path("bytes"), bytes).unwrap();
        let mut copy = std::process::Command::new("cp");
        copy.arg(sandbox.path("bytes"))
            .arg(sandbox.path("scenes"))
            .succeeds();
        let capture = sandbox.record(&[], sandbox.command(sandbox.path("scenes")).arg("busy"));
        let hottest = &capture.report()["functions"][0];
        let name = hottest["name"].as_str().unwrap();
        assert!(name == "busy" || name.starts_with("scenes+0x"), "{hottest}");
        assert!(capture.table("samples").len() > 30);
    }
}
