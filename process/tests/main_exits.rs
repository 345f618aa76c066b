//! A process whose first thread has exited is seen as any other is.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use orbit_process::{PinnedProcessDir, ProcessDir, own_descriptor_path};

#[test]
fn a_process_is_seen_through_a_thread_that_still_runs() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().canonicalize().unwrap().join("game");
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/main_exits.c");
    let mut compiler = Command::new("cc");
    compiler.args(["-pthread", "-o"]).args([&program, &source]);
    assert!(compiler.status().unwrap().success());

    let mut game = Command::new(&program);
    game.args(["", "two words"]).env_clear().env("LEVEL", "a=b");
    let game = game.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut game = game.unwrap();
    let said = BufReader::new(game.stdout.take().unwrap()).lines().next();
    let survivor: u32 = said.unwrap().unwrap().parse().unwrap();
    let process = ProcessDir::new(game.id());
    while !process.thread(game.id()).has_exited() {
        std::thread::yield_now();
    }

    let identity = process.identity().unwrap();
    assert_eq!(process.live_thread().tid, survivor);
    assert_eq!(process.live_thread().name().unwrap(), "cut: \u{fffd}");
    assert_eq!(process.status().unwrap().tgid as u32, game.id());
    assert_eq!(process.executable().unwrap(), program);
    assert_eq!(process.arguments()[1..], ["", "two words"]);
    assert_eq!(process.program_name().unwrap(), "game");
    let environment = process.environment().unwrap();
    assert_eq!(environment, [("LEVEL".into(), "a=b".into())]);
    assert!(process.descriptors().unwrap().count() >= 3);

    let pinned = PinnedProcessDir::new(game.id()).unwrap();
    assert!(!pinned.read("maps").unwrap().is_empty());
    let executable = pinned.link_target("exe").unwrap();
    let link = own_descriptor_path(&executable);
    assert_eq!(link.read_link().unwrap(), program);

    game.wait().unwrap();
    assert!(!identity.is_running() && pinned.read("maps").is_err());
}
