//! What each probed instruction of a module means.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use iced_x86::{ConditionCode, Mnemonic, Register};
use orbit_symbols::{FunctionSymbol, Image};

use super::exits::{self, FunctionProbes, ProbePlanner};
use crate::hook_state::HookedFunction;
use crate::hooks::code::{self, JUMP_BYTES, branch_target};
use crate::hooks::module::HookableModule;
use crate::hooks::order::RefusedFunction;

/// The callers of one function that get a probe after their call.
const MOST_CALLERS: usize = 64;

/// A function's entry.
#[derive(Clone)]
pub(super) struct EntryProbe {
    pub hooked: Arc<HookedFunction>,
    pub calls_tail: bool,
    pub loops_to_entry: bool,
    /// The kernel may overwrite the call's return address for a return probe, so sampling must be
    /// told the original.
    pub is_overwritten: bool,
    /// The return addresses that have a probe, relative to this one's.
    pub probed_callers: Vec<u64>,
}

#[derive(Clone, Copy)]
pub(super) enum ExitProbe {
    Return,
    /// A jump after which the call's end cannot be seen, if the condition holds.
    Departure(ConditionCode),
    /// `mov rsp, REGISTER` in `longjmp` or the unwinder.
    Landing(Register),
}

/// What a probe on one instruction stands for. It can be several of these at once, and they then
/// happen in the order of the fields.
#[derive(Clone, Default)]
pub(super) struct ProbeSite {
    /// A call has just returned here.
    pub follows_call: bool,
    pub entry: Option<EntryProbe>,
    pub exit: Option<ExitProbe>,
    pub has_return_probe: bool,
}

impl ProbeSite {
    pub(super) fn has_probe(&self) -> bool {
        self.follows_call || self.entry.is_some() || self.exit.is_some()
    }
}

/// The probes of one module.
pub(super) struct ModuleProbes {
    pub image: Arc<Image>,
    functions: Vec<(Arc<HookedFunction>, FunctionProbes, Vec<u64>)>,
    landings: Vec<code::Landing>,
}

impl ModuleProbes {
    pub(super) fn new(module: &HookableModule) -> Self {
        Self {
            image: module.image.clone(),
            functions: Vec::new(),
            landings: code::landings(module),
        }
    }

    pub(super) fn has(&self, hooked: &HookedFunction) -> bool {
        self.functions
            .iter()
            .any(|(other, ..)| other.tag == hooked.tag)
    }

    /// Returns the functions that are refused. If user-space hooks are in use too, `jumps` has the
    /// functions that they have patched, and no probe is put within one of their jumps.
    pub(super) fn add(
        &mut self,
        module: &HookableModule,
        program: &HookableModule,
        functions: &[(FunctionSymbol, Arc<HookedFunction>)],
        mut jumps: Option<BTreeSet<u64>>,
    ) -> Vec<RefusedFunction> {
        if let Some(jumps) = &mut jumps {
            jumps.extend(self.landings.iter().map(|landing| landing.address));
        }
        let jumps = jumps.unwrap_or_default();
        let is_in_jump = |address: u64| {
            let starts = address.saturating_sub(JUMP_BYTES as u64 - 1)..=address;
            jumps.range(starts).next().is_some()
        };
        let mut planner = ProbePlanner::new(module, program);
        let (mut planned, mut refused) = (Vec::new(), Vec::new());
        for (function, hooked) in functions {
            match planner.plan(function) {
                Ok(probes) if probes.addresses().chain([function.address]).any(is_in_jump) => {
                    let reason = "it needs a uprobe where a user-space hook has its jump; \
                                  try `--hook-method uprobes`";
                    refused.push(RefusedFunction::new(hooked, reason));
                }
                Ok(probes) => planned.push((function.address, hooked.clone(), probes)),
                Err(refusal) => refused.push(RefusedFunction::new(hooked, refusal)),
            }
        }
        // Where neither a `ret` nor a return probe shows the end, the caller's next instruction can.
        let is_blind =
            |probes: &FunctionProbes| probes.departures.iter().any(|departure| !departure.is_safe);
        let blind = planned.iter().filter(|(.., probes)| is_blind(probes));
        let calls = code::branches_to(
            module,
            &blind
                .map(|&(address, ..)| address..address + 1)
                .collect::<Vec<_>>(),
        );
        for (address, hooked, probes) in planned {
            let calls = calls.iter().filter(|call| {
                call.mnemonic() == Mnemonic::Call && branch_target(call) == Some(address)
            });
            let after = calls
                .map(|call| call.next_ip())
                .filter(|&at| !is_in_jump(at));
            let can_probe = |&at: &u64| {
                code::instructions(module, at..at + 15)
                    .first()
                    .is_some_and(exits::can_probe)
            };
            self.functions.push((
                hooked,
                probes,
                after.filter(can_probe).take(MOST_CALLERS).collect(),
            ));
        }
        refused
    }

    /// Returns whether there were any.
    pub(super) fn remove(&mut self, is_unwanted: impl Fn(&HookedFunction) -> bool) -> bool {
        self.functions
            .extract_if(.., |(hooked, ..)| is_unwanted(hooked))
            .count()
            > 0
    }

    /// By file address.
    pub(super) fn sites(&self) -> BTreeMap<u64, ProbeSite> {
        let mut sites = BTreeMap::<u64, ProbeSite>::new();
        for (hooked, probes, callers) in &self.functions {
            let site = sites.entry(probes.entry).or_default();
            site.has_return_probe |= probes.is_self_contained;
            site.entry = Some(EntryProbe {
                hooked: hooked.clone(),
                calls_tail: probes.calls_tail,
                loops_to_entry: probes.loops_to_entry,
                is_overwritten: probes.is_self_contained
                    || probes.departures.iter().any(|it| it.is_safe),
                probed_callers: callers
                    .iter()
                    .map(|caller| caller.wrapping_sub(probes.entry))
                    .collect(),
            });
            for &address in callers {
                sites.entry(address).or_default().follows_call = true;
            }
            for &address in &probes.returns {
                sites.entry(address).or_default().exit = Some(ExitProbe::Return);
            }
            for departure in probes
                .departures
                .iter()
                .filter(|it| exits::can_probe(&it.instruction))
            {
                let site = sites.entry(departure.instruction.ip()).or_default();
                match departure.is_safe {
                    true => site.has_return_probe = true,
                    false => {
                        site.exit =
                            Some(ExitProbe::Departure(departure.instruction.condition_code()))
                    }
                }
            }
        }
        for landing in &self.landings {
            sites.entry(landing.previous).or_default().exit =
                Some(ExitProbe::Landing(landing.register));
        }
        sites
    }
}

/// Whether a jump on `condition` is taken with these flags.
pub(super) fn holds(condition: ConditionCode, flags: u64) -> bool {
    use ConditionCode::*;
    let [carry, parity, zero, sign, overflow] = [0, 2, 6, 7, 11].map(|bit| flags >> bit & 1 == 1);
    let positive = match condition {
        None => return true,
        o | no => overflow,
        b | ae => carry,
        e | ne => zero,
        be | a => carry || zero,
        s | ns => sign,
        p | np => parity,
        l | ge => sign != overflow,
        le | g => zero || sign != overflow,
    };
    positive != matches!(condition, no | ae | ne | a | ns | np | ge | g)
}
