//! The frame graph, its statistics, and stepping.

use egui::{Key, Modifiers, PointerButton, vec2};

use crate::driver::Viewer;
use crate::synthetic::game;

#[test]
fn statistics_are_those_of_the_game() {
    let viewer = Viewer::showing(game().writer);
    viewer.expect(&["100 frames"]);
    viewer.expect(&["Median", "10.0 ms", "1% low", "25.0"]);
    viewer.expect(&["p95", "10.0 ms", "0.1% low", "–"]);
    viewer.expect(&["p99", "25.0 ms", "Over budget", "2"]);
    viewer.expect(&["Max", "40.0 ms", "CPU busy", "6.00 ms"]);
    viewer.expect(&["Latency", "4.00 ms", "GPU busy", "3.00 ms"]);
}

#[test]
fn a_click_on_a_bar_zooms_to_its_frame_and_keys_step_on() {
    let mut viewer = Viewer::showing(game().writer);
    viewer.click_frame(12, 100);
    viewer.expect(&["Frame 12 of game"]);
    viewer.expect(&["10.0 ms", "frame 12"]);
    assert!(!viewer.shows(&["frame 14"]));
    viewer.press(Key::ArrowRight);
    viewer.expect(&["Frame 13 of game"]);
    for slow in ["Frame 30 of game", "Frame 70 of game", "Frame 70 of game"] {
        viewer.press_with(Modifiers::SHIFT, Key::ArrowRight);
        viewer.expect(&[slow]);
    }
    viewer.click("Selection");
    viewer.expect(&["CPU waiting", "19.0 ms"]);
    viewer.click("Previous hitch");
    viewer.click("Selection");
    viewer.expect(&["Over budget by", "23.3 ms"]);
}

#[test]
fn a_dragged_run_of_frames_gets_its_own_statistics() {
    let mut viewer = Viewer::showing(game().writer);
    let graph = viewer.rect("Frame graph");
    let bar = graph.width() / 100.0;
    viewer.drag(
        graph.left_center() + vec2(bar * 60.5, 0.0),
        vec2(bar * 19.0, 0.0),
        PointerButton::Primary,
    );
    viewer.expect(&["20 frames", "in the selected range"]);
    viewer.expect(&["Max", "25.0 ms"]);
    viewer.press(Key::Escape);
    viewer.expect(&["Max", "40.0 ms"]);
}

#[test]
fn the_histogram_leads_to_its_frames() {
    let mut viewer = Viewer::showing(game().writer);
    viewer.click_at(
        viewer.rect("Histogram of frames").right_center() - vec2(1.0, 0.0),
        PointerButton::Primary,
    );
    viewer.expect(&["Frame 30 of game"]);
}

#[test]
fn a_typed_budget_is_checked_applied_and_remembered() {
    let mut viewer = Viewer::showing(game().writer);
    viewer.click("Budget: 60 Hz");
    viewer.type_into("90 Hz or 12.5 ms", "fast");
    viewer.press(Key::Enter);
    viewer.expect_part("write a rate such as");
    viewer.type_into("90 Hz or 12.5 ms", " 30 MS ");
    viewer.press(Key::Enter);
    viewer.expect(&["Over budget", "1"]);
    let mut viewer = viewer.restarted();
    viewer.activate("game.orbitcap");
    viewer.click("Budget: 30.0 ms");
    viewer.click("144 Hz");
    viewer.expect(&["Over budget", "100"]);
}
