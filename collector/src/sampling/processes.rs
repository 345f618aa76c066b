//! The recorded processes: their threads, and what is mapped where.

use std::io::ErrorKind;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Weak};

use orbit_capture::{Module, ModuleId, TrackId, TrackKind};
use orbit_process::{ProcessDir, ProcessTree};
use orbit_symbols::{Access, Image, MapEntry, SymbolError};
use orbit_unwind::{AddressSpace, CodeKind, CodeMapping};
use rustc_hash::FxHashMap;

use super::jit::{GeneratedCode, JIT};
use super::roots::StackRoots;
use super::symbolizer::SymbolSource;
use crate::Context;
use crate::runtimes::Runtimes;

pub(super) struct SampledProcess {
    pub access: Access,
    pub space: AddressSpace,
    pub generated: GeneratedCode,
    pub threads: FxHashMap<u32, SampledThread>,
    pub exec: ExecProgress,
    /// Where the text of its arguments and environment lies, once that has been looked up.
    pub arguments: Option<Range<u64>>,
    /// We have no permission to see its root folder, so `access` is that of its parent or of the
    /// target.
    is_shut: bool,
    name: String,
}

/// How far a process is through `exec`. Until it is done, a sample has the old program's registers,
/// which must not be unwound with the new program's mappings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ExecProgress {
    Begun,
    /// The vDSO, which comes last, is mapped.
    Mapped,
    Done,
}

impl SampledProcess {
    fn new(context: &Context, access: Access, name: &str) -> Self {
        Self {
            generated: GeneratedCode::new(access.clone(), context.writer.clone()),
            access,
            space: AddressSpace::new(),
            threads: FxHashMap::default(),
            exec: ExecProgress::Done,
            arguments: None,
            is_shut: false,
            name: name.into(),
        }
    }
}

#[derive(Default)]
pub(super) struct SampledThread {
    name: String,
    pub roots: StackRoots,
    /// The highest address that a copy of one of its complete stacks has reached, which is taken
    /// for the stack's end.
    pub stack_end: u64,
    /// The address at which a stack copy last stopped at a page that had never been touched.
    pub last_hole: u64,
    /// The registers of its last CPU sample outside the kernel.
    pub last_registers: Option<orbit_unwind::Registers>,
    pub tracks: Vec<(TrackKind, TrackId)>,
}

/// A module as it is mapped. The unwinder gives each frame the index of one of these.
#[derive(Clone)]
pub(super) struct MappedModule {
    pub module: ModuleId,
    /// To subtract from a frame's address.
    pub bias: u64,
    /// It is the dynamic loader or Wine's `ntdll.dll`. A thread's stacks may end there as well as
    /// at its usual root: the main thread begins in the loader, and Wine has several roots for one
    /// thread.
    pub is_loader: bool,
    pub is_jit: bool,
    image: Weak<Image>,
    /// Why the file could not be read.
    failure: Option<Arc<str>>,
}

impl MappedModule {
    pub(super) fn origin(&self, access: &Access) -> SymbolSource {
        match (self.image.upgrade(), &self.failure) {
            (Some(image), _) => SymbolSource::Image(image, access.clone()),
            (None, Some(failure)) => SymbolSource::Unreadable(failure.clone()),
            (None, None) => SymbolSource::Generated,
        }
    }
}

pub(super) struct SampledProcesses {
    context: Context,
    pub by_pid: FxHashMap<u32, SampledProcess>,
    pub regions: Vec<(MappedModule, Module)>,
    region_ids: FxHashMap<(ModuleId, u64), u32>,
    /// It is dropped after the processes, which read their perf maps a last time then.
    runtimes: Runtimes,
}

impl SampledProcesses {
    pub(super) fn new(context: &Context) -> Self {
        Self {
            context: context.clone(),
            by_pid: FxHashMap::default(),
            regions: Vec::new(),
            region_ids: FxHashMap::default(),
            runtimes: Runtimes::default(),
        }
    }

    /// Forgets what was known of a process, and begins again. If it has exited already, its files
    /// are opened with the root and rights of `relative`, or else of the target.
    fn add(&mut self, pid: u32, name: &str, relative: u32) -> Option<&mut SampledProcess> {
        let relatives = [relative, self.context.target.pid()];
        let inherited = || {
            Some(
                relatives
                    .iter()
                    .find_map(|it| self.by_pid.get(it))?
                    .access
                    .clone(),
            )
        };
        let access = Access::of_process(pid);
        let is_shut = (access.as_ref()).is_err_and(|it| it.kind() == ErrorKind::PermissionDenied);
        let access = access.ok().or_else(inherited)?;
        self.context.add_process(pid);
        self.context.writer.lock().process(pid, name, true);
        let mut process = SampledProcess::new(&self.context, access, name);
        process.is_shut = is_shut;
        Some(self.by_pid.entry(pid).insert_entry(process).into_mut())
    }

    /// Opens the target's root now, since it may have exited by the time that its first records
    /// arrive.
    pub(super) fn hold(&mut self, pid: u32) {
        if let Ok(access) = Access::of_process(pid) {
            self.by_pid
                .insert(pid, SampledProcess::new(&self.context, access, ""));
        }
    }

    /// Reads every process from `/proc`: when attaching, and after records of mappings or threads
    /// were lost.
    pub(super) fn read_all(&mut self) {
        let mut pids = ProcessTree::new(self.context.target.pid()).list();
        pids.extend(self.by_pid.keys());
        pids.sort_unstable();
        pids.dedup();
        pids.into_iter().for_each(|pid| self.read(pid));
    }

    /// Reads one process's name, threads and mappings from `/proc`. If it has exited, what is known
    /// of it stays.
    pub(super) fn read(&mut self, pid: u32) {
        let maps = Access::of_process(pid).and_then(|access| access.maps());
        let Some(maps) = maps.ok().filter(|maps| !maps.is_empty()) else {
            return;
        };
        let process = ProcessDir::new(pid);
        self.add(pid, &process.name().unwrap_or_default(), pid);
        for thread in process.threads() {
            self.named(pid, thread.tid, thread.name().unwrap_or_default());
        }
        for entry in maps.into_iter().filter(|entry| entry.executable) {
            self.mapped(pid, entry);
        }
    }

    /// The process of a sample. It is read from `/proc` if the record of its fork was lost.
    pub(super) fn find(&mut self, pid: u32) -> Option<&mut SampledProcess> {
        if !self.by_pid.contains_key(&pid) {
            self.read(pid);
        }
        match self.by_pid.contains_key(&pid) {
            true => self.by_pid.get_mut(&pid),
            false => self.add(pid, "", pid),
        }
    }

    pub(super) fn born(&mut self, pid: u32, tid: u32, parent_pid: u32, parent_tid: u32) {
        let Some(parent) = self.by_pid.get(&parent_pid) else {
            return;
        };
        let creator = parent.threads.get(&parent_tid);
        let name = creator.map_or(&parent.name, |thread| &thread.name).clone();
        if pid != parent_pid {
            let (space, program) = (parent.space.clone(), parent.name.clone());
            if let Some(child) = self.add(pid, &program, parent_pid) {
                child.space = space;
            }
        }
        self.named(pid, tid, name);
    }

    pub(super) fn executed(&mut self, pid: u32, name: String) {
        if let Some(process) = self.add(pid, &name, pid) {
            process.exec = ExecProgress::Begun;
        }
        self.named(pid, pid, name);
    }

    pub(super) fn named(&mut self, pid: u32, tid: u32, name: String) {
        let Some(process) = self.by_pid.get_mut(&pid) else {
            return;
        };
        let mut writer = self.context.writer.lock();
        writer.thread(pid, tid, &name);
        // Wine's loader takes the name of the Windows program that it runs.
        if pid == tid {
            let whole = ProcessDir::new(pid)
                .windows_name()
                .filter(|exe| exe.starts_with(name.trim_end_matches('\u{fffd}')));
            let is_exe = name.to_lowercase().ends_with(".exe");
            if let Some(exe) = whole.or_else(|| is_exe.then(|| name.clone())) {
                writer.process(pid, &exe, true);
                process.name = exe;
            }
        }
        process.threads.entry(tid).or_default().name = name;
    }

    pub(super) fn exited(&mut self, pid: u32, tid: u32) {
        let Some(process) = self.by_pid.get_mut(&pid) else {
            return;
        };
        process.threads.remove(&tid);
        if process.threads.is_empty() {
            process.space = AddressSpace::new();
            // The target's view of the files is the last resort for its short-lived descendants.
            if pid != self.context.target.pid() {
                self.by_pid.remove(&pid);
            }
        }
    }

    pub(super) fn mapped(&mut self, pid: u32, entry: MapEntry) {
        let Some(process) = self.by_pid.get_mut(&pid) else {
            return;
        };
        let is_anonymous = matches!(entry.path.as_os_str().as_bytes(), b"" | b"//anon");
        let copied = is_anonymous.then(|| process.access.windows_mapping(&entry));
        let entry = copied.flatten().unwrap_or(entry);
        if process.generated.notice(&entry, None) {
            return;
        }
        let path = entry.plain_path().as_os_str().as_bytes();
        let starts_with = |heads: &[&str]| heads.iter().any(|it| path.starts_with(it.as_bytes()));
        let label = |path: &str| Module {
            path: path.into(),
            ..Module::default()
        };
        let is_file = path == b"[vdso]" || (starts_with(&["/"]) && !starts_with(&["//anon"]));
        let (module, mut code, failure) = match is_file.then(|| process.access.open_mapped(&entry))
        {
            Some(Ok(image)) => (module_of(&image), CodeKind::Image(image), None),
            Some(Err(error)) if !starts_with(&["/memfd:", "/dev/", "/SYSV"]) => {
                let module = label(&String::from_utf8_lossy(path));
                let error = if process.is_shut {
                    SymbolError::Shut
                } else {
                    error
                };
                (module, CodeKind::Jit, Some(error.to_string().into()))
            }
            _ if path == b"[vsyscall]" => return,
            _ if starts_with(&["[uprobes"]) => (label("[uprobes]"), CodeKind::Uprobes, None),
            _ => (label(JIT), CodeKind::Jit, None),
        };

        let id = self.context.writer.lock().module(&module);
        let bias = failure
            .as_ref()
            .map_or(0, |_| entry.start.wrapping_sub(entry.offset));
        let region = *self.region_ids.entry((id, bias)).or_insert_with(|| {
            let region = MappedModule {
                module: id,
                bias,
                is_loader: (["ld-", "ld.so", "ntdll.dll"].iter())
                    .any(|it| module.name().starts_with(it)),
                is_jit: module.path == JIT,
                image: Weak::new(),
                failure,
            };
            self.regions.push((region, module));
            self.regions.len() as u32 - 1
        });
        // Processes share a module's open file and its unwind tables.
        if let CodeKind::Image(image) = &mut code {
            let shared = &mut self.regions[region as usize].0.image;
            match shared.upgrade().filter(|it| is_same_build(it, image)) {
                Some(shared) => *image = shared,
                None => *shared = Arc::downgrade(image),
            }
        }
        if let Some(process) = self.by_pid.get_mut(&pid) {
            if process.exec == ExecProgress::Begun && entry.path.as_os_str() == "[vdso]" {
                process.exec = ExecProgress::Mapped;
            }
            if let CodeKind::Image(image) = &code {
                process.generated.notice(&entry, Some(image));
                (self.runtimes).notice(&self.context, (pid, &process.access), &entry, image);
            }
            process.space.map(CodeMapping {
                entry,
                module: region,
                code,
            });
        }
    }
}

/// How a capture identifies a file of code.
pub fn module_of(image: &Image) -> Module {
    Module {
        path: image.path().to_string_lossy().into_owned(),
        build_id: image
            .build_id()
            .map(ToString::to_string)
            .unwrap_or_default(),
        size: image.size(),
        code_checksum: image
            .build_id()
            .map_or_else(|| image.code_checksum(), |_| None),
    }
}

fn is_same_build(a: &Image, b: &Image) -> bool {
    a.build_id().is_some() || a.modified() == b.modified()
}
