//! What events refer to by key: strings, functions, modules, stacks and threads.

use std::collections::BTreeMap;

use orbit_capture::{LocationId, Module, ModuleId, SourceFrame, StackId, StackStatus, Writer};
use rustc_hash::FxHashMap;

use super::messages::{self, Address, Callstack, CaptureEvent, Started, ThreadName};
use super::text;

const PAGE_BYTES: u64 = 4096;

struct ModuleRange {
    end: u64,
    module: ModuleId,
    /// The module's own address for the start of the mapping.
    first_address: u64,
}

#[derive(Default)]
pub(super) struct ImportedDefinitions {
    pub pid: u32,
    pub program: String,
    pub start: u64,
    /// The CPU time that one sample stands for, or 0.
    pub sample_period: u64,
    pub strings: FxHashMap<u64, String>,
    pub functions: FxHashMap<u64, String>,
    pub tracepoints: FxHashMap<u64, String>,
    /// GPU jobs by the submitting thread and the time of submission: their start and their timeline.
    pub jobs: BTreeMap<(u32, u64), (u64, u64)>,
    process_of_thread: FxHashMap<u32, u32>,
    mappings: BTreeMap<u64, ModuleRange>,
    addresses: FxHashMap<u64, Address>,
    raw_stacks: FxHashMap<u64, Callstack>,
    locations: FxHashMap<u64, LocationId>,
    stacks: FxHashMap<u64, (StackId, StackStatus)>,
}

impl ImportedDefinitions {
    pub(super) fn new(started: Started, out: &mut Writer) -> Self {
        let path = text(&started.executable);
        let program = path
            .rsplit(['/', '\\'])
            .next()
            .unwrap_or_default()
            .to_owned();
        out.process(started.pid, &program, true);
        out.fact(
            "imported-from",
            &format!("Google's Orbit {}.{}", started.major, started.minor),
        );
        for (key, value) in [("program", path), ("build-id", text(&started.build_id))] {
            if !value.is_empty() {
                out.fact(key, &value);
            }
        }
        let options = started.options.unwrap_or_default();
        let period = 1e9 / options.samples_per_second;
        let sample_period = if (1.0..1e12).contains(&period) {
            period as u64
        } else {
            0
        };
        if sample_period > 0 {
            out.fact("sampling-period-ns", &sample_period.to_string());
        }
        Self {
            pid: started.pid,
            program,
            start: started.time,
            sample_period,
            functions: options
                .functions
                .iter()
                .map(|it| (it.id, text(&it.name)))
                .collect(),
            ..Self::default()
        }
    }

    pub(super) fn learn(&mut self, event: CaptureEvent, out: &mut Writer) {
        match event {
            CaptureEvent::String(string) => _ = self.strings.insert(string.key, text(&string.text)),
            CaptureEvent::Stack(keyed) => self
                .raw_stacks
                .extend(keyed.stack.map(|it| (keyed.key, it))),
            CaptureEvent::Address(address) => _ = self.addresses.insert(address.address, address),
            CaptureEvent::Module(list) | CaptureEvent::Modules(list) => {
                list.modules
                    .iter()
                    .for_each(|module| self.learn_module(module, out));
            }
            CaptureEvent::ThreadName(name) => self.learn_thread(&name, out),
            CaptureEvent::ThreadNames(list) => {
                list.names.iter().for_each(|it| self.learn_thread(it, out))
            }
            CaptureEvent::TracepointName(keyed) => {
                let name = keyed.name.unwrap_or_default();
                let name = format!("{}:{}", text(&name.system), text(&name.event));
                self.tracepoints.insert(keyed.key, name);
            }
            CaptureEvent::GpuJob(job) => {
                _ = self
                    .jobs
                    .insert((job.tid, job.submit), (job.start, job.timeline))
            }
            _ => {}
        }
    }

    /// Thread states do not say, and are recorded for the target only.
    pub(super) fn process_of(&self, tid: u32) -> u32 {
        self.process_of_thread
            .get(&tid)
            .copied()
            .unwrap_or(self.pid)
    }

    pub(super) fn string(&self, key: u64) -> &str {
        self.strings.get(&key).map_or("", String::as_str)
    }

    pub(super) fn stack(&mut self, key: u64, out: &mut Writer) -> (StackId, StackStatus) {
        if let Some(raw) = self.raw_stacks.remove(&key) {
            let frames: Vec<_> = raw
                .addresses
                .iter()
                .map(|&at| self.location(at, out))
                .collect();
            self.stacks
                .insert(key, (out.stack(&frames), status(raw.status)));
        }
        self.stacks.get(&key).copied().unwrap_or_default()
    }

    fn learn_thread(&mut self, thread: &ThreadName, out: &mut Writer) {
        // A rename gives no process.
        let known = self.process_of_thread.get(&thread.tid).copied();
        let pid = known_id(thread.pid).or(known).unwrap_or(0);
        self.process_of_thread
            .extend(known_id(pid).map(|pid| (thread.tid, pid)));
        let name = text(&thread.name);
        out.thread(pid, thread.tid, &name);
        if pid == thread.tid && pid != self.pid {
            out.process(pid, &name, false);
        }
    }

    fn learn_module(&mut self, info: &messages::GoogleModule, out: &mut Writer) {
        let module = Module {
            path: text(&info.path),
            build_id: text(&info.build_id),
            size: info.size,
            code_checksum: None,
        };
        let first_address = info
            .load_bias
            .wrapping_add(info.code_offset / PAGE_BYTES * PAGE_BYTES);
        let mapping = ModuleRange {
            end: info.end,
            module: out.module(&module),
            first_address,
        };
        self.mappings.insert(info.start, mapping);
    }

    /// Orbit has already moved each return address back into its call.
    fn location(&mut self, address: u64, out: &mut Writer) -> LocationId {
        if let Some(&known) = self.locations.get(&address) {
            return known;
        }
        let info = self.addresses.get(&address);
        let mapping = self.mappings.range(..=address).next_back();
        let (module, own_address) = match mapping.filter(|(_, mapping)| address < mapping.end) {
            Some((start, mapping)) => (
                mapping.module,
                mapping.first_address.wrapping_add(address - start),
            ),
            None => {
                let path = info.map_or("", |info| self.string(info.module)).to_owned();
                (
                    out.module(&Module {
                        path,
                        ..Module::default()
                    }),
                    address,
                )
            }
        };
        let location = out.location(module, own_address);
        if let Some(name) = info
            .map(|info| self.string(info.function))
            .filter(|it| !it.is_empty())
        {
            let function = out.function(module, &orbit_symbols::demangle(name));
            out.symbolize(
                location,
                &[SourceFrame {
                    function,
                    ..SourceFrame::default()
                }],
            );
        }
        self.locations.insert(address, location);
        location
    }
}

/// Orbit writes 0 or -1 for an id that it does not know.
pub(super) fn known_id(id: u32) -> Option<u32> {
    Some(id).filter(|&id| id != 0 && id != u32::MAX)
}

fn status(number: i32) -> StackStatus {
    match number {
        0 => StackStatus::Complete,
        2 => StackStatus::FramePointerError,
        3 => StackStatus::InUprobe,
        4 => StackStatus::PatchingFailed,
        5 => StackStatus::StackTooSmall,
        6 => StackStatus::InnermostDwarfError,
        7 => StackStatus::InHook,
        _ => StackStatus::DwarfError,
    }
}
