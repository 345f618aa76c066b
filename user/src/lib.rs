//! Internal to Orbit, with no stable API: the user for whom Orbit acts: their rights, their folders, and safe writing.

mod account;
mod dirs;
mod error;
pub mod output;

pub use account::{User, as_caller, is_root};
pub use dirs::Dirs;
pub use error::{Error, Result, cause, spawn};
