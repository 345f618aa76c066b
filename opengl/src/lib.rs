//! Internal to Orbit, with no stable API: the preloaded library that records OpenGL.
//!
//! Each module uses only those that are listed after it.
//!
//! - `exports` has the symbols that the dynamic loader sees: `dlsym`, and a few of GLX and EGL.
//! - `table` lists every function that is intercepted, with what to do about it.
//! - `imports` intercepts the functions that a module links directly.
//! - `swap` turns a swap into a present.
//! - `contexts` knows each thread's current context.
//! - `timestamps` times a context's work on the GPU, with the functions that `driver` finds.
//! - `calls` times a call on the CPU.
//! - `surfaces` learns which window is behind each surface.
//! - `windows` knows the windows that the game draws to.
//! - `stubs` makes the function pointers that the game gets in place of the driver's.
//! - `loader` and `process` are helpers.
//!
//! The library has no constructor, and in a program that uses no OpenGL nothing runs but the first
//! lines of `dlsym`. A hook calls the real function exactly once, and does its own work inside
//! [`process::contain`]. Its arguments are as valid as the real function requires of the game; that
//! is what each `SAFETY` comment relies on. `docs/internals/opengl.md` has the design.

// The library's file name is the one that users see among the game's modules.
#![allow(non_snake_case)]

mod calls;
mod contexts;
mod driver;
mod exports;
mod imports;
mod loader;
mod process;
mod stubs;
mod surfaces;
mod swap;
mod table;
mod timestamps;
mod windows;
