//! The tabs: samples, statistics, hitches, hooks and presets.

use egui::Key;
use egui::PointerButton::Secondary;
use orbit_capture::{Module, SymbolStatus};
use orbit_tests::{Program, Run, Sandbox};

use crate::driver::Viewer;
use crate::synthetic::{SyntheticGame, game};

#[test]
fn the_sampling_report_follows_the_selection() {
    let mut viewer = Viewer::showing(game().writer);
    viewer.show_tab("Profile", "Sampling");
    viewer.expect(&["600 samples in all", "100 incomplete stacks"]);
    viewer.expect(&["solve_contacts", "demo", "100.0%", "600"]);
    viewer.expect(&["game_loop", "demo", "0.0%", "0", "100.0%", "600"]);
    viewer.click("game_loop");
    viewer.expect(&["Stack 1 of 2", "500 samples · 83.3%"]);
    viewer.click_frame(12, 100);
    viewer.expect(&["solve_contacts", "demo", "100.0%", "6"]);
    viewer.click("Measure");
    viewer.click("Waiting time");
    viewer.click("Track main");
    viewer.expect(&["wait_for_assets", "demo", "100.0%", "3.50 ms"]);
}

#[test]
fn trees_open_close_and_find() {
    let mut viewer = Viewer::showing(game().writer);
    viewer.show_tab("Profile", "Top-down");
    viewer.expect(&[
        "solve_contacts",
        "demo",
        "83.3%",
        "500",
        "83.3%",
        "500",
        "100.0%",
    ]);
    viewer.click("Collapse all");
    assert!(!viewer.has("game_loop"));
    viewer.type_into("Find a function", "CONTACTS");
    assert!(viewer.has("game_loop") && viewer.has("solve_contacts"));
    viewer.show_tab("Profile", "Bottom-up");
    assert!(!viewer.has("game_loop"));
    viewer.click("solve_contacts");
    viewer.expect(&["game_loop", "demo", "100.0%", "600"]);
}

#[test]
fn the_flame_graph_zooms_to_a_click() {
    let mut viewer = Viewer::showing(game().writer);
    viewer.show_tab("Profile", "Flame graph");
    viewer.expect(&["solve_contacts", "83.3%"]);
    let flames = viewer.rect("Flames");
    viewer.click_at(
        flames.right_top() + egui::vec2(-20.0, 42.0),
        egui::PointerButton::Primary,
    );
    assert!(viewer.shows(&["solve_contacts", "16.7%"]) && !viewer.shows(&["83.3%"]));
    viewer.click("Zoom out");
    viewer.expect(&["solve_contacts", "83.3%"]);
}

#[test]
fn the_live_tab_counts_jumps_and_adds_iterators() {
    let mut viewer = Viewer::showing(game().writer);
    viewer.show_tab("Profile", "Live");
    viewer.type_into("Filter names", "phys");
    viewer.expect(&[
        "physics", "scope", "100", "200 ms", "2.00 ms", "2.00 ms", "2.00 ms", "0 ns",
    ]);
    viewer.click("physics");
    viewer.click("Last");
    viewer.click("Add iterator");
    viewer.expect(&["100 of 100 · 2.00 ms"]);
}

#[test]
fn a_capture_is_compared_with_an_earlier_one() {
    let mut earlier = SyntheticGame::new();
    (0..30).for_each(|_| earlier.add_frame());
    let mut viewer = Viewer::showing(game().writer);
    let path = viewer.home.path().join("earlier.orbitcap");
    std::fs::write(&path, earlier.writer.into_file()).unwrap();
    viewer.click("Compare");
    viewer.click("Add earlier runs…");
    viewer.type_into("Path", &path.display().to_string());
    viewer.press(Key::Enter);
    viewer.expect(&["p99 frame time", "10.0 ms", "25.0 ms", "+150.0%"]);
    viewer.hover_at(viewer.rect("Flames").center_top() + egui::vec2(0.0, 25.0));
    viewer.expect(&[
        "solve_contacts",
        "100.0% · 6.00 ms a frame; before: 6.00 ms",
    ]);
}

#[test]
fn the_selection_is_exported() {
    let mut viewer = Viewer::showing(game().writer);
    viewer.click_frame(12, 100);
    viewer.click("Export");
    viewer.click("For another tool…");
    viewer.click("Only the selection");
    viewer.click("calls");
    let path = viewer.home.path().join("part");
    viewer.type_into("File to write", &path.display().to_string());
    viewer.press(Key::Enter);
    let table = std::fs::read_to_string(path.with_extension("csv")).unwrap();
    assert_eq!(table.lines().count(), 4, "{table}");
    assert!(table.contains("scope,physics,100,1,") && viewer.has("Replace the file"));
}

#[test]
fn a_module_whose_sampled_code_has_no_names_has_few_symbols() {
    let mut writer = game().writer;
    let path = "/games/libphysics.so".to_owned();
    let module = writer.module(&Module {
        path: path.clone(),
        ..Module::default()
    });
    let status = SymbolStatus {
        loaded_from: Some(path),
        tried: Vec::new(),
    };
    writer.symbol_status(module, status);
    let frames = [0x1000, 0x2000].map(|address| writer.location(module, address));
    writer.stack(&frames);
    let mut viewer = Viewer::showing(writer);
    viewer.show_tab("Setup", "Symbols");
    viewer.expect(&["libphysics.so", "few"]);
}

#[test]
fn a_sampled_function_is_hooked_stepped_through_and_kept_in_a_preset() {
    let sandbox = Sandbox::new();
    let program = Program::new("viewer/ticker.c").build(&sandbox);
    let mut game = sandbox.command(&program).start();
    game.wait_for_stdout("ready");
    let mut viewer = Viewer::new();
    viewer.pick(game.pid());
    viewer.show_tab("Setup", "Symbols");
    viewer.type_into("Find a function", "_step");
    viewer.click("draw_step");
    viewer.expect(&["draw_step", "hooked"]);
    viewer.show_tab("Profile", "Sampling");
    viewer.record(|viewer| viewer.has("simulate_step"));
    viewer.click_at(viewer.rect("simulate_step").center(), Secondary);
    viewer.click("Show source");
    viewer.expect_part("state = state * 31 + round;");
    viewer.show_tab("Profile", "Sampling");
    viewer.click_at(viewer.rect("simulate_step").center(), Secondary);
    viewer.click("Hook");

    viewer.show_tab("Profile", "Live");
    let calls = |viewer: &Viewer| {
        let words = viewer.words();
        let row = words
            .windows(3)
            .find(|row| row[..2] == ["simulate_step", "hook"]);
        row.and_then(|row| row[2].replace(',', "").parse().ok())
            .unwrap_or(0)
    };
    viewer.record(|viewer| calls(viewer) > 40);
    viewer.click("simulate_step");
    viewer.click("Add frame track");
    assert!(viewer.has("Track simulate_step") && viewer.has("Frame graph"));
    for name in ["simulate_step", "draw_step"] {
        viewer.type_into("Filter names", name);
        viewer.click_at(viewer.in_tabs(name), egui::PointerButton::Primary);
        viewer.click("First");
        viewer.click("Add iterator");
    }
    (0..10).for_each(|_| viewer.click("Next of all"));
    assert_eq!(
        viewer
            .words()
            .iter()
            .filter(|text| text.starts_with("11 of "))
            .count(),
        2
    );

    viewer.show_tab("Setup", "Hooks");
    viewer.type_into("Name of a new preset", "steps");
    viewer.press(Key::Enter);
    viewer.click("Remove all");
    let mut viewer = viewer.restarted();
    viewer.pick(game.pid());
    viewer.show_tab("Setup", "Hooks");
    viewer.expect(&["steps", "2 functions", "fully"]);
    viewer.expect(&["Nothing is hooked"]);
    viewer.click("steps");
    viewer.expect(&["simulate_step", "ticker", "yes"]);
    assert!(viewer.has("draw_step"));
}

#[test]
fn every_tab_is_within_reach_in_the_smallest_window() {
    let mut viewer = Viewer::showing(game().writer);
    viewer.harness.set_size(egui::vec2(600.0, 340.0));
    viewer.settle();
    viewer.click_frame(12, 100);
    assert!(viewer.rect("Hide the tabs").right() <= 600.0);
    viewer.show_tab("Setup", "Log");
    viewer.expect_part("There are no notices");
}
