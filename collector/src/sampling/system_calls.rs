//! The names of the system calls in which a thread is likely to wait or to spend time.

/// The numbers that 32-bit x86 code uses. Those with `_time64` take times of 64 bits.
const I386: &str = "0 restart_syscall 3 read 4 write 5 open 6 close 7 waitpid 11 execve 29 pause \
    45 brk 54 ioctl 55 fcntl 91 munmap 102 socketcall 114 wait4 118 fsync 120 clone 125 mprotect \
    142 select 143 flock 144 msync 145 readv 146 writev 148 fdatasync 162 nanosleep 168 poll \
    177 rt_sigtimedwait 179 rt_sigsuspend 180 pread64 181 pwrite64 190 vfork 192 mmap 194 ftruncate \
    219 madvise 220 getdents64 221 fcntl 225 readahead 240 futex 256 epoll_wait 267 clock_nanosleep \
    284 waitid 295 openat 300 newfstatat 301 unlinkat 308 pselect6 309 ppoll 314 sync_file_range \
    319 epoll_pwait 324 fallocate 333 preadv 334 pwritev 344 syncfs 353 renameat2 362 connect \
    364 accept4 369 sendto 370 sendmsg 371 recvfrom 372 recvmsg 383 statx 407 clock_nanosleep_time64 \
    413 pselect6_time64 414 ppoll_time64 421 rt_sigtimedwait_time64 422 futex_time64 435 clone3";

/// A system call, by the number that the calling code used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct SystemCall {
    pub number: u64,
    pub is_32_bit: bool,
}

impl SystemCall {
    pub(super) fn native(number: libc::c_long) -> Self {
        Self {
            number: number as u64,
            is_32_bit: false,
        }
    }

    /// Such as `futex`.
    pub(super) fn name(self) -> Option<&'static str> {
        if self.is_32_bit {
            let mut words = I386.split(' ');
            words.find(|word| word.parse() == Ok(self.number))?;
            return words.next();
        }
        macro_rules! named {
            ($($call:ident)*) => { &[$((libc::$call as u64, stringify!($call))),*] };
        }
        const EVERYWHERE: &[(u64, &str)] = named!(
            SYS_read SYS_write SYS_readv SYS_writev SYS_pread64 SYS_pwrite64 SYS_preadv SYS_pwritev
            SYS_preadv2 SYS_pwritev2 SYS_openat SYS_openat2 SYS_close SYS_fsync SYS_fdatasync
            SYS_syncfs SYS_sync_file_range SYS_readahead SYS_ftruncate SYS_fallocate SYS_renameat2
            SYS_unlinkat SYS_msync SYS_flock SYS_fcntl SYS_ioctl SYS_statx SYS_newfstatat
            SYS_getdents64 SYS_splice SYS_io_getevents SYS_io_uring_enter SYS_accept SYS_accept4
            SYS_connect SYS_recvfrom SYS_recvmsg SYS_recvmmsg SYS_sendto SYS_sendmsg SYS_ppoll
            SYS_pselect6 SYS_epoll_pwait SYS_epoll_pwait2 SYS_futex SYS_futex_waitv SYS_semop
            SYS_semtimedop SYS_nanosleep SYS_clock_nanosleep SYS_sched_yield SYS_wait4 SYS_waitid
            SYS_rt_sigsuspend SYS_rt_sigtimedwait SYS_restart_syscall SYS_mmap SYS_munmap
            SYS_mprotect SYS_madvise SYS_brk SYS_clone SYS_clone3 SYS_execve SYS_mremap SYS_mlock
            SYS_sync SYS_faccessat SYS_mkdirat SYS_truncate SYS_copy_file_range SYS_sendmmsg
            SYS_msgrcv SYS_msgsnd SYS_mq_timedreceive SYS_mq_timedsend SYS_getrandom
        );
        #[cfg(target_arch = "x86_64")]
        const HERE: &[(u64, &str)] = named!(
            SYS_open SYS_poll SYS_select SYS_epoll_wait SYS_pause SYS_vfork SYS_fork SYS_creat
            SYS_stat SYS_lstat SYS_access SYS_rename SYS_renameat SYS_unlink SYS_mkdir SYS_sendfile
            SYS_fadvise64
        );
        #[cfg(not(target_arch = "x86_64"))]
        const HERE: &[(u64, &str)] = &[];
        let (_, constant) = (EVERYWHERE.iter().chain(HERE)).find(|it| it.0 == self.number)?;
        constant.strip_prefix("SYS_")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_read_by_the_table_of_its_caller() {
        let i386 = |number| {
            SystemCall {
                number,
                is_32_bit: true,
            }
            .name()
        };
        assert_eq!(SystemCall::native(libc::SYS_futex).name(), Some("futex"));
        assert_eq!(
            [i386(240), i386(3), i386(202)],
            [Some("futex"), Some("read"), None]
        );
    }
}
