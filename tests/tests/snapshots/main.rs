//! What each command prints for a few fixed captures, so that a change shows its effect as a diff.
//!
//! To accept a change, run `INSTA_UPDATE=always cargo test -p orbit-tests --test snapshots` and read
//! `git diff`. `captures/sample.orbitcap` is a recording of `orbit-sample --hitch-every 15`, made as
//! an ordinary user; the other captures are made up in `made_up.rs`.

mod made_up;
mod render;

use std::fs;

use insta::assert_snapshot;
use orbit_tests::{Program, Run, Sandbox, repository};
use serde_json::Value;

use made_up::ScriptedGame;

const TABLES: &[&str] = &[
    "frames",
    "gpu",
    "jobs",
    "calls",
    "samples",
    "scheduling",
    "thread-states",
    "counters",
    "hitches",
    "capture",
];
/// The made-up game's second hitch, and no other frame.
const HITCH: &str = "--from 520ms --to 521ms";
/// Its first frame, which has every kind of event.
const FIRST_FRAME: &str = "--to 10ms";

/// A sandbox with every capture, each under a name without a folder.
fn captures() -> Sandbox {
    let sandbox = Sandbox::new();
    let fixed = repository().join("tests/tests/snapshots/captures");
    for name in ["sample.orbitcap", "mangohud.csv"] {
        fs::copy(fixed.join(name), sandbox.path(name)).unwrap();
    }
    for (name, physics_ms) in [("game.orbitcap", 2), ("slower.orbitcap", 4)] {
        fs::write(
            sandbox.path(name),
            ScriptedGame::new("/opt/game/game").play(physics_ms),
        )
        .unwrap();
    }
    sandbox
}

/// Each command line, followed by what it printed on both streams.
fn transcript(sandbox: &Sandbox, commands: &[&str]) -> String {
    let run = |command: &&str| {
        let outcome = sandbox.orbit().args(command.split(' ')).succeeds();
        format!("$ orbit {command}\n{}{}\n", outcome.stderr, outcome.stdout)
    };
    commands.iter().map(run).collect()
}

/// The file that `orbit export OPTIONS` writes.
fn exported(sandbox: &Sandbox, options: &str, name: &str) -> Vec<u8> {
    transcript(sandbox, &[&format!("export {options} -o {name}")]);
    fs::read(sandbox.path(name)).unwrap()
}

/// The rows of the tables of hitches and of the capture are not in the first frame.
fn table_options(table: &str) -> String {
    match table {
        "hitches" | "capture" => format!("--table {table}"),
        _ => format!("--table {table} {FIRST_FRAME}"),
    }
}

#[test]
fn report() {
    let sandbox = captures();
    let text = [
        "report game.orbitcap --top-down --bottom-up",
        "report game.orbitcap --waiting --thread main --budget 100 --from 100ms --to 400ms",
        "report sample.orbitcap --limit 8",
        "report mangohud.csv",
    ];
    assert_snapshot!("report", transcript(&sandbox, &text));
    assert_snapshot!(
        "report_json",
        transcript(&sandbox, &["report game.orbitcap --json"])
    );
}

#[test]
fn explain() {
    let sandbox = captures();
    let text = [
        "explain game.orbitcap",
        "explain game.orbitcap --frame 5",
        "explain game.orbitcap --budget 30",
        "explain game.orbitcap --frame-track update",
        "explain sample.orbitcap",
        "explain mangohud.csv",
    ];
    assert_snapshot!("explain", transcript(&sandbox, &text));
    assert_snapshot!(
        "explain_json",
        transcript(&sandbox, &["explain game.orbitcap --json"])
    );
}

#[test]
fn compare() {
    let sandbox = captures();
    let text = [
        "compare game.orbitcap slower.orbitcap",
        "compare mangohud.csv sample.orbitcap",
    ];
    assert_snapshot!("compare", transcript(&sandbox, &text));
    let json = ["compare game.orbitcap slower.orbitcap --json"];
    assert_snapshot!("compare_json", transcript(&sandbox, &json));
}

/// The program is assembly, so that its code is the same with any compiler.
#[test]
fn annotate() {
    let sandbox = Sandbox::new();
    let source = sandbox.path("game.S");
    fs::copy(
        repository().join("tests/programs/snapshots/game.S"),
        &source,
    )
    .unwrap();
    let link = format!(
        "-Wl,-Ttext=0x401000,--entry=physics,--build-id=0x{}",
        made_up::BUILD_ID
    );
    let program = Program::new(source)
        .compiler("cc")
        .args(["-nostdlib", "-static", &link]);
    let program = program.build(&sandbox);
    let capture = ScriptedGame::new(program.to_str().unwrap()).play(2);
    fs::write(sandbox.path("game.orbitcap"), capture).unwrap();

    let commands = [
        "annotate game.orbitcap physics",
        "annotate game.orbitcap physics --json",
    ];
    let folder = sandbox.path("");
    assert_snapshot!(transcript(&sandbox, &commands).replace(folder.to_str().unwrap(), ""));
}

#[test]
fn csv() {
    let sandbox = captures();
    let command =
        |table: &&str| format!("export game.orbitcap --format csv {}", table_options(table));
    let mut commands = Vec::from_iter(TABLES.iter().map(command));
    commands.push("export sample.orbitcap --format csv".into());
    assert_snapshot!(transcript(
        &sandbox,
        &Vec::from_iter(commands.iter().map(String::as_str))
    ));
}

#[test]
fn declared_tables() {
    let sandbox = captures();
    let tables = [
        "presents",
        "call-arguments",
        "page-faults",
        "wait-stacks",
        "wake-stacks",
        "instants",
    ];
    let commands =
        tables.map(|table| format!("export game.orbitcap --format csv {}", table_options(table)));
    assert_snapshot!(transcript(
        &sandbox,
        &commands.each_ref().map(String::as_str)
    ));
}

/// A kind of event with no code of its own has a table, is copied, and is in a Perfetto trace.
#[test]
fn declared_kind() {
    use orbit_capture::{FileAccess, TrackKind, Writer};

    let (sandbox, mut writer) = (Sandbox::new(), Writer::new());
    let track = writer.thread_track(TrackKind::FileAccesses, 1, 2);
    for (time, operation, path) in [(10, "read", "/a"), (20, "fsync", "/b"), (30, "read", "/c")] {
        let (path, operation) = (writer.name(path), writer.name(operation));
        writer.push(
            track,
            FileAccess {
                time,
                operation,
                path,
            },
        );
    }
    fs::write(sandbox.path("whole"), writer.into_file()).unwrap();
    exported(&sandbox, "whole --format orbitcap --from 5ns", "cut");
    let table = transcript(&sandbox, &["export cut --format csv --table file-accesses"]);
    assert_snapshot!(
        table + &render::protobuf(&exported(&sandbox, "cut --format perfetto", "trace"))
    );
}

#[test]
fn parquet() {
    let sandbox = captures();
    let table = |table: &&str| {
        exported(
            &sandbox,
            &format!("game.orbitcap --format parquet {}", table_options(table)),
            table,
        );
        format!("{table}\n{}\n", render::parquet(&sandbox.path(table)))
    };
    assert_snapshot!(String::from_iter(TABLES.iter().map(table)));
}

#[test]
fn folded_and_mangohud() {
    let commands = [
        "export game.orbitcap --format folded",
        "export game.orbitcap --format mangohud --to 50ms",
        "export mangohud.csv --format mangohud",
    ];
    assert_snapshot!(transcript(&captures(), &commands));
}

#[test]
fn perfetto() {
    let options = format!("game.orbitcap --format perfetto {FIRST_FRAME}");
    assert_snapshot!(render::protobuf(&exported(&captures(), &options, "trace")));
}

#[test]
fn pprof() {
    let profile = exported(&captures(), "game.orbitcap --format pprof", "profile");
    assert_snapshot!(render::protobuf(&render::gunzip(&profile)));
}

#[test]
fn orbitcap() {
    let sandbox = captures();
    exported(
        &sandbox,
        &format!("game.orbitcap --format orbitcap {HITCH}"),
        "cut.orbitcap",
    );
    let commands = [
        "report cut.orbitcap",
        "explain cut.orbitcap",
        "export cut.orbitcap --format csv",
    ];
    assert_snapshot!(transcript(&sandbox, &commands));
}

#[test]
fn a_tight_cut_around_a_hitch_gives_the_same_verdict() {
    let sandbox = captures();
    let hitches = |file: &str| -> Vec<Value> {
        let explanation = sandbox
            .orbit()
            .args(["explain", "--json", file])
            .succeeds()
            .json();
        explanation["hitches"].as_array().unwrap().clone()
    };
    for file in ["game.orbitcap", "sample.orbitcap"] {
        let whole = hitches(file);
        assert!(whole.len() >= 2);
        for hitch in whole {
            let start = hitch["start_ns"].as_u64().unwrap();
            let options = format!("{file} --format orbitcap --from {start} --to {}", start + 1);
            let cut = format!("{start}.orbitcap");
            exported(&sandbox, &options, &cut);
            let [found] = &hitches(&cut)[..] else {
                panic!("the cut at {start} of {file} has not exactly one hitch");
            };
            for field in [
                "/frame",
                "/typical_ns",
                "/causes/0/kind",
                "/causes/0/culprit",
            ] {
                assert_eq!(
                    found.pointer(field),
                    hitch.pointer(field),
                    "{field} in {file}"
                );
            }
            assert_eq!(sandbox.capture(cut).table("frames").len(), 1);
        }
    }
}
