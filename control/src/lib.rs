//! Internal to Orbit, with no stable API: what a user does: install, launch, attach, open.

pub mod annotate;
mod dirs;
pub mod doctor;
mod document;
mod error;
mod files;
pub mod install;
mod launch;
mod library;
mod link;
mod machine;
pub mod presets;
pub mod processes;
mod program;
mod recording;
pub mod remote;
pub mod service;
mod settings;
pub mod symbols;
mod user;
mod wrappers;

pub use dirs::Dirs;
pub use document::Document;
pub use error::{Error, Result};
pub use files::write_file;
pub use launch::Launch;
pub use library::{Recent, capture_name};
pub use machine::{About, Machine};
pub use orbit_collector::{FlightOptions, Options, Unwind, hooks};
pub use orbit_formats::export;
pub use program::Program;
pub use recording::{End, Outcome, Recording, Request, Status, Subject};
pub use settings::Settings;
pub use user::is_root;
