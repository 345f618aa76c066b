//! The main job, on a real game: install, start, pick, record, step.

use egui::{Key, PointerButton};
use orbit_files::Document;
use orbit_launch::install::Installation;
use orbit_tests::{Driver, Run, Sandbox, has_program, require};
use orbit_user::Dirs;

use crate::driver::Viewer;

/// The frames that the viewer says it has.
fn frames(viewer: &Viewer) -> usize {
    let words = viewer.words();
    let counts = words
        .iter()
        .filter_map(|text| text.strip_suffix(" frames")?.replace(',', "").parse().ok());
    counts.max().unwrap_or(0)
}

#[test]
fn a_running_game_is_picked_recorded_and_stepped_through() {
    require!(has_program("vkcube"), "vkcube is not installed");
    let sandbox = Sandbox::new().graphical(Driver::Debian);
    let mut viewer = Viewer::new();
    let dirs = Dirs::under(viewer.home.path());
    Installation::user(&dirs).install().unwrap();
    let mut vkcube = sandbox.command("vkcube");
    vkcube.args(["--width", "64", "--height", "64"]);
    vkcube
        .env("XDG_DATA_HOME", &dirs.data)
        .env("ENABLE_ORBIT_VULKAN_LAYER", "1");
    let mut game = vkcube.start();

    // Games of other tests may come and go in the list, so a click by position could miss.
    let row = format!("Pick vkcube ({})", game.pid());
    viewer.wait_until("the game is listed", |viewer| viewer.has(&row));
    viewer.activate(&row);
    viewer.expect_part("Ready to capture vkcube");
    viewer.tap(Key::F5);
    viewer.wait_until("frames and GPU work arrive", |viewer| {
        frames(viewer) >= 40 && viewer.shows(&["GPU"]) && viewer.has("Stop (F5)")
    });
    viewer.wait_until("hitches are judged while it runs", |viewer| {
        viewer.shows(&["No hitches"]) || viewer.shows(&["Cause", "Hitches", "Lost"])
    });
    viewer.tap(Key::F5);
    viewer.wait_until("the recording stops", |viewer| viewer.has("Capture (F5)"));
    assert!(game.is_running());
    drop(game);
    viewer.settle();

    let saved = Document::open(&orbit_files::library::recent(&dirs)[0].path)
        .unwrap()
        .capture;
    assert!(saved.is_complete());
    assert_eq!(
        orbit_analysis::frames::frame_tracks(&saved)[0].frames.len(),
        frames(&viewer)
    );

    viewer.click_frame(0, frames(&viewer));
    viewer.press(Key::I);
    viewer.type_into("Search (Ctrl+F)", "vkQueueSubmit");
    viewer.press(Key::Enter);
    viewer.click_at(viewer.rect("Add iterator").center(), PointerButton::Primary);
    let frame = |viewer: &Viewer| -> usize {
        let words = viewer.words();
        let number = |text: &String| {
            text.strip_prefix("frame ")?
                .split_once(" · ")?
                .0
                .parse()
                .ok()
        };
        words.iter().find_map(number).unwrap()
    };
    let before = frame(&viewer);
    (0..3).for_each(|_| viewer.click("Next of all"));
    assert_eq!(frame(&viewer), before + 3);
    viewer.expect_part(" → ");
}

#[test]
fn a_launched_program_is_recorded_again_without_a_second_copy() {
    let mut viewer = Viewer::new();
    let (log, gate) = (
        viewer.home.path().join("starts"),
        viewer.home.path().join("gate"),
    );
    std::fs::write(&gate, "").unwrap();
    let script = format!(
        "echo >> {}; while [ -e {} ]; do sleep 0.1; done",
        log.display(),
        gate.display()
    );
    viewer.type_into(
        "Command line to launch and record; it needs no install",
        &format!("sh -c '{script}'"),
    );
    for key in [Key::Enter, Key::F5] {
        viewer.tap(key);
        viewer.wait_until("it records", |viewer| {
            viewer.shows(&["Recording sh"]) && log.exists()
        });
        match key {
            Key::Enter => viewer.tap(Key::F5),
            _ => std::fs::remove_file(&gate).unwrap(),
        }
        viewer.wait_until("it stops", |viewer| viewer.has("Capture (F5)"));
    }
    viewer.expect_part("The program exited");
    assert_eq!(std::fs::read_to_string(log).unwrap(), "\n");
    assert_eq!(
        orbit_files::library::recent(&Dirs::under(viewer.home.path())).len(),
        2
    );
}
