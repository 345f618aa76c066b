//! The choices that make sense for one game only.

use std::mem::take;

use orbit_collector::hooks::{self, Hook, Method};
use orbit_collector::{Options, Unwind};
use orbit_symbols::PathMapping;
use serde::{Deserialize, Serialize};

/// What the user chose for one game. It is stored, so a field keeps its name and its meaning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GameSettings {
    pub hooks: Vec<Hook>,
    pub hook_method: Option<Method>,
    /// The functions, scopes and markers that define the frames of its next captures.
    pub frame_tracks: Vec<String>,
    /// Frame tracks that the viewer shows beside a capture's own. No capture is told of them.
    pub viewer_frame_tracks: Vec<String>,
    pub unwind: Unwind,
    pub stack_size: Option<u32>,
    pub marker_depth: Option<u32>,
    /// Nanoseconds a frame. `None` leaves it to the viewer's default.
    pub budget_ns: Option<u64>,
    /// Tried before the mappings that apply to every game.
    pub source_mappings: Vec<PathMapping>,
}

impl GameSettings {
    /// Takes the choices that concern one game out of `options`.
    pub(super) fn take_from(options: &mut Options) -> Self {
        Self {
            hooks: take(&mut options.hooks.functions),
            hook_method: options.hooks.method.take(),
            frame_tracks: take(&mut options.frame_tracks),
            unwind: take(&mut options.unwind),
            stack_size: options.stack_size.take(),
            marker_depth: options.marker_depth.take(),
            ..Self::default()
        }
    }

    /// The options of this game's next capture, given those that apply to every game.
    pub(super) fn apply_to(&self, mut options: Options) -> Options {
        options.hooks = hooks::HookOptions::new(self.hooks.clone(), self.hook_method);
        for name in &self.frame_tracks {
            options.hooks.add_frame_track(name);
        }
        options.frame_tracks.clone_from(&self.frame_tracks);
        options.unwind = self.unwind;
        options.stack_size = self.stack_size;
        options.marker_depth = self.marker_depth;
        options
    }

    /// Adds the lists of `later`, and takes each other choice that it makes.
    pub(super) fn merge(&mut self, later: Self) {
        fn add_new<T: PartialEq>(known: &mut Vec<T>, mut more: Vec<T>) {
            more.retain(|item| !known.contains(item));
            known.append(&mut more);
        }
        add_new(&mut self.hooks, later.hooks);
        add_new(&mut self.frame_tracks, later.frame_tracks);
        add_new(&mut self.viewer_frame_tracks, later.viewer_frame_tracks);
        add_new(&mut self.source_mappings, later.source_mappings);
        if later.unwind != Unwind::default() {
            self.unwind = later.unwind;
        }
        self.hook_method = later.hook_method.or(self.hook_method);
        self.stack_size = later.stack_size.or(self.stack_size);
        self.marker_depth = later.marker_depth.or(self.marker_depth);
        self.budget_ns = later.budget_ns.or(self.budget_ns);
    }
}
