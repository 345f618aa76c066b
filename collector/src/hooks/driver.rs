//! Keeps the hooks of a recording in place while its processes start and load libraries.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use orbit_capture::Level;
use orbit_process::{ProcessDir, ProcessTree};
use orbit_symbols::{Access, MapEntry};
use rustc_hash::FxHashMap;

use super::code::{self, RefusalReason};
use super::gate::Gate;
use super::launch::{self, ExpectedModules};
use super::libraries::file_name;
use super::methods::{HookDestination, MethodChooser};
use super::module::{FileId, HookableModules, ModuleInProcess};
use super::names::{self, FunctionMatch};
use super::order::{self, HookOrder, RefusedFunction};
use super::requests::{HookRequests, ResolvedRequests};
use super::user_space::Patches;
use super::{HookError, SOURCE};
use crate::hook_state::HookedFunction;
use crate::perf::PerfTarget;
use crate::{Context, Stop, Target};

/// How often a process's mappings are read for new libraries, where its dynamic loader has not been
/// hooked to tell us of them.
const POLL: Duration = Duration::from_millis(250);
/// A pattern such as `*` would otherwise take a large game minutes to hook.
const MOST_FUNCTIONS: usize = 10_000;

/// What we know of one program image of one process.
#[derive(Default)]
struct HookedProcess {
    /// The executable comes first.
    modules: Vec<(MapEntry, ModuleInProcess)>,
    settled: ResolvedRequests,
    /// The modules that have been given to the method of hooking, with their functions.
    ordered: Vec<(ModuleInProcess, Vec<u64>)>,
    patches: Option<Patches>,
    is_loader_watched: bool,
}

pub(super) struct HookDriver<'a> {
    context: &'a Context,
    requests: HookRequests<'a>,
    modules: HookableModules,
    functions: FxHashMap<(FileId, u64, String), Arc<HookedFunction>>,
    processes: BTreeMap<u32, HookedProcess>,
    /// Declared before `methods` so that it is dropped first: closing probes takes the kernel a
    /// quarter of a second, and no thread of the game should wait at the gate for that.
    gate: Gate,
    methods: MethodChooser<'a>,
}

impl<'a> HookDriver<'a> {
    /// Checks the names, and puts in the hooks that can go in now.
    pub(super) fn start(context: &'a Context) -> Result<Self, HookError> {
        let options = &context.options.hooks;
        let gate = options
            .launch
            .as_ref()
            .map_or_else(launch::new_gate_name, |launch| launch.gate.clone());

        let mut driver = Self {
            context,
            requests: HookRequests::new(context),
            modules: HookableModules::new(context.search.clone()),
            functions: FxHashMap::default(),
            processes: BTreeMap::new(),
            gate: Gate::open(context, gate)?,
            methods: MethodChooser::new(context)?,
        };
        match (context.target, &options.launch) {
            (Target::Held(pid), Some(launch)) => {
                let forecast = launch::forecast(pid, launch, &mut driver.modules)?;
                driver.before_exec(pid, &forecast)?;
            }
            (target, _) => driver.attach(target.pid())?,
        }
        Ok(driver)
    }

    fn before_exec(&mut self, pid: u32, forecast: &ExpectedModules) -> Result<(), HookError> {
        let Some(program) = forecast.modules.first() else {
            return Ok(());
        };
        let is_static = program.module.linkage.needed.is_empty();
        if is_static && !self.methods.switch_to_uprobes() {
            let name = program.module.name();
            return Err(HookError::Unsupported(format!(
                "{name} is linked statically, so it cannot load the library of user-space hooks; \
                 uprobes can hook it, if you collect as root (--sudo)"
            )));
        }
        self.requests
            .check(&forecast.modules, forecast.is_complete)?;
        if self.methods.uses_only_uprobes() {
            // These catch the libraries' constructors too, which run before ours.
            self.hook(
                &mut HookedProcess::default(),
                PerfTarget::Held(pid),
                &forecast.modules,
            )?;
        }
        Ok(())
    }

    fn attach(&mut self, root: u32) -> Result<(), HookError> {
        let tree = ProcessTree::new(root).list();
        let mut all = Vec::new();
        for &pid in &tree {
            let mut process = HookedProcess::default();
            match self.read_modules(pid, &mut process) {
                Err(error) if pid == root => return Err(error),
                _ => all.extend(
                    process
                        .modules
                        .into_iter()
                        .map(|(_, loaded)| ModuleInProcess { bias: 0, ..loaded }),
                ),
            }
        }
        if all.is_empty() {
            return Err(HookError::Unsupported(format!(
                "process {root} cannot be hooked, as it is not an x86-64 program"
            )));
        }
        let mut seen = rustc_hash::FxHashSet::default();
        all.retain(|loaded| seen.insert(loaded.module.id));
        self.requests.check(
            &all,
            !all.iter().any(|loaded| loaded.module.loads_libraries()),
        )?;
        self.visit(root, true)?;
        tree[1..]
            .iter()
            .for_each(|&pid| self.visit_or_warn(pid, false));
        Ok(())
    }

    pub(super) fn run(mut self, stop: &Stop) {
        let mut polled = Instant::now();
        while !stop.is_requested() {
            if let Ok(waiting) = self
                .gate
                .waiting_threads
                .recv_timeout(Duration::from_millis(20))
            {
                if waiting.has_started {
                    self.processes.remove(&waiting.pid);
                }
                self.visit_or_warn(waiting.pid, true);
            }
            self.remove_too_hot();
            if polled.elapsed() > POLL {
                let unsure = self.processes.iter().filter(|(_, process)| {
                    !process.is_loader_watched && self.may_need_more(process)
                });
                unsure
                    .map(|(&pid, _)| pid)
                    .collect::<Vec<_>>()
                    .into_iter()
                    .for_each(|pid| self.visit_or_warn(pid, false));
                self.processes
                    .retain(|pid, _| ProcessDir::new(*pid).exists());
                polled = Instant::now();
            }
        }
        self.finish();
    }

    fn remove_too_hot(&mut self) {
        let target = self.running_target(None);
        let probes = self.methods.remove_too_hot_probes(target);
        let patches = self
            .processes
            .values_mut()
            .filter_map(|process| process.patches.as_mut());
        for result in patches.map(Patches::remove_too_hot).chain([probes]) {
            warn_unless_gone(
                self.context,
                result,
                "a hook that is too hot could not be removed",
            );
        }
    }

    fn finish(mut self) {
        for patches in std::mem::take(&mut self.processes)
            .into_values()
            .filter_map(|process| process.patches)
        {
            let consequence = "the hooks stay in the game, idle, until it is next hooked";
            warn_unless_gone(self.context, patches.remove_all(), consequence);
        }
        self.requests.finish();
    }

    fn visit_or_warn(&mut self, pid: u32, may_watch_loader: bool) {
        let result = self.visit(pid, may_watch_loader);
        warn_unless_gone(
            self.context,
            result,
            &format!("process {pid} is not fully hooked"),
        );
    }

    /// Brings the hooks of a process up to date with its modules.
    fn visit(&mut self, pid: u32, may_watch_loader: bool) -> Result<(), HookError> {
        let mut process = self.processes.remove(&pid).unwrap_or_default();
        let result = self.update(pid, &mut process, may_watch_loader);
        self.processes.insert(pid, process);
        result
    }

    fn update(
        &mut self,
        pid: u32,
        process: &mut HookedProcess,
        may_watch_loader: bool,
    ) -> Result<(), HookError> {
        if !self.read_modules(pid, process)? {
            return Ok(());
        }
        let modules: Vec<ModuleInProcess> = process
            .modules
            .iter()
            .map(|(_, loaded)| loaded.clone())
            .collect();
        process.settled.retain(|_, loaded| modules.contains(loaded));
        process
            .ordered
            .retain(|(loaded, _)| modules.contains(loaded));
        self.hook(process, PerfTarget::Running(pid), &modules)?;

        let can_load = modules.iter().any(|loaded| loaded.module.loads_libraries());
        // Uprobes stay with a file when it is loaded again, so they need the loader only for what is missing.
        let is_needed = if self.methods.uses_only_uprobes() {
            self.is_missing_any(process)
        } else {
            self.may_need_more(process)
        };
        // Watching the loader means loading our library into the game. That is too much for a frame
        // track's name, which may well be a scope's, so polling has to do.
        let is_needed = is_needed && !self.context.options.hooks.are_all_bare_frame_tracks();
        if may_watch_loader && can_load && is_needed && !process.is_loader_watched {
            let watched = Patches::of(&mut process.patches, self.context, pid)
                .and_then(|it| it.watch_loader(&self.gate.name, &modules));
            process.is_loader_watched = watched.is_ok();
            warn_unless_gone(
                self.context,
                watched,
                "the first calls into a library that is loaded later may be missed",
            );
            // It may have loaded one meanwhile.
            return self.update(pid, process, false);
        }
        Ok(())
    }

    fn is_missing_any(&self, process: &HookedProcess) -> bool {
        !self.requests.are_all_in(&process.settled)
    }

    /// Whether a library that is loaded later could need hooks: one with a function that is still
    /// missing, or a hooked one that is unloaded and comes back.
    fn may_need_more(&self, process: &HookedProcess) -> bool {
        let is_program = |loaded: &ModuleInProcess| {
            process
                .modules
                .first()
                .is_some_and(|(_, first)| first == loaded)
        };
        self.is_missing_any(process) || !process.settled.values().all(is_program)
    }

    /// Updates the process's list of modules, and returns whether it has changed.
    fn read_modules(&mut self, pid: u32, process: &mut HookedProcess) -> Result<bool, HookError> {
        let failed = |error: std::io::Error| match error.kind() {
            std::io::ErrorKind::PermissionDenied => HookError::Denied(pid),
            _ => HookError::io("read the process's mappings")(error),
        };
        let access = Access::of_process(pid).map_err(failed)?;
        let program = ProcessDir::new(pid).executable().map_err(failed)?;
        let code = access
            .maps()
            .map_err(failed)?
            .into_iter()
            .filter(|entry| entry.executable && entry.inode != 0);
        let (own, mut code): (Vec<_>, Vec<_>) =
            code.partition(|entry| file_name(entry).contains("libOrbit"));
        self.context.hooks.set_own_code(
            pid,
            own.iter().map(|entry| entry.start..entry.end).collect(),
        );
        code.sort_by_key(|entry| entry.path != program);

        let before = std::mem::take(&mut process.modules);
        for entry in code {
            let known = before
                .iter()
                .find(|(old, _)| *old == entry)
                .map(|(_, loaded)| loaded.clone());
            if let Some(loaded) = known.or_else(|| {
                self.modules
                    .open_mapped(&entry, &access, entry.path == program)
            }) && !process.modules.iter().any(|(_, other)| *other == loaded)
            {
                process.modules.push((entry, loaded));
            }
        }
        if before
            .first()
            .is_some_and(|first| process.modules.first().is_none_or(|now| now.1 != first.1))
        {
            // It has run another program.
            *process = HookedProcess {
                modules: std::mem::take(&mut process.modules),
                ..HookedProcess::default()
            };
        }
        Ok(process.modules != before)
    }

    /// The process under which probes are opened: the root of the recording or, if that has exited,
    /// one that still runs.
    fn running_target(&self, pid: Option<u32>) -> PerfTarget {
        let mut pids = [self.context.target.pid()]
            .into_iter()
            .chain(pid)
            .chain(self.processes.keys().copied());
        let alive = pids.find(|pid| ProcessDir::new(*pid).executable().is_ok());
        PerfTarget::Running(alive.unwrap_or(self.context.target.pid()))
    }

    fn hook(
        &mut self,
        process: &mut HookedProcess,
        target: PerfTarget,
        modules: &[ModuleInProcess],
    ) -> Result<(), HookError> {
        let matches = self.requests.resolve(&mut process.settled, modules);
        let (orders, mut refused) = self.orders(process, matches, modules);
        let (PerfTarget::Held(pid) | PerfTarget::Running(pid)) = target else {
            return Ok(());
        };
        let tree = if target == PerfTarget::Held(pid) {
            target
        } else {
            self.running_target(Some(pid))
        };
        if !orders.is_empty() {
            let place = HookDestination { pid, modules, tree };
            let more = self.methods.hook(&place, &mut process.patches, orders)?;
            refused.extend(more.iter().map(RefusedFunction::name_and_reason));
        }
        for (reason, functions) in names::by_reason(refused.into_iter()) {
            let message = format!("cannot hook {functions}: {reason}");
            self.context.notice(Level::Warning, SOURCE, &message);
        }
        Ok(())
    }

    /// Groups the matches that are new to the process by module.
    fn orders(
        &mut self,
        process: &mut HookedProcess,
        matches: Vec<FunctionMatch>,
        modules: &[ModuleInProcess],
    ) -> (Vec<HookOrder>, Vec<(String, RefusalReason)>) {
        let (mut orders, mut refused) = (Vec::<HookOrder>::new(), Vec::new());
        for FunctionMatch { loaded, function } in matches {
            let done = entry_for(&mut process.ordered, &loaded);
            if done.contains(&function.address) {
                continue;
            }
            done.push(function.address);
            let key = (loaded.module.id, function.address, function.name.clone());
            let allowed =
                match self.functions.len() < MOST_FUNCTIONS || self.functions.contains_key(&key) {
                    true => code::check_callable(&loaded.module, &function),
                    false => Err(format!(
                        "no more than {MOST_FUNCTIONS} functions are hooked at once"
                    )),
                };
            if let Err(refusal) = allowed {
                refused.push((function.name, refusal));
                continue;
            }
            let hooked = self
                .functions
                .entry(key)
                .or_insert_with(|| self.context.hooks.add_function(&function.name));
            if !hooked.too_hot.load(Relaxed) {
                let order = HookOrder::for_module(&mut orders, &loaded);
                order.functions.push((function, hooked.clone()));
            }
        }
        let is_hooked = !process.ordered.is_empty();
        for loaded in order::unwinding_modules(modules).filter(|_| is_hooked) {
            if !process.ordered.iter().any(|(other, _)| other == loaded) {
                process.ordered.push((loaded.clone(), Vec::new()));
                HookOrder::for_module(&mut orders, loaded);
            }
        }
        (orders, refused)
    }
}

fn entry_for<'a>(
    ordered: &'a mut Vec<(ModuleInProcess, Vec<u64>)>,
    loaded: &ModuleInProcess,
) -> &'a mut Vec<u64> {
    let index = ordered
        .iter()
        .position(|(other, _)| other == loaded)
        .unwrap_or_else(|| {
            ordered.push((loaded.clone(), Vec::new()));
            ordered.len() - 1
        });
    &mut ordered[index].1
}

fn warn_unless_gone(context: &Context, result: Result<(), HookError>, consequence: &str) {
    match result {
        Ok(()) | Err(HookError::Gone) => {}
        Err(error) => context.notice(Level::Warning, SOURCE, &format!("{consequence}: {error}")),
    }
}
