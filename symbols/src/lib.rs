//! From an address to its module, function, inline chain and line.
//!
//! An address in a module is always its *file address*: the virtual address it was linked at, as `objdump` shows it.
//! Files are read, never mapped, so one that shrinks under us gives an error instead of `SIGBUS`.

#![forbid(unsafe_code)]

mod access;
mod build_id;
mod bytes;
mod clues;
mod debuginfod;
mod dwarf;
mod elf;
mod error;
mod export;
pub mod frames;
mod functions;
pub mod hotspot;
mod image;
pub mod jit;
mod locator;
mod map_entry;
mod mapped;
mod names;
mod object_file;
mod path_mapping;
mod pe;
pub mod peer;
mod plt;
mod report;
mod resolved_frame;
mod runtime_work;
mod search;
mod short_name;
mod spelling;
mod symbols;
mod unwind_row;
mod wanted;

pub use access::Access;
pub use build_id::BuildId;
pub use clues::Clues;
pub use error::{PRECOMPILED_DOTNET, SymbolError};
pub use export::ExportedFile;
pub use functions::{FunctionKind, FunctionSymbol, Functions};
pub use image::Image;
pub use map_entry::MapEntry;
pub use names::{best_matches, demangle, nearest, without_parameters};
pub use object_file::{Arch, ObjectFile};
pub use path_mapping::PathMapping;
pub use report::{Attempt, Quality, SymbolReport};
pub use resolved_frame::ResolvedFrame;
pub use runtime_work::RuntimeWork;
pub use search::Search;
pub use short_name::{is_unnamed, short_name};
pub use spelling::{FunctionSpelling, fits_pattern};
pub use symbols::{Resolved, Symbols};
pub use wanted::{Artifact, Recorded};
