//! Turns raw stacks into the capture's samples.

use std::path::PathBuf;

use crossbeam_channel::{Receiver, Sender};
use orbit_capture::{Level, Location, LocationId, Module, ModuleId, Sample, StackStatus, Writer};
use orbit_unwind::{Frame, Mode, StackBytes, Status, snapshot};
use rustc_hash::{FxHashMap, FxHashSet};

use super::SOURCE;
use super::batch::{Batch, Item, RawStack, What};
use super::kernel_entry::KernelEntry;
use super::names::{Origin, Request};
use super::processes::{Processes, Region};
use crate::{Context, StartError, Target, Unwind};

/// Each holds copies of its modules.
const MOST_SNAPSHOTS: usize = 20;

pub(super) struct Unwinder {
    context: Context,
    processes: Processes,
    locations: Locations,
    namer: Sender<Vec<Request>>,
    snapshots: Option<Snapshots>,
    frames: Vec<Frame>,
    stack: Vec<LocationId>,
}

impl Unwinder {
    pub(super) fn new(context: &Context, namer: Sender<Vec<Request>>) -> Result<Self, StartError> {
        let mut processes = Processes::new(context);
        processes.hold(context.target.pid());
        let folder = context.options.save_failed_unwinds.clone();
        Ok(Self {
            context: context.clone(),
            processes,
            locations: Locations::default(),
            namer,
            snapshots: folder.map(Snapshots::create).transpose()?,
            frames: Vec::new(),
            stack: Vec::new(),
        })
    }

    pub(super) fn serve(&mut self, batches: &Receiver<Batch>) {
        if let Target::Running(_) = self.context.target {
            self.processes.read_all();
        }
        for mut batch in batches {
            for Item { pid, tid, what } in batch.items {
                match what {
                    What::Stack(raw) => {
                        let bytes = &mut batch.bytes[raw.bytes.clone()];
                        self.sample(pid, tid, *raw, bytes);
                    }
                    What::Born {
                        parent_pid,
                        parent_tid,
                    } => self.processes.born(pid, tid, parent_pid, parent_tid),
                    What::Exit => self.processes.exited(pid, tid),
                    What::Exec(name) => self.processes.executed(pid, name),
                    What::Named(name) => self.processes.named(pid, tid, name),
                    What::Mapped(entry) => self.processes.mapped(pid, entry),
                    What::ChangesLost => self.processes.read_all(),
                }
            }
            if !self.locations.requests.is_empty() {
                // If the namer has failed, the user has been told.
                let _ = self
                    .namer
                    .send(std::mem::take(&mut self.locations.requests));
            }
        }
    }

    fn sample(&mut self, pid: u32, tid: u32, raw: RawStack, bytes: &mut [u8]) {
        let Some(process) = self.processes.by_pid.get_mut(&pid) else {
            return;
        };
        let mode = match (self.context.options.unwind, &raw.chain) {
            (Unwind::FramePointers, Some(_)) => Mode::FramePointers,
            _ => Mode::Dwarf,
        };
        let sample = orbit_unwind::Sample {
            registers: &raw.registers,
            stack: &[StackBytes {
                start: raw.registers.sp(),
                bytes,
            }],
            stack_is_cut: raw.is_cut,
            chain: raw.chain.as_deref().unwrap_or_default(),
            code: Some(&process.access),
        };
        let mut status = status_of(process.space.unwind(mode, &sample, &mut self.frames).status);

        let regions = &self.processes.regions;
        let region_of = |frame: &Frame| Some(&regions[frame.module? as usize]);
        let thread = process.threads.entry(tid).or_default();
        let root = self
            .frames
            .last()
            .and_then(|it| Some((&region_of(it)?.0, it.address)));
        if let (StackStatus::Complete, Mode::Dwarf, Some((region, address))) = (status, mode, root)
        {
            let module = region.module;
            if !region.is_loader && !thread.roots.is_usual(Location { module, address }) {
                status = StackStatus::UnusualRoot;
            }
        }
        if let Some(snapshots) = &mut self.snapshots
            && let Some(folder) = snapshots.folder_for(status, self.frames.last())
            && let Err(error) = snapshot::write(&folder, &mut process.space, mode, &sample)
        {
            let message = format!(
                "cannot save a failed unwind in {}: {error}",
                folder.display()
            );
            self.context.notice(Level::Warning, SOURCE, &message);
            self.snapshots = None;
        }

        let mut writer = self.context.writer.lock();
        self.stack.clear();
        let locations = &mut self.locations;
        self.stack.extend(
            raw.kernel
                .map(|entry| locations.in_kernel(&mut writer, entry)),
        );
        for frame in &self.frames {
            let origin = |region: &Region| region.origin(&process.access);
            let id = locations.in_code(&mut writer, region_of(frame), frame.address, origin);
            self.stack.push(id);
        }
        if self.stack.len() > orbit_capture::limits::STACK_FRAMES {
            status = StackStatus::StackTooSmall;
        }
        let sample = Sample {
            time: raw.time,
            stack: writer.stack(&self.stack),
            status,
            weight: raw.weight,
            detail: raw.detail,
        };
        let known = thread.tracks.iter().find(|(kind, _)| *kind == raw.track);
        let track = known.map(|&(_, track)| track).unwrap_or_else(|| {
            let track = writer.thread_track(raw.track, pid, tid);
            thread.tracks.push_mut((raw.track, track)).1
        });
        writer.push(track, sample);
    }
}

fn status_of(status: Status) -> StackStatus {
    match status {
        Status::Complete => StackStatus::Complete,
        Status::DwarfError => StackStatus::DwarfError,
        Status::DwarfErrorInInnermost => StackStatus::InnermostDwarfError,
        Status::FramePointerError => StackStatus::FramePointerError,
        Status::StackTooSmall => StackStatus::StackTooSmall,
        Status::InUprobe => StackStatus::InUprobe,
        Status::InUserHook => StackStatus::InHook,
        Status::PatchFailed => StackStatus::PatchingFailed,
    }
}

/// Interns locations, and asks for the name of each new one.
#[derive(Default)]
struct Locations {
    /// Ids are handed out in order, so one above this is new.
    newest: LocationId,
    modules: FxHashSet<ModuleId>,
    kernel: FxHashMap<KernelEntry, LocationId>,
    requests: Vec<Request>,
}

impl Locations {
    fn in_code(
        &mut self,
        writer: &mut Writer,
        region: Option<&(Region, Module)>,
        address: u64,
        origin: impl FnOnce(&Region) -> Origin,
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
                    Some((region, info)) => Request::Module(module, info.clone(), origin(region)),
                    None => Request::Module(module, Module::default(), Origin::Generated),
                });
            }
            self.requests.push(Request::Location(id, module, address));
        }
        id
    }

    fn in_kernel(&mut self, writer: &mut Writer, entry: KernelEntry) -> LocationId {
        let number = self.kernel.len() as u64;
        *self.kernel.entry(entry).or_insert_with(|| {
            let module = writer.module(&Module {
                path: "[kernel]".into(),
                ..Module::default()
            });
            let id = writer.location(module, number);
            self.requests.push(Request::Kernel(id, module, entry));
            id
        })
    }
}

/// Chooses the failed unwinds to save: one for each place and cause.
struct Snapshots {
    folder: PathBuf,
    saved: FxHashSet<(StackStatus, Option<(Option<u32>, u64)>)>,
}

impl Snapshots {
    fn create(folder: PathBuf) -> Result<Self, StartError> {
        std::fs::create_dir_all(&folder).map_err(|error| {
            StartError(format!(
                "cannot save failed unwinds in {}: {error}",
                folder.display()
            ))
        })?;
        let saved = FxHashSet::default();
        Ok(Self { folder, saved })
    }

    fn folder_for(&mut self, status: StackStatus, last: Option<&Frame>) -> Option<PathBuf> {
        let place = last.map(|frame| (frame.module, frame.address >> 8));
        let is_new = status != StackStatus::Complete
            && self.saved.len() < MOST_SNAPSHOTS
            && self.saved.insert((status, place));
        let folder = |number| self.folder.join(format!("{}-{number}", status.label()));
        is_new.then(|| (1..).map(folder).find(|it| it.symlink_metadata().is_err()))?
    }
}
