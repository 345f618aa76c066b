//! What the kernel's records say, the same on every kernel.

use orbit_capture::State;

/// A thread's name as the kernel keeps it: up to 16 bytes, padded with zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Comm(u128);

impl Comm {
    #[inline]
    pub(crate) fn new(text: &[u8]) -> Self {
        let bytes = text.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 16];
            padded[..text.len()].copy_from_slice(text);
            padded
        });
        // Old kernels leave the rest of an earlier, longer name after the terminator.
        const ONES: u128 = u128::from_le_bytes([1; 16]);
        let word = u128::from_le_bytes(bytes);
        let zeros = word.wrapping_sub(ONES) & !word & (ONES << 7);
        Self(word & (zeros ^ zeros.wrapping_sub(1)))
    }

    pub(crate) fn to_text(self) -> String {
        String::from_utf8_lossy(&self.0.to_le_bytes())
            .trim_end_matches('\0')
            .to_owned()
    }
}

/// A thread as a record names it: by its id in the initial PID namespace. 0 is the idle task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Task {
    pub id: u32,
    pub comm: Comm,
}

/// What ties the three events of a GPU job together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum JobKey {
    /// The job's "finished" fence. Both halves are cut to 32 bits, as `dma_fence` events cut them.
    Fence { context: u32, seqno: u32 },
    /// The address of that fence, which a later job may get too.
    Address(u64),
}

/// The queue that a job is on, as far as its event says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct JobQueue<'a> {
    pub name: Option<&'a [u8]>,
    /// The address of the name, which is all that Linux 5.10 records.
    pub name_address: Option<u64>,
    pub device: Option<&'a [u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KernelEvent<'a> {
    Switch {
        prev: Task,
        prev_state: State,
        next: Task,
    },
    /// The current task, or the interrupt on top of it, wakes a thread.
    Waking { task: Task },
    /// A wake-up is done. This may be recorded on the woken thread's core, far from its waker.
    Woken { task: Task },
    /// The current task's new thread is ready to run.
    Created { task: Task },
    /// A high-resolution timer's callback starts or ends.
    Timer { running: bool },
    /// The current task put a job in a software queue. `number` is the scheduler's own count.
    JobQueued {
        key: JobKey,
        queue: JobQueue<'a>,
        number: Option<u64>,
    },
    /// A job goes to the hardware's ring.
    JobRun { key: JobKey, queue: JobQueue<'a> },
    /// A fence signalled, which most often is not a job's.
    JobDone { key: JobKey },
    /// `precise_time` is the driver's own `CLOCK_MONOTONIC` time for it.
    Vblank {
        crtc: u32,
        sequence: u32,
        precise_time: Option<u64>,
    },
    /// A line written to `trace_marker`.
    Marker { text: &'a [u8] },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_ends_at_its_terminator() {
        assert_eq!(Comm::new(b"sh\0\x01\x80emd-udevd\0\0"), Comm::new(b"sh"));
        for name in ["", "a", "sixteen-letters!", "né"] {
            assert_eq!(Comm::new(name.as_bytes()).to_text(), name);
        }
        assert_eq!(
            Comm::new(b"longer than sixteen").to_text(),
            "longer than sixt"
        );
    }
}
