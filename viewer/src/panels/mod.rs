//! The tabs that analyse a capture, and what the workspace lends them.

mod compare;
mod export;
mod flame;
pub(crate) mod hitches;
mod hooks;
mod live;
mod report;
mod sampled;
mod source;
mod symbols;
mod table;
mod trees;

use std::sync::Arc;

use egui::Ui;
use orbit_analysis::frames::FrameTrack;
use orbit_capture::{ALL_TIME, Capture};
use orbit_control::Machine;
use orbit_files::{GameSettings, Settings};
use orbit_launch::GameId;
use orbit_user::Dirs;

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
    pub(crate) selection: &'a Selection,
    /// The process that F5 records, if a running one is picked.
    pub(crate) pid: Option<u32>,
    /// With the options of the next capture. Changes are saved.
    pub(crate) settings: &'a mut Settings,
    /// The game of the capture, or the picked one.
    pub(crate) game: &'a GameId,
    /// The names of the frame tracks that were added in the viewer.
    pub(crate) added_frame_tracks: &'a [String],
    pub(crate) dirs: &'a Dirs,
    /// Where `pid` runs, and where modules can be fetched from. Ask it only in a job.
    pub(crate) machine: &'a Machine,
    /// Whether the capture is being recorded.
    pub(crate) is_live: bool,
    /// For [`Job`](crate::jobs::Job)s, which run again by themselves when the capture changes.
    pub(crate) workers: &'a Workers,
    pub(crate) actions: &'a mut Vec<Action>,
}

impl Context<'_> {
    fn game_settings(&self) -> &GameSettings {
        self.settings.game(self.game)
    }

    fn edit_game_settings(&mut self, edit: impl FnOnce(&mut GameSettings)) {
        self.settings.edit_game(self.game, edit);
        self.workers.wake();
    }

    fn is_loading(&self) -> bool {
        self.workers.is_growing() && !self.is_live
    }

    /// For costly jobs, which follow a recording only once a second.
    fn unhurried(&self) -> Workers {
        match self.is_live {
            true => self
                .workers
                .for_snapshot(self.capture.range().end / 1_000_000_000, true),
            false => self.workers.clone(),
        }
    }

    /// `frames_version`, except while recording, when costly jobs run again at their own pace.
    fn settled_version(&self) -> Option<u64> {
        (!self.is_live).then_some(self.frames_version)
    }

    /// The part of the capture that the tabs cover.
    fn selected(&self) -> orbit_analysis::Selection {
        orbit_analysis::Selection {
            range: self.selection.time().unwrap_or(ALL_TIME),
            threads: self.selection.thread.map(|tid| vec![tid]),
            frame_track: None,
        }
        .within(self.capture)
    }
}

/// What functions can be looked up in: `capture` if it knows modules, or else the process `pid`.
fn with_modules(capture: Capture, machine: &Machine, pid: Option<u32>) -> Capture {
    let pid = pid.filter(|_| capture.modules().next().is_none());
    pid.map_or(capture, |pid| machine.modules(pid))
}

/// A name for the clipboard, which a spreadsheet will not take for a formula.
fn as_cell(name: String) -> String {
    match name.trim_start().starts_with(['=', '+', '-', '@', '"']) {
        true => format!("'{name}"),
        false => name,
    }
}

/// In the order of their tabs.
pub(crate) fn all() -> Vec<Box<dyn Panel>> {
    let shared = sampled::Shared::default();
    vec![
        Box::new(hitches::Hitches::default()),
        Box::new(live::Live::new()),
        Box::new(report::Report::new(shared.clone())),
        Box::new(trees::CallTree::new(shared.clone(), true)),
        Box::new(trees::CallTree::new(shared.clone(), false)),
        Box::new(flame::FlameGraph::new(shared.clone())),
        Box::new(source::Source::new(shared.clone())),
        Box::new(symbols::Symbols::new(shared)),
        Box::new(hooks::Hooks::default()),
        Box::new(compare::Compare::default()),
        Box::new(export::Export::new()),
    ]
}
