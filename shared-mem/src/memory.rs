//! The memfd and its mappings. Nothing here allocates, so a forked child may use it.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::{io, ptr};

use zerocopy::IntoBytes;

use crate::layout::{ControlPage, Geometry, LaneHeader, RingIdentity, RingKind};
use crate::timer_area::StackTimerArea;

pub(crate) const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;
pub(crate) const SIZE_SEALS: c_int = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW;

pub(crate) fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

/// Takes ownership of what a system call returned.
///
/// # Safety
/// `result` is negative, or a descriptor that nothing else owns.
pub(crate) unsafe fn owned(result: c_int) -> io::Result<OwnedFd> {
    // SAFETY: the caller's promise.
    check(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}

pub(crate) fn status(fd: RawFd) -> io::Result<libc::stat64> {
    // SAFETY: `stat64` is plain integers, for which zero is valid.
    let mut status = unsafe { std::mem::zeroed() };
    // SAFETY: `status` is valid for writing.
    check(unsafe { libc::fstat64(fd, &mut status) })?;
    Ok(status)
}

pub(crate) fn soft_limit(resource: c_int) -> Option<u64> {
    let mut limit = libc::rlimit64 {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limit` is valid for writing.
    check(unsafe { libc::getrlimit64(resource as _, &mut limit) }).ok()?;
    (limit.rlim_cur != u64::MAX).then_some(limit.rlim_cur)
}

/// Makes the ring's file, which can never change size.
pub(crate) fn create_file(
    kind: RingKind,
    identity: &RingIdentity,
    bytes: usize,
) -> io::Result<OwnedFd> {
    // Growing a file past this limit raises SIGXFSZ, which would kill the game.
    if soft_limit(libc::RLIMIT_FSIZE as c_int).is_some_and(|limit| limit < bytes as u64) {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
    // SAFETY: the name is a C string, and the descriptor is new.
    let mut file = unsafe { owned(libc::memfd_create(kind.file_name().as_ptr(), flags)) }?;
    if file.as_raw_fd() <= libc::STDERR_FILENO {
        // The game was started with a standard stream closed, and must not print into the ring.
        // SAFETY: the descriptor is new.
        file = unsafe { owned(libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, 3)) }?;
    }
    let (fd, identity) = (file.as_raw_fd(), identity.as_bytes());
    // SAFETY: `fd` is ours.
    check(unsafe { libc::ftruncate64(fd, bytes as i64) })?;
    // SAFETY: `identity` is valid for its length.
    check(unsafe { libc::pwrite64(fd, identity.as_ptr().cast(), identity.len(), 0) } as c_int)?;
    Ok(file)
}

/// A reader accepts only a sealed file, so this is what makes a new ring visible.
pub(crate) fn seal(file: BorrowedFd<'_>) -> io::Result<()> {
    let seals = SIZE_SEALS | libc::F_SEAL_SEAL;
    // SAFETY: the call touches no memory.
    check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, seals) }).map(drop)
}

/// # Safety
/// `at` is null, or the start of `bytes` that the caller owns and that may be replaced.
pub(crate) unsafe fn map(
    at: *mut u8,
    bytes: usize,
    protection: c_int,
    file: Option<BorrowedFd<'_>>,
) -> io::Result<*mut u8> {
    let private = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    let (sharing, fd) = file.map_or((private, -1), |file| (libc::MAP_SHARED, file.as_raw_fd()));
    let flags = sharing | libc::MAP_NORESERVE | if at.is_null() { 0 } else { libc::MAP_FIXED };
    // SAFETY: the kernel picks free addresses, or the caller gave these up.
    let start = unsafe { libc::mmap(at.cast(), bytes, protection, flags, fd, 0) };
    if start == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // A core dump would fill in every untouched page.
    // SAFETY: the range was just mapped, and the advice leaves its contents alone.
    unsafe { libc::madvise(start, bytes, libc::MADV_DONTDUMP) };
    Ok(start.cast())
}

/// A whole ring in this address space.
pub(crate) struct RingMapping {
    start: *mut u8,
    pub geometry: Geometry,
}

// SAFETY: the mapping hands out only atomics and raw pointers.
unsafe impl Send for RingMapping {}
// SAFETY: as above.
unsafe impl Sync for RingMapping {}

impl RingMapping {
    /// Maps a file of at least `geometry.file_bytes()`, with this protection for the records.
    pub(crate) fn new(
        file: BorrowedFd<'_>,
        geometry: Geometry,
        records: c_int,
    ) -> io::Result<Self> {
        // SAFETY: no address is given.
        let start = unsafe { map(ptr::null_mut(), geometry.file_bytes(), records, Some(file)) }?;
        let mapping = Self { start, geometry };
        mapping.unprotect(0, geometry.records_offset(0))?;
        Ok(mapping)
    }

    /// Puts another file, or else private zeros, at the same addresses, with every lane protected.
    ///
    /// # Safety
    /// No other thread is using the mapping.
    pub(crate) unsafe fn replace(&self, file: Option<BorrowedFd<'_>>) -> io::Result<()> {
        // SAFETY: the range is ours, and the caller says that it is idle.
        unsafe {
            map(
                self.start,
                self.geometry.file_bytes(),
                libc::PROT_NONE,
                file,
            )
        }?;
        self.unprotect(0, self.geometry.records_offset(0))
    }

    pub(crate) fn unprotect_lane(&self, lane: usize) -> io::Result<()> {
        self.unprotect(
            self.geometry.records_offset(lane),
            self.geometry.lane_bytes as usize,
        )
    }

    /// Makes the area accessible, and returns it.
    pub(crate) fn stack_timer_area(&self) -> io::Result<&StackTimerArea> {
        let offset = self.geometry.stack_timer_offset();
        self.unprotect(offset, self.geometry.file_bytes() - offset)?;
        // SAFETY: the area lies in the mapping, aligned, and any bytes are valid for it.
        Ok(unsafe { &*self.start.wrapping_add(offset).cast() })
    }

    /// Frees the pages of every lane, in each process that maps them. They then read as zeros.
    pub(crate) fn discard_records(&self) {
        let bytes = self.geometry.file_bytes() - self.geometry.records_offset(0);
        // SAFETY: the range lies in our mapping, and nothing holds a reference into it.
        unsafe { libc::madvise(self.records(0).cast(), bytes, libc::MADV_REMOVE) };
    }

    fn unprotect(&self, offset: usize, bytes: usize) -> io::Result<()> {
        let start = self.start.wrapping_add(offset).cast();
        // SAFETY: the range lies in our mapping, and only gains rights.
        check(unsafe { libc::mprotect(start, bytes, READ_WRITE) }).map(drop)
    }

    #[inline(always)]
    pub(crate) fn control(&self) -> &ControlPage {
        // SAFETY: the mapping starts with it, and any bytes are valid atomics.
        unsafe { &*self.start.cast() }
    }

    pub(crate) fn header(&self, lane: usize) -> &LaneHeader {
        assert!(lane < self.geometry.lanes as usize);
        // SAFETY: the header lies in the mapping, aligned, and any bytes are valid for it.
        unsafe {
            &*self
                .start
                .wrapping_add(Geometry::header_offset(lane))
                .cast()
        }
    }

    pub(crate) fn records(&self, lane: usize) -> *mut u8 {
        assert!(lane < self.geometry.lanes as usize);
        self.start.wrapping_add(self.geometry.records_offset(lane))
    }
}

impl Drop for RingMapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and every reference into it borrows `self`.
        unsafe { libc::munmap(self.start.cast(), self.geometry.file_bytes()) };
    }
}

/// Restores `errno` when dropped, so that the game never sees ours.
pub(crate) struct KeepErrno(c_int);

impl KeepErrno {
    pub(crate) fn new() -> Self {
        // SAFETY: libc gives each thread a valid location.
        Self(unsafe { *libc::__errno_location() })
    }
}

impl Drop for KeepErrno {
    fn drop(&mut self) {
        // SAFETY: libc gives each thread a valid location.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

/// Holds back the thread's asynchronous signals until dropped.
pub(crate) struct BlockedSignals(libc::sigset_t);

impl BlockedSignals {
    pub(crate) fn new() -> Self {
        // SAFETY: a signal set is plain integers, and each call is given valid ones.
        unsafe {
            let [mut blocked, mut before]: [libc::sigset_t; 2] = std::mem::zeroed();
            libc::sigfillset(&mut blocked);
            // Blocking these turns a breakpoint or a sandbox's trap into the death of the process.
            for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGTRAP, libc::SIGSYS] {
                libc::sigdelset(&mut blocked, fault);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
            Self(before)
        }
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: the set is valid.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}
