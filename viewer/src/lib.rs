//! Internal to Orbit, with no stable API: the window.
//!
//! [`App`] owns the source of snapshots and one workspace. On each pass of drawing, the workspace
//! lends its views (the frame strip, the timeline and the tabs) one read-only context, and afterwards
//! carries out the actions that they requested through it. Any work whose cost grows with the capture
//! runs as a background job.

mod app;
mod canvas;
mod context;
mod details;
mod export;
mod flame;
mod fonts;
mod frame_strip;
mod frames;
mod functions;
mod histogram;
mod hitches;
mod iterators;
mod jobs;
mod keys;
mod legend;
mod links;
mod panels;
mod picker;
mod search;
mod selection;
mod table;
mod tabs;
mod theme;
mod timeline;
mod units;
mod viewport;
mod widgets;
mod window;
mod workspace;

use std::path::PathBuf;

pub use app::App;
pub use window::run;

/// What the window does when it opens.
#[derive(Debug, Default)]
pub struct Startup {
    /// A capture to open, in any format that Orbit reads.
    pub file: Option<PathBuf>,
    /// The frame of it to open on, instead of its worst hitch.
    pub frame: Option<usize>,
    /// Draw the window to this PNG file once everything has loaded, then exit.
    pub screenshot: Option<PathBuf>,
    /// A service to connect to.
    pub place: Option<orbit_service::client::ServiceLocation>,
}

/// Why the window could not do its job.
#[derive(Debug, thiserror::Error)]
pub enum ViewerError {
    #[error(
        "there is no display for the viewer; use `orbit record` and `orbit report` here, or run \
         it under `xvfb-run -a` with --screenshot"
    )]
    NoDisplay,
    #[error(
        "cannot open a window: {0}; the viewer needs X11 or Wayland and a Vulkan driver (Debian's \
         mesa-vulkan-drivers has a software one)"
    )]
    Window(String),
    /// The file for a screenshot could not be read, or lacks the frame.
    #[error("{0}")]
    Open(String),
    #[error(transparent)]
    Screenshot(orbit_user::Error),
    #[error("the window was closed before the screenshot was taken")]
    ClosedEarly,
}
