//! The lease: the word of the ring that tells the game whether a recorder is reading.
//!
//! It is a robust futex: a reader stores the id of one of its threads there and tells the kernel,
//! which clears the id when that thread ends, however it ends. So a killed recorder turns the game's
//! writes off at once, and the game never needs a system call to find out.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::{io, ptr};

use crate::memory::RingMapping;

pub(crate) const OWNER_MASK: u32 = 0x3fff_ffff;
/// The game has sent the ring to the recorder that launched it, and writes records before that
/// recorder has begun to read.
pub(crate) const OFFERED: u32 = OWNER_MASK;
/// The game could not reach the recorder that launched it, which may yet find it through `/proc`.
/// It writes ahead until a lane is full.
pub(crate) const HOPEFUL: u32 = OWNER_MASK - 1;

#[inline(always)]
pub(crate) fn is_held(word: &AtomicU32) -> bool {
    word.load(Ordering::Relaxed) & OWNER_MASK != 0
}

pub(crate) fn has_reader(word: u32) -> bool {
    !matches!(word & OWNER_MASK, 0 | OFFERED | HOPEFUL)
}

pub(crate) enum LeaseRefusal {
    Taken,
    System(io::Error),
}

pub(crate) struct Lease {
    owner: u32,
    /// Whether the game was writing ahead for the recorder that launched it.
    pub was_expected: bool,
    keeper: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Lease {
    pub(crate) fn take(mapping: Arc<RingMapping>) -> Result<Self, LeaseRefusal> {
        let (report, reported) = mpsc::channel();
        let (end, ended) = mpsc::channel::<()>();
        let thread = std::thread::Builder::new()
            .name("orbit-lease".into())
            .stack_size(128 << 10)
            .spawn(move || {
                hold(&mapping.control().lease, |outcome| {
                    let taken = outcome.is_ok();
                    if report.send(outcome).is_ok() && taken {
                        let _ = ended.recv();
                    }
                });
            })
            .map_err(LeaseRefusal::System)?;
        let (owner, previous) = reported.recv().unwrap_or(Err(LeaseRefusal::Taken))?;
        let was_expected = matches!(previous, OFFERED | HOPEFUL);
        Ok(Self {
            owner,
            was_expected,
            keeper: Some((end, thread)),
        })
    }

    /// Puts the lease back, in case the game has written over it.
    pub(crate) fn renew(&self, word: &AtomicU32) {
        if word.load(Ordering::Relaxed) != self.owner {
            word.store(self.owner, Ordering::Relaxed);
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((end, thread)) = self.keeper.take() {
            drop(end);
            let _ = thread.join();
        }
    }
}

/// The kernel's `robust_list_head`. The list stays empty: the one word is named as "pending", so
/// the kernel follows no pointer that the game could have written.
#[repr(C)]
struct RobustList {
    next: *const RobustList,
    futex_offset: libc::c_long,
    pending: *const AtomicU32,
}

/// Runs `meanwhile` with this thread's id and the word's previous value, holding the word.
fn hold(word: &AtomicU32, meanwhile: impl FnOnce(Result<(u32, u32), LeaseRefusal>)) {
    let register = |list: *const RobustList| {
        // SAFETY: the list is null or outlives its registration, and this thread uses no robust mutex.
        unsafe { libc::syscall(libc::SYS_set_robust_list, list, size_of::<RobustList>()) }
    };
    let mut list = RobustList {
        next: ptr::null(),
        futex_offset: 0,
        pending: word,
    };
    list.next = &raw const list;
    // Where a sandbox refuses this, the lease still works, but outlives a killed reader.
    register(&raw const list);

    let owner = crate::thread_slot::thread_id();
    let taken = word.fetch_update(Ordering::AcqRel, Ordering::Acquire, |old| {
        (!has_reader(old)).then_some(owner)
    });
    meanwhile(
        taken
            .map(|previous| (owner, previous))
            .map_err(|_| LeaseRefusal::Taken),
    );
    if taken.is_ok() {
        word.store(0, Ordering::Release);
    }
    register(ptr::null());
}
