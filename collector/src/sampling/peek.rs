//! Reads the stack of a blocked thread through `/proc`, without stopping it and without root.

use std::fs::File;
use std::io::Read;

use orbit_capture::{Time, TrackKind};
use orbit_shared_mem::now_ns;
use orbit_unwind::Registers;

use super::batch::{Batch, HOST, RawStack, What};
use super::kernel_entry::KernelEntry;

/// Perf's numbers for the stack pointer and the program counter, the only registers to be had.
const SP_AND_PC: u64 = if cfg!(target_arch = "aarch64") {
    0b11 << 31
} else {
    0b11 << 7
};

const PAGE: usize = 4096;
const PAGES: usize = 16;

pub(super) struct Peek {
    pid: u32,
    tid: u32,
    pub ended: Time,
    place: Place,
    stack: Vec<u8>,
    is_cut: bool,
}

#[derive(Debug, PartialEq, Eq)]
struct Place {
    system_call: Option<u64>,
    sp: u64,
    pc: u64,
}

#[derive(Default)]
pub(super) struct Peeker {
    /// The process that may not be looked at, such as under Yama when we did not launch it.
    forbidden: rustc_hash::FxHashSet<u32>,
}

impl Peeker {
    pub(super) fn forget(&mut self, pid: u32) {
        self.forbidden.remove(&pid);
    }

    pub(super) fn peek(&mut self, pid: u32, tid: u32) -> Option<Peek> {
        if self.forbidden.contains(&pid) {
            return None;
        }
        let mut line = [0; 256];
        let read = File::open(format!("/proc/{pid}/task/{tid}/syscall"))
            .and_then(|mut file| file.read(&mut line));
        if (read.as_ref()).is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
        {
            self.forbidden.insert(pid);
        }
        let place = Place::parse(str::from_utf8(&line[..read.ok()?]).ok()?)?;
        // A 32-bit program can only be unwound by the frame pointer, which is not given.
        if place.sp.max(place.pc) <= u32::MAX.into() {
            return None;
        }
        let (stack, is_cut) = read_stack(tid, place.sp);
        Some(Peek {
            pid,
            tid,
            ended: now_ns(),
            place,
            stack,
            is_cut,
        })
    }
}

/// The memory from `sp` up to the first page that is not readable, and whether there is more.
pub(super) fn read_stack(tid: u32, sp: u64) -> (Vec<u8>, bool) {
    let wanted = PAGES * PAGE - sp as usize % PAGE;
    let stack = read_memory(tid, sp, wanted);
    let is_cut = stack.len() == wanted;
    (stack, is_cut)
}

pub(super) fn read_memory(tid: u32, address: u64, wanted: usize) -> Vec<u8> {
    let mut bytes = Vec::<u8>::with_capacity(wanted);
    let span = |iov_base| libc::iovec {
        iov_base,
        iov_len: wanted,
    };
    let (ours, theirs) = (span(bytes.as_mut_ptr().cast()), span(address as *mut _));
    // SAFETY: the kernel writes at most `wanted` bytes, to the vector's spare capacity.
    let read = unsafe { libc::process_vm_readv(tid as i32, &ours, 1, &theirs, 1, 0) };
    let read = usize::try_from(read).unwrap_or(0);
    // SAFETY: the kernel has filled that many bytes.
    unsafe { bytes.set_len(read) };
    bytes
}

impl Place {
    /// The line is `running`, or a number, six arguments if it is not -1, and the two registers.
    fn parse(line: &str) -> Option<Self> {
        let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        let mut words = line.split_whitespace();
        let (pc, sp) = (hex(words.next_back()?)?, hex(words.next_back()?)?);
        let system_call = words.next()?.parse().ok();
        (sp != 0).then_some(Self {
            system_call,
            sp,
            pc,
        })
    }
}

impl Peek {
    pub(super) fn add_to(self, batch: &mut Batch) {
        let Place { sp, pc, .. } = self.place;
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
        batch.push(self.pid, self.tid, What::Stack(Box::new(stack)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_the_line_is_read() {
        let place = |system_call| {
            let (sp, pc) = (0x7ffc10, 0x7f20);
            Some(Place {
                system_call,
                sp,
                pc,
            })
        };
        let in_futex = "202 0x1 0x80 0x0 0x0 0x0 0xffffffff 0x7ffc10 0x7f20\n";
        assert_eq!(Place::parse(in_futex), place(Some(202)));
        assert_eq!(Place::parse("-1 0x7ffc10 0x7f20\n"), place(None));
        assert_eq!(Place::parse("-1 0x0 0x0\n"), None);
        assert_eq!(Place::parse("running\n"), None);
    }
}
