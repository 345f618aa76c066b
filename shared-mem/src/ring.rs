//! The game's side of the ring: making it, giving each thread a lane, and surviving `fork`.

use std::ffi::{c_int, c_void};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, OwnedFd};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU32, AtomicU64};
use std::{io, ptr};

use zerocopy::{Immutable, IntoBytes};

use crate::handover::Invitation;
use crate::lane::{LaneState, WriterLane};
use crate::layout::{Geometry, MAGIC, RingIdentity, RingKind, RingSetting, VERSION};
use crate::memory::{self, BlockedSignals, KeepErrno, READ_WRITE, RingMapping};
use crate::{clock, lease, thread_slot};

/// The newest ring of this library, at the head of a list of them all.
static NEWEST: AtomicPtr<Ring> = AtomicPtr::new(ptr::null_mut());

/// Where a library inside the game writes its records. It lives as long as the process.
pub struct Ring {
    pub(crate) mapping: RingMapping,
    ticks_are_cycles: bool,
    kind: RingKind,
    fd: AtomicI32,
    inode: AtomicU64,
    /// In memory that the kernel zeroes in a child, so that even a fork that runs no handlers cannot
    /// write to its parent's lanes.
    process: &'static ProcessState,
    lanes: &'static [LaneState],
    /// Its destructor frees a thread's lane.
    key: libc::pthread_key_t,
    invitation: Option<Invitation>,
    older: AtomicPtr<Ring>,
}

#[repr(C, align(128))]
struct ProcessState {
    owns_ring: AtomicBool,
    lanes_taken: AtomicU32,
    next_suspect: AtomicU32,
}

impl Ring {
    /// Makes a ring, and offers it to the recorder that launched this program, if one did.
    pub fn create(kind: RingKind) -> io::Result<&'static Self> {
        // Under a limit on address space, what we reserve would be taken from the game.
        if memory::soft_limit(libc::RLIMIT_AS as c_int).is_none()
            && let Ok(ring) = Self::with_geometry(kind, Geometry::roomy(kind))
        {
            return Ok(ring);
        }
        Self::with_geometry(kind, Geometry::modest())
    }

    /// As [`create`](Self::create), with a chosen size.
    pub fn with_geometry(kind: RingKind, geometry: Geometry) -> io::Result<&'static Self> {
        let _errno = KeepErrno::new();
        if !geometry.is_valid() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let ticks_are_cycles = clock::cycles_are_steady();
        let file = new_file(kind, geometry, ticks_are_cycles)?;
        // Lanes stay inaccessible until used, so that a game's `mlockall` does not fill them in.
        let mapping = RingMapping::new(file.as_fd(), geometry, libc::PROT_NONE)?;
        let (process, lanes) = private_state(geometry.lanes as usize)?;
        let mut key = 0;
        // SAFETY: `key` is valid for writing, and the destructor's library is pinned below.
        match unsafe { libc::pthread_key_create(&mut key, Some(thread_exits)) } {
            0 => pin_library(),
            error => return Err(io::Error::from_raw_os_error(error)),
        }
        let ring: &'static Self = Box::leak(Box::new(Self {
            mapping,
            ticks_are_cycles,
            kind,
            fd: AtomicI32::new(-1),
            inode: AtomicU64::new(0),
            process,
            lanes,
            key,
            invitation: Invitation::from_environment(),
            older: AtomicPtr::default(),
        }));
        ring.open(file, 1)?;
        let older = NEWEST.swap(ptr::from_ref(ring).cast_mut(), AcqRel);
        ring.older.store(older, Release);
        if older.is_null() {
            // SAFETY: the handler makes only system calls, and its library is pinned.
            unsafe { libc::pthread_atfork(None, None, Some(child_starts)) };
        }
        Ok(ring)
    }

    /// Puts a freshly mapped file into service.
    fn open(&self, file: OwnedFd, generation: u32) -> io::Result<()> {
        let control = self.mapping.control();
        control.generation.store(generation, Relaxed);
        if let Some(invitation) = &self.invitation {
            control.apply(&invitation.settings);
            control.lease.store(lease::OFFERED, Release);
        }
        memory::seal(file.as_fd())?;
        self.inode
            .store(memory::status(file.as_raw_fd())?.st_ino, Relaxed);
        self.process.owns_ring.store(true, Release);
        if self
            .invitation
            .as_ref()
            .is_some_and(|to| to.send(file.as_fd()).is_err())
        {
            let _ = control
                .lease
                .compare_exchange(lease::OFFERED, lease::HOPEFUL, AcqRel, Relaxed);
        }
        self.fd.store(file.into_raw_fd(), Relaxed);
        Ok(())
    }

    /// Gives a forked child a ring of its own, at the same addresses.
    fn renew(&self) {
        let generation = self.generation().wrapping_add(1).max(1);
        self.process.owns_ring.store(false, Relaxed);
        self.process.lanes_taken.store(0, Relaxed);
        self.lanes.iter().for_each(LaneState::forget);
        // SAFETY: the key is ours.
        unsafe { libc::pthread_setspecific(self.key, ptr::null()) };
        let fd = self.fd.load(Relaxed);
        // The game may have closed our descriptor, and have its own file under that number by now.
        if memory::status(fd).is_ok_and(|status| status.st_ino == self.inode.load(Relaxed)) {
            // SAFETY: the descriptor is ours, and is replaced below.
            unsafe { libc::close(fd) };
        }
        let renewed =
            new_file(self.kind, self.mapping.geometry, self.ticks_are_cycles).and_then(|file| {
                // SAFETY: a forked child has one thread.
                unsafe { self.mapping.replace(Some(file.as_fd())) }?;
                self.open(file, generation)
            });
        if renewed.is_err() {
            // SAFETY: as above.
            let _ = unsafe { self.mapping.replace(None) };
        }
    }

    /// The ring's memfd.
    pub fn fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the ring never closes it, except to replace it in a forked child.
        unsafe { BorrowedFd::borrow_raw(self.fd.load(Relaxed)) }
    }

    /// Whether a record written now would be read.
    #[inline(always)]
    pub fn is_listening(&self) -> bool {
        lease::is_held(&self.mapping.control().lease)
    }

    /// For `Orbit.h`, which makes the check of [`is_listening`](Self::is_listening) inline: the low
    /// 30 bits are zero unless somebody listens. Programs have that built in, so it cannot change.
    pub fn lease_word(&self) -> &AtomicU32 {
        &self.mapping.control().lease
    }

    /// A number that changes for each new reader, and in a forked child. When it does, a library
    /// must repeat whatever it writes only once, such as the name of the GPU.
    #[inline(always)]
    pub fn generation(&self) -> u32 {
        self.mapping.control().generation.load(Relaxed)
    }

    /// What the latest reader asked for.
    pub fn option(&self, setting: RingSetting) -> Option<u32> {
        self.mapping.control().settings[setting as usize]
            .load(Relaxed)
            .checked_sub(1)
    }

    /// See [`crate::raw`].
    pub fn shortcut(&self) -> crate::raw::Shortcut {
        let (control, lane_bytes) = (self.mapping.control(), self.mapping.geometry.lane_bytes);
        crate::raw::Shortcut {
            lease: control.lease.as_ptr(),
            news: control.news.as_ptr(),
            offset_mask: u64::from(lane_bytes - 1) * u64::from(self.ticks_are_cycles),
        }
    }

    /// Whether [`ticks`](Self::ticks) is [`cycle_count`](crate::cycle_count).
    pub fn ticks_are_cycles(&self) -> bool {
        self.ticks_are_cycles
    }

    /// The time by the cheapest clock that the reader can convert.
    #[inline(always)]
    pub fn ticks(&self) -> u64 {
        if self.ticks_are_cycles {
            clock::cycle_count()
        } else {
            clock::now_ns()
        }
    }

    /// Writes `body` and then `tail` as one record. False if nobody listens or it was dropped.
    #[inline]
    pub fn write(
        &self,
        kind: u16,
        body: &(impl IntoBytes + Immutable + ?Sized),
        tail: &[u8],
    ) -> bool {
        self.lane().is_some_and(|lane| lane.write(kind, body, tail))
    }

    /// As [`write`](Self::write), and may use the room that other records leave free.
    #[inline]
    pub fn write_reserved(
        &self,
        kind: u16,
        body: &(impl IntoBytes + Immutable + ?Sized),
        tail: &[u8],
    ) -> bool {
        self.lane()
            .is_some_and(|lane| lane.write_reserved(kind, body, tail))
    }

    /// As [`write`](Self::write), for the smallest records.
    #[inline(always)]
    pub fn write_words<const N: usize>(&self, kind: u16, tag: u32, words: [u64; N]) -> bool {
        self.lane()
            .is_some_and(|lane| lane.write_words(kind, tag, words))
    }

    /// The calling thread's lane, if anybody listens. Failing to get one counts as a dropped record.
    #[inline(always)]
    pub fn lane(&self) -> Option<WriterLane<'_>> {
        if !self.is_listening() {
            return None;
        }
        // SAFETY: the slot is null or points to a lane's state, which is never freed.
        let state = match unsafe { thread_slot::get().cast::<LaneState>().as_ref() } {
            Some(state) if state.belongs_to(self) => state,
            _ => self.find_lane()?,
        };
        Some(WriterLane::new(self, state))
    }

    #[cold]
    #[inline(never)]
    fn find_lane(&self) -> Option<&LaneState> {
        if !self.process.owns_ring.load(Acquire) {
            return None;
        }
        let _errno = KeepErrno::new();
        // A handler that took a second lane for this thread would put its records out of order.
        let _signals = BlockedSignals::new();
        let tid = thread_slot::thread_id();
        // SAFETY: the key is ours, and holds null or a lane's state.
        let known = unsafe {
            libc::pthread_getspecific(self.key)
                .cast::<LaneState>()
                .as_ref()
        };
        let Some(state) = known
            .filter(|state| state.owner() == tid)
            .or_else(|| self.claim(tid))
        else {
            self.mapping
                .control()
                .dropped_without_lane
                .fetch_add(1, Relaxed);
            return None;
        };
        thread_slot::set(ptr::from_ref(state).cast());
        // SAFETY: the key is ours.
        unsafe { libc::pthread_setspecific(self.key, ptr::from_ref(state).cast()) };
        Some(state)
    }

    fn claim(&self, tid: u32) -> Option<&LaneState> {
        if self.process.lanes_taken.load(Relaxed) as usize >= self.lanes.len() {
            self.free_one_orphan()?;
        }
        // A lane that its last thread left nearly full is the second choice.
        let lanes = || self.lanes.iter().enumerate();
        let (index, state) = lanes()
            .find(|(_, state)| state.try_claim(tid, self, true))
            .or_else(|| lanes().find(|(_, state)| state.try_claim(tid, self, false)))?;
        self.process.lanes_taken.fetch_add(1, Relaxed);
        if state.attach(self, index).is_err() {
            self.free(state, tid);
            return None;
        }
        self.mapping
            .control()
            .lanes_used
            .fetch_max(index as u32 + 1, Release);
        Some(state)
    }

    /// Frees the lanes of threads that have exited without doing so: those that wrote after their
    /// destructors had run, or that left without running them.
    fn free_one_orphan(&self) -> Option<()> {
        let suspect = self.process.next_suspect.fetch_add(1, Relaxed) as usize;
        let state = &self.lanes[suspect % self.lanes.len()];
        let tid = state.owner();
        // SAFETY: signal 0 only asks whether the thread exists.
        let asked = unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), tid, 0) };
        let gone = asked < 0 && io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH);
        gone.then(|| self.free(state, tid))
    }

    fn free(&self, state: &LaneState, tid: u32) {
        if state.release(tid) {
            self.process.lanes_taken.fetch_sub(1, Relaxed);
        }
    }
}

fn new_file(kind: RingKind, geometry: Geometry, ticks_are_cycles: bool) -> io::Result<OwnedFd> {
    let identity = RingIdentity {
        magic: MAGIC,
        version: VERSION,
        kind: kind as u32,
        lanes: geometry.lanes,
        lane_bytes: geometry.lane_bytes,
        ticks_are_cycles: ticks_are_cycles.into(),
        pid: std::process::id(),
    };
    memory::create_file(kind, &identity, geometry.file_bytes())
}

fn private_state(lanes: usize) -> io::Result<(&'static ProcessState, &'static [LaneState])> {
    let bytes = size_of::<ProcessState>() + lanes * size_of::<LaneState>();
    // SAFETY: no address is given.
    let start = unsafe { memory::map(ptr::null_mut(), bytes, READ_WRITE, None) }?;
    // SAFETY: the range is ours, and zero is the right state for a child.
    unsafe { libc::madvise(start.cast(), bytes, libc::MADV_WIPEONFORK) };
    let first_lane = start.wrapping_add(size_of::<ProcessState>());
    // SAFETY: the memory is aligned, never unmapped, and zero, which is valid for both types.
    Ok(unsafe {
        (
            &*start.cast(),
            std::slice::from_raw_parts(first_lane.cast(), lanes),
        )
    })
}

/// The Vulkan loader unloads a layer with the last instance, but our thread destructor and fork
/// handler stay registered.
fn pin_library() {
    // SAFETY: `Dl_info` is plain pointers, for which zero is valid.
    let mut library: libc::Dl_info = unsafe { std::mem::zeroed() };
    // SAFETY: `library` is valid for writing.
    if unsafe { libc::dladdr(pin_library as *const c_void, &mut library) } == 0 {
        return;
    }
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
    // SAFETY: the name came from the dynamic loader, and nothing new is loaded.
    if unsafe { libc::dlopen(library.dli_fname, flags) }.is_null() {
        // We are part of the executable. The game is not to find our error.
        // SAFETY: the call has no arguments.
        unsafe { libc::dlerror() };
    }
}

unsafe extern "C" fn thread_exits(state: *mut c_void) {
    let _errno = KeepErrno::new();
    let _signals = BlockedSignals::new();
    // SAFETY: the key holds only lanes' states, which are never freed.
    let state = unsafe { &*state.cast::<LaneState>() };
    let tid = thread_slot::thread_id();
    thread_slot::set(ptr::null());
    if let Some(ring) = state.ring().filter(|_| state.owner() == tid) {
        if ring.is_listening() {
            WriterLane::new(ring, state).end_thread();
        }
        ring.free(state, tid);
    }
}

unsafe extern "C" fn child_starts() {
    let _errno = KeepErrno::new();
    let _signals = BlockedSignals::new();
    thread_slot::set(ptr::null());
    let mut next = NEWEST.load(Acquire);
    // SAFETY: the list holds only leaked rings.
    while let Some(ring) = unsafe { next.as_ref() } {
        ring.renew();
        next = ring.older.load(Acquire);
    }
}
