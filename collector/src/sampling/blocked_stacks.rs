//! Reads the stack of a blocked thread through `/proc`, without stopping it and without root.

use orbit_capture::{Level, SharedWriter, Time, TrackKind};
use orbit_process::{BlockedAt, ThreadDir};
use orbit_shared_mem::now_ns;
use orbit_unwind::Registers;

use super::SOURCE;
use super::batch::{HOST, ItemKind, RawStack, UnwindBatch};
use super::game_memory::read_stack;
use super::kernel_entry::KernelEntry;

/// Perf's numbers for the stack pointer and the program counter, the only registers to be had.
const SP_AND_PC: u64 = if cfg!(target_arch = "aarch64") {
    0b11 << 31
} else {
    0b11 << 7
};

/// The stack of a thread that was blocked when it was read.
pub(super) struct BlockedStack {
    pid: u32,
    tid: u32,
    /// When the copy had been made. It is valid only if the thread did not run until then.
    pub ended: Time,
    place: BlockedAt,
    stack: Vec<u8>,
    is_cut: bool,
}

pub(super) struct BlockedStackReader {
    writer: SharedWriter,
    /// The processes that we may not read, as under Yama when we did not launch them.
    forbidden: rustc_hash::FxHashSet<u32>,
}

impl BlockedStackReader {
    pub(super) fn new(writer: SharedWriter) -> Self {
        Self {
            writer,
            forbidden: Default::default(),
        }
    }

    pub(super) fn forget(&mut self, pid: u32) {
        self.forbidden.remove(&pid);
    }

    pub(super) fn read(&mut self, pid: u32, tid: u32) -> Option<BlockedStack> {
        if self.forbidden.contains(&pid) {
            return None;
        }
        let thread = ThreadDir { pid, tid };
        let read = thread.blocked_at();
        // A thread that is exiting is refused too, which says nothing of the others.
        if (read.as_ref()).is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
            && thread.has_memory()
        {
            self.forbidden.insert(pid);
            let message = "some waits have no stacks, as reading them takes the right to trace the \
                           game; let `orbit record` start it, or collect as root (--sudo)";
            self.writer.lock().notice(Level::Info, SOURCE, message);
        }
        let place = read.ok()??;
        // A 32-bit program can only be unwound by the frame pointer, which is not given.
        if place.sp.max(place.pc) <= u32::MAX.into() {
            return None;
        }
        let (stack, is_cut) = read_stack(tid, place.sp);
        Some(BlockedStack {
            pid,
            tid,
            ended: now_ns(),
            place,
            stack,
            is_cut,
        })
    }
}

impl BlockedStack {
    pub(super) fn add_to(self, batch: &mut UnwindBatch) {
        let BlockedAt { sp, pc, .. } = self.place;
        let stack = RawStack {
            track: TrackKind::WaitStacks,
            time: self.ended,
            weight: 0,
            detail: None,
            registers: Registers::from_perf(HOST, SP_AND_PC, &[sp, pc]),
            bytes: batch.keep(&self.stack),
            is_cut: self.is_cut,
            chain: None,
            kernel: Some(KernelEntry::Number(self.place.system_call)),
        };
        batch.push(self.pid, self.tid, ItemKind::Stack(Box::new(stack)));
    }
}
