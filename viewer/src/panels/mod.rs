//! The tabs that analyse a capture, and what the workspace lends them.

use std::sync::Arc;

use egui::Ui;
use orbit_analysis::frames::FrameTrack;
use orbit_capture::Capture;
use orbit_control::Settings;

use crate::jobs::Workers;
use crate::selection::{Action, Selection};

/// One tab below the timeline. It lives as long as its capture is open.
pub(crate) trait Panel {
    fn title(&self) -> &'static str;

    /// Runs on every pass, whichever tab is in front.
    fn update(&mut self, _context: &mut Context<'_>) {}

    /// Runs after [`Panel::update`] while the tab is in front.
    fn ui(&mut self, ui: &mut Ui, context: &mut Context<'_>);
}

pub(crate) struct Context<'a> {
    /// Empty while a game has been picked and not yet recorded.
    pub(crate) capture: &'a Capture,
    /// The frame track that the frame graph shows.
    pub(crate) frames: Option<&'a Arc<FrameTrack>>,
    /// Changes with `frames`, which follow the snapshots a little later.
    pub(crate) frames_version: u64,
    /// In nanoseconds a frame.
    pub(crate) budget: u64,
    pub(crate) selection: &'a Selection,
    /// The process that F5 records, if a running one is picked.
    pub(crate) pid: Option<u32>,
    /// With the options of the next capture. Changes are saved.
    pub(crate) settings: &'a mut Settings,
    /// For [`Job`](crate::jobs::Job)s, which run again by themselves when the capture changes.
    pub(crate) workers: &'a Workers,
    pub(crate) actions: &'a mut Vec<Action>,
}

/// In the order of their tabs.
pub(crate) fn all() -> Vec<Box<dyn Panel>> {
    Vec::new()
}
