//! Internal to Orbit, with no stable API: the user's captures, presets and settings, as files to open and save.

pub mod automatic;
mod document;
pub mod kinds;
pub mod library;
mod path_list;
pub mod presets;
mod settings;
pub mod summaries;

pub use document::Document;
pub use settings::{GameSettings, Settings};
