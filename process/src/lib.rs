//! Internal to Orbit, with no stable API: what `/proc` says of processes, threads and the machine.
//!
//! Any read can race with an exit, so most answers are an `Option` or an empty list. Names and
//! paths are chosen by the game and may hold any bytes; where they are returned as text, invalid
//! UTF-8 is replaced.
//!
//! A program's `main` may leave through `pthread_exit` while its other threads play on. The kernel
//! then shows the process as a zombie with no mappings, files, root or command line, and gives
//! those only through a thread that still runs. This crate always asks such a thread, which is the
//! reason never to spell out a path under `/proc/PID` anywhere else.

#![forbid(unsafe_code)]

mod files;
pub mod machine;
mod names;
mod pinned;
mod process;
mod thread;
mod tree;

pub use files::{own_descriptor_path, parse_stat};
pub use pinned::PinnedProcessDir;
pub use process::{ProcessDir, ProcessIdentity};
pub use procfs_core::ProcessCGroup;
pub use procfs_core::process::{MountInfo, Stat, Status};
pub use thread::{BlockedAt, RunCounters, ThreadDir, ThreadPoller};
pub use tree::{ProcessTree, other_processes};
