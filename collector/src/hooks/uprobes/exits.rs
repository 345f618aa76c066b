//! Finds the instructions at which to probe a function.
//!
//! The kernel's return probes replace the return address. An exception that meets one terminates the
//! program, a fibre switch under one kills it, and they nest only 64 deep. So they are kept for code
//! in which none of that can happen; elsewhere each `ret` gets an ordinary probe, which is slower.

use std::ops::Range;

use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};
use orbit_symbols::FunctionSymbol;
use rustc_hash::FxHashMap;

use crate::hooks::code::{self, RefusalReason, branch_target};
use crate::hooks::module::{HookableModule, extent_of};

/// How many functions are followed from one, by calls or by tail calls.
const MOST_FOLLOWED: usize = 32;

/// Functions of glibc that run the game's code or do not come back, by the start of their names.
const CALL_BACK: [&str; 24] = [
    "qsort",
    "bsearch",
    "lfind",
    "lsearch",
    "tsearch",
    "tfind",
    "tdelete",
    "twalk",
    "tdestroy",
    "ftw",
    "nftw",
    "scandir",
    "glob",
    "dl",
    "pthread_once",
    "call_once",
    "pthread_exit",
    "cxa_",
    "exit",
    "longjmp",
    "siglongjmp",
    "swapcontext",
    "setcontext",
    "backtrace",
];

/// A module that imports none of these neither catches exceptions nor makes fibres with glibc.
const UNWIND_OR_SWITCH: [&str; 5] = [
    "__gxx_personality_v0",
    "_Unwind_Resume",
    "_Unwind_RaiseException",
    "makecontext",
    "swapcontext",
];

/// A jump that leaves for code which is not followed.
#[derive(Clone, Copy)]
pub(super) struct Departure {
    pub instruction: Instruction,
    /// A return probe can be set here, since nothing unwinds through its target.
    pub is_safe: bool,
}

#[derive(Default)]
pub(super) struct FunctionProbes {
    /// The first instruction, or one soon after with the same stack and arguments.
    pub entry: u64,
    /// A return probe at `entry` sees every end, and nothing below is needed.
    pub is_self_contained: bool,
    pub returns: Vec<u64>,
    pub departures: Vec<Departure>,
    /// It may jump to another function.
    pub calls_tail: bool,
    /// `entry` may run several times in one call.
    pub loops_to_entry: bool,
}

impl FunctionProbes {
    pub(super) fn addresses(&self) -> impl Iterator<Item = u64> {
        let departures = self.departures.iter().map(|it| it.instruction.ip());
        departures
            .chain(self.returns.iter().copied())
            .chain([self.entry])
    }
}

pub(super) struct ProbePlanner<'a> {
    module: &'a HookableModule,
    /// Neither this module nor the executable has a frame that an exception could be heading for.
    is_plain_c: bool,
    /// `pthread_cancel` unwinds from within any call of glibc that can block.
    cancels_threads: bool,
    self_contained: FxHashMap<u64, bool>,
}

impl<'a> ProbePlanner<'a> {
    pub(super) fn new(module: &'a HookableModule, program: &HookableModule) -> Self {
        let is_plain_c = |module: &HookableModule| {
            !module.imports_any(&UNWIND_OR_SWITCH) && code::landings(module).is_empty()
        };
        Self {
            module,
            is_plain_c: is_plain_c(module) && is_plain_c(program),
            cancels_threads: [module, program]
                .iter()
                .any(|it| it.imports_any(&["pthread_cancel"])),
            self_contained: FxHashMap::default(),
        }
    }

    pub(super) fn plan(
        &mut self,
        function: &FunctionSymbol,
    ) -> Result<FunctionProbes, RefusalReason> {
        let own = extent_of(function);
        let body = code::instructions(self.module, own.clone());
        let mut probes = FunctionProbes {
            entry: entry_probe(&body)?,
            ..FunctionProbes::default()
        };
        let to_entry = |jump: &Instruction| {
            jump.mnemonic() != Mnemonic::Call
                && branch_target(jump).is_some_and(|to| (own.start..=probes.entry).contains(&to))
        };
        probes.loops_to_entry = body.iter().any(to_entry);
        // A return probe that fired on each turn of a loop would run out of depth.
        probes.is_self_contained = !probes.loops_to_entry && self.is_self_contained(own.clone(), 0);
        probes.calls_tail = body.iter().any(|it| leaves(it, &own));
        if !probes.is_self_contained {
            self.find_ends(own, &mut probes)?;
        }
        Ok(probes)
    }

    /// Whether all the code that `extent` can run is known, and free of recursion and stack switches.
    fn is_self_contained(&mut self, extent: Range<u64>, depth: usize) -> bool {
        if let Some(&known) = self.self_contained.get(&extent.start) {
            return known;
        }
        if depth == MOST_FOLLOWED || self.is_in_plt(extent.start) {
            return false;
        }
        self.self_contained.insert(extent.start, false);
        let body = code::instructions(self.module, extent.clone());
        let is_known =
            body.iter()
                .enumerate()
                .all(|(at, instruction)| match instruction.flow_control() {
                    FlowControl::IndirectCall => false,
                    FlowControl::IndirectBranch => code::is_switch(&body[..=at]),
                    _ if instruction.is_invalid() || switches_stack(instruction) => false,
                    _ => match branch_target(instruction) {
                        Some(to)
                            if instruction.mnemonic() == Mnemonic::Call
                                || !extent.contains(&to) =>
                        {
                            self.module
                                .extent(to)
                                .is_some_and(|callee| self.is_self_contained(callee, depth + 1))
                        }
                        _ => true,
                    },
                });
        self.self_contained.insert(extent.start, is_known);
        is_known
    }

    /// Follows the function's cold part and the functions that it jumps to, whose `ret` is its own.
    fn find_ends(&self, own: Range<u64>, probes: &mut FunctionProbes) -> Result<(), RefusalReason> {
        let mut parts = vec![own];
        let mut next = 0;
        while let Some(part) = parts.get(next).cloned() {
            next += 1;
            let body = code::instructions(self.module, part.clone());
            // A probe in what is really data, or in the middle of an instruction, would corrupt it.
            if body.iter().any(Instruction::is_invalid) {
                return Err("its code could not be decoded, so its returns cannot be found".into());
            }
            let mut follow = |target: u64| {
                if parts.iter().any(|part| part.contains(&target)) {
                    return true;
                }
                let room = parts.len() < MOST_FOLLOWED && !self.is_in_plt(target);
                self.module
                    .extent(target)
                    .filter(|_| room)
                    .map(|extent| parts.push(extent))
                    .is_some()
            };
            let is_own = |target| part.contains(&target) || self.is_fragment(target);
            for target in code::switch_targets(self.module, &body, is_own) {
                follow(target);
            }
            for (at, instruction) in body.iter().enumerate() {
                let departs = match instruction.flow_control() {
                    FlowControl::Return => {
                        probes.returns.push(instruction.ip());
                        false
                    }
                    FlowControl::IndirectBranch => {
                        !code::is_switch(&body[..=at])
                            && code::is_frameless_at(self.module, instruction.ip()) != Some(false)
                    }
                    _ => {
                        leaves(instruction, &part)
                            && !branch_target(instruction).is_some_and(&mut follow)
                    }
                };
                if departs {
                    probes.calls_tail = true;
                    probes.departures.push(Departure {
                        instruction: *instruction,
                        is_safe: self.is_safe(instruction),
                    });
                }
            }
        }
        Ok(())
    }

    fn is_in_plt(&self, address: u64) -> bool {
        self.module
            .linkage
            .plt
            .iter()
            .any(|plt| plt.contains(&address))
    }

    fn is_fragment(&self, address: u64) -> bool {
        self.module
            .function_at(address)
            .is_some_and(|it| it.kind == orbit_symbols::FunctionKind::Fragment)
    }

    fn is_safe(&self, jump: &Instruction) -> bool {
        // A conditional jump would set the return probe even when it is not taken.
        let target = branch_target(jump)
            .filter(|&to| jump.mnemonic() == Mnemonic::Jmp && self.is_in_plt(to));
        let Some(stub) = target.and_then(|to| self.module.function_at(to)) else {
            return false;
        };
        let name = stub.linkage_name.trim_end_matches("@plt");
        if CALL_BACK
            .iter()
            .chain(&code::SWITCH_CONTEXT)
            .any(|start| name.trim_start_matches('_').starts_with(start))
        {
            return false;
        }
        let is_delete = name.starts_with("_ZdlPv") || name.starts_with("_ZdaPv");
        let is_glibc = self.module.linkage.imports.get(name) == Some(&true);
        is_delete || !self.cancels_threads && (self.is_plain_c || is_glibc)
    }
}

/// Whether it is a jump out of `extent`, or to somewhere unknown.
fn leaves(instruction: &Instruction, extent: &Range<u64>) -> bool {
    match instruction.flow_control() {
        FlowControl::IndirectBranch => true,
        FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
            branch_target(instruction).is_some_and(|to| !extent.contains(&to))
        }
        _ => false,
    }
}

/// Loads the stack pointer other than from the frame pointer, as a fibre switch does.
fn switches_stack(instruction: &Instruction) -> bool {
    let writes = |register| register == Register::RSP;
    match instruction.mnemonic() {
        Mnemonic::Mov => {
            writes(instruction.op0_register()) && instruction.op1_register() != Register::RBP
        }
        Mnemonic::Xchg | Mnemonic::Pop => {
            writes(instruction.op0_register()) || writes(instruction.op1_register())
        }
        _ => false,
    }
}

/// Whether the kernel accepts a probe on it, and steps over it correctly.
pub(super) fn can_probe(instruction: &Instruction) -> bool {
    instruction.encoding() == iced_x86::EncodingKind::Legacy
        && !instruction.has_lock_prefix()
        && matches!(
            instruction.segment_prefix(),
            Register::None | Register::FS | Register::GS
        )
        && !instruction.is_privileged()
        && !matches!(
            instruction.flow_control(),
            FlowControl::Interrupt | FlowControl::Exception
        )
        && !instruction.is_string_instruction()
        && instruction.mnemonic() != Mnemonic::Syscall
}

/// Prefers an instruction that the kernel emulates: any other takes a second trap to step over.
fn entry_probe(body: &[Instruction]) -> Result<u64, RefusalReason> {
    use Register::{R8, R9, RCX, RDI, RDX, RSI, RSP};
    let mut factory = InstructionInfoFactory::new();
    let mut can_skip = |instruction: &Instruction| {
        let writes_what_we_read = |used: &iced_x86::UsedRegister| {
            !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
                && [RSP, RDI, RSI, RDX, RCX, R8, R9].contains(&used.register().full_register())
        };
        instruction.flow_control() == FlowControl::Next
            && !factory
                .info(instruction)
                .used_registers()
                .iter()
                .any(writes_what_we_read)
            && !body
                .iter()
                .any(|other| branch_target(other) == Some(instruction.next_ip()))
    };
    let skippable = body
        .iter()
        .take(8)
        .take_while(|instruction| can_skip(instruction))
        .count();
    let mut choices = body
        .iter()
        .take(skippable + 1)
        .filter(|instruction| can_probe(instruction));
    let is_emulated = |it: &&Instruction| {
        branch_target(it).is_some()
            || it.mnemonic() == Mnemonic::Push && it.op0_kind() == OpKind::Register
    };
    let choice = choices.clone().find(is_emulated).or_else(|| choices.next());
    choice
        .map(Instruction::ip)
        .ok_or_else(|| "the kernel cannot probe its first instructions".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(bytes: &[u8]) -> Result<u64, RefusalReason> {
        entry_probe(&code::decode(bytes, 0))
    }

    #[test]
    fn the_entry_probe_moves_only_past_what_changes_no_argument() {
        // endbr64; mov rax, rdi; push rbx
        assert_eq!(
            entry(&[0xf3, 0x0f, 0x1e, 0xfa, 0x48, 0x89, 0xf8, 0x53]),
            Ok(7)
        );
        // mov edi, 1; push rbx
        assert_eq!(entry(&[0xbf, 1, 0, 0, 0, 0x53]), Ok(0));
        // vaddps ymm0, ymm0, ymm1; ret
        assert_eq!(entry(&[0xc5, 0xfc, 0x58, 0xc1, 0xc3]), Ok(4));
        // xor eax, eax; 1: push rbx; pop rbx; jmp 1b
        assert_eq!(entry(&[0x31, 0xc0, 0x53, 0x5b, 0xeb, 0xfc]), Ok(0));
        // lock xadd [rdi], esi; ret
        assert!(entry(&[0xf0, 0x0f, 0xc1, 0x37, 0xc3]).is_err());
    }
}
