//! The kinds of event. Each is declared once, and everything else follows from that: how it is
//! stored and copied, its table, and how Perfetto and the viewer show it.
//!
//! To add one, describe it with `event!` in the file of its subject, and list it in `kinds.rs`.

mod calls;
mod columns;
mod display;
mod field;
mod kernel;
mod kinds;
mod layout;
mod machine;
mod pipelines;
mod registry;
mod runtimes;
mod samples;
mod values;
mod vulkan;

pub use calls::*;
pub use columns::{Cell, ColumnInfo, Unit, Value};
pub use display::*;
pub(crate) use field::TranslateIds;
pub use kernel::*;
pub use kinds::{DynEvent, Event, EventKind, TrackDeclaration, TrackKind};
pub(crate) use layout::RowLayout;
pub use layout::Timing;
pub use machine::*;
pub use pipelines::*;
pub use registry::{Drawing, LossScope, TrackOwner};
pub use runtimes::*;
pub use samples::*;
pub use values::*;
pub use vulkan::*;

pub(crate) use columns::TrackIdentity;
