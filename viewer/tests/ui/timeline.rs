//! The timeline: pointing, measuring, arranging, searching and iterating.

use egui::PointerButton::{Primary, Secondary};
use egui::{Key, Modifiers, Pos2, pos2, vec2};
use orbit_capture::{Call, Counter, Ending, Loss, TrackKind, Value};

use crate::driver::Viewer;
use crate::synthetic::{MAIN, MS, PID, START, game};

fn at_frame_12() -> Viewer {
    let mut viewer = Viewer::showing(game().writer);
    viewer.click_frame(12, 100);
    viewer
}

/// Where a moment of frame 12 is, while the timeline fits that frame and 1.5 ms on each side.
fn x_of(viewer: &Viewer, milliseconds: f32) -> f32 {
    let tracks = viewer.rect("Timeline");
    tracks.left() + tracks.width() * (milliseconds + 1.5) / 13.0
}

#[test]
fn clicks_hit_what_is_under_the_pointer_at_every_scale() {
    let mut viewer = at_frame_12();
    for scale in [1.5, 2.0, 1.0] {
        viewer.harness.set_pixels_per_point(scale);
        viewer.settle();
        viewer.harness.set_size(vec2(1283.0, 907.0));
        viewer.settle();
        let y = viewer.in_timeline("lighting").y;
        for (offset, time) in [(-2.0, "1.00 ms"), (2.0, "2.00 ms")] {
            viewer.click_at(pos2(x_of(&viewer, 7.0) + offset, y), Primary);
            viewer.hover_at(Pos2::ZERO);
            viewer.expect(&["GPU time", time]);
        }
    }
}

#[test]
fn gpu_work_leads_to_its_submit() {
    let mut viewer = at_frame_12();
    viewer.click_at(viewer.in_timeline("lighting"), Primary);
    viewer.expect(&["Submitted by", "main (100)", "After its submit", "2.00 ms"]);
    viewer.click("Go to its submit");
    viewer.expect(&[
        "Kind",
        "Vulkan call",
        "Thread",
        "main (100)",
        "Start",
        "0.125\u{2009}000 s",
    ]);
    viewer.press(Key::Period);
    viewer.expect(&[
        "Kind",
        "scope",
        "Thread",
        "main (100)",
        "Start",
        "0.130\u{2009}000 s",
    ]);
}

#[test]
fn a_declared_kind_of_event_has_a_row_and_a_tooltip_with_its_fields() {
    let mut writer = game().writer;
    let track = writer.thread_track(TrackKind::FileAccesses, PID, 500);
    writer.thread(PID, 500, "streamer");
    let (operation, path) = (writer.name("fsync"), writer.name("/saves/slot1"));
    let time = START + 125 * MS;
    writer.push(
        track,
        orbit_capture::FileAccess {
            time,
            operation,
            path,
        },
    );
    let mut viewer = Viewer::showing(writer);
    viewer.click_frame(12, 100);
    viewer.type_into("Filter tracks", "streamer");
    let y = viewer.rect("Track streamer").top() + 10.0;
    viewer.hover_at(pos2(x_of(&viewer, 5.0), y));
    viewer.expect(&["Operation", "fsync", "Path", "/saves/slot1"]);
}

#[test]
fn a_track_without_a_name_goes_by_its_kind() {
    let mut writer = game().writer;
    let track = writer.track(TrackKind::GcPauses, PID, 0, "");
    let pause = orbit_capture::GcPause {
        start: START + 125 * MS,
        end: START + 126 * MS,
        ..Default::default()
    };
    writer.push(track, pause);
    let mut viewer = Viewer::showing(writer);
    viewer.type_into("Filter tracks", "pauses");
    assert!(viewer.rect("Track gc pauses").is_positive());
}

#[test]
fn a_job_shows_its_three_stages() {
    let mut viewer = at_frame_12();
    viewer.hover_at(pos2(
        x_of(&viewer, 7.0),
        viewer.rect("Track gfx").top() + 7.0,
    ));
    viewer.expect(&[
        "Software queue",
        "300 µs",
        "Hardware queue",
        "500 µs",
        "Execution",
        "3.00 ms",
    ]);
}

#[test]
fn samples_and_waits_show_their_stacks() {
    let mut viewer = at_frame_12();
    let top = viewer.rect("Track main").top();
    let (states, samples) = (top + 6.0, top + 15.0);
    viewer.hover_at(pos2(x_of(&viewer, 1.5), samples));
    viewer.expect(&["Stack", "solve_contacts", "demo", "game_loop"]);
    viewer.hover_at(pos2(x_of(&viewer, 5.5), samples));
    viewer.expect_part("Incomplete: ");
    viewer.hover_at(pos2(x_of(&viewer, 8.0), states));
    viewer.expect(&[
        "Sleeping",
        "Duration",
        "3.50 ms",
        "Woken by",
        "loader (101)",
    ]);
    viewer.expect(&["Where it waited", "wait_for_assets"]);
    viewer.expect(&["Where loader (101) woke it", "publish_assets"]);

    viewer.click("Show sampled stacks of main");
    let row = viewer.in_timeline("wait_for_assets").y;
    viewer.hover_at(pos2(x_of(&viewer, 2.0), row));
    viewer.expect(&["About 5.00 ms, estimated from samples"]);
}

#[test]
fn a_slice_selects_its_thread_and_other_processes_are_named() {
    let mut viewer = at_frame_12();
    viewer.in_timeline("compositor");
    viewer.click_at(viewer.in_timeline("loader"), Primary);
    viewer.click("Select all threads");
    assert!(!viewer.has("Select all threads"));
}

#[test]
fn a_counter_is_read_at_the_pointer() {
    let mut viewer = at_frame_12();
    viewer.hover_at(pos2(
        x_of(&viewer, 5.0),
        viewer.rect("Track health").center().y,
    ));
    viewer.expect(&["health", "1,013"]);
}

#[test]
fn page_faults_are_drawn_as_a_rate() {
    let mut writer = game().writer;
    let track = writer.track(TrackKind::Counter, 0, 0, "minor page faults/process");
    for reading in 0..100 {
        let (time, value) = (START + reading * 10 * MS, Value::Unsigned(reading * 25));
        writer.push(track, Counter { time, value });
    }
    let mut viewer = Viewer::showing(writer);
    viewer.type_into("Filter tracks", "faults");
    viewer.in_timeline("max 2,500/s");
}

#[test]
fn a_right_drag_measures_and_a_left_drag_pans() {
    let mut viewer = at_frame_12();
    let from = pos2(x_of(&viewer, 2.0), viewer.rect("Timeline").center().y);
    viewer.drag(from, vec2(x_of(&viewer, 6.5) - from.x, 0.0), Secondary);
    viewer.expect(&["range of 4.50 ms"]);
    let before = viewer.in_timeline("physics");
    viewer.drag(from, vec2(100.0, 0.0), Primary);
    assert!((viewer.in_timeline("physics").x - before.x - 100.0).abs() < 1.0);
}

#[test]
fn keys_zoom_and_pan_unless_they_are_typed_into_a_box() {
    let mut viewer = at_frame_12();
    let spacing =
        |viewer: &Viewer| viewer.in_timeline("lighting").x - viewer.in_timeline("physics").x;
    let before = spacing(&viewer);
    viewer.press(Key::W);
    assert!(spacing(&viewer) > before * 1.1);
    let physics = viewer.in_timeline("physics");
    viewer.press(Key::A);
    assert!(viewer.in_timeline("physics").x > physics.x + 20.0);

    let physics = viewer.in_timeline("physics");
    viewer.click("Filter tracks");
    [Key::D, Key::S, Key::Space]
        .into_iter()
        .for_each(|key| viewer.press(key));
    assert_eq!(viewer.in_timeline("physics"), physics);
    viewer.press(Key::Escape);
    viewer.press(Key::Home);
    viewer.expect(&["1.0 s"]);
}

#[test]
fn tracks_collapse_pin_move_and_filter() {
    let mut viewer = at_frame_12();
    let top = |viewer: &Viewer, name: &str| viewer.rect(&format!("Track {name}")).top();
    viewer.click("Collapse main");
    assert!(viewer.shows(&["update"]) && !viewer.shows(&["physics"]));

    let (from, to) = (
        viewer.rect("Track loader").center(),
        viewer.rect("Track gfx").center_top(),
    );
    viewer.drag(from, to - from + vec2(0.0, 2.0), Primary);
    assert!(
        top(&viewer, "game") < top(&viewer, "loader")
            && top(&viewer, "loader") < top(&viewer, "gfx")
    );

    viewer.hover_at(viewer.rect("Track health").center());
    viewer.click("Pin health");
    assert!(top(&viewer, "health") < top(&viewer, "game"));

    viewer.type_into("Filter tracks", "LOAD, gpu");
    let shown =
        ["health", "loader", "graphics", "main"].map(|name| viewer.has(&format!("Track {name}")));
    assert_eq!(shown, [true, true, true, false]);
}

#[test]
fn search_starts_at_the_nearest_match() {
    let mut viewer = at_frame_12();
    viewer.type_into("Search (Ctrl+F)", "SHAD");
    viewer.expect(&["100 matches"]);
    viewer.press(Key::Enter);
    viewer.expect(&["13 of 100 matches"]);
    viewer.press_with(Modifiers::SHIFT, Key::F3);
    viewer.expect(&["12 of 100 matches"]);
    viewer.expect(&["Start", "0.116\u{2009}000 s"]);
    viewer.type_into("Search (Ctrl+F)", "nothing");
    viewer.expect(&["No match"]);
}

#[test]
fn two_iterators_walk_frame_by_frame() {
    let mut viewer = at_frame_12();
    for name in ["physics", "lighting"] {
        viewer.click_at(viewer.in_timeline(name), Secondary);
        viewer.click("Add iterator");
    }
    viewer.expect(&["physics → lighting: 6.00 ms"]);
    for _ in 0..10 {
        viewer.click("Next of all");
    }
    viewer.expect(&[
        "physics",
        "23 of 100 · 2.00 ms",
        "lighting",
        "23 of 100 · 2.00 ms",
    ]);
    viewer.expect(&["physics → lighting: 6.00 ms"]);
    viewer.in_timeline("frame 22");
    viewer.click("Next physics");
    viewer.expect(&["lighting → physics: 4.00 ms"]);
    viewer.click("Remove iterator physics");
    assert!(!viewer.has("Next of all"));
}

#[test]
fn iterators_stay_together_at_the_start_of_the_capture() {
    let mut viewer = Viewer::showing(game().writer);
    viewer.click_frame(0, 100);
    viewer.press(Key::I);
    viewer.click_frame(1, 100);
    viewer.click_at(viewer.in_timeline("physics"), Primary);
    viewer.press(Key::I);
    viewer.press(Key::P);
    viewer.expect(&["game frame → physics: 11.0 ms"]);
}

#[test]
fn what_is_missing_is_said() {
    let mut writer = game().writer;
    writer.warn("sampling", "perf events are forbidden");
    writer.loss(Loss {
        source: "layer".into(),
        cause: "the ring was full".into(),
        count: 1234,
        start: START + 310 * MS,
        end: START + 312 * MS,
        ..Loss::default()
    });
    let mut viewer = Viewer::showing(writer);
    viewer.in_timeline("events lost");
    viewer.expect(&["1 warning"]);
    viewer.click("1,234 events lost");
    viewer.expect(&["Warning", "sampling", "perf events are forbidden"]);
    viewer.expect(&["1,234 events: the ring was full"]);
}

#[test]
fn extreme_events_and_random_input_break_nothing() {
    let mut writer = game().writer;
    let calls = writer.thread_track(TrackKind::Calls, PID, MAIN + 7);
    let counter = writer.track(TrackKind::Counter, PID, 1, "odd/");
    for (time, value) in [
        (0, f64::NAN),
        (1, f64::MIN),
        (START, f64::INFINITY),
        (u64::MAX - 1, f64::MAX),
    ] {
        let call = Call {
            start: time,
            end: u64::MAX,
            name: writer.name(&"long\nname\u{202e}é".repeat(2000)),
            ending: Ending::Unfinished,
            ..Call::default()
        };
        writer.push(calls, call);
        writer.push(
            counter,
            Counter {
                time,
                value: Value::Float(value),
            },
        );
    }
    let mut viewer = Viewer::showing(writer);
    let mut random = fastrand::Rng::with_seed(5);
    let keys = [
        Key::W,
        Key::S,
        Key::A,
        Key::D,
        Key::F,
        Key::Home,
        Key::Space,
        Key::I,
        Key::N,
        Key::ArrowRight,
        Key::Period,
    ];
    let tracks = viewer.rect("Timeline");
    for _ in 0..60 {
        let at = tracks.lerp_inside(vec2(random.f32(), random.f32()));
        match random.u8(..4) {
            0 => viewer.click_at(at, Primary),
            1 => viewer.drag(at, vec2(80.0, 10.0), Secondary),
            _ => viewer.press(keys[random.usize(..keys.len())]),
        }
    }
    viewer.press(Key::Escape);
    viewer.expect(&["Max", "40.0 ms"]);
}

#[test]
fn zooming_holds_the_pointer_still_also_after_space() {
    let mut viewer = Viewer::showing(game().writer);
    viewer.press(Key::Space);
    let tracks = viewer.rect("Timeline");
    // The view is 2 s wide, so this is 320 ms into the capture: in the slowest frame.
    viewer.hover_at(tracks.lerp_inside(vec2(0.16, 0.9)));
    viewer.harness.event(egui::Event::Zoom(20.0));
    viewer.settle();
    viewer.in_timeline("frame 30 · unknown");
}
