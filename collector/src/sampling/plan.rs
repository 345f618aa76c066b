//! Which events to open, given the options, the user's rights and the room for buffers.

use orbit_capture::{Level, TrackKind};
use orbit_process::machine;
use orbit_tracepoints::TracepointField;

use super::SOURCE;
use crate::kernel::Tracefs;
use crate::perf::{
    self, PerfBuffer, PerfError, PerfEvent, PerfEventKind, PerfSession, PerfTarget, RingSizes,
    Shortfall, UNWIND_REGISTERS,
};
use crate::{Context, Target, Unwind};

/// The indices of the perf buffers. Records of new mappings and threads (`CHANGES`) have a buffer
/// to themselves, since losing one of them would spoil the unwinding of many samples.
pub(super) const SAMPLES: usize = 0;
pub(super) const CHANGES: usize = 1;
pub(super) const WAITS: usize = 2;

/// The index of the event that takes the CPU samples.
pub(super) const CPU_CLOCK: usize = 0;

const HIGHEST_FREQUENCY: u32 = 50_000;
/// The most that fits a record. The kernel copies no further than the stack's end.
const LARGEST_STACK: u32 = 65_528;
/// A frame-pointer walk needs the top of the stack only for prologues, leaves and signal frames.
const FRAME_POINTER_STACK: u32 = 4096;
/// If locked memory is short, the default size of the stack copy shrinks, but not below this.
const SMALL_STACK: u32 = 8192;
/// A ring must last while the reader waits for a core behind the game's threads, which can take
/// several of their time slices. With 20 threads competing for each core, a ring of 16 still lost
/// samples and one of 21 did not.
const LEAST_SAMPLES_A_RING: usize = 21;
/// One page fault in this many is sampled. A fault takes a microsecond or more, so a core gives at
/// most some 4,000 samples a second. The period is fixed: if the kernel adjusted it, each sample
/// would state the next period and not the one that it stands for.
const FAULTS_A_SAMPLE: u64 = 251;
/// For a small ring, from which the faults of a loading screen would crowd out the CPU samples.
const FAULTS_A_SAMPLE_IN_SMALL_RING: u64 = 1009;
/// Samples of page faults copy less, because they share the ring of the CPU samples.
const LARGEST_FAULT_STACK: u32 = 32_768;

/// Which events the sampler opens, and with what settings.
#[derive(Clone)]
pub(super) struct SamplingPlan {
    pub period_ns: u64,
    pub stack_bytes: u32,
    /// For each event of the session, the kind of track that its samples go to.
    pub tracks: Vec<Option<TrackKind>>,
    pub tracepoints: Option<WaitTracepoints>,
    pub in_kernel: bool,
    page_faults: bool,
    faults_a_sample: u64,
    ring_sizes: RingSizes,
    frame_pointers: bool,
}

/// The scheduler's tracepoints that give the stacks of waits and wake-ups, which take root.
#[derive(Clone, Copy)]
pub(super) struct WaitTracepoints {
    switch: u64,
    waking: u64,
    /// The thread that is running, in any tracepoint.
    pub current: TracepointField,
    pub woken: TracepointField,
}

impl WaitTracepoints {
    /// `None` if they cannot be read. The `kernel` module gives the notice for that.
    fn find() -> Option<Self> {
        let tracefs = Tracefs::open().ok()?;
        let switch = tracefs.format("sched", "sched_switch").ok()?;
        let waking = tracefs.format("sched", "sched_waking").ok()?;
        Some(Self {
            switch: switch.id.into(),
            waking: waking.id.into(),
            current: waking.field("common_pid").ok()?,
            woken: waking.field("pid").ok()?,
        })
    }
}

pub(super) fn may_sample_kernel() -> bool {
    let event = PerfEvent {
        in_kernel: true,
        ..PerfEvent::new(PerfEventKind::CpuClock)
    };
    perf::check(&event).is_ok()
}

impl SamplingPlan {
    /// Opens the session. If the kernel refuses, this tries again with shorter stack copies, then
    /// without the tracepoints, then without page faults, and tells the user what is
    /// missing.
    pub(super) fn open(context: &Context) -> Result<(PerfSession, Self), PerfError> {
        let target = match context.target {
            Target::Held(pid) => PerfTarget::Held(pid),
            Target::Running(pid) => PerfTarget::Running(pid),
        };
        let mut plan = Self::wished(context);
        let wished_stack = plan.stack_bytes;
        let may_shrink = context.options.stack_size.is_none();
        if may_shrink {
            plan.fit_stacks_to(plan.ring_sizes.samples);
        }
        let session = loop {
            let opened = PerfSession::open(target, &plan.buffers());
            let lacks_files = |session: &PerfSession| {
                (session.shortfalls().iter()).any(|it| matches!(it, Shortfall::OutOfFiles(_)))
            };
            match opened {
                // The user's other programs have taken some of the memory.
                Ok(session) if may_shrink && plan.fit_stacks_to(session.ring_bytes(SAMPLES)) => {}
                Err(PerfError::LockedMemory) if may_shrink && plan.fit_stacks_to(0) => {}
                Ok(session) if !lacks_files(&session) => break session,
                Err(PerfError::Gone(pid)) => return Err(PerfError::Gone(pid)),
                Err(_) if plan.tracepoints.is_some() => plan.tracepoints = None,
                _ if plan.tracepoints.is_some() || plan.page_faults => {
                    (plan.tracepoints, plan.page_faults) = (None, false);
                }
                opened => break opened?,
            }
        };
        plan.announce(context, &session, wished_stack);
        Ok((session, plan))
    }

    fn wished(context: &Context) -> Self {
        let options = &context.options;
        let warn = |message: String| context.notice(Level::Warning, SOURCE, &message);
        if options.frequency > HIGHEST_FREQUENCY {
            warn(format!(
                "sampling at {HIGHEST_FREQUENCY} Hz, which is the highest frequency"
            ));
        }
        if options.stack_size > Some(u16::MAX as u32 + 1) {
            warn(format!(
                "copying {LARGEST_STACK} bytes of stack, the most that the kernel allows"
            ));
        }
        let frame_pointers = options.unwind == Unwind::FramePointers;
        let usual_stack = if frame_pointers {
            FRAME_POINTER_STACK
        } else {
            LARGEST_STACK
        };
        let in_kernel = may_sample_kernel();
        let wait_stacks = options.wait_stacks && options.thread_states;
        Self {
            period_ns: 1_000_000_000 / u64::from(options.frequency.min(HIGHEST_FREQUENCY)),
            stack_bytes: options
                .stack_size
                .unwrap_or(usual_stack)
                .clamp(8, LARGEST_STACK)
                & !7,
            tracks: Vec::new(),
            tracepoints: (wait_stacks && in_kernel)
                .then(WaitTracepoints::find)
                .flatten(),
            in_kernel,
            page_faults: options.page_faults,
            faults_a_sample: FAULTS_A_SAMPLE,
            ring_sizes: RingSizes::for_this_user(),
            frame_pointers,
        }
    }

    /// Copies less of each stack if a ring of this size would hold too few, and says if it does.
    fn fit_stacks_to(&mut self, ring_bytes: usize) -> bool {
        let room = ring_bytes / LEAST_SAMPLES_A_RING;
        let fitting = room.clamp(SMALL_STACK as usize, LARGEST_STACK as usize) as u32 & !7;
        let shrinks = fitting < self.stack_bytes;
        if shrinks {
            self.stack_bytes = fitting;
            self.faults_a_sample = FAULTS_A_SAMPLE_IN_SMALL_RING;
        }
        shrinks
    }

    fn buffers(&mut self) -> Vec<PerfBuffer> {
        let with_stack = |kind, period, kernel_chain| PerfEvent {
            period,
            registers: UNWIND_REGISTERS,
            stack_bytes: self.stack_bytes,
            // With DWARF too, frame pointers may lead on where the copy ends.
            user_chain: true,
            kernel_chain,
            ..PerfEvent::new(kind)
        };
        let mut samples = vec![PerfEvent {
            in_kernel: self.in_kernel,
            ..with_stack(PerfEventKind::CpuClock, self.period_ns, self.in_kernel)
        }];
        let mut tracks = vec![Some(TrackKind::Samples)];
        if self.page_faults {
            samples.push(PerfEvent {
                in_kernel: self.in_kernel,
                stack_bytes: self.stack_bytes.min(LARGEST_FAULT_STACK),
                ..with_stack(PerfEventKind::PageFaults, self.faults_a_sample, false)
            });
            samples.push(PerfEvent {
                in_kernel: self.in_kernel,
                ..PerfEvent::new(PerfEventKind::MajorPageFaults)
            });
            tracks.extend([Some(TrackKind::PageFaults), Some(TrackKind::FileAccesses)]);
        }
        let changes = PerfEvent {
            mappings: true,
            tasks: true,
            ..PerfEvent::new(PerfEventKind::Dummy)
        };

        // A ring should hold an eighth of a second of samples, but the rings of all cores together
        // should not be much larger than 32 MiB.
        let record = self.stack_bytes as usize + 8;
        let most = ((32 << 20) / machine::online_cpus().len()).clamp(2 << 20, 8 << 20);
        let room_for = |records: u64| {
            (records as usize * record)
                .clamp(128 << 10, most)
                .min(self.ring_sizes.samples)
        };
        let buffer = |bytes, events| PerfBuffer { bytes, events };
        let mut buffers = vec![
            buffer(room_for(125_000_000 / self.period_ns + 8), samples),
            buffer(self.ring_sizes.changes, vec![changes]),
        ];
        tracks.push(None);
        if let Some(tracepoints) = self.tracepoints {
            let filtered = |id, filter: &str, kernel_chain| PerfEvent {
                filter: Some(filter.into()),
                ..with_stack(PerfEventKind::Tracepoint(id), 1, kernel_chain)
            };
            let events = vec![
                // Sleeping, uninterruptible, stopped or idle, and not merely preempted.
                filtered(tracepoints.switch, "prev_state & 0x87", true),
                // In an interrupt, the thread that happens to be running is not the waker.
                filtered(tracepoints.waking, "!(common_flags & 0x58)", false),
            ];
            buffers.push(buffer(room_for(64), events));
            tracks.extend([Some(TrackKind::WaitStacks), Some(TrackKind::WakeStacks)]);
        }
        self.tracks = tracks;
        buffers
    }

    /// The session's indices of the tracepoints that copy stacks.
    pub(super) fn tracepoint_events(&self) -> Vec<usize> {
        let is_tracepoint =
            |kind| matches!(kind, Some(TrackKind::WaitStacks | TrackKind::WakeStacks));
        Vec::from_iter((0..self.tracks.len()).filter(|&event| is_tracepoint(self.tracks[event])))
    }

    fn announce(&self, context: &Context, session: &PerfSession, wished_stack: u32) {
        let options = &context.options;
        let mut writer = context.writer.lock();
        let ring_bytes = session.ring_bytes(SAMPLES);
        let is_tight = ring_bytes < self.stack_bytes as usize * LEAST_SAMPLES_A_RING;
        let (stack, remedy) = (self.stack_bytes, PerfError::LockedMemory.remedy());
        if is_tight {
            let held = ring_bytes / stack as usize;
            let message = format!(
                "the limit on locked memory leaves room for {held} samples a core, so some may \
                 be lost; {remedy}"
            );
            writer.warn(SOURCE, &message);
        } else if stack < wished_stack {
            let message = format!(
                "{stack} bytes of each stack are copied, to fit the limit on locked memory; \
                 if stacks are cut short, {remedy}"
            );
            writer.notice(Level::Info, SOURCE, &message);
        }
        for shortfall in session.shortfalls() {
            if !matches!(shortfall, Shortfall::SmallBuffers { .. }) {
                writer.warn(SOURCE, &format!("{shortfall}; {}", shortfall.remedy()));
            }
        }
        if self.page_faults != options.page_faults {
            let message = "short waits and page faults have no stacks, as the kernel had no room for \
                           their events; raise `ulimit -n` and `ulimit -l`";
            writer.warn(SOURCE, message);
        }
        writer.fact("sampling-period-ns", &self.period_ns.to_string());
        writer.fact("sampling-stack-bytes", &self.stack_bytes.to_string());
        writer.fact(
            "sampling-unwind",
            if self.frame_pointers { "fp" } else { "dwarf" },
        );
        writer.fact(
            "sampling-covers",
            if self.in_kernel {
                "user and kernel"
            } else {
                "user"
            },
        );
    }
}
