//! The connection window, and recording through a service.

use egui::Key;
use orbit_capture::{ALL_TIME, Call, State, ThreadState, TrackKind};
use orbit_files::Document;
use orbit_tests::{Program, Run, Sandbox, TestService, is_root, require};
use orbit_user::Dirs;

use crate::driver::Viewer;
use crate::synthetic::game;

fn connect(viewer: &mut Viewer, service: &TestService) {
    viewer.click("Service");
    viewer.type_into("localhost:44765", &format!("localhost:{}", service.port));
    viewer.type_into(
        "Its token file, if not the usual one",
        service.token_file.to_str().unwrap(),
    );
    viewer.click("Connect");
}

/// Of the latest capture. Only root sees a wait as a sleep.
fn has_calls_and_states(viewer: &Viewer) -> bool {
    let saved =
        Document::open(&orbit_files::library::recent(&Dirs::under(viewer.home.path()))[0].path)
            .unwrap()
            .capture;
    let mut calls = saved
        .tracks_of(TrackKind::Calls)
        .flat_map(|track| track.events::<Call>(&ALL_TIME));
    let mut states = saved
        .tracks_of(TrackKind::ThreadStates)
        .flat_map(|track| track.events::<ThreadState>(&ALL_TIME));
    calls.next().is_some() && states.any(|it| it.state == State::Sleeping)
}

#[test]
fn a_process_is_picked_hooked_and_recorded_through_roots_service() {
    require!(is_root(), "the service is root's");
    let sandbox = Sandbox::new().unprivileged();
    let mut service = TestService::start_as_root(&sandbox);
    let mut game = sandbox
        .command(Program::new("viewer/ticker.c").build(&sandbox))
        .start();
    game.wait_for_stdout("ready");
    let mut viewer = Viewer::new();
    connect(&mut viewer, &service);
    viewer.expect_part("with root's reach. Programs are launched as nobody");
    viewer.pick(game.pid());
    viewer.show_tab("Setup", "Symbols");
    viewer.type_into("Find a function", "_step");
    viewer.click("draw_step");

    viewer.show_tab("Profile", "Live");
    viewer.tap(Key::F5);
    viewer.wait_until("calls are listed", |viewer| {
        viewer.shows(&["draw_step", "hook"])
    });
    viewer.wait_until("calls and states are saved", has_calls_and_states);
    service.process.signal(libc::SIGKILL);
    viewer.wait_until("the recording ends", |viewer| viewer.has("Capture (F5)"));
    viewer.settle();
    viewer.expect_part("was lost");
    viewer.expect(&["Incomplete"]);
    assert!(has_calls_and_states(&viewer));
    assert!(game.is_running());

    viewer.click("Targets");
    viewer.expect(&["The machine does not answer"]);
    viewer.click("Disconnect");
    viewer.type_into("Filter by name, id or command", &game.pid().to_string());
    viewer.expect(&["ticker", "last target"]);
    let viewer = viewer.restarted();
    viewer.expect(&[&format!("localhost:{}", service.port)]);
}

#[test]
fn a_connection_that_fails_says_why_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let service = TestService::start(&sandbox);
    std::fs::write(&service.token_file, "0".repeat(64)).unwrap();
    let mut viewer = Viewer::new();
    connect(&mut viewer, &service);
    viewer.expect_part("the token is wrong");
    viewer.click("SSH");
    viewer.type_into(
        "user@host, or a name from ~/.ssh/config",
        "-oProxyCommand=x",
    );
    viewer.press(Key::Enter);
    viewer.expect_part("begins with `-`");
    viewer.expect(&["Processes on this machine"]);
}

#[test]
fn a_program_is_launched_in_a_folder_with_variables_and_that_is_remembered() {
    let mut viewer = Viewer::new();
    let folder = viewer.home.path().join("my games");
    std::fs::create_dir(&folder).unwrap();
    viewer.type_into(
        "Command line to launch and record; it needs no install",
        "sh -c 'echo $LEVEL $0 > log' fast",
    );
    viewer.type_into("Working folder", folder.to_str().unwrap());
    viewer.type_into("Environment, as NAME=value …", "LEVEL='the caves'");
    viewer.tap(Key::Enter);
    viewer.wait_until("it has run", |viewer| {
        viewer
            .words()
            .iter()
            .any(|text| text.contains("The program exited"))
    });
    assert_eq!(
        std::fs::read_to_string(folder.join("log")).unwrap(),
        "the caves fast\n"
    );
    viewer.restarted().expect(&["LEVEL='the caves'"]);
}

#[test]
fn a_dropped_capture_is_opened_listed_and_renamed_but_replaces_nothing() {
    let mut viewer = Viewer::new();
    let (file, taken) = (viewer.file(), viewer.home.path().join("taken.orbitcap"));
    std::fs::write(&file, game().writer.into_file()).unwrap();
    std::fs::write(&taken, "keep me").unwrap();
    viewer.drop_file(file.clone());
    viewer.expect(&["game.orbitcap"]);

    viewer.click("Rename the capture");
    for (name, problem) in [("taken", "exists already"), ("../away", "slash")] {
        viewer.type_into("New name", name);
        viewer.press(Key::Enter);
        viewer.expect_part(problem);
    }
    viewer.type_into("New name", " boss fight ");
    viewer.press(Key::Enter);
    viewer.expect(&["boss fight.orbitcap"]);
    assert_eq!(std::fs::read_to_string(taken).unwrap(), "keep me");

    viewer.click("Targets");
    viewer.click("Rename boss fight.orbitcap");
    viewer.type_into("New name", "final.ORBITCAP");
    viewer.press(Key::Enter);
    assert!(file.with_file_name("final.ORBITCAP").exists() && !file.exists());
}

#[test]
fn a_program_that_a_service_launched_is_not_launched_again_after_it() {
    let sandbox = Sandbox::new();
    let (mut service, mut viewer) = (TestService::start(&sandbox), Viewer::new());
    let log = viewer.home.path().join("starts");
    let script = format!(
        "sh -c 'echo >> {0}; while [ -e {0} ]; do sleep 0.1; done'",
        log.display()
    );
    connect(&mut viewer, &service);
    viewer.type_into(
        "Command line to launch and record; it needs no install",
        &script,
    );
    viewer.tap(Key::Enter);
    viewer.wait_until("it records", |viewer| {
        viewer.has("Stop (F5)") && log.exists()
    });
    service.process.signal(libc::SIGTERM);
    service.process.wait();
    viewer.wait_until("the recording ends", |viewer| viewer.has("Capture (F5)"));
    ["Targets", "Disconnect", "Back"]
        .into_iter()
        .for_each(|button| viewer.click(button));
    viewer.tap(Key::F5);
    viewer.wait_until("it records the same process", |viewer| {
        viewer
            .words()
            .iter()
            .any(|text| text.starts_with("Recording sh ("))
    });
    assert_eq!(std::fs::read_to_string(&log).unwrap(), "\n");
}
