//! One look at a blocked thread: its stack, and what it waits for.

use std::io::ErrorKind;

use orbit_capture::{Level, Time, TrackKind, WaitTarget};
use orbit_process::{BlockedAt, ThreadDir};
use orbit_shared_mem::now_ns;
use orbit_symbols::Arch;
use orbit_unwind::Registers;
use rustc_hash::FxHashMap;

use super::arguments::{Awaited, CallArguments};
use super::threads::{LookOutcome, WatchedThreads};
use crate::Context;
use crate::sampling::SOURCE;
use crate::sampling::batch::{HOST, ItemKind, RawStack, UnwindBatch};
use crate::sampling::game_memory::read_stack;
use crate::sampling::kernel_entry::KernelEntry;
use crate::sampling::major_faults::record_file_access;
use crate::sampling::system_calls::SystemCall;

/// Perf's numbers for the stack pointer and the program counter, the only registers to be had.
const SP_AND_PC: u64 = if cfg!(target_arch = "aarch64") {
    0b11 << 31
} else {
    0b11 << 7
};

const RETRY_NS: u64 = 100_000_000;

pub(super) struct WaitReader {
    context: Context,
    /// The processes that we may not read, as under Yama when we did not launch them, each with the
    /// time at which to try again. A privileged launcher may have run the game by then.
    forbidden: FxHashMap<u32, Time>,
}

impl WaitReader {
    pub(super) fn new(context: &Context) -> Self {
        Self {
            context: context.clone(),
            forbidden: FxHashMap::default(),
        }
    }

    /// Records the wait of thread `tid`, if it is in one and stays there for the few microseconds that
    /// this takes.
    pub(super) fn look(
        &mut self,
        threads: &WatchedThreads,
        tid: u32,
        wants_stack: bool,
        batch: &mut UnwindBatch,
    ) -> LookOutcome {
        let (thread, dir) = (&threads[tid], threads[tid].dir);
        if (self.forbidden.get(&dir.pid)).is_some_and(|until| now_ns() < *until) {
            return LookOutcome::Waiting;
        }
        let before = thread.poller.counters();
        let Some(place) = self.blocked_at(dir) else {
            return LookOutcome::Running;
        };
        let time = now_ns();
        let is_32_bit = place.is_32_bit();
        let call = (place.system_call).map(|number| SystemCall { number, is_32_bit });
        let stack = wants_stack.then(|| read_stack(tid, place.sp));
        let arguments = CallArguments::read(dir, call, place.arguments);
        // If it has had a core meanwhile, the stack and the descriptor may hold something else. A wait
        // for a fast disk lasts some 100 µs, so nothing more is read before this.
        let has_stayed = || thread.poller.counters().map(|it| it.runs) == before.map(|it| it.runs);
        if !has_stayed() {
            return LookOutcome::Running;
        }
        // A wait on a futex is never uninterruptible, and always in the same function.
        let further =
            (!arguments.is_futex).then(|| (thread.poller.name_and_state(), dir.wait_channel()));
        let (state, wait_channel) = further.filter(|_| has_stayed()).unwrap_or_default();
        let is_uninterruptible = match state {
            Some((_, letter)) => letter == 'D',
            // It is over already, so the thread had not been stopped.
            None => {
                call.is_none()
                    || arguments
                        .file
                        .as_ref()
                        .is_some_and(|it| !it.1.starts_with("/dev"))
            }
        };

        if let Some((stack, is_cut)) = stack {
            let kernel = match call {
                Some(call) => KernelEntry::Call(call),
                None if is_uninterruptible => KernelEntry::PageFault,
                None => KernelEntry::Unknown,
            };
            let raw = RawStack {
                track: TrackKind::WaitStacks,
                time,
                weight: 0,
                detail: None,
                registers: registers(&place),
                bytes: batch.keep(&stack),
                is_cut,
                chain: None,
                kernel: Some(kernel),
            };
            batch.push(dir.pid, tid, ItemKind::Stack(Box::new(raw)));
        }
        let awaited_tid = (arguments.awaited).and_then(|it| our_id(threads, dir, it));
        let mut writer = self.context.writer.lock();
        let target = WaitTarget {
            time,
            object: arguments.object,
            awaited_tid,
            timeout: arguments.timeout,
            deadline: arguments.deadline,
            is_uninterruptible,
            kernel_function: writer.name(&wait_channel.unwrap_or_default()),
        };
        let track = writer.thread_track(TrackKind::WaitTargets, dir.pid, tid);
        writer.push(track, target);
        let Some((operation, path)) = arguments.file else {
            return LookOutcome::Waiting;
        };
        record_file_access(&mut writer, dir, time, operation, Some(&path));
        LookOutcome::WaitingForFile
    }

    fn blocked_at(&mut self, thread: ThreadDir) -> Option<BlockedAt> {
        let read = thread.blocked_at();
        // A thread that is exiting is refused too, which says nothing of the others.
        if (read.as_ref()).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
            && thread.has_memory()
        {
            self.forbidden.insert(thread.pid, now_ns() + RETRY_NS);
            let remedy = match self.context.target {
                crate::Target::Running(_) => {
                    "let `orbit record` start it, or collect as root (--sudo)"
                }
                crate::Target::Held(_) => "collect as root (--sudo)",
            };
            let message = format!(
                "some waits have no stacks, as reading them takes the right to trace the game; {remedy}"
            );
            self.context.notice(Level::Info, SOURCE, &message);
        }
        read.ok()?
    }
}

fn registers(place: &BlockedAt) -> Registers {
    let arch = if place.is_32_bit() { Arch::X86 } else { HOST };
    Registers::from_perf(arch, SP_AND_PC, &[place.sp, place.pc])
}

/// The number came from the game's memory, and means a thread only if the game has such a one.
fn our_id(threads: &WatchedThreads, waiter: ThreadDir, awaited: Awaited) -> Option<u32> {
    let (id, is_process) = match awaited {
        Awaited::Thread(id) => (id, false),
        Awaited::Child(id) => (id, true),
    };
    let fits = |dir: ThreadDir| dir != waiter && (dir.pid == waiter.pid) != is_process;
    if threads[waiter.tid].own_id() == Some(waiter.tid) {
        return (threads.contains(id) && fits(threads[id].dir)).then_some(id);
    }
    let mut fitting = threads.iter().filter(|thread| fits(thread.dir));
    Some(fitting.find(|thread| thread.own_id() == Some(id))?.dir.tid)
}
