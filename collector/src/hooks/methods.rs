//! Chooses how each function is hooked.
//!
//! A user-space hook is cheaper and safer than a uprobe, and sees the end of every call. So unless the
//! user names a method, a uprobe is used only for a function or a process that cannot have one.
//!
//! A uprobe belongs to a file, and writes a breakpoint into every process that maps it. One that fell
//! within the five bytes of a user-space hook's jump would crash the game, so the two are kept apart.

use std::collections::BTreeSet;

use orbit_capture::Level;
use orbit_symbols::{Access, FunctionSymbol};
use rustc_hash::FxHashMap;

use super::code::{ALREADY_PATCHED, JUMP_BYTES};
use super::module::{FileId, ModuleInProcess};
use super::order::{self, HookOrder, RefusedFunction};
use super::uprobes::{self, Uprobes};
use super::user_space::Patches;
use super::{HookError, Method, SOURCE, names};
use crate::Context;
use crate::perf::PerfTarget;

/// The process whose functions are to be hooked.
pub(super) struct HookDestination<'a> {
    pub pid: u32,
    /// The executable comes first.
    pub modules: &'a [ModuleInProcess],
    /// The processes in which uprobes are to fire.
    pub tree: PerfTarget,
}

pub(super) struct MethodChooser<'a> {
    context: &'a Context,
    /// `None` is user-space hooks, with uprobes for the rest where they are permitted.
    only: Option<Method>,
    /// Started when the first probe is needed.
    uprobes: Option<Uprobes>,
    /// By module, the file addresses of the functions that have a jump in any process.
    jumps: FxHashMap<FileId, BTreeSet<u64>>,
}

impl<'a> MethodChooser<'a> {
    pub(super) fn new(context: &'a Context) -> Result<Self, HookError> {
        let mut methods = Self {
            context,
            only: context.options.hooks.method,
            uprobes: None,
            jumps: FxHashMap::default(),
        };
        if methods.uses_only_uprobes() {
            methods.start_uprobes()?;
        }
        methods.note_in_capture();
        Ok(methods)
    }

    pub(super) fn uses_only_uprobes(&self) -> bool {
        self.only == Some(Method::Uprobes)
    }

    /// For a program that cannot load our library. Returns whether uprobes may be used.
    pub(super) fn switch_to_uprobes(&mut self) -> bool {
        let may = self.may_use_uprobes();
        if may {
            self.only = Some(Method::Uprobes);
            self.note_in_capture();
        }
        may
    }

    fn may_use_uprobes(&mut self) -> bool {
        self.only != Some(Method::UserSpace) && self.start_uprobes().is_ok()
    }

    fn start_uprobes(&mut self) -> Result<&mut Uprobes, HookError> {
        Ok(match &mut self.uprobes {
            Some(uprobes) => uprobes,
            none => none.insert(uprobes::check().and_then(|()| Uprobes::start(self.context))?),
        })
    }

    fn note_in_capture(&self) {
        let method = match (&self.uprobes, self.jumps.values().all(BTreeSet::is_empty)) {
            (None, _) => "user-space",
            (Some(_), true) => "uprobes",
            (Some(_), false) => "user-space and uprobes",
        };
        self.context.writer.lock().fact("hook method", method);
    }

    /// Hooks what `orders` name, and returns what it cannot. `patches` are the process's own.
    pub(super) fn hook(
        &mut self,
        place: &HookDestination,
        patches: &mut Option<Patches>,
        mut orders: Vec<HookOrder>,
    ) -> Result<Vec<RefusedFunction>, HookError> {
        if self.uses_only_uprobes() {
            let refused = self.probe(place, orders)?;
            return Ok(with_advice(refused, "try `--hook-method user-space`"));
        }
        let all = orders.clone();
        let mut left = self.take_probed(&mut orders);
        match Patches::of(patches, self.context, place.pid) {
            Ok(patches) => left.extend(self.patch(patches, &orders)?),
            Err(error) if matches!(error, HookError::Gone) || !self.may_use_uprobes() => {
                return Err(error);
            }
            Err(error) => {
                let functions = orders.iter().flat_map(|order| &order.functions);
                left.extend(
                    functions.map(|(_, hooked)| RefusedFunction::new(hooked, error.to_string())),
                );
            }
        }
        let refused = if self.only.is_some() {
            with_advice(left, "try `--hook-method uprobes`")
        } else if left.is_empty() || !self.may_use_uprobes() {
            with_advice(left, "a uprobe may time it if you collect as root (--sudo)")
        } else {
            self.probe_instead(place, all, left)?
        };
        self.note_in_capture();
        Ok(refused)
    }

    /// Takes out the functions that have a probe already, or that have one where their jump would go.
    fn take_probed(&self, orders: &mut [HookOrder]) -> Vec<RefusedFunction> {
        let Some(uprobes) = &self.uprobes else {
            return Vec::new();
        };
        let mut taken = Vec::new();
        for HookOrder { loaded, functions } in orders {
            let probes = uprobes.addresses(&loaded.module);
            let probed = functions.extract_if(.., |(function, hooked)| {
                let jump = function.address..function.address.saturating_add(JUMP_BYTES as u64);
                uprobes.has(hooked) || probes.range(jump).next().is_some()
            });
            let reason = "a uprobe is in its first bytes";
            taken.extend(probed.map(|(_, hooked)| RefusedFunction::new(&hooked, reason)));
        }
        taken
    }

    fn patch(
        &mut self,
        patches: &mut Patches,
        orders: &[HookOrder],
    ) -> Result<Vec<RefusedFunction>, HookError> {
        let refused = patches.hook(self.context, orders)?;
        let tags = order::tags(&refused);
        for HookOrder { loaded, functions } in orders {
            let patched = functions.iter().filter(|it| !tags.contains(&it.1.tag));
            let jumps = self.jumps.entry(loaded.module.id).or_default();
            jumps.extend(patched.map(|(function, _)| function.address));
        }
        Ok(refused)
    }

    /// Gives uprobes to those of `orders` that are `left` without a user-space hook.
    fn probe_instead(
        &mut self,
        place: &HookDestination,
        mut orders: Vec<HookOrder>,
        left: Vec<RefusedFunction>,
    ) -> Result<Vec<RefusedFunction>, HookError> {
        let tags = order::tags(&left);
        for order in &mut orders {
            order.functions.retain(|it| tags.contains(&it.1.tag));
        }
        orders.retain(|order| !order.functions.is_empty());
        for loaded in order::unwinding_modules(place.modules) {
            HookOrder::for_module(&mut orders, loaded);
        }
        let had_probe =
            |it: &RefusedFunction| self.uprobes.as_ref().is_some_and(|all| all.has(&it.hooked));
        let new = Vec::from_iter(left.into_iter().filter(|it| !had_probe(it)));
        let refused = match self.probe(place, orders) {
            Ok(refused) => refused,
            Err(HookError::Gone) => return Err(HookError::Gone),
            Err(error) => return Ok(with_advice(new, &error.to_string())),
        };
        let tags = order::tags(&refused);
        let timed = new.iter().filter(|it| !tags.contains(&it.hooked.tag));
        for (reason, functions) in names::by_reason(timed.map(RefusedFunction::name_and_reason)) {
            let message = format!(
                "uprobes time {functions}, at a cost of microseconds a call, since a user-space hook \
                 cannot: {reason}"
            );
            self.context.notice(Level::Info, SOURCE, &message);
        }
        Ok(refused)
    }

    fn probe(
        &mut self,
        place: &HookDestination,
        mut orders: Vec<HookOrder>,
    ) -> Result<Vec<RefusedFunction>, HookError> {
        let mut refused = Vec::new();
        // A process that is held before `exec` does not have its code yet.
        if let (PerfTarget::Running(_), Ok(access)) = (place.tree, Access::of_process(place.pid)) {
            for HookOrder { loaded, functions } in &mut orders {
                let patched = functions.extract_if(.., |it| is_patched(&access, loaded, &it.0));
                refused.extend(
                    patched.map(|(_, hooked)| RefusedFunction::new(&hooked, ALREADY_PATCHED)),
                );
            }
        }
        let (context, program) = (self.context, &place.modules[0].module);
        let jumps = self.only.is_none().then(|| self.jumps.clone());
        let uprobes = self.start_uprobes()?;
        refused.extend(uprobes.hook(context, place.tree, program, &orders, jumps.as_ref())?);
        Ok(refused)
    }

    pub(super) fn remove_too_hot_probes(&mut self, tree: PerfTarget) -> Result<(), HookError> {
        match &mut self.uprobes {
            Some(uprobes) => uprobes.remove_too_hot(self.context, tree),
            None => Ok(()),
        }
    }
}

/// Whether an overlay, a mod loader or a recorder that was killed has written a jump over the start
/// of a function. The kernel would run the file's first instruction, and go on within that jump.
fn is_patched(access: &Access, loaded: &ModuleInProcess, function: &FunctionSymbol) -> bool {
    const BREAKPOINT: u8 = 0xcc;
    let (start, mut now) = (function.address, [0; JUMP_BYTES]);
    let len = access.read_memory(start.wrapping_add(loaded.bias), &mut now);
    let len = (len as u64).min(function.size);
    let original = loaded.module.read(start..start.saturating_add(len));
    (original.iter().zip(now)).any(|(&original, now)| now != original && now != BREAKPOINT)
}

fn with_advice(mut refused: Vec<RefusedFunction>, advice: &str) -> Vec<RefusedFunction> {
    let advisable = refused.iter_mut().filter(|it| it.reason != ALREADY_PATCHED);
    advisable.for_each(|it| it.reason = format!("{}; {advice}", it.reason));
    refused
}
