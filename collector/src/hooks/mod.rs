//! Times every call of the functions that the user picks.

mod options;

pub use options::{Hook, Method, Options};
