//! Hooks by the kernel's uprobes, which belong to a file and fire in the whole process tree.

mod batch;
mod exits;
mod reader;
mod sites;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_channel::Sender;
use orbit_capture::Level;
use rustc_hash::FxHashMap;

use super::module::{FileId, HookableModule};
use super::order::{HookOrder, RefusedFunction};
use super::{HookError, SOURCE};
use crate::calls::CallFeed;
use crate::hook_state::HookedFunction;
use crate::perf::{self, PerfEvent, PerfEventKind, PerfTarget};
use crate::{Context, Worker};
use batch::ProbeBatch;
use reader::ProbeReaderCommand;
use sites::ModuleProbes;

/// Whether we may use uprobes.
pub(super) fn check() -> Result<(), HookError> {
    batch::open_tracefs()?;
    let in_kernel = PerfEvent {
        in_kernel: true,
        ..PerfEvent::new(PerfEventKind::CpuClock)
    };
    perf::check(&in_kernel)
        .map_err(|error| HookError::Uprobes(format!("{error}; {}", error.remedy())))
}

struct ProbedModule {
    module: Rc<HookableModule>,
    plan: ModuleProbes,
    /// The number of the batch that its probes are in.
    batch: usize,
}

pub(super) struct Uprobes {
    modules: Vec<ProbedModule>,
    batches: usize,
    commands: Sender<ProbeReaderCommand>,
    _reader: Worker,
}

impl Uprobes {
    pub(super) fn start(context: &Context) -> Result<Self, HookError> {
        batch::remove_stale(&batch::open_tracefs()?.1);
        let (commands, received) = crossbeam_channel::bounded(16);
        let feed = CallFeed::new(&context.feeds);
        let reader = Worker::spawn(context, "uprobes", move |context, stop| {
            reader::run(context, stop, feed, &received)
        });
        let _reader = reader.map_err(|error| HookError::Unsupported(error.0))?;
        Ok(Self {
            modules: Vec::new(),
            batches: 0,
            commands,
            _reader,
        })
    }

    pub(super) fn has(&self, hooked: &HookedFunction) -> bool {
        self.modules.iter().any(|probed| probed.plan.has(hooked))
    }

    /// The file addresses of a module's probes.
    pub(super) fn addresses(&self, module: &HookableModule) -> BTreeSet<u64> {
        let plans = self.modules.iter().filter(|it| it.module.id == module.id);
        plans.flat_map(|it| it.plan.sites().into_keys()).collect()
    }

    /// Hooks what `orders` name, and returns what it refuses. If user-space hooks are in use too,
    /// `jumps` has the file addresses of the functions that they have patched in each module.
    pub(super) fn hook(
        &mut self,
        context: &Context,
        target: PerfTarget,
        program: &HookableModule,
        orders: &[HookOrder],
        jumps: Option<&FxHashMap<FileId, BTreeSet<u64>>>,
    ) -> Result<Vec<RefusedFunction>, HookError> {
        let (mut refused, mut changed) = (Vec::new(), Vec::new());
        let new_batch = self.batches;
        for HookOrder { loaded, functions } in orders {
            let module = &loaded.module;
            let known = self
                .modules
                .iter()
                .position(|probed| Rc::ptr_eq(&probed.module, module));
            if known.is_none() {
                self.modules.push(ProbedModule {
                    module: module.clone(),
                    plan: ModuleProbes::new(module),
                    batch: new_batch,
                });
                self.batches = new_batch + 1;
            }
            let index = known.unwrap_or(self.modules.len() - 1);
            let ProbedModule { plan, batch, .. } = &mut self.modules[index];
            let is_new = |(_, hooked): &&(_, std::sync::Arc<HookedFunction>)| !plan.has(hooked);
            let new: Vec<_> = functions.iter().filter(is_new).cloned().collect();
            if !new.is_empty() {
                let jumps = jumps.map(|all| all.get(&module.id).cloned().unwrap_or_default());
                refused.extend(plan.add(module, program, &new, jumps));
            }
            if known.is_none() || !new.is_empty() {
                changed.push(*batch);
            }
        }
        self.reopen(context, changed, target).map(|()| refused)
    }

    pub(super) fn remove_too_hot(
        &mut self,
        context: &Context,
        target: PerfTarget,
    ) -> Result<(), HookError> {
        let changed = self.modules.iter_mut().filter_map(|probed| {
            probed
                .plan
                .remove(|hooked| hooked.too_hot.load(Relaxed))
                .then_some(probed.batch)
        });
        let changed = changed.collect();
        self.reopen(context, changed, target)
    }

    /// The kernel does not let a tracepoint that is in use gain or lose probes.
    fn reopen(
        &self,
        context: &Context,
        mut numbers: Vec<usize>,
        target: PerfTarget,
    ) -> Result<(), HookError> {
        numbers.sort_unstable();
        numbers.dedup();
        for number in numbers {
            let plans = self
                .modules
                .iter()
                .filter(|probed| probed.batch == number)
                .map(|probed| &probed.plan);
            // If the reader has failed, it has said so.
            let send = |command| drop(self.commands.send(command));
            send(ProbeReaderCommand::Hold);
            let batch = ProbeBatch::open(plans, target)
                .inspect_err(|_| send(ProbeReaderCommand::Resume))?;
            for shortfall in batch.iter().flat_map(|batch| batch.session.shortfalls()) {
                context.notice(
                    Level::Warning,
                    SOURCE,
                    &format!("{shortfall}; {}", shortfall.remedy()),
                );
            }
            send(ProbeReaderCommand::Set(number, batch.map(Box::new)));
        }
        Ok(())
    }
}
