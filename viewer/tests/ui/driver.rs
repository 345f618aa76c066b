//! Works the viewer as a user does: by what its controls are called and by what it paints.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use egui::{Event, Key, Modifiers, PointerButton, Pos2, Rect, Shape, Vec2, vec2};
use egui_kittest::Harness;
use egui_kittest::kittest::Queryable;
use orbit_capture::Writer;
use orbit_user::Dirs;
use orbit_viewer::App;
use tempfile::TempDir;

/// Only a test that is about to fail waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) struct Viewer {
    pub(crate) harness: Harness<'static, Option<App>>,
    pub(crate) home: TempDir,
}

impl Viewer {
    /// At the connection window, with an empty home folder.
    pub(crate) fn new() -> Self {
        Self::at(tempfile::tempdir().unwrap())
    }

    fn at(home: TempDir) -> Self {
        let dirs = Dirs::under(home.path());
        let pass = move |ui: &mut egui::Ui, app: &mut Option<App>| {
            app.get_or_insert_with(|| App::new(ui.ctx(), dirs.clone()))
                .ui(ui);
        };
        let builder = Harness::builder()
            .with_size([1280.0, 900.0])
            .with_step_dt(0.1);
        let harness = builder.with_max_steps(10_000).build_ui_state(pass, None);
        let mut viewer = Self { harness, home };
        viewer.settle();
        viewer
    }

    /// Closes the viewer and starts another with the same home folder.
    pub(crate) fn restarted(self) -> Self {
        drop(self.harness);
        Self::at(self.home)
    }

    /// Has just opened what `writer` holds, saved as [`Self::file`].
    pub(crate) fn opening(writer: Writer) -> Self {
        let mut viewer = Self::new();
        std::fs::write(viewer.file(), writer.into_file()).unwrap();
        viewer.open(viewer.file());
        viewer
    }

    /// The same, with nothing selected.
    pub(crate) fn showing(writer: Writer) -> Self {
        let mut viewer = Self::opening(writer);
        viewer.press(Key::Escape);
        viewer
    }

    pub(crate) fn file(&self) -> PathBuf {
        self.home.path().join("game.orbitcap")
    }

    pub(crate) fn open_at(&mut self, frame: usize) {
        let file = self.file();
        self.harness
            .state_mut()
            .as_mut()
            .unwrap()
            .open_at(file, Some(frame));
        self.settle();
    }

    /// Brings a tab of a group to the front.
    pub(crate) fn show_tab(&mut self, group: &str, title: &str) {
        self.click(group);
        self.click(title);
    }

    pub(crate) fn begin_opening(&mut self, path: PathBuf) {
        self.harness.state_mut().as_mut().unwrap().open(path);
        self.harness.step();
    }

    pub(crate) fn open(&mut self, path: PathBuf) {
        self.begin_opening(path);
        self.settle();
    }

    /// Runs until background work and animations have ended.
    pub(crate) fn settle(&mut self) {
        let mut quiet = 0;
        self.wait_until("the viewer settles", |viewer| {
            let is_busy = viewer.harness.state().as_ref().is_none_or(App::is_busy);
            quiet = if is_busy { 0 } else { quiet + 1 };
            quiet > 3
        });
    }

    pub(crate) fn wait_until(&mut self, what: &str, mut is_done: impl FnMut(&Self) -> bool) {
        let start = Instant::now();
        loop {
            // Asked before the pass, so that the pass sees the results of work that has ended.
            let was_done = is_done(self);
            self.harness.step();
            if was_done {
                return;
            }
            assert!(
                start.elapsed() < PATIENCE,
                "timed out until {what}: {:?}",
                self.words()
            );
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Every text on screen with its visible part, from the back to the front.
    fn painted(&self) -> Vec<(String, Rect)> {
        fn gather(shape: &Shape, clip: Rect, found: &mut Vec<(String, Rect)>) {
            match shape {
                Shape::Vec(shapes) => shapes.iter().for_each(|shape| gather(shape, clip, found)),
                Shape::Text(text) => {
                    let rect = text
                        .galley
                        .rect
                        .translate(text.pos.to_vec2())
                        .intersect(clip);
                    found.extend(
                        rect.is_positive()
                            .then(|| (text.galley.text().into(), rect)),
                    );
                }
                _ => {}
            }
        }
        let mut found = Vec::new();
        for clipped in &self.harness.output().shapes {
            gather(&clipped.shape, clipped.clip_rect, &mut found);
        }
        found
    }

    pub(crate) fn words(&self) -> Vec<String> {
        self.painted().into_iter().map(|(text, _)| text).collect()
    }

    /// Whether these texts are painted one after another, as a name and its value are.
    pub(crate) fn shows(&self, texts: &[&str]) -> bool {
        self.words().windows(texts.len()).any(|run| run == texts)
    }

    #[track_caller]
    pub(crate) fn expect(&self, texts: &[&str]) {
        assert!(
            self.shows(texts),
            "{texts:?} is not among {:?}",
            self.words()
        );
    }

    #[track_caller]
    pub(crate) fn expect_part(&self, part: &str) {
        let words = self.words();
        assert!(
            words.iter().any(|text| text.contains(part)),
            "{part:?} is not in {words:?}"
        );
    }

    /// The middle of a text in the tracks of the timeline; the most central, if there are several.
    #[track_caller]
    pub(crate) fn in_timeline(&self, wanted: &str) -> Pos2 {
        let (tracks, painted) = (self.rect("Timeline"), self.painted().into_iter());
        let found = painted.filter(|(text, rect)| text == wanted && tracks.contains_rect(*rect));
        let central = found
            .map(|(_, rect)| rect.center())
            .min_by_key(|at| (at.x - tracks.center().x).abs() as u32);
        central.unwrap_or_else(|| panic!("{wanted:?} is not among {:?}", self.words()))
    }

    /// The middle of the row with this name in the tab in front.
    #[track_caller]
    pub(crate) fn in_tabs(&self, name: &str) -> Pos2 {
        self.harness
            .get_by_role_and_label(egui::Role::Row, name)
            .rect()
            .center()
    }

    /// Where the control with this name is; the frontmost, if there are several.
    #[track_caller]
    pub(crate) fn rect(&self, name: &str) -> Rect {
        let node = self.harness.query_all_by_label(name).next_back();
        node.unwrap_or_else(|| panic!("no control {name:?} among {:?}", self.words()))
            .rect()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.harness.query_all_by_label(name).next().is_some()
    }

    pub(crate) fn hover_at(&mut self, at: Pos2) {
        self.harness.hover_at(at);
        self.settle();
    }

    fn button(&mut self, pos: Pos2, button: PointerButton, pressed: bool) {
        self.harness.event(Event::PointerButton {
            pos,
            button,
            pressed,
            modifiers: Modifiers::NONE,
        });
        self.harness.step();
    }

    pub(crate) fn click_at(&mut self, at: Pos2, button: PointerButton) {
        self.hover_at(at);
        self.button(at, button, true);
        self.button(at, button, false);
        self.settle();
    }

    #[track_caller]
    pub(crate) fn click(&mut self, name: &str) {
        self.click_at(self.rect(name).center(), PointerButton::Primary);
    }

    pub(crate) fn drag(&mut self, from: Pos2, by: Vec2, button: PointerButton) {
        self.hover_at(from);
        self.button(from, button, true);
        for share in [0.5, 1.0] {
            self.hover_at(from + by * share);
        }
        self.button(from + by, button, false);
        self.settle();
    }

    /// Clicks a control as a screen reader would, wherever it is.
    pub(crate) fn activate(&mut self, name: &str) {
        self.harness.get_by_label(name).click_accesskit();
        self.settle();
    }

    /// Presses a key without waiting for what it starts.
    pub(crate) fn tap(&mut self, key: Key) {
        self.harness.key_press(key);
        self.harness.step();
    }

    pub(crate) fn press(&mut self, key: Key) {
        self.press_with(Modifiers::NONE, key);
    }

    pub(crate) fn press_with(&mut self, modifiers: Modifiers, key: Key) {
        self.harness.key_press_modifiers(modifiers, key);
        self.settle();
    }

    /// Replaces the text of the box with this name.
    #[track_caller]
    pub(crate) fn type_into(&mut self, name: &str, text: &str) {
        self.harness.get_by_label(name).focus();
        self.harness.step();
        self.press_with(Modifiers::COMMAND, Key::A);
        // In two parts, since a box can lose the focus over what the first one changes.
        let (first, rest) = text.split_at(1);
        for part in [first, rest] {
            self.harness.event(Event::Text(part.into()));
            self.harness.run_steps(3);
        }
        self.settle();
    }

    /// Records until `is_enough`.
    pub(crate) fn record(&mut self, is_enough: impl Fn(&Self) -> bool) {
        self.tap(Key::F5);
        self.wait_until("enough is recorded", |viewer| {
            viewer.has("Stop (F5)") && is_enough(viewer)
        });
        self.tap(Key::F5);
        self.wait_until("the recording stops", |viewer| viewer.has("Capture (F5)"));
        self.settle();
    }

    /// Picks a process in the connection window.
    pub(crate) fn pick(&mut self, pid: u32) {
        self.type_into("Filter by name, id or command", &pid.to_string());
        self.press(Key::Enter);
    }

    pub(crate) fn drop_file(&mut self, path: PathBuf) {
        #[derive(Debug)]
        struct DroppedPath(PathBuf);
        impl egui::DroppedFile for DroppedPath {
            fn path(&self) -> &std::path::Path {
                &self.0
            }
            fn bytes(&self) -> Result<Vec<u8>, String> {
                std::fs::read(&self.0).map_err(|error| error.to_string())
            }
        }
        (self.harness.input_mut().dropped_files).push(std::sync::Arc::new(DroppedPath(path)));
        self.harness.step();
        self.settle();
    }

    /// Clicks the bar of a frame in the frame graph of a capture of `frames` frames.
    pub(crate) fn click_frame(&mut self, index: usize, frames: usize) {
        let graph = self.rect("Frame graph");
        let bar = (graph.width() / frames as f32).min(12.0);
        let at = graph.left_bottom() + vec2(bar * (index as f32 + 0.5), -5.0);
        self.click_at(at, PointerButton::Primary);
        self.hover_at(Pos2::ZERO);
    }
}
