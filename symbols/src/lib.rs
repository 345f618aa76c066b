//! From an address to its module, function, inline chain and line.
//!
//! An address in a module is always its *file address*: the virtual address it was linked at, as `objdump` shows it.
//! Files are read, never mapped, so one that shrinks under us gives an error instead of `SIGBUS`.

#![forbid(unsafe_code)]

mod access;
mod bytes;
mod debuginfod;
mod dwarf;
mod elf;
mod error;
pub mod frames;
mod functions;
mod hunt;
mod image;
pub mod jit;
mod mapped;
mod names;
mod path_mapping;
mod pe;
pub mod peer;
mod plt;
mod search;
mod symbols;

pub use access::Access;
pub use debuginfod::Artifact;
pub use error::Error;
pub use functions::{Function, FunctionKind, Functions};
pub use image::{Arch, BuildId, Image};
pub use mapped::MapEntry;
pub use names::{best_matches, demangle, nearest, without_parameters};
pub use path_mapping::PathMapping;
pub use search::{Attempt, Recorded, Search};
pub use symbols::{Quality, Report, Resolved, SourceFrame, Symbols};
