//! What is known of a thread at one moment.

use orbit_symbols::Access;
use orbit_symbols::hotspot::HotSpot;

use crate::{Arch, Registers, StopReason};

/// A copy of part of a stack.
#[derive(Clone, Copy, Debug)]
pub struct StackBytes<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
}

/// Reads code that is in no file.
pub trait CodeReader {
    /// Fills as much of `buffer` as it can, and returns how much that was.
    fn read_code(&self, address: u64, buffer: &mut [u8]) -> usize;
}

impl CodeReader for Access {
    fn read_code(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.read_memory(address, buffer)
    }
}

#[derive(Clone, Copy)]
pub struct StackSample<'a> {
    pub registers: &'a Registers,
    pub stack: &'a [StackBytes<'a>],
    /// The stack goes on after the copy.
    pub stack_is_cut: bool,
    /// The return addresses that the kernel found by following frame pointers, innermost first. They carry the walk
    /// past the end of the copy, for as long as the unwind tables confirm that each function keeps a frame pointer.
    pub chain: &'a [u64],
    pub code: Option<&'a dyn CodeReader>,
    /// Describes the frames of Java code, if the process is a JVM.
    pub jvm: Option<&'a HotSpot>,
}

impl<'a> StackSample<'a> {
    /// A sample of nothing but registers and stack bytes.
    pub fn new(registers: &'a Registers, stack: &'a [StackBytes<'a>]) -> Self {
        Self {
            registers,
            stack,
            stack_is_cut: true,
            chain: &[],
            code: None,
            jvm: None,
        }
    }

    /// The pointer-sized value at `address`.
    #[inline]
    pub(crate) fn word(&self, address: u64) -> Result<u64, StopReason> {
        let value = match self.registers.arch() {
            Arch::X86 => self.bytes(address).map(u32::from_le_bytes).map(u64::from),
            _ => self.bytes(address).map(u64::from_le_bytes),
        };
        value.ok_or_else(|| self.missing(address))
    }

    #[inline]
    pub(crate) fn bytes<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        for part in self.stack {
            if let Some(rest) = part.bytes.get(address.wrapping_sub(part.start) as usize..)
                && let Some(bytes) = rest.first_chunk()
            {
                return Some(*bytes);
            }
        }
        None
    }

    #[cold]
    fn missing(&self, address: u64) -> StopReason {
        /// The usual limit of a thread's stack.
        const NEAR: u64 = 8 << 20;
        let is_near = |start: u64| address.wrapping_sub(start) < NEAR;
        let follows_copy =
            self.stack.iter().any(|part| is_near(part.start)) || is_near(self.registers.sp());
        if self.stack_is_cut && follows_copy {
            StopReason::PastStackCopy(address)
        } else {
            StopReason::OutsideStackCopy(address)
        }
    }

    /// Whether both addresses lie in one copied part, and so on one stack.
    pub(crate) fn on_one_stack(&self, a: u64, b: u64) -> bool {
        let holds = |part: &StackBytes<'_>, address: u64| {
            address.wrapping_sub(part.start) <= part.bytes.len() as u64
        };
        self.stack
            .iter()
            .any(|part| holds(part, a) && holds(part, b))
    }
}
