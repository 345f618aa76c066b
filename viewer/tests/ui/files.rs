//! Files, dialogs and settings.

use std::process::Command;

use egui::Key;
use egui_kittest::kittest::Queryable;
use orbit_capture::Writer;
use orbit_files::{Document, Settings};
use orbit_launch::GameId;
use orbit_tests::Run;
use orbit_user::Dirs;

use crate::driver::Viewer;
use crate::synthetic::game;

#[test]
fn a_file_that_is_no_capture_gets_a_message_and_costs_nothing() {
    let mut viewer = Viewer::showing(game().writer);
    let path = viewer.home.path().join("notes.txt");
    std::fs::write(&path, "hello").unwrap();
    viewer.click("Open…");
    viewer.type_into("Path", &format!(" '{}' ", path.display()));
    viewer.press(Key::Enter);
    viewer.expect_part("it is not a capture");
    viewer.expect(&["game.orbitcap", "1.05 s · 100 frames"]);
}

#[test]
fn a_torn_file_is_shown_and_called_incomplete() {
    let mut viewer = Viewer::new();
    let bytes = game().writer.into_file();
    std::fs::write(viewer.file(), &bytes[..bytes.len() - 5]).unwrap();
    viewer.open(viewer.file());
    viewer.expect(&["100 frames"]);
    viewer.click("Incomplete");
    viewer.expect_part("was not closed");
}

#[test]
fn a_cancelled_load_keeps_the_frames() {
    // A pipe holds the reader up for as long as the test needs.
    let mut viewer = Viewer::new();
    Command::new("mkfifo").arg(viewer.file()).succeeds();
    viewer.begin_opening(viewer.file());
    viewer.harness.get_by_label("Cancel").click();
    viewer.harness.run_steps(3);
    assert!(viewer.has("Loading"));
    std::fs::write(viewer.file(), game().writer.into_file()).unwrap();
    viewer.settle();
    viewer.expect(&["100 frames"]);
    assert!(viewer.has("Incomplete") && !viewer.has("Loading") && !viewer.has("Track main"));
}

#[test]
fn an_empty_capture_says_so() {
    Viewer::showing(Writer::new()).expect(&["This capture has no events"]);
}

#[test]
fn a_frame_is_saved_apart_and_no_file_is_replaced_unasked() {
    let mut viewer = Viewer::showing(game().writer);
    let path = viewer.home.path().join("part.orbitcap");
    let precious = Writer::new().into_file();
    std::fs::write(&path, &precious).unwrap();
    viewer.click_frame(30, 100);
    viewer.click("Save as…");
    viewer.click("Only the selected time");
    viewer.type_into("Path", &path.display().to_string());
    viewer.press(Key::Enter);
    assert_eq!(std::fs::read(&path).unwrap(), precious);
    viewer.click("Replace it");
    assert_eq!(
        std::fs::read(path.with_added_extension("old")).unwrap(),
        precious
    );
    let range = Document::open(&path).unwrap().capture.range();
    assert!(
        (39_000_000..60_000_000).contains(&(range.end - range.start)),
        "{range:?}"
    );
}

#[test]
fn capture_options_are_remembered() {
    let mut viewer = Viewer::new();
    viewer.click("Options");
    viewer.click("Frame pointers");
    viewer.click("Thread states");
    viewer.type_into("Function to hook", " World::update ");
    viewer.press(Key::Enter);
    viewer.click("Close");
    let settings = Settings::load(&Dirs::under(viewer.home.path())).unwrap();
    let options = settings.options_for(&GameId::next_picked());
    assert_eq!(
        (options.unwind, options.thread_states),
        (orbit_control::Unwind::FramePointers, false)
    );
    let mut viewer = viewer.restarted();
    viewer.click("Options");
    viewer.expect(&["World::update"]);
}

#[test]
fn a_command_that_cannot_start_gets_a_message() {
    let mut viewer = Viewer::new();
    for (command, message) in [
        ("a \"b", "quote that is not closed"),
        ("X=1 /no/such/game", "Cannot start `/no/such/game`"),
    ] {
        viewer.type_into(
            "Command line to launch and record; it needs no install",
            command,
        );
        viewer.activate("Launch");
        viewer.expect_part(message);
    }
}

#[test]
fn help_lists_the_keys_and_about_names_the_renderer() {
    let mut viewer = Viewer::new();
    viewer.press(Key::F1);
    viewer.expect(&["F5", "Start or stop a capture"]);
    viewer.press(Key::Escape);
    viewer.click("About");
    viewer.expect(&["Renderer"]);
}

#[test]
fn an_idle_viewer_asks_for_no_passes() {
    let mut viewer = Viewer::showing(game().writer);
    viewer.click_frame(12, 100);
    viewer.type_into("Search (Ctrl+F)", "physics");
    viewer.hover_at(viewer.in_timeline("physics"));
    viewer.harness.run_steps(20);
    let output = viewer
        .harness
        .output()
        .viewport_output
        .values()
        .next()
        .unwrap();
    assert_eq!(output.repaint_delay, std::time::Duration::MAX);
}
