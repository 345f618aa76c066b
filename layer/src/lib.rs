//! Internal to Orbit, with no stable API: the Vulkan implicit layer.
//!
//! Each module uses only those that are listed after it.
//!
//! - `hooks` has every function that the loader or the game calls.
//! - `registry` finds the layer's state for a device from any of its handles.
//! - `queue` resets a command buffer's queries before each submit, copies their results out after it,
//!   and publishes them.
//! - `recording` writes timestamps for labels and render passes into the game's command buffers.
//! - `timer` times a call on the CPU: a present, a wait, a compile or an allocation.
//! - `device` holds what the layer knows of a device.
//! - `display` learns when a swapchain's presents reach the screen.
//! - `instance` and `surfaces` hold what the layer knows of those objects.
//! - `loader`, `process`, `handle_map` and `ffi` are helpers.
//!
//! A hook calls the next layer exactly once, and does its own work inside [`device::Device::guard`].
//! Its arguments are as valid as Vulkan requires of the game; that is the safety condition of
//! every hook, and what each `SAFETY` comment relies on.

// The library's file name is part of its manifest.
#![allow(non_snake_case)]

#[macro_use]
mod ffi;

mod device;
mod display;
mod handle_map;
mod hooks;
mod instance;
mod loader;
mod process;
mod queue;
mod recording;
mod registry;
mod surfaces;
mod timer;
