//! Where the time went: function reports, call trees and flame graphs of a selection.

mod appearances;
mod cost;
mod flame;
mod label;
mod paths;
mod profile;
#[cfg(test)]
mod tests;
mod tree;
mod waits;

pub use appearances::appearances;
pub use cost::{Cost, Measure};
pub use flame::Flame;
pub use label::{StackLabel, failure_advice, failure_name};
pub use profile::{FunctionCost, Profile, StackCost};
pub use tree::{CallTree, CallTreeNode, NodeId};
pub use waits::{is_wait, system_call, wait_stack, waker_stack};
