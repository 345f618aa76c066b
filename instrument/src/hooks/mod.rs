//! The in-game half of user-space hooks; [`orbit_shared_mem::hooks`] draws the whole.
//!
//! This code runs in the middle of any function of the game, `malloc` and signal handlers included,
//! so it never allocates, locks or panics. The common entry and return are recorded in assembly;
//! the handlers here do the rest, with every register saved.

mod gate;
mod stubs;

use std::cell::{Cell, UnsafeCell};
use std::mem::offset_of;
use std::ptr;

use orbit_shared_mem::Ring;
use orbit_shared_mem::hooks::{self as protocol, HookDirectory, Trampoline, tag};

use stubs::SavedRegisters;

struct SharedDirectory(UnsafeCell<HookDirectory>);

// SAFETY: it holds plain integers, which are only ever read and written whole through raw pointers.
unsafe impl Sync for SharedDirectory {}

static DIRECTORY: SharedDirectory = SharedDirectory(UnsafeCell::new(HookDirectory {
    entry: 0,
    stubs: 0,
    originals: 0,
    originals_fd: 0,
    is_heard: 0,
    gate: [0; _],
    arenas: [0; _],
}));

/// Holds a launched program until its hooks are in.
pub(crate) fn on_load() {
    gate::wait_at_start();
}

/// The collector calls this on a borrowed thread, which may be anywhere in the game's code.
#[unsafe(no_mangle)]
extern "C" fn orbit_hooks_prepare_v1() -> *mut HookDirectory {
    let Some(ring) = crate::ring().filter(|_| is_x86_feature_detected!("xsave")) else {
        return ptr::null_mut();
    };
    let directory = DIRECTORY.0.get();
    // SAFETY: only one tracer at a time can make this call, no other code uses these fields, and no
    // hook can be in place while `entry` is 0.
    unsafe {
        (*directory).is_heard = ring.is_listening().into();
        if (*directory).entry == 0 {
            let Some(fd) = keeping_errno(stubs::share_originals) else {
                return ptr::null_mut();
            };
            (*directory).originals_fd = fd as u64;
            (*directory).originals = stubs::originals();
            (*directory).stubs = stubs::first();
            (*directory).entry = stubs::entry(ring);
        }
    }
    directory
}

fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: libc returns the address of this thread's `errno`, which lasts as long as the thread.
    let errno = unsafe { Cell::from_mut(&mut *libc::__errno_location()) };
    let before = errno.get();
    let result = work();
    errno.set(before);
    result
}

/// Starts as zeros in each thread.
#[repr(C)]
struct HookThreadState {
    /// The ring's generation when this thread last wrote to it. The first write for a generation
    /// sets up a lane, which calls into libc.
    generation: Cell<u32>,
    activity: Cell<WriterActivity>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
enum WriterActivity {
    #[expect(dead_code, reason = "a new thread has it, as zeros")]
    InGame = 0,
    /// The thread is writing a record. A hooked function of libc that it calls now is called by us,
    /// and is not recorded. Any other hooked call comes from a signal handler of the game's, and
    /// is.
    Writing,
    /// The thread is in libc on our behalf. No hooked call is recorded, since libc may call the
    /// game's own allocator for us.
    InLibc,
}

impl HookThreadState {
    fn during<T>(&self, activity: WriterActivity, work: impl FnOnce() -> T) -> T {
        let before = self.activity.replace(activity);
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
        let result = work();
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
        self.activity.set(before);
        result
    }

    /// Runs `write` if someone listens.
    fn record(&self, write: impl FnOnce(&Ring) -> bool) {
        let Some(ring) = crate::ring().filter(|ring| ring.is_listening()) else {
            return;
        };
        let generation = ring.generation();
        let activity = if self.generation.get() == generation {
            WriterActivity::Writing
        } else {
            WriterActivity::InLibc
        };
        if self.during(activity, || write(ring)) {
            self.generation.set(generation);
        }
    }
}

/// # Safety
/// `link` must be the stack address of the return address into a [`Trampoline`].
unsafe extern "C" fn on_entry(saved: &SavedRegisters, link: *mut u64) {
    // SAFETY: trampolines are never unmapped. The collector may change a tag at any moment.
    let tag = unsafe {
        let trampoline = *link as usize - Trampoline::RETURN_OFFSET;
        ((trampoline + offset_of!(Trampoline, tag)) as *const u32).read_volatile()
    };
    let thread = stubs::thread_state();
    let slot = link.wrapping_add(1);
    match (thread.activity.get(), tag) {
        (WriterActivity::InLibc, _) | (WriterActivity::Writing, tag::IN_LIBC..) => {}
        // SAFETY: at a function's first instruction, the stack's top is its return address.
        (_, tag::FIRST_FUNCTION..) => thread.record(|ring| unsafe { enter(ring, tag, slot) }),
        (_, tag::LANDING_RCX | tag::LANDING_R8) => thread.record(|ring| {
            let to = if tag == tag::LANDING_R8 {
                saved.r8
            } else {
                saved.rcx
            };
            ring.write_words(protocol::LANDING, 0, [ring.ticks(), slot as u64, to])
        }),
        (_, tag::LOADER) => {
            thread.during(WriterActivity::InLibc, || gate::wait(protocol::GATE_LOADED))
        }
        _ => {}
    }
}

/// # Safety
/// `slot` must hold the return address of the function that is being entered.
unsafe fn enter(ring: &Ring, tag: u32, slot: *mut u64) -> bool {
    // SAFETY: the caller's promise.
    let caller = unsafe { *slot };
    let (kind, stub) = if stubs::contains(caller) {
        (protocol::TAIL_ENTER, caller)
    } else if let Some(stub) = stubs::returning_to(caller) {
        (protocol::ENTER, stub)
    } else {
        return ring.write_words(protocol::UNTIMED, tag, []);
    };
    let written = ring.write_words(kind, tag, [ring.ticks(), slot as u64, caller]);
    if written {
        // SAFETY: the stub ends by jumping to `caller`, with every register as it found it.
        unsafe { *slot = stub };
    }
    written
}

extern "C" fn on_return(_: &SavedRegisters, slot: *mut u64) {
    stubs::thread_state()
        .record(|ring| ring.write_words(protocol::RETURN, 0, [ring.ticks(), slot as u64]));
}
