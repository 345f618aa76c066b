//! Has the game sample its own running threads, by [timers](orbit_shared_mem::stack_timer) on their
//! CPU clocks.
//!
//! Without perf events, that is how every CPU sample is taken. With them, an ordinary user is shown
//! nothing of a thread while it is in the kernel. A thread that delays a frame there gets a timer,
//! whose signal arrives just as its system call returns, and so shows who made the call.

use std::collections::BTreeMap;

use orbit_capture::{Level, Loss, Time, TrackKind};
use orbit_process::machine;
use orbit_shared_mem::now_ns;
use orbit_shared_mem::stack_timer::{SIGNAL, StackTimerReader, StackTimerState, TimerSampleHeader};
use orbit_symbols::Arch;
use orbit_unwind::Registers;
use rustc_hash::FxHashMap;
use rustix::time::{ClockId, clock_getres};

use super::threads::{WatchedThread, WatchedThreads};
use crate::Context;
use crate::perf::UNWIND_REGISTERS;
use crate::sampling::SOURCE;
use crate::sampling::batch::{HOST, ItemKind, RawStack, UnwindBatch};
use crate::sampling::game_memory::read_memory;
use crate::sampling::kernel_coverage::KernelCoverage;
use crate::sampling::kernel_entry::KernelEntry;
use crate::sampling::system_calls::SystemCall;

const MS: u64 = 1_000_000;

/// A thread is in the kernel if it has run for this long, and for so many sampling periods, with less
/// than half of its samples. The newest of perf's samples take `SAMPLE_DELAY` to arrive.
const LEAST_UNSEEN_RUN: u64 = 3 * MS;
const LEAST_UNSEEN_PERIODS: u64 = 3;
const SAMPLE_DELAY: u64 = 3 * MS;
/// A thread that blocks the signal is asked again after its age, and at least this much later. Every
/// thread blocks it for an instant while it starts.
const SHORTEST_MASK_RECHECK: u64 = 4 * MS;
/// No sample stands for more than this, whatever the game has written.
const LONGEST_WEIGHT: u64 = 10_000 * MS;

/// Whether this kernel holds a timer's signal back until its thread returns to user code.
pub(in crate::sampling) fn are_harmless() -> bool {
    let release = machine::sysctl::<String>("kernel.osrelease").unwrap_or_default();
    let numbers = release
        .split(['.', '-'])
        .map_while(|part| part.parse::<u32>().ok());
    cfg!(target_arch = "x86_64") && numbers.ge([5, 10])
}

/// The kernel looks at timers once in each tick, so they cannot fire more often.
pub(in crate::sampling) fn tick_ns() -> u64 {
    clock_getres(ClockId::MonotonicCoarse).tv_nsec as u64
}

struct ProcessTimers {
    /// One for each of its rings, as a game under zink has two. Only one of them is used.
    readers: Vec<StackTimerReader>,
    /// From the game's ids of the threads that have timers to ours.
    requested: BTreeMap<u32, u32>,
}

impl ProcessTimers {
    fn serving(&mut self) -> Option<&mut StackTimerReader> {
        let is_serving = |it: &StackTimerReader| it.state() == StackTimerState::Serving;
        // It moves to the front, so that it stays the choice when another starts too.
        let index = self.readers.iter().position(is_serving)?;
        self.readers.swap(0, index);
        self.readers.first_mut()
    }

    fn send_request(&mut self, period_ns: u64) {
        let threads = Vec::from_iter(self.requested.keys().copied());
        if let Some(reader) = self.serving() {
            reader.request(period_ns as u32, threads);
        }
    }
}

pub(super) struct StackTimers {
    context: Context,
    period_ns: u64,
    processes: FxHashMap<u32, ProcessTimers>,
    /// The threads that block the signal: when that was first seen, and when to ask again.
    blocking: FxHashMap<u32, (Time, Time)>,
    /// For each thread that has run while the present frame was overdue: when that was first seen, and
    /// its CPU time then.
    busy_since: FxHashMap<u32, (Time, u64)>,
    /// Each thread's last sample.
    previous: FxHashMap<u32, TimerSampleHeader>,
    collected_at: Time,
    has_samples: bool,
    is_signal_in_use: bool,
}

impl StackTimers {
    pub(super) fn new(context: &Context, period_ns: u64) -> Self {
        Self {
            context: context.clone(),
            // A timer's period must be under a second.
            period_ns: period_ns.min(999 * MS),
            processes: FxHashMap::default(),
            blocking: FxHashMap::default(),
            busy_since: FxHashMap::default(),
            previous: FxHashMap::default(),
            collected_at: now_ns(),
            has_samples: false,
            is_signal_in_use: false,
        }
    }

    /// Gives a timer to each thread that runs.
    pub(super) fn sample_all(&mut self, threads: &WatchedThreads, now: Time) {
        for exited in &threads.exited {
            self.blocking.remove(&exited.tid);
            self.previous.remove(&exited.tid);
            if exited.pid == exited.tid {
                self.processes.remove(&exited.pid);
            } else if let Some(process) = self.processes.get_mut(&exited.pid) {
                process.requested.retain(|_, tid| *tid != exited.tid);
            }
        }
        self.add(threads.changes().map(|(thread, _)| thread), now);
    }

    /// Gives a timer to each thread that runs without being sampled by perf.
    pub(super) fn sample_unseen(
        &mut self,
        threads: &WatchedThreads,
        seen: &KernelCoverage,
        now: Time,
    ) {
        let least = LEAST_UNSEEN_RUN.max(LEAST_UNSEEN_PERIODS * self.period_ns);
        let mut is_unseen = |thread: &&WatchedThread| {
            let (tid, cpu_time) = (thread.dir.tid, thread.counters.running_ns);
            let (since, before) = *self.busy_since.entry(tid).or_insert((now, cpu_time));
            let ran = (cpu_time - before).min((now - since).saturating_sub(SAMPLE_DELAY));
            ran >= least && seen.samples_since(tid, since) * self.period_ns < ran / 2
        };
        let busy = threads.changes().map(|(thread, _)| thread);
        let unseen = Vec::from_iter(busy.filter(&mut is_unseen));
        self.add(unseen.into_iter(), now);
    }

    /// No frame has been overdue for a while. The next call of `collect` ends the timers.
    pub(super) fn rest(&mut self) {
        self.busy_since.clear();
        self.blocking.clear();
        self.previous.clear();
    }

    fn add<'a>(&mut self, threads: impl Iterator<Item = &'a WatchedThread>, now: Time) {
        for (pid, reader) in self.context.stack_timers.take() {
            let process = self.processes.entry(pid).or_insert_with(|| ProcessTimers {
                readers: Vec::new(),
                requested: BTreeMap::new(),
            });
            process.readers.push(reader);
        }
        for thread in threads {
            let Some(process) = self.processes.get_mut(&thread.dir.pid) else {
                continue;
            };
            let Some(own_id) = process.serving().and_then(|_| thread.own_id()) else {
                continue;
            };
            let tid = thread.dir.tid;
            let is_waiting = self.blocking.get(&tid).is_some_and(|(_, due)| now < *due);
            if is_waiting || process.requested.contains_key(&own_id) {
                continue;
            }
            // The signal would stay pending in such a thread, and could end a `sigwait` or a `ppoll`.
            let status = thread.dir.status();
            if status.is_none_or(|status| status.sigblk >> (SIGNAL - 1) & 1 != 0) {
                let (first, due) = self.blocking.entry(tid).or_insert((now, now));
                *due = now + SHORTEST_MASK_RECHECK.max(now - *first);
                continue;
            }
            process.requested.insert(own_id, tid);
            process.send_request(self.period_ns);
        }
    }

    /// Adds the samples that have arrived to `batch`. With `only_in_kernel`, perf has those of user
    /// code, and the timers end after [`rest`](Self::rest).
    pub(super) fn collect(&mut self, only_in_kernel: bool, batch: &mut UnwindBatch) {
        let now = now_ns();
        let during = std::mem::replace(&mut self.collected_at, now)..now;
        for (&pid, process) in &mut self.processes {
            if process.requested.is_empty() {
                continue;
            }
            self.is_signal_in_use |= process.readers[0].state() == StackTimerState::SignalInUse;
            let mut samples = Vec::new();
            process.readers[0].drain(|header, stack, is_cut| samples.push((header, stack, is_cut)));
            let plausible = during.start.saturating_sub(LONGEST_WEIGHT)..now_ns();
            samples.sort_by_key(|(header, ..)| header.time_ns);
            for (header, stack, is_cut) in samples {
                let Some(&tid) = process.requested.get(&header.tid) else {
                    continue;
                };
                let kernel = call_just_made(tid, &header);
                if only_in_kernel && kernel.is_none() || !plausible.contains(&header.time_ns) {
                    continue;
                }
                let weight = (u64::from(header.periods) * self.period_ns).min(LONGEST_WEIGHT);
                // The signal waited for the end of a long call, and the sample stands for all of it.
                let delay = kernel.map_or(0, |_| weight.saturating_sub(self.period_ns) / 2);
                let previous = self.previous.insert(tid, header);
                let faulted = previous.is_some_and(|it| was_faulting(&it, &header, weight));
                let kernel = kernel.or(faulted.then_some(KernelEntry::PageFault));
                let arch = if header.is_32_bit == 0 {
                    HOST
                } else {
                    Arch::X86
                };
                let raw = RawStack {
                    track: TrackKind::Samples,
                    time: header.time_ns.saturating_sub(delay),
                    weight,
                    detail: None,
                    registers: Registers::from_perf(arch, UNWIND_REGISTERS, &header.registers),
                    bytes: batch.keep(&stack),
                    is_cut,
                    chain: None,
                    kernel,
                };
                batch.push(pid, tid, ItemKind::Stack(Box::new(raw)));
                self.has_samples = true;
            }
            if let count @ 1.. = process.readers[0].take_dropped() {
                self.context.writer.lock().loss(Loss {
                    source: SOURCE.into(),
                    cause: "the game had no room for its samples".into(),
                    count: count.into(),
                    start: during.start,
                    end: during.end,
                    ..Loss::default()
                });
            }
            if only_in_kernel && self.busy_since.is_empty() {
                process.requested.clear();
                process.send_request(self.period_ns);
            }
        }
    }

    /// For a recording without perf events: says why it has no samples, if it has none.
    pub(super) fn finish(&self) {
        let message = if self.is_signal_in_use {
            "the game uses the signal SIGURG itself, so it could not be sampled without perf events"
        } else if !self.has_samples {
            "there are no CPU samples: without perf events they need a game that shows frames, and \
             Linux 5.10 or newer on x86-64"
        } else {
            return;
        };
        self.context.notice(Level::Warning, SOURCE, message);
    }
}

/// Whether a thread that is not returning from a system call was in a page fault at the tick that set
/// off its timer: it has had faults since its last sample, and that time counts as the kernel's.
fn was_faulting(last: &TimerSampleHeader, now: &TimerSampleHeader, weight: u64) -> bool {
    now.page_faults > last.page_faults && now.kernel_ns.saturating_sub(last.kernel_ns) > weight / 2
}

/// The system call from which a sampled thread was returning, if it was.
fn call_just_made(tid: u32, header: &TimerSampleHeader) -> Option<KernelEntry> {
    const PROGRAM_COUNTER: usize = 8;
    let code = read_memory(tid, header.registers[PROGRAM_COUNTER].checked_sub(7)?, 7);
    let native = |number: u32| KernelEntry::Call(SystemCall::native(number.into()));
    // The call's result has replaced its number, which the instruction before usually holds.
    Some(match *code.first_chunk::<7>()? {
        [0xb8, a, b, 0, 0, 0x0f, 0x05] => native(u32::from_le_bytes([a, b, 0, 0])),
        [.., 0x31, 0xc0, 0x0f, 0x05] => native(0),
        [.., 0x0f, 0x05] | [.., 0xcd, 0x80] => KernelEntry::Unknown,
        _ => return None,
    })
}
