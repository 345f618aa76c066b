//! Turns raw stacks into the capture's samples.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender};
use orbit_capture::{
    Level, Location, LocationId, Module, ModuleId, Sample, StackStatus, Time, TrackKind,
    WINE_GAP_MODULE, Writer,
};
use orbit_process::ProcessDir;
use orbit_shared_mem::now_ns;
use orbit_symbols::Access;
use orbit_unwind::{StackBytes, StackFrame, StopReason, UnwindMode, UnwindStatus, WindowsCall};
use rustc_hash::{FxHashMap, FxHashSet};

use super::batch::{BatchItem, ItemKind, RawStack};
use super::jit::AddressReuseCounts;
use super::kernel_entry::KernelEntry;
use super::processes::{ExecProgress, MappedModule, SampledProcesses};
use super::sieve::StackSieve;
use super::snapshots::{FailedUnwindSaver, blank};
use super::spin::SpinDetector;
use super::symbolizer::{SymbolSource, SymbolizerRequest, write_name};
use super::system_calls::SystemCall;
use super::windows_callers::{SplitStack, WindowsCallerJoiner};
use super::{SOURCE, game_memory};
use crate::hook_state::StackToRestore;
use crate::{Context, StartError, Target, Unwind};

/// Stands for the frames that could not be found beyond Wine's Unix side.
const UNKNOWN_CALLERS: &str = "[unknown Windows callers]";
/// When no batch comes, the stacks that wait for their Windows callers are still looked at this
/// often.
const IDLE_PERIOD: Duration = Duration::from_millis(250);

pub(super) struct Unwinder {
    context: Context,
    processes: SampledProcesses,
    locations: LocationInterner,
    symbolizer: Sender<Vec<SymbolizerRequest>>,
    snapshots: Option<FailedUnwindSaver>,
    joiner: WindowsCallerJoiner,
    spins: SpinDetector,
    has_wine: Arc<AtomicBool>,
    frames: Vec<StackFrame>,
    stack: Vec<LocationId>,
}

impl Unwinder {
    pub(super) fn new(
        context: &Context,
        symbolizer: Sender<Vec<SymbolizerRequest>>,
    ) -> Result<Self, StartError> {
        let mut processes = SampledProcesses::new(context);
        processes.hold(context.target.pid());
        let folder = context.options.save_failed_unwinds.clone();
        Ok(Self {
            context: context.clone(),
            processes,
            locations: LocationInterner::default(),
            symbolizer,
            snapshots: folder
                .map(FailedUnwindSaver::create)
                .transpose()
                .map_err(StartError)?,
            joiner: WindowsCallerJoiner::default(),
            spins: SpinDetector::default(),
            has_wine: Arc::default(),
            frames: Vec::new(),
            stack: Vec::new(),
        })
    }

    /// Becomes true once a process is seen to run Wine.
    pub(super) fn has_wine(&self) -> Arc<AtomicBool> {
        self.has_wine.clone()
    }

    /// Runs until the batcher hangs up. `ready` is dropped once a running target's mappings have
    /// been read, after which the target may exit without harm.
    pub(super) fn serve(
        &mut self,
        batches: &mut StackSieve,
        spent: &Sender<Vec<u8>>,
        ready: Sender<()>,
    ) {
        if let Target::Running(_) = self.context.target {
            self.processes.read_all();
            self.look_for_wine();
        }
        drop(ready);
        let mut is_over = false;
        while !is_over {
            let batch = batches.next(IDLE_PERIOD);
            is_over = matches!(batch, Err(RecvTimeoutError::Disconnected));
            let mut reached = if batch.is_ok() { 0 } else { now_ns() };
            let mut batch = batch.unwrap_or_default();
            for BatchItem { pid, tid, what } in batch.items {
                match what {
                    ItemKind::Stack(raw) => {
                        reached = raw.time;
                        let bytes = &mut batch.bytes[raw.bytes.clone()];
                        self.sample(pid, tid, *raw, bytes);
                    }
                    ItemKind::Born {
                        parent_pid,
                        parent_tid,
                    } => self.processes.born(pid, tid, parent_pid, parent_tid),
                    ItemKind::WindowsStack(copy) => {
                        if let Some(process) = self.processes.by_pid.get_mut(&pid) {
                            let bytes = &batch.bytes[copy.bytes.clone()];
                            self.joiner.see(pid, tid, &copy, bytes, process);
                        }
                    }
                    ItemKind::Exit => {
                        self.retire(|_, its_tid| its_tid == tid);
                        self.processes.exited(pid, tid);
                    }
                    ItemKind::Exec(name) => {
                        self.retire(|its_pid, _| its_pid == pid);
                        self.processes.executed(pid, name);
                    }
                    ItemKind::Named(name) => self.processes.named(pid, tid, name),
                    ItemKind::Mapped(entry) => self.processes.mapped(pid, entry),
                    ItemKind::Attached => {
                        self.processes.read(pid);
                        self.look_for_wine();
                    }
                    ItemKind::ChangesLost => self.processes.read_all(),
                }
            }
            // If the reader has enough to reuse, this memory is freed.
            let _ = spent.try_send(batch.bytes);
            self.join_windows_callers(if is_over { Time::MAX } else { reached });
            if !self.locations.requests.is_empty() {
                // If the symbolizer has failed, the user has been told.
                let _ = self
                    .symbolizer
                    .send(std::mem::take(&mut self.locations.requests));
            }
        }
    }

    /// For processes whose mappings came from `/proc`. The batcher sees those that records report.
    fn look_for_wine(&self) {
        let mut modules = self.processes.regions.iter();
        let has_wine = modules.any(|(_, module)| module.name() == "ntdll.so");
        self.has_wine.fetch_or(has_wine, Ordering::Relaxed);
    }

    fn join_windows_callers(&mut self, now: Time) {
        while let Some(joined) = self.joiner.next(now) {
            self.store_joined(joined);
        }
    }

    fn retire(&mut self, is_gone: impl Fn(u32, u32) -> bool) {
        for joined in self.joiner.retire(is_gone) {
            self.store_joined(joined);
        }
    }

    fn store_joined(&mut self, split: SplitStack) {
        self.frames = split.frames;
        self.store(split.pid, split.tid, &split.raw, split.status, split.gap);
    }

    fn sample(&mut self, pid: u32, tid: u32, mut raw: RawStack, bytes: &mut [u8]) {
        let Some(process) = self.processes.find(pid) else {
            return;
        };
        let is_user_code = raw.track == TrackKind::Samples && raw.kernel.is_none();
        let is_mapped = || process.space.locate(raw.registers.pc()).module.is_some();
        if is_user_code || (process.exec == ExecProgress::Mapped && is_mapped()) {
            process.exec = ExecProgress::Done;
        }
        let ending = if process.exec == ExecProgress::Done {
            self.unwind(pid, tid, &mut raw, bytes)
        } else {
            self.frames.clear();
            raw.kernel = Some(KernelEntry::Call(SystemCall::native(libc::SYS_execve)));
            Some((StackStatus::Complete, StopReason::Root))
        };
        let Some((status, reason)) = ending else {
            return;
        };
        if let StopReason::WindowsRecord(record) = reason
            && let Some(rest) = bytes.get(record.wrapping_sub(raw.registers.sp()) as usize..)
            && let Some(call) = rest.first_chunk().map(WindowsCall::from_record)
        {
            let (frames, gap) = (self.frames.clone(), Some(self.frames.len()));
            self.joiner.hold(SplitStack {
                pid,
                tid,
                raw,
                frames,
                call,
                status,
                gap,
            });
        } else {
            self.store(
                pid,
                tid,
                &raw,
                status,
                (status == StackStatus::UnknownWindowsCallers).then_some(self.frames.len()),
            );
        }
    }

    /// Unwinds a stack into `self.frames`, and returns how the walk ended.
    fn unwind(
        &mut self,
        pid: u32,
        tid: u32,
        raw: &mut RawStack,
        bytes: &mut [u8],
    ) -> Option<(StackStatus, StopReason)> {
        if self.context.hooks.alters_stacks() {
            let mut ip = raw.registers.pc();
            self.context.hooks.restore_stack(StackToRestore {
                pid,
                tid,
                time: raw.time,
                sp: raw.registers.sp(),
                ip: &mut ip,
                stack: bytes,
                chain: raw.chain.as_deref_mut().unwrap_or_default(),
            });
            // Hooks exist only on x86-64.
            raw.registers.set_named("rip", ip);
        }
        let process = self.processes.by_pid.get_mut(&pid)?;
        // A saved stack goes into a bug report, and launchers pass credentials as arguments.
        let has_no_arguments = self.snapshots.is_some() && {
            let known = process.arguments.take();
            process.arguments = known.or_else(|| ProcessDir::new(pid).arguments_in_memory());
            let text = process.arguments.as_ref();
            text.inspect(|text| blank(bytes, raw.registers.sp(), text))
                .is_some()
                || tid != pid
        };
        let mode = match (self.context.options.unwind, &raw.chain) {
            (Unwind::FramePointers, Some(_)) => UnwindMode::FramePointers,
            _ => UnwindMode::Dwarf,
        };
        let thread = process.threads.entry(tid).or_default();
        let start = raw.registers.sp();
        let end = start.wrapping_add(bytes.len() as u64);
        let stack = [StackBytes { start, bytes }];
        let sample = orbit_unwind::StackSample {
            // The kernel also stops at a page that was never touched, as in a large local array.
            stack_is_cut: raw.is_cut || end != thread.stack_end,
            chain: raw.chain.as_deref().unwrap_or_default(),
            code: Some(&process.access),
            ..orbit_unwind::StackSample::new(&raw.registers, &stack)
        };
        let mut ending =
            (process.generated).unwind(&mut process.space, mode, sample, &mut self.frames);
        let regions = &self.processes.regions;
        let is_jit =
            |frame: &StackFrame| frame.module.is_some_and(|it| regions[it as usize].0.is_jit);
        if self.frames.iter().any(is_jit)
            && process.generated.catch_up(raw.time, &mut process.space)
        {
            ending = (process.generated).unwind(&mut process.space, mode, sample, &mut self.frames);
        }
        let mut status = status_of(ending.status);

        // A frame-pointer walk may rightly end at any of several places in libc.
        if let (StopReason::Root, UnwindMode::Dwarf, [_, .., root]) =
            (ending.reason, mode, &self.frames[..])
        {
            thread.stack_end = thread.stack_end.max(end);
            let region = root.module.map(|it| &self.processes.regions[it as usize].0);
            if let Some(&MappedModule { module, .. }) = region.filter(|region| !region.is_loader) {
                let address = root.address;
                if !thread.roots.is_usual(Location { module, address }) {
                    status = StackStatus::UnusualRoot;
                }
            }
        }
        if ending.reason == StopReason::DamagedTables
            && let Some(region) = self.frames.last().and_then(|frame| frame.module)
        {
            let path = &self.processes.regions[region as usize].1.path;
            let message = format!(
                "{path}: an unwind table is damaged, so stacks end there; install or build the file again"
            );
            self.context.notice(Level::Warning, SOURCE, &message);
        }
        // Reading an untouched page maps the kernel's page of zeros there, at no cost in memory and
        // with no change that the game can see. Later copies then go on past it.
        if status == StackStatus::StackTooSmall && !raw.is_cut && thread.last_hole != end {
            thread.last_hole = end;
            game_memory::read_stack(tid, end);
        }
        if let (Some(snapshots), Some(last)) = (&mut self.snapshots, self.frames.last())
            // A copy that ends before the root cannot reach the arguments, which lie beyond it.
            && (has_no_arguments || status == StackStatus::StackTooSmall)
            && let Err(message) = snapshots.offer(status, last, (&process.space, mode, &sample))
        {
            self.context.notice(Level::Warning, SOURCE, &message);
            self.snapshots = None;
        }
        Some((status, ending.reason))
    }

    fn store(
        &mut self,
        pid: u32,
        tid: u32,
        raw: &RawStack,
        mut status: StackStatus,
        gap: Option<usize>,
    ) -> Option<()> {
        let process = self.processes.by_pid.get_mut(&pid)?;
        let mut writer = self.context.writer.lock();
        self.stack.clear();
        if let Some(entry) = raw.kernel {
            self.stack
                .push(self.locations.in_kernel(&mut writer, entry));
        }
        for frame in &self.frames {
            let region = frame.module.map(|it| &self.processes.regions[it as usize]);
            let id = match region {
                Some((jit @ MappedModule { is_jit: true, .. }, _)) => process.generated.location(
                    &mut writer,
                    &mut self.locations.reuses,
                    jit.module,
                    frame.address,
                    raw.time,
                ),
                _ => (self.locations).in_code(&mut writer, region, frame.address, &process.access),
            };
            self.stack.push(id);
        }
        if let Some(gap) = gap {
            let gap = gap + usize::from(raw.kernel.is_some());
            self.stack
                .insert(gap, self.locations.unknown_callers(&mut writer));
        }
        if self.stack.len() > orbit_capture::limits::STACK_FRAMES {
            status = StackStatus::StackTooSmall;
        }
        let thread = process.threads.entry(tid).or_default();
        let in_user_code = raw.track == TrackKind::Samples && raw.kernel.is_none();
        let is_spinning = self
            .stack
            .first()
            .filter(|_| in_user_code)
            .is_some_and(|location| {
                let previous = &mut thread.last_registers;
                (self.spins).is_spinning(*location, &raw.registers, previous, &process.access)
            });
        let sample = Sample {
            time: raw.time,
            stack: writer.stack(&self.stack),
            status,
            weight: raw.weight,
            detail: raw.detail,
            is_spinning,
        };
        let tracks = &mut thread.tracks;
        let known = tracks.iter().find(|(kind, _)| *kind == raw.track);
        let track = known.map(|&(_, track)| track).unwrap_or_else(|| {
            let track = writer.thread_track(raw.track, pid, tid);
            tracks.push_mut((raw.track, track)).1
        });
        writer.push(track, sample);
        let request = SymbolizerRequest::stack((pid, tid), raw.track, &sample, &self.stack);
        self.locations.requests.push(request);
        Some(())
    }
}

fn status_of(status: UnwindStatus) -> StackStatus {
    match status {
        UnwindStatus::Complete => StackStatus::Complete,
        UnwindStatus::DwarfError => StackStatus::DwarfError,
        UnwindStatus::DwarfErrorInInnermost => StackStatus::InnermostDwarfError,
        UnwindStatus::FramePointerError => StackStatus::FramePointerError,
        UnwindStatus::StackTooSmall => StackStatus::StackTooSmall,
        UnwindStatus::InUprobe => StackStatus::InUprobe,
        UnwindStatus::InUserHook => StackStatus::InHook,
        UnwindStatus::PatchFailed => StackStatus::PatchingFailed,
        UnwindStatus::UnknownWindowsCallers => StackStatus::UnknownWindowsCallers,
    }
}

/// Interns locations, and asks for the name of each new one.
#[derive(Default)]
struct LocationInterner {
    /// Ids are handed out in order, so one above this is new.
    newest: LocationId,
    modules: FxHashSet<ModuleId>,
    kernel: FxHashMap<KernelEntry, LocationId>,
    unknown_callers: Option<LocationId>,
    reuses: AddressReuseCounts,
    requests: Vec<SymbolizerRequest>,
}

impl LocationInterner {
    fn in_code(
        &mut self,
        writer: &mut Writer,
        region: Option<&(MappedModule, Module)>,
        address: u64,
        access: &Access,
    ) -> LocationId {
        let (module, address) = match region {
            Some((region, _)) => (region.module, address.wrapping_sub(region.bias)),
            None => (ModuleId::NONE, address),
        };
        let id = writer.location(module, address);
        if id > self.newest {
            self.newest = id;
            if self.modules.insert(module) {
                self.requests.push(match region {
                    Some((region, info)) => {
                        SymbolizerRequest::Module(module, info.clone(), region.origin(access))
                    }
                    None => SymbolizerRequest::Module(
                        module,
                        Module::default(),
                        SymbolSource::Generated,
                    ),
                });
            }
            self.requests
                .push(SymbolizerRequest::Location(id, module, address));
        }
        id
    }

    fn unknown_callers(&mut self, writer: &mut Writer) -> LocationId {
        *self.unknown_callers.get_or_insert_with(|| {
            let module = writer.module(&Module {
                path: WINE_GAP_MODULE.into(),
                ..Module::default()
            });
            let id = writer.location(module, 0);
            write_name(writer, id, module, UNKNOWN_CALLERS);
            id
        })
    }

    fn in_kernel(&mut self, writer: &mut Writer, entry: KernelEntry) -> LocationId {
        let number = self.kernel.len() as u64;
        *self.kernel.entry(entry).or_insert_with(|| {
            let module = writer.module(&Module {
                path: "[kernel]".into(),
                ..Module::default()
            });
            let id = writer.location(module, number);
            self.requests
                .push(SymbolizerRequest::Kernel(id, module, entry));
            id
        })
    }
}
