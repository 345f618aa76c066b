//! Frames from any source, and their statistics.

mod budget;
mod display;
mod excerpt;
mod live;
mod named;
mod refresh;
mod stats;
#[cfg(test)]
mod tests;
mod track;
mod tracks;
mod windows;

pub use self::budget::over_budget;
pub use self::display::{DisplayStats, DisplayTimes, FrameDisplay, why_no_display_times};
pub use self::excerpt::excerpt;
pub use self::live::{CallStartCopier, RecentFrames};
pub use self::named::{is_called, named_track};
pub use self::refresh::Refresh;
pub(crate) use self::refresh::share_on_grid;
pub use self::stats::FrameStats;
pub use self::track::{DEFAULT_BUDGET, Frame, FrameTrack};
pub use self::tracks::{ChosenTrack, NoSuchTrack, choose_track, frame_tracks};
