//! What a method of hooking is asked to hook, and what it refuses.

use std::sync::Arc;

use orbit_symbols::FunctionSymbol;
use rustc_hash::FxHashSet;

use super::code::RefusalReason;
use super::libraries::is_library;
use super::module::ModuleInProcess;
use crate::hook_state::HookedFunction;

/// The functions to hook in one module. The places in it at which `longjmp` and exceptions land are
/// hooked too, so an order without functions has a use.
#[derive(Clone)]
pub(super) struct HookOrder {
    pub loaded: ModuleInProcess,
    pub functions: Vec<(FunctionSymbol, Arc<HookedFunction>)>,
}

impl HookOrder {
    /// The order for a module, which is added if there is none yet.
    pub(super) fn for_module<'a>(
        orders: &'a mut Vec<Self>,
        loaded: &ModuleInProcess,
    ) -> &'a mut Self {
        let index = orders.iter().position(|order| order.loaded == *loaded);
        let index = index.unwrap_or_else(|| {
            orders.push(Self {
                loaded: loaded.clone(),
                functions: Vec::new(),
            });
            orders.len() - 1
        });
        &mut orders[index]
    }
}

/// Those of a process's modules that may hold `longjmp` or the unwinder: libc, libgcc, and the
/// executable, which comes first and may have linked them statically.
pub(super) fn unwinding_modules(
    modules: &[ModuleInProcess],
) -> impl Iterator<Item = &ModuleInProcess> {
    let is_runtime = |loaded: &&ModuleInProcess| {
        let name = loaded.module.name();
        is_library(name, "libc") || is_library(name, "libgcc_s")
    };
    let libraries = modules.iter().skip(1).filter(is_runtime);
    modules.first().into_iter().chain(libraries)
}

/// A function that one method cannot hook.
pub(super) struct RefusedFunction {
    pub hooked: Arc<HookedFunction>,
    pub reason: RefusalReason,
}

impl RefusedFunction {
    pub(super) fn new(hooked: &Arc<HookedFunction>, reason: impl Into<RefusalReason>) -> Self {
        Self {
            hooked: hooked.clone(),
            reason: reason.into(),
        }
    }

    pub(super) fn name_and_reason(&self) -> (String, RefusalReason) {
        (self.hooked.name.clone(), self.reason.clone())
    }
}

pub(super) fn tags(refused: &[RefusedFunction]) -> FxHashSet<u32> {
    refused.iter().map(|refused| refused.hooked.tag).collect()
}
