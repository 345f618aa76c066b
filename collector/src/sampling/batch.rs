//! What the batcher and the watcher hand to the unwinder.

use std::ops::Range;

use orbit_capture::{Time, TrackKind};
use orbit_symbols::{Arch, MapEntry};
use orbit_unwind::{Registers, WindowsCall};

use super::kernel_entry::KernelEntry;
use crate::perf::{PerfSample, UNWIND_REGISTERS};

/// Items in time order, with the bytes of their stacks.
#[derive(Default)]
pub(super) struct UnwindBatch {
    pub items: Vec<BatchItem>,
    pub bytes: Vec<u8>,
    /// The items before this have been searched for calls from Windows code.
    pub searched_for_wine: usize,
    /// The time that the items reach.
    pub until: Time,
}

pub(super) struct BatchItem {
    pub pid: u32,
    pub tid: u32,
    pub what: ItemKind,
}

/// What happened to the thread of an item.
pub(super) enum ItemKind {
    Stack(Box<RawStack>),
    Born {
        parent_pid: u32,
        parent_tid: u32,
    },
    WindowsStack(Box<WindowsStackCopy>),
    Exit,
    Exec(String),
    Named(String),
    Mapped(MapEntry),
    /// The records of a running process begin here, so `/proc` must tell the rest.
    Attached,
    /// Records of threads or mappings were lost, so `/proc` must be read again.
    ChangesLost,
}

/// A stack that has not been unwound.
pub(super) struct RawStack {
    pub track: TrackKind,
    pub time: Time,
    pub weight: u64,
    pub detail: Option<u64>,
    pub registers: Registers,
    /// In [`UnwindBatch::bytes`].
    pub bytes: Range<usize>,
    pub is_cut: bool,
    /// The return addresses that the kernel found by frame pointers. `None` if it did not look.
    pub chain: Option<Vec<u64>>,
    pub kernel: Option<KernelEntry>,
}

/// A copy of the Windows stack of a thread under Wine, read from the game shortly after a sample.
pub(super) struct WindowsStackCopy {
    pub time: Time,
    /// The thread's last call into Unix code, from which it may have returned.
    pub latest: WindowsCall,
    /// Whether `latest` was still the thread's last call when the copy had been made. If not, the
    /// thread ran meanwhile, and the copy may be part old and part new.
    pub stood_still: bool,
    /// The call that the thread's last sample was in. Its callers stay on the stack until they
    /// return, so the copy may still show them.
    pub sampled: WindowsCall,
    pub start: u64,
    /// In [`UnwindBatch::bytes`].
    pub bytes: Range<usize>,
}

impl UnwindBatch {
    pub(super) fn keep(&mut self, stack: &[u8]) -> Range<usize> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(stack);
        start..self.bytes.len()
    }

    pub(super) fn push(&mut self, pid: u32, tid: u32, what: ItemKind) {
        self.items.push(BatchItem { pid, tid, what });
    }

    /// Puts the items of `other` before the one at `index`.
    pub(super) fn insert(&mut self, index: usize, mut other: Self) {
        let offset = self.keep(&other.bytes).start;
        for item in &mut other.items {
            let bytes = match &mut item.what {
                ItemKind::Stack(stack) => &mut stack.bytes,
                ItemKind::WindowsStack(copy) => &mut copy.bytes,
                _ => continue,
            };
            *bytes = bytes.start + offset..bytes.end + offset;
        }
        self.items.splice(index..index, other.items);
    }
}

impl RawStack {
    /// `bytes` is where its stack will be. `None` for a thread that is exiting, and has no user half
    /// any more.
    pub(super) fn of_sample(
        track: TrackKind,
        time: Time,
        sample: &PerfSample<'_>,
        bytes: Range<usize>,
    ) -> Option<Self> {
        let values: Vec<_> = sample.registers().collect();
        if values.is_empty() {
            return None;
        }
        let arch = if sample.is_32_bit { Arch::X86 } else { HOST };
        Some(Self {
            track,
            time,
            weight: match track {
                TrackKind::Samples | TrackKind::PageFaults => sample.period,
                _ => 0,
            },
            detail: None,
            registers: Registers::from_perf(arch, UNWIND_REGISTERS, &values),
            bytes,
            is_cut: sample.stack_is_cut,
            chain: Some(sample.user_chain().skip(1).collect()),
            kernel: KernelEntry::of_chain(sample.kernel_chain()),
        })
    }
}

pub(super) const HOST: Arch = if cfg!(target_arch = "aarch64") {
    Arch::Arm64
} else {
    Arch::X86_64
};
