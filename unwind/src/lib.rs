//! From registers, stack bytes and mappings to a call stack, or to the reason that it stops short.
//!
//! Each frame is left by the first of these that applies: the module's unwind tables, the kernel's signal frame, a
//! reading of the function's remaining instructions, and the frame pointer. A wrong stack is worse than a short one, so
//! what the last two find is checked, and a walk that cannot go on says why.
//!
//! The tables are evaluated here rather than by framehop, which turns a failed lookup into a silent frame-pointer step
//! and cannot follow signal frames or realigned stacks.

#![forbid(unsafe_code)]

mod decode;
mod end;
mod expression;
mod frame;
mod idioms;
mod java;
mod maps;
mod registers;
mod rule;
mod sample;
mod site;
pub mod snapshot;
mod untabled;
mod walk;
mod wine;

pub use end::{StopReason, UnwindEnd, UnwindStatus};
pub use frame::StackFrame;
pub use maps::{CodeKind, CodeMapping};
pub use orbit_symbols::{Arch, MapEntry};
pub use registers::Registers;
pub use sample::{CodeReader, StackBytes, StackSample};
pub use walk::{AddressSpace, UnwindMode};
pub use wine::WindowsCall;
