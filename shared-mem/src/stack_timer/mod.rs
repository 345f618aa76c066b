//! Samples of a thread's stack that the game takes of itself, for when perf events cannot: where they
//! are refused, and for the time that an ordinary user's threads spend in system calls.
//!
//! The collector asks for a timer on the CPU clock of a thread. Since Linux 5.10 on x86, the kernel
//! handles such a timer only when that thread is about to return to user code. Its signal therefore
//! never interrupts a system call: no wait ends early, and no read or write is cut short. The handler
//! copies the registers and the stack into one of the slots that follow the ring's lanes.

#[cfg(any(target_arch = "x86_64", target_arch = "x86"))]
mod handler;
mod reader;
#[cfg(any(target_arch = "x86_64", target_arch = "x86"))]
mod server;

pub use self::reader::StackTimerReader;
#[cfg(any(target_arch = "x86_64", target_arch = "x86"))]
pub use self::server::serve;
pub use crate::timer_area::{SIGNAL, StackTimerState, TimerSampleHeader};

/// On other processors, a timer's signal could interrupt a system call.
#[cfg(not(any(target_arch = "x86_64", target_arch = "x86")))]
pub fn serve(_: &'static crate::Ring) {}
