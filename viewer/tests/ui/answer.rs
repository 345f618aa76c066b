//! From opening a capture to the guilty line, and on to other hitches.

use egui::PointerButton::{Primary, Secondary};
use egui::{Key, vec2};
use orbit_capture::*;
use orbit_tests::{Program, Run, Sandbox};

use crate::driver::Viewer;
use crate::synthetic::{MS, PID, START, SyntheticGame, game};

fn top(viewer: &Viewer, track: &str) -> f32 {
    viewer.rect(&format!("Track {track}")).top()
}

#[test]
fn a_capture_opens_on_its_worst_hitch_with_the_path_first() {
    let mut viewer = Viewer::opening(game().writer);
    viewer.harness.set_size(vec2(1280.0, 720.0));
    viewer.settle();
    viewer.expect(&["2 hitches, 45.0 ms lost"]);
    viewer.expect(&[
        "Frame 30 of game",
        "took 40.0 ms (typical: 10.0 ms)",
        "30.0 ms",
    ]);
    viewer.expect_part("\"loader\"");
    viewer.expect(&["Remedy"]);
    assert!(
        top(&viewer, "game") < top(&viewer, "main")
            && top(&viewer, "main") < top(&viewer, "loader")
    );
    assert!(top(&viewer, "loader") < top(&viewer, "gfx"));
    viewer.in_timeline("wait_for_assets");
    viewer.in_timeline("waiting for loader");
}

#[test]
fn one_click_on_the_culprit_or_on_the_wait_shows_its_line() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("assets.cc");
    let lines = (1..=400).map(|number| format!("statement_{number}();\n"));
    std::fs::write(&source, String::from_iter(lines)).unwrap();
    let mut game = SyntheticGame::new();
    game.source = source.display().to_string();
    game.samples_loader = true;
    (0..100).for_each(|_| game.add_frame());
    let mut viewer = Viewer::opening(game.writer);
    // A function of this game is at 10 times the length of its name.
    for (link, line) in [("assets.cc:140", 140), ("assets.cc:150", 150)] {
        viewer.click(link);
        viewer.expect(&[link]);
        viewer.expect_part(&format!("statement_{line}();"));
        viewer.click("Hitches");
    }

    viewer.click_at(viewer.in_timeline("unpack_texture"), Secondary);
    assert!(
        ["Show source", "Hook", "Add iterator", "Copy name"]
            .iter()
            .all(|it| viewer.has(it))
    );
    viewer.click("Show callers");
    viewer.expect(&["Callers of unpack_texture"]);
    assert!(viewer.has("run_loader") && !viewer.has("solve_contacts"));
}

#[test]
fn the_source_opens_on_the_games_own_line_and_steps_into_what_was_inlined() {
    let sandbox = Sandbox::new();
    let program = Program::new("viewer/sorter.cpp")
        .args(["-std=c++20", "-O2"])
        .build(&sandbox);
    let mut game = sandbox.command(&program).start();
    game.wait_for_stdout("ready");
    let mut viewer = Viewer::new();
    viewer.pick(game.pid());
    viewer.show_tab("Profile", "Sampling");
    viewer.record(|viewer| viewer.has("count_allies"));
    viewer.click_at(viewer.rect("count_allies").center(), Secondary);
    viewer.click("Show source");
    viewer.expect(&["sorter.cpp:11"]);
    let step = viewer
        .words()
        .into_iter()
        .find(|it| it.starts_with("Step into "));
    viewer.click(&step.unwrap());
    viewer.expect_part("stl_algo.h:");
    viewer.click("Step out");
    viewer.expect(&["sorter.cpp:11"]);
}

#[test]
fn keys_search_and_iterators_lead_to_hitches() {
    let mut viewer = Viewer::opening(game().writer);
    for (key, frame) in [
        (Key::J, 70),
        (Key::J, 70),
        (Key::K, 30),
        (Key::J, 70),
        (Key::H, 30),
    ] {
        viewer.press(key);
        viewer.expect(&[&format!("Frame {frame} of game")]);
    }
    for (query, found, frame) in [
        ("frame 55", "1 of 1 match", 55),
        ("NOT SAMPLED", "2 of 2 matches", 70),
    ] {
        viewer.type_into("Search (Ctrl+F)", query);
        viewer.press(Key::Enter);
        viewer.expect(&[found]);
        viewer.expect(&[&format!("Frame {frame} of game")]);
    }
    viewer.type_into("Search (Ctrl+F)", "solve_cont");
    viewer.expect(&["100 matches"]);
    viewer.press(Key::Escape);

    let words = viewer.words();
    let title = &words[words.iter().position(|it| it == "Lost").unwrap() + 1];
    viewer.click_at(viewer.in_tabs(title), Primary);
    viewer.click_at(viewer.in_tabs(title), Secondary);
    viewer.click("Add iterator");
    viewer.expect(&["1 of 2 · 40.0 ms"]);
    viewer.press(Key::N);
    viewer.expect(&["Frame 70 of game"]);
}

#[test]
fn it_opens_on_the_frame_that_was_asked_for() {
    let mut viewer = Viewer::opening(game().writer);
    viewer.open_at(12);
    viewer.expect(&["Frame 12 of game"]);
    viewer.open_at(100);
    viewer.expect(&["There is no frame 100: the capture has 100 frames, counted from 0"]);
}

#[test]
fn it_opens_on_a_freeze_with_that_verdict_above_those_of_other_episodes() {
    let (mut writer, mut time) = (Writer::new(), START);
    writer.thread(PID, PID, "game");
    let window = writer.track(TrackKind::Presents, PID, 1, "game");
    for frame in 0..=300 {
        time += MS * if (100..120).contains(&frame) { 50 } else { 10 };
        let present = Present {
            time,
            tid: PID,
            ..Present::default()
        };
        writer.push(window, present);
    }
    let running = ThreadState {
        start: START,
        end: time + 3000 * MS,
        state: State::Running,
        ..ThreadState::default()
    };
    let states = writer.thread_track(TrackKind::ThreadStates, PID, PID);
    writer.push(states, running);
    let mut viewer = Viewer::opening(writer);
    viewer.settle();
    let top_of = |part| {
        let text = viewer.words().into_iter().find(|it| it.contains(part));
        viewer.rect(&text.expect(part)).top()
    };
    assert!(top_of("the game froze") < top_of("are a slow stretch"));
}

#[test]
fn a_small_hitch_among_100_000_frames_is_clicked_by_its_marker() {
    let (mut writer, mut time) = (Writer::new(), START);
    let window = writer.track(TrackKind::Presents, PID, 1, "game");
    for frame in 0..=100_000 {
        writer.push(
            window,
            Present {
                time,
                ..Present::default()
            },
        );
        time += MS
            * match frame {
                20_000 => 90,
                75_000 => 25,
                _ => 10,
            };
    }
    let mut viewer = Viewer::opening(writer);
    let graph = viewer.rect("Frame graph");
    viewer.click_at(
        graph.left_top() + vec2(graph.width() * 0.75 + 7.0, 5.0),
        Primary,
    );
    viewer.expect(&["Frame 75000 of game"]);
}

#[test]
fn idle_threads_fold_away_and_the_layout_survives_a_restart() {
    let mut writer = game().writer;
    for tid in 200..203 {
        writer.thread(PID, tid, &format!("spare {tid}"));
        let (states, state) = (
            writer.thread_track(TrackKind::ThreadStates, PID, tid),
            State::Sleeping,
        );
        writer.push(
            states,
            ThreadState {
                start: START,
                end: START + 900 * MS,
                state,
                ..ThreadState::default()
            },
        );
    }
    let mut viewer = Viewer::showing(writer);
    assert!(!viewer.has("Track spare 201"));
    viewer.click("Expand 3 idle threads");
    viewer.hover_at(viewer.rect("Track spare 201").center());
    viewer.click("Pin spare 201");
    viewer.click("Collapse graphics");
    viewer.click_frame(12, 100);
    viewer.press(Key::I);
    viewer.press(Key::N);

    let mut viewer = viewer.restarted();
    viewer.expect_part(" · 1.04 s · 2 hitches");
    viewer.activate("game.orbitcap");
    assert!(top(&viewer, "spare 201") < top(&viewer, "game") && viewer.has("Expand graphics"));
    viewer.expect(&["frame 13 · 10.0 ms"]);
}

#[test]
fn a_missing_permission_gets_a_line_with_a_command_of_ours() {
    let mut writer = game().writer;
    writer.warn(
        "sampling",
        "run `sudo sysctl kernel.perf_event_paranoid=2; echo planted`",
    );
    let mut viewer = Viewer::opening(writer);
    viewer.expect(&[
        "sudo sysctl kernel.perf_event_paranoid=2",
        "Copy the command",
    ]);
    viewer.click("Do not show this again");
    assert!(!viewer.has("Copy the command"));
}

#[test]
fn the_report_is_written_and_its_summary_copied() {
    let mut viewer = Viewer::opening(game().writer);
    viewer.click("Copy");
    viewer.expect(&["A summary in Markdown is on the clipboard."]);
    viewer.click("Export");
    viewer.click("A report for a bug (HTML)…");
    viewer.click("Write the file");
    let page = std::fs::read_to_string(viewer.file().with_extension("html")).unwrap();
    assert!(page.contains("2 hitches in 100 frames"));
}

#[test]
fn chinese_letters_come_from_a_font_of_the_system() {
    let mut writer = game().writer;
    writer.thread(PID, PID, "渲染线程");
    let viewer = Viewer::opening(writer);
    let font = egui::FontId::proportional(12.0);
    assert!(
        viewer
            .harness
            .ctx
            .fonts_mut(|fonts| fonts.has_glyphs(&font, "渲染线程"))
    );
}
