//! Viewing changes no file, and what is chosen for one game reaches no other.

use std::fs;
use std::path::PathBuf;

use egui::{Key, PointerButton};
use orbit_files::{Document, library};
use orbit_tests::{Program, Run, Sandbox};
use orbit_user::Dirs;

use crate::driver::Viewer;
use crate::synthetic::game;

/// Saves the made-up game's frames as `file`, and says in it that they are of the game `id`.
fn capture_of(id: &str, file: &str, viewer: &Viewer) -> PathBuf {
    let (mut writer, path) = (game().writer, viewer.home.path().join(file));
    writer.fact("game", id);
    fs::write(&path, writer.into_file()).unwrap();
    path
}

fn add_frame_track_of_lighting(viewer: &mut Viewer) {
    viewer.click_frame(12, 100);
    viewer.click_at(viewer.in_timeline("lighting"), PointerButton::Secondary);
    viewer.click("Add frame track");
    viewer.expect(&["99 frames"]);
}

#[test]
fn a_frame_track_and_a_budget_are_kept_for_their_game_and_not_in_its_file() {
    let mut viewer = Viewer::new();
    let first = capture_of("/games/a.jar", "first.orbitcap", &viewer);
    let second = capture_of("/games/a.jar", "second.orbitcap", &viewer);
    let other = capture_of("/games/b.jar", "other.orbitcap", &viewer);
    let bytes = fs::read(&first).unwrap();
    viewer.open(first.clone());
    add_frame_track_of_lighting(&mut viewer);
    viewer.click("Budget: 60 Hz");
    viewer.click("144 Hz");
    viewer.show_tab("Setup", "Symbols");
    viewer.click("Symbol locations…");
    viewer.click("Look for this capture's symbols again");

    let mut viewer = viewer.restarted();
    assert!(fs::read(&first).unwrap() == bytes);
    viewer.open(other);
    assert!(viewer.has("Budget: 60 Hz") && !viewer.has("Track lighting"));
    viewer.open(second);
    assert!(viewer.has("Budget: 144 Hz"));
    // It opens on its presents, as `orbit explain` does.
    viewer.expect(&["100 frames"]);
    let header = viewer.rect("Track lighting").center();
    viewer.click_at(header, PointerButton::Secondary);
    viewer.click("Remove frame track");
    assert!(!viewer.has("Track lighting"));
}

#[test]
fn a_saved_copy_gets_an_added_frame_track_only_on_request() {
    let mut viewer = Viewer::showing(game().writer);
    add_frame_track_of_lighting(&mut viewer);
    for (name, expected) in [("plain", &[][..]), ("tracked", &["lighting"])] {
        let path = viewer.home.path().join(format!("{name}.orbitcap"));
        viewer.click("Save as…");
        if !expected.is_empty() {
            viewer.click("With the added frame tracks, which commands will then take first");
        }
        viewer.type_into("Path", &path.display().to_string());
        viewer.press(Key::Enter);
        assert_eq!(
            Document::open(&path).unwrap().capture.frame_tracks(),
            expected
        );
    }
}

#[test]
fn frames_of_a_marker_are_compared_with_frames_of_that_marker() {
    let mut viewer = Viewer::showing(game().writer);
    add_frame_track_of_lighting(&mut viewer);
    let mut earlier = orbit_capture::Writer::new();
    let presents = earlier.track(orbit_capture::TrackKind::Presents, 1, 1, "game");
    for time in [0, 1000, 2000] {
        let present = orbit_capture::Present {
            time,
            ..Default::default()
        };
        earlier.push(presents, present);
    }
    let path = viewer.home.path().join("earlier.orbitcap");
    fs::write(&path, earlier.into_file()).unwrap();
    viewer.click("Compare");
    viewer.click("Add earlier runs…");
    viewer.type_into("Path", &path.display().to_string());
    viewer.press(Key::Enter);
    viewer.expect(&["Cannot compare earlier.orbitcap: it has no frames of lighting."]);
}

#[test]
fn hooks_stay_with_their_game_even_beside_one_of_the_same_name() {
    let sandboxes = [Sandbox::new(), Sandbox::new()];
    let games = sandboxes.each_ref().map(|sandbox| {
        let (built, own) = (
            Program::new("viewer/ticker.c").build(sandbox),
            sandbox.path("game"),
        );
        fs::copy(built, &own).unwrap();
        let mut game = sandbox.command(own).start();
        game.wait_for_stdout("ready");
        game
    });
    let mut viewer = Viewer::new();
    viewer.pick(games[0].pid());
    viewer.show_tab("Setup", "Symbols");
    viewer.type_into("Find a function", "_step");
    viewer.click_at(viewer.rect("draw_step").center(), PointerButton::Secondary);
    viewer.click("Hook as a frame track");
    viewer.show_tab("Setup", "Hooks");

    let mut record = |pid: u32| {
        viewer.click("Targets");
        viewer.pick(pid);
        viewer.tap(Key::F5);
        viewer.wait_until("it records", |viewer| viewer.has("Stop (F5)"));
        viewer.tap(Key::F5);
        viewer.wait_until("it stops", |viewer| viewer.has("Capture (F5)"));
        viewer.settle();
        let path = library::recent(&Dirs::under(viewer.home.path()))
            .remove(0)
            .path;
        let frame_tracks = Document::open(&path)
            .unwrap()
            .capture
            .frame_tracks()
            .to_vec();
        // Its file is known to be of the same game.
        viewer.open(path);
        viewer.show_tab("Setup", "Hooks");
        (frame_tracks, viewer.shows(&["Nothing is hooked"]))
    };
    assert_eq!(record(games[1].pid()), (vec![], true));
    assert_eq!(record(games[0].pid()), (vec!["draw_step".into()], false));
}
