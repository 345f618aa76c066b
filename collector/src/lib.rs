//! Internal to Orbit, with no stable API: reads rings, perf events and /proc into a capture.

mod calls;
mod context;
pub mod fuzzing;
mod hook_options;
mod hook_state;
pub mod hooks;
pub mod kernel;
mod memory;
pub mod opengl;
mod options;
mod perf;
mod ring_decoder;
pub mod rings;
pub mod runtimes;
pub mod sampling;
pub mod scopes;
mod session;
mod sightings;
mod vulkan;
mod worker;

use context::Context;
pub use context::{StartError, Target};
pub use options::{FlightOptions, Options, Unwind};
pub use session::Session;
use worker::{Stop, Worker, wake_promptly};
