//! Internal to Orbit, with no stable API: reads rings, perf events and /proc into a capture.

mod calls;
mod cgroup;
mod context;
mod display;
pub mod fuzzing;
mod hook_options;
mod hook_state;
pub mod hooks;
pub mod kernel;
mod memory;
pub mod opengl;
mod options;
mod pace;
mod perf;
mod polled_file;
mod rate_limit;
mod ring_decoder;
pub mod rings;
pub mod runtimes;
pub mod sampling;
pub mod scopes;
mod sensors;
mod session;
mod sightings;
mod stack_timers;
mod thinning;
mod vulkan;
mod worker;

use context::Context;
pub use context::{StartError, Target};
pub use options::{FlightOptions, Options, Unwind};
pub use session::Session;
use worker::{Stop, Worker, wake_patiently, wake_promptly};
