//! The clock of every capture, and the cheaper one for hot paths.

/// `CLOCK_MONOTONIC` in nanoseconds.
#[inline]
pub fn now_ns() -> u64 {
    // SAFETY: `timespec` is plain integers, for which zero is valid.
    let mut time: libc::timespec = unsafe { std::mem::zeroed() };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The processor's time-stamp counter, or [`now_ns`] on processors that have none.
#[inline(always)]
pub fn cycle_count() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    now_ns()
}

/// Whether [`cycle_count`] runs at one rate and agrees between cores.
#[cfg(target_arch = "x86_64")]
pub(crate) fn cycles_are_steady() -> bool {
    const POWER_LEAF: u32 = 0x8000_0007;
    const INVARIANT_TSC: u32 = 1 << 8;
    let source = std::fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    match source.as_deref().map(<[u8]>::trim_ascii) {
        Ok(b"tsc") => true,
        // The kernel falls back to these when it has caught the counter misbehaving.
        Ok(b"hpet" | b"acpi_pm" | b"jiffies" | b"refined-jiffies") => false,
        // A virtual machine's own clock, or a container without /sys.
        _ => std::arch::x86_64::__cpuid(POWER_LEAF).edx & INVARIANT_TSC != 0,
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn cycles_are_steady() -> bool {
    false
}
