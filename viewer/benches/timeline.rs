//! The CPU time of drawing the window, and the time to open a capture, at 1, 10 and 100 million
//! events. Other sizes, in millions, can be given as arguments.

use std::time::{Duration, Instant};

use egui::{Event, Key, Modifiers, RawInput, Rect, Shape, pos2, vec2};
use orbit_tests::{MadeUpGame, summary_row, thread_cpu_ns};
use orbit_user::Dirs;
use orbit_viewer::App;

const ROUNDS: usize = 40;
/// The widths of the views that are measured, in nanoseconds. 0 is the whole capture.
const VIEWS: [u64; 6] = [0, 2_000_000_000, 200_000_000, 20_000_000, 2_000_000, 20_000];

/// A viewer of 1920 by 1080 points, without a window.
struct HeadlessViewer {
    ctx: egui::Context,
    app: App,
    length: u64,
    shows_frames: bool,
}

impl HeadlessViewer {
    /// Returns the CPU time of one pass, from input to triangles, in nanoseconds.
    fn pass(&mut self, events: Vec<Event>) -> u64 {
        let input = RawInput {
            screen_rect: Some(Rect::from_min_size(pos2(0.0, 0.0), vec2(1920.0, 1080.0))),
            events,
            ..RawInput::default()
        };
        let start = thread_cpu_ns();
        let mut output = self.ctx.run_ui(input, |ui| self.app.ui(ui));
        let is_budget = |shape: &Shape| matches!(shape, Shape::Text(text) if text.galley.text().starts_with("budget"));
        self.shows_frames = self.shows_frames
            || output
                .shapes
                .iter()
                .any(|clipped| is_budget(&clipped.shape));
        std::hint::black_box(self.ctx.tessellate(output.shapes, output.pixels_per_point));
        output.textures_delta.clear();
        thread_cpu_ns().abs_diff(start)
    }

    fn run_until(&mut self, is_done: impl Fn(&Self) -> bool) {
        loop {
            let was_done = is_done(self);
            self.pass(Vec::new());
            if was_done && is_done(self) {
                return;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn press(&mut self, key: Key) {
        let event = |pressed| Event::Key {
            key,
            physical_key: None,
            pressed,
            repeat: false,
            modifiers: Modifiers::NONE,
        };
        self.pass(vec![event(true), event(false)]);
        self.run_until(|viewer| !viewer.app.is_busy());
    }

    /// Zooms by `factor` at the pointer. The timeline takes gestures to the power of 1.5.
    fn zoom(&mut self, factor: f64) -> u64 {
        let gesture = Event::Zoom(factor.powf(1.0 / 1.5) as f32);
        self.pass(vec![Event::PointerMoved(pos2(1000.0, 600.0)), gesture])
    }
}

fn main() {
    let mut sizes: Vec<usize> = std::env::args()
        .filter_map(|word| word.parse().ok())
        .collect();
    if sizes.is_empty() {
        sizes = vec![1, 10, 100];
    }
    let home = tempfile::tempdir().unwrap();
    println!("| events | frame graph on screen | all loaded |\n|---|---|---|");
    let open = |&millions: &usize| {
        let path = home.path().join(format!("{millions}.orbitcap"));
        let length = MadeUpGame::new()
            .crowded()
            .record(millions * 1_000_000, &path);
        let ctx = egui::Context::default();
        let app = App::new(&ctx, Dirs::under(home.path()));
        let mut viewer = HeadlessViewer {
            ctx,
            app,
            length,
            shows_frames: false,
        };
        let start = Instant::now();
        viewer.app.open(path);
        viewer.run_until(|viewer| viewer.shows_frames);
        let frames = start.elapsed().as_secs_f64();
        viewer.run_until(|viewer| !viewer.app.is_busy());
        println!(
            "| {millions} million | {frames:.2} s | {:.2} s |",
            start.elapsed().as_secs_f64()
        );
        if Some(&millions) == sizes.last() {
            let measured = format!("{frames:.2} s, at {millions} million");
            summary_row("Frame graph on screen", "under 1 s", &measured);
        }
        // Without the tabs, the timeline has the most rows to draw.
        viewer.press(Key::T);
        viewer
    };
    let mut viewers: Vec<HeadlessViewer> = sizes.iter().map(open).collect();

    let columns: String = sizes
        .iter()
        .map(|millions| format!(" {millions} million |"))
        .collect();
    println!(
        "\n| view |{columns} last ÷ first |\n|---|{}---|",
        "---|".repeat(sizes.len())
    );
    let (mut slowest, mut most_growth) = (0_f64, 0_f64);
    for view in VIEWS {
        for viewer in &mut viewers {
            viewer.press(Key::Home);
            viewer.zoom(1.0);
            viewer.zoom(if view == 0 {
                1.0
            } else {
                viewer.length as f64 / view as f64
            });
        }
        let mut times = vec![Vec::new(); viewers.len()];
        for round in 0..ROUNDS {
            for (viewer, times) in viewers.iter_mut().zip(&mut times) {
                // The view changes on every pass, as it does under a user's hand.
                times.push(viewer.zoom(if round % 2 == 0 { 1.01 } else { 1.0 / 1.01 }));
            }
        }
        let median = |times: &mut Vec<u64>| *times.select_nth_unstable(ROUNDS / 2).1 as f64 / 1e6;
        let medians: Vec<f64> = times.iter_mut().map(median).collect();
        let cells: String = medians.iter().map(|ms| format!(" {ms:.2} ms |")).collect();
        let name = if view == 0 {
            "whole capture".into()
        } else {
            orbit_analysis::units::duration(view)
        };
        let growth = medians[medians.len() - 1] / medians[0];
        println!("| {name} |{cells} {growth:.2} |");
        slowest = medians.into_iter().fold(slowest, f64::max);
        most_growth = most_growth.max(growth);
    }
    summary_row(
        "CPU time to draw the timeline, at the worst zoom",
        "under 4 ms; at 100 million events within 1.5× of 1 million",
        &format!("{slowest:.1} ms; {most_growth:.2}×"),
    );
}
