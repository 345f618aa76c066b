//! What the system calls in which a thread can wait are for.
//!
//! This is the one place that recognises system calls by name.

/// Why a thread was in the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KernelReason {
    /// It asked for time to pass.
    Sleep,
    /// It offered its core to other threads.
    Yield,
    /// It waited for another thread or process: on a futex, for a signal or a child, and the like.
    Synchronize,
    /// It waited for any of several descriptors, or for a timeout.
    Poll,
    /// It read or wrote a descriptor, which may be a file, a pipe, a socket or an eventfd.
    Transfer,
    /// It did something that only files allow, such as `fsync` or `open`.
    File,
    /// It called a device's driver.
    Device,
    PageFault,
    Other,
}

const SYSTEM_CALLS: [(KernelReason, &str); 7] = [
    (KernelReason::Sleep, "nanosleep clock_nanosleep"),
    (KernelReason::Yield, "sched_yield"),
    (
        KernelReason::Synchronize,
        "futex futex_wait futex_waitv semop semtimedop flock fcntl wait4 waitid waitpid vfork pause \
         rt_sigsuspend rt_sigtimedwait msgrcv msgsnd mq_timedreceive mq_timedsend",
    ),
    (
        KernelReason::Poll,
        "poll ppoll select pselect6 epoll_wait epoll_pwait epoll_pwait2",
    ),
    (
        KernelReason::Transfer,
        "read readv write writev recv recvfrom recvmsg recvmmsg send sendto sendmsg sendmmsg \
         accept accept4 connect splice sendfile sendfile64 socketcall",
    ),
    (
        KernelReason::File,
        "pread64 preadv preadv2 pwrite64 pwritev pwritev2 fsync fdatasync sync syncfs msync \
         sync_file_range readahead open openat openat2 creat close stat lstat newstat newlstat \
         newfstat newfstatat statx access faccessat getdents64 rename renameat renameat2 unlink \
         unlinkat mkdir mkdirat truncate ftruncate fallocate copy_file_range io_getevents \
         io_uring_enter fadvise64",
    ),
    (KernelReason::Device, "ioctl"),
];

impl KernelReason {
    /// `frame` is the name of a stack's frame in the kernel, such as `sys_futex` or `[page fault]`.
    pub(crate) fn of_frame(frame: &str) -> Self {
        if frame == "[page fault]" {
            return Self::PageFault;
        }
        // 32-bit programs have two versions of each call that takes a time.
        let name = frame.trim_start_matches("sys_");
        let name = name.trim_end_matches("_time32").trim_end_matches("_time64");
        let lists_it = |(_, names): &&(Self, &str)| names.split(' ').any(|it| it == name);
        SYSTEM_CALLS
            .iter()
            .find(lists_it)
            .map_or(Self::Other, |it| it.0)
    }
}

#[cfg(test)]
mod tests {
    use super::KernelReason::{self, *};

    #[test]
    fn a_call_is_known_by_its_whole_name() {
        let frames = [
            "sys_read",
            "sys_readlink",
            "sys_futex_time32",
            "[page fault]",
            "[kernel]",
        ];
        let expected = [Transfer, Other, Synchronize, PageFault, Other];
        assert_eq!(frames.map(KernelReason::of_frame), expected);
    }
}
