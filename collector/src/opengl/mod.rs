//! Gets OpenGL's frames, calls and GPU spans out of a game.
//!
//! `start` brings the library into a program, or hooks one that runs without it. `decoder` reads the
//! library's records, with the help of `calls` and `spans`.

mod calls;
mod decoder;
mod spans;
mod start;
#[cfg(test)]
mod tests;

pub(crate) use decoder::decoder;
pub(crate) use start::why_not_preloaded;
pub use start::{DISABLE, prepare_attach, prepare_launch};

/// The name under which notices appear.
const SOURCE: &str = "opengl";
