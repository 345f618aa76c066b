//! Internal to Orbit, with no stable API: installs the in-game libraries, and starts a program with them.

mod command;
mod game_id;
mod inheritance;
pub mod install;
mod opengl;
mod program;
mod wrappers;

pub use command::{DISABLE, ENABLE, HeldChild, Launch, detach};
pub use game_id::GameId;
pub use inheritance::Inheritance;
pub use program::{ExitReport, LaunchedProgram, SignalScope};
