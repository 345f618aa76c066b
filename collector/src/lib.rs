//! Internal to Orbit, with no stable API: reads rings, perf events and /proc into a capture.

mod calls;
mod hooks;
mod kernel;
mod memory;
mod perf;
mod rings;
mod sampling;
mod scopes;
mod vulkan;
