//! Internal to Orbit, with no stable API: the Vulkan implicit layer.
//!
//! - `loader`, `instance` and `device` join the loader's chain; `commands` lists the hooks.
//! - `recording` writes timestamps for labels and render passes into the game's command buffers.
//! - `queue` resets those queries before each submit, copies them out after it, and publishes them.
//! - `calls` times the CPU side: presents, waits, compiles and allocations.
//!
//! A hook calls the next layer exactly once, and does its own work inside [`device::Device::guard`].
//! Its arguments are as valid as Vulkan requires of the game; that is the safety condition of
//! every hook, and what each `SAFETY` comment relies on.

// The library's file name is part of its manifest.
#![allow(non_snake_case)]

#[macro_use]
mod ffi;

mod calls;
mod commands;
mod device;
mod instance;
mod loader;
mod process;
mod queue;
mod recording;
mod surfaces;
mod table;
