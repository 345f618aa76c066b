//! Hooks by trampolines; [`orbit_shared_mem::hooks`] draws how they work.

mod decoder;
mod patcher;
mod relocate;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use iced_x86::Register;
use orbit_shared_mem::hooks::tag;
use orbit_symbols::FunctionSymbol;

pub(crate) use decoder::decoder;
use patcher::{Patch, Patcher};
use relocate::Displaced;

use super::HookError;
use super::code::{self, JUMP_BYTES, RefusalReason};
use super::libraries::is_library;
use super::module::ModuleInProcess;
use super::order::{HookOrder, RefusedFunction};
use crate::Context;
use crate::hook_state::HookedFunction;

/// The user-space hooks of one process.
pub(super) struct Patches {
    patcher: Patcher,
    hooked: Vec<Arc<HookedFunction>>,
}

impl Patches {
    /// Those that `slot` holds for the process. The first time, this loads our library into it.
    pub(super) fn of<'a>(
        slot: &'a mut Option<Self>,
        context: &Context,
        pid: u32,
    ) -> Result<&'a mut Self, HookError> {
        Ok(match slot {
            Some(patches) => patches,
            none => none.insert(Self {
                patcher: Patcher::attach(pid, context.instrument)?,
                hooked: Vec::new(),
            }),
        })
    }

    /// Hooks what `orders` name, and returns what it refuses.
    pub(super) fn hook(
        &mut self,
        context: &Context,
        orders: &[HookOrder],
    ) -> Result<Vec<RefusedFunction>, HookError> {
        self.patcher.wait_for_reader()?;
        context
            .hooks
            .set_detours(self.patcher.pid(), self.patcher.detours.clone());
        self.patcher.forget_unloaded();
        let (mut patches, mut by_site, mut refused) = (Vec::new(), Vec::new(), Vec::new());
        for HookOrder { loaded, functions } in orders {
            let site = |address: u64| address.wrapping_add(loaded.bias);
            let plans = relocate::plan(
                &loaded.module,
                &functions
                    .iter()
                    .map(|it| &it.0)
                    .collect::<Vec<&FunctionSymbol>>(),
            );
            for ((function, hooked), plan) in functions.iter().zip(plans) {
                let in_libc = if loaded.module.is_glibc() {
                    tag::IN_LIBC
                } else {
                    0
                };
                match plan {
                    Ok(displaced) => {
                        patches.push(Patch {
                            site: site(function.address),
                            tag: hooked.tag | in_libc,
                            displaced,
                        });
                        by_site.push((site(function.address), hooked));
                        self.hooked.push(hooked.clone());
                    }
                    Err(refusal) => refused.push(RefusedFunction::new(hooked, refusal)),
                }
            }
            for landing in code::landings(&loaded.module) {
                let tag = if landing.register == Register::R8 {
                    tag::LANDING_R8
                } else {
                    tag::LANDING_RCX
                };
                if let Ok(displaced) =
                    Displaced::at(&loaded.module, landing.address, JUMP_BYTES as u64 + 1)
                {
                    patches.push(Patch {
                        site: site(landing.address),
                        tag,
                        displaced,
                    });
                }
            }
        }
        patches.retain(|patch| !self.patcher.has_patched(patch.site));
        for (site, refusal) in self.patcher.install(&patches)? {
            let function = by_site.iter().find(|(other, _)| *other == site);
            refused.extend(function.map(|(_, hooked)| RefusedFunction::new(hooked, refusal)));
        }
        Ok(refused)
    }

    /// Makes the process wait at `gate` whenever it has loaded or unloaded a library.
    pub(super) fn watch_loader(
        &mut self,
        gate: &str,
        modules: &[ModuleInProcess],
    ) -> Result<(), HookError> {
        let unsupported = |cause: RefusalReason| {
            HookError::Unsupported(format!("its dynamic loader cannot be watched: {cause}"))
        };
        let loader = modules
            .iter()
            .find(|loaded| is_library(loaded.module.name(), "ld"));
        // The loader calls this empty function for the sake of debuggers.
        let found = loader.and_then(|loader| {
            Some((
                loader,
                loader.module.functions().find("_dl_debug_state").pop()?,
            ))
        });
        let (ModuleInProcess { module, bias }, function) =
            found.ok_or_else(|| unsupported("it is not glibc's".into()))?;
        let displaced =
            Displaced::at(module, function.address, function.size).map_err(unsupported)?;
        self.patcher.set_gate(gate)?;
        let patch = Patch {
            site: function.address.wrapping_add(*bias),
            tag: tag::LOADER,
            displaced,
        };
        self.patcher
            .install(&[patch])?
            .pop()
            .map_or(Ok(()), |(_, refusal)| Err(unsupported(refusal)))
    }

    pub(super) fn remove_too_hot(&mut self) -> Result<(), HookError> {
        let hot: Vec<_> = self
            .hooked
            .extract_if(.., |hooked| hooked.too_hot.load(Relaxed))
            .collect();
        if hot.is_empty() {
            return Ok(());
        }
        self.patcher
            .remove(|tag| hot.iter().any(|hooked| hooked.tag == tag & !tag::IN_LIBC))
    }

    pub(super) fn remove_all(mut self) -> Result<(), HookError> {
        self.patcher.remove(|_| true)
    }
}
