//! One pointer per thread, null in a new thread, that is quick and safe to use in a signal handler.
//!
//! Rust's `thread_local!` is neither in a library loaded with `dlopen`: it calls `__tls_get_addr`,
//! which allocates on a thread's first use. A TLS descriptor lets glibc place the slot in the static
//! block that it keeps spare for the purpose, and unlike the initial-exec model it still loads when
//! that block is used up.

pub(crate) use slot::{get, set};

pub(crate) fn thread_id() -> u32 {
    // SAFETY: the call has no arguments. The wrapper would need glibc 2.30.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

#[cfg(target_arch = "x86_64")]
mod slot {
    use std::arch::{asm, global_asm};

    global_asm!(
        ".pushsection .tbss.orbit_lane, \"awT\", @nobits",
        ".balign 8",
        ".globl orbit_lane_of_thread",
        ".hidden orbit_lane_of_thread",
        ".type orbit_lane_of_thread, @object",
        ".size orbit_lane_of_thread, 8",
        "orbit_lane_of_thread:",
        ".zero 8",
        ".popsection",
    );

    #[inline(always)]
    fn location() -> *mut *const () {
        let location;
        // SAFETY: this is the ABI's sequence for a TLS descriptor. It promises to change only rax,
        // but before glibc 2.40 the allocating variant also changed vector registers.
        unsafe {
            asm!(
                "leaq orbit_lane_of_thread@tlsdesc(%rip), %rax",
                "call *orbit_lane_of_thread@tlscall(%rax)",
                "addq %fs:0, %rax",
                out("rax") location,
                out("xmm0") _, out("xmm1") _, out("xmm2") _, out("xmm3") _,
                out("xmm4") _, out("xmm5") _, out("xmm6") _, out("xmm7") _,
                out("xmm8") _, out("xmm9") _, out("xmm10") _, out("xmm11") _,
                out("xmm12") _, out("xmm13") _, out("xmm14") _, out("xmm15") _,
                options(att_syntax),
            );
        }
        location
    }

    #[inline(always)]
    pub(crate) fn get() -> *const () {
        // SAFETY: the slot is this thread's own.
        unsafe { location().read() }
    }

    pub(crate) fn set(value: *const ()) {
        // SAFETY: the slot is this thread's own.
        unsafe { location().write(value) }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod slot {
    use std::cell::Cell;

    thread_local!(static SLOT: Cell<*const ()> = const { Cell::new(std::ptr::null()) });

    #[inline]
    pub(crate) fn get() -> *const () {
        SLOT.get()
    }

    pub(crate) fn set(value: *const ()) {
        SLOT.set(value);
    }
}
