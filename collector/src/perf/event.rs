//! What to ask the kernel for.

use perf_event_open_sys::bindings::{self as sys, perf_event_attr};

/// Every general register and the program counter. Windows unwind tables may name any of them.
#[cfg(target_arch = "x86_64")]
pub(crate) const UNWIND_REGISTERS: u64 = 0xff_01ff;
#[cfg(not(target_arch = "x86_64"))]
pub(crate) const UNWIND_REGISTERS: u64 = (1 << 33) - 1;

/// Whose events to record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PerfTarget {
    /// A process that has not called `exec` yet, from that call on, with all that it starts.
    Held(u32),
    /// Every thread of a process and of its descendants, present and future.
    Running(u32),
    System,
}

/// Events that share one ring on each CPU. A flood in one buffer costs the others nothing.
#[derive(Clone, Debug)]
pub(crate) struct PerfBuffer {
    /// The size wanted on each CPU. It is rounded up to a power of two, and halved until it fits.
    pub bytes: usize,
    pub events: Vec<PerfEvent>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum PerfEventKind {
    /// Makes no samples, and carries `mappings`, `tasks` or `switches`.
    Dummy,
    /// Counts nanoseconds on a core.
    CpuClock,
    PageFaults,
    /// The faults that waited for a disk. Each sample has the faulting address.
    MajorPageFaults,
    /// By its id in tracefs.
    Tracepoint(u64),
}

#[derive(Clone, Debug)]
pub(crate) struct PerfEvent {
    pub kind: PerfEventKind,
    /// One sample is taken for this many counts.
    pub period: u64,
    /// The user registers in each sample, as a mask of perf's register numbers.
    pub registers: u64,
    /// How much of the user stack each sample copies.
    pub stack_bytes: u32,
    pub kernel_chain: bool,
    /// Whether the kernel walks the user stack by its frame pointers.
    pub user_chain: bool,
    /// Whether the event also fires in kernel code, which takes privilege.
    pub in_kernel: bool,
    /// A tracepoint filter, in the syntax of tracefs.
    pub filter: Option<String>,
    /// Reports new executable mappings.
    pub mappings: bool,
    /// Reports forks, exits and names.
    pub tasks: bool,
    /// Reports context switches.
    pub switches: bool,
}

impl PerfEvent {
    /// Samples each occurrence, with neither registers nor stacks.
    pub(crate) fn new(kind: PerfEventKind) -> Self {
        Self {
            period: 1,
            registers: 0,
            stack_bytes: 0,
            kernel_chain: false,
            user_chain: false,
            in_kernel: matches!(kind, PerfEventKind::Tracepoint(_)),
            filter: None,
            mappings: false,
            tasks: false,
            switches: false,
            kind,
        }
    }

    pub(super) fn has_address(&self) -> bool {
        self.kind == PerfEventKind::MajorPageFaults
    }

    pub(super) fn has_payload(&self) -> bool {
        matches!(self.kind, PerfEventKind::Tracepoint(_))
    }

    /// The event starts disabled.
    pub(super) fn attributes(&self) -> perf_event_attr {
        let mut raw = perf_event_attr::default();
        raw.size = size_of::<perf_event_attr>() as u32;
        let software = |config: u32| (sys::PERF_TYPE_SOFTWARE, u64::from(config));
        (raw.type_, raw.config) = match &self.kind {
            PerfEventKind::Dummy => software(sys::PERF_COUNT_SW_DUMMY),
            PerfEventKind::CpuClock => software(sys::PERF_COUNT_SW_CPU_CLOCK),
            PerfEventKind::PageFaults => software(sys::PERF_COUNT_SW_PAGE_FAULTS),
            PerfEventKind::MajorPageFaults => software(sys::PERF_COUNT_SW_PAGE_FAULTS_MAJ),
            PerfEventKind::Tracepoint(id) => (sys::PERF_TYPE_TRACEPOINT, *id),
        };

        // Every record has these three fields, so its time is at a known offset, and rings can be
        // merged without parsing.
        let mut fields = sys::PERF_SAMPLE_IDENTIFIER | sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME;
        raw.sample_period = self.period;
        if self.has_address() {
            fields |= sys::PERF_SAMPLE_ADDR;
        }
        if self.kernel_chain || self.user_chain {
            fields |= sys::PERF_SAMPLE_CALLCHAIN;
            raw.set_exclude_callchain_kernel((!self.kernel_chain).into());
            raw.set_exclude_callchain_user((!self.user_chain).into());
        }
        if self.has_payload() {
            fields |= sys::PERF_SAMPLE_RAW;
        }
        if self.registers != 0 {
            fields |= sys::PERF_SAMPLE_REGS_USER;
            raw.sample_regs_user = self.registers;
        }
        if self.stack_bytes != 0 {
            fields |= sys::PERF_SAMPLE_STACK_USER;
            raw.sample_stack_user = self.stack_bytes;
        }
        raw.sample_type = fields.into();

        raw.set_disabled(1);
        raw.set_sample_id_all(1);
        raw.set_use_clockid(1);
        raw.clockid = libc::CLOCK_MONOTONIC;
        raw.set_exclude_hv(1);
        raw.set_exclude_kernel((!self.in_kernel).into());
        raw.set_mmap(self.mappings.into());
        raw.set_mmap2(self.mappings.into());
        raw.set_task(self.tasks.into());
        raw.set_comm(self.tasks.into());
        raw.set_comm_exec(self.tasks.into());
        raw.set_context_switch(self.switches.into());
        raw
    }
}

impl PerfBuffer {
    /// The smallest ring that holds two of this buffer's largest records.
    pub(super) fn least_bytes(&self) -> usize {
        let stack = self.events.iter().map(|event| event.stack_bytes).max();
        let record = (stack.unwrap_or(0) as usize + 4096).min(usize::from(u16::MAX));
        (2 * record)
            .next_power_of_two()
            .max(rustix::param::page_size())
    }
}
