//! Reads a module's machine code, for both methods of hooking.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use orbit_symbols::frames::{Cfa, Recovery, Scratch};
use orbit_symbols::{FunctionKind, FunctionSymbol};

use super::module::HookableModule;

/// Why a function cannot be hooked. It completes "cannot hook NAME: …".
pub(super) type RefusalReason = String;

pub(super) const ALREADY_PATCHED: &str =
    "its code differs from its file's, so a debugger or another tool has patched it";

/// The length of the jump that a user-space hook writes over a function's first bytes.
pub(super) const JUMP_BYTES: usize = 5;

/// No compiler's function is longer, so a larger size comes from a damaged symbol.
const LONGEST_FUNCTION: u64 = 16 << 20;

pub(super) fn decode(bytes: &[u8], address: u64) -> Vec<Instruction> {
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE)
        .into_iter()
        .collect()
}

pub(super) fn instructions(module: &HookableModule, range: Range<u64>) -> Vec<Instruction> {
    let end = range.end.min(range.start.saturating_add(LONGEST_FUNCTION));
    decode(&module.read(range.start..end), range.start)
}

/// Where a direct jump or call goes.
pub(super) fn branch_target(instruction: &Instruction) -> Option<u64> {
    (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch64())
}

/// Whether the stack's top at `address` is the return address. `None` without unwind tables.
pub(super) fn is_frameless_at(module: &HookableModule, address: u64) -> Option<bool> {
    const RSP: u16 = 7;
    let row = module
        .image
        .frames()
        .row(address, true, &mut Scratch::default())?
        .ok()?;
    let is_on_top = |(register, rule): &(u16, Recovery)| {
        *register == row.return_register && matches!(rule, Recovery::SavedAt(-8))
    };
    Some(
        matches!(
            row.cfa,
            Cfa::Register {
                register: RSP,
                offset: 8
            }
        ) && row.registers.iter().any(is_on_top),
    )
}

/// Refuses what neither method can time.
pub(super) fn check_callable(
    module: &HookableModule,
    function: &FunctionSymbol,
) -> Result<(), RefusalReason> {
    let refusal = if module.linkage.is_go {
        "it is part of a Go program, whose stacks move"
    } else if function.kind == FunctionKind::Indirect {
        "the loader picks one of several implementations for this name; hook the one that samples show"
    } else if function.kind != FunctionKind::Plain
        || function.address == module.image.entry()
        || is_frameless_at(module, function.address) == Some(false)
    {
        "it is jumped to, not called, so it has no return to time"
    } else if is_one_of(function, &SWITCH_CONTEXT) {
        "it does not return once to its caller, as a function does"
    } else if module
        .read(function.address..function.address.saturating_add(1))
        .is_empty()
    {
        "its code is not in the module's file"
    } else {
        return Ok(());
    };
    Err(refusal.into())
}

/// Without their leading underscores.
pub(super) const SWITCH_CONTEXT: [&str; 12] = [
    "setjmp",
    "sigsetjmp",
    "getcontext",
    "setcontext",
    "swapcontext",
    "vfork",
    "clone",
    "clone3",
    "restore_rt",
    "jump_fcontext",
    "ontop_fcontext",
    "co_switch",
];

pub(super) fn is_one_of(function: &FunctionSymbol, names: &[&str]) -> bool {
    names.contains(&function.linkage_name.trim_start_matches('_'))
}

/// Whether the indirect jump that ends `code` is that of a `switch`, in either form that compilers use.
pub(super) fn is_switch(code: &[Instruction]) -> bool {
    let Some((jump, before)) = code.split_last() else {
        return false;
    };
    let adds_base = |add: &Instruction| {
        add.mnemonic() == Mnemonic::Add && add.op0_register() == jump.op0_register()
    };
    match jump.op0_kind() {
        OpKind::Register => jump.has_segment_prefix() || before.iter().rev().take(3).any(adds_base),
        _ => jump.memory_base() == Register::None && jump.memory_index() != Register::None,
    }
}

/// Where the `switch` statements in `code` may go. A table's length is not known, so reading stops at
/// the first entry that `is_plausible` rejects.
pub(super) fn switch_targets(
    module: &HookableModule,
    code: &[Instruction],
    is_plausible: impl Fn(u64) -> bool,
) -> Vec<u64> {
    const LONGEST_TABLE: u64 = 16 << 10;
    let is_switch_at = |at: usize| {
        code[at].flow_control() == FlowControl::IndirectBranch && is_switch(&code[..=at])
    };
    let mut targets = Vec::new();
    if !(0..code.len()).any(is_switch_at) {
        return targets;
    }
    for (at, instruction) in code.iter().enumerate() {
        let table = instruction.memory_displacement64();
        let read = || module.read(table..table.saturating_add(LONGEST_TABLE));
        if instruction.mnemonic() == Mnemonic::Lea && instruction.is_ip_rel_memory_operand() {
            let bytes = read();
            let entries = bytes
                .as_chunks()
                .0
                .iter()
                .map(|&entry| table.wrapping_add_signed(i32::from_le_bytes(entry).into()));
            targets.extend(entries.take_while(|&target| is_plausible(target)));
        } else if is_switch_at(at) && instruction.op0_kind() == OpKind::Memory {
            let bytes = read();
            let entries = bytes
                .as_chunks()
                .0
                .iter()
                .map(|&entry| u64::from_le_bytes(entry));
            targets.extend(entries.take_while(|&target| is_plausible(target)));
        }
    }
    targets
}

/// The calls and long jumps anywhere in the module whose target is `wanted`.
///
/// Decoding all of a game would take seconds, so this looks for the bytes of such a branch, and
/// decodes only the functions that seem to have one.
pub(super) fn branches_to(module: &HookableModule, wanted: &[Range<u64>]) -> Vec<Instruction> {
    let mut wanted = wanted.to_vec();
    wanted.sort_by_key(|range| range.start);
    let is_wanted = |target: u64| {
        let after = wanted.partition_point(|range| range.start <= target);
        after > 0 && target < wanted[after - 1].end
    };
    let mut found = Vec::new();
    for section in module.linkage.code.iter().filter(|_| !wanted.is_empty()) {
        let bytes = module.read(section.clone());
        let mut decoded_until = 0;
        for at in 0..bytes.len().saturating_sub(4) {
            let opcode = bytes[at];
            if opcode & 0xfe != 0xe8 && (opcode & 0xf0 != 0x80 || at == 0 || bytes[at - 1] != 0x0f)
            {
                continue;
            }
            let address = section.start + at as u64;
            let distance =
                i32::from_le_bytes([bytes[at + 1], bytes[at + 2], bytes[at + 3], bytes[at + 4]]);
            if address < decoded_until
                || !is_wanted((address + 5).wrapping_add_signed(distance.into()))
            {
                continue;
            }
            if let Some(extent) = module.extent(address) {
                decoded_until = extent.end;
                let code = instructions(module, extent);
                found.extend(
                    code.iter()
                        .filter(|instruction| branch_target(instruction).is_some_and(is_wanted)),
                );
            }
        }
    }
    found
}

/// An instruction `mov rsp, REGISTER` by which `longjmp` or the unwinder leaves calls behind.
#[derive(Clone, Copy)]
pub(super) struct Landing {
    pub address: u64,
    /// The instruction before it, which changes neither `rsp` nor the register. A uprobe goes there,
    /// out of the way of a user-space hook's jump.
    pub previous: u64,
    pub register: Register,
}

/// Finds them by their bytes, since games link the unwinder statically and strip it.
pub(super) fn landings(module: &HookableModule) -> Vec<Landing> {
    // glibc: mov eax, esi | mov rsp, r8; mov rbp, r9
    // libgcc: mov rbp, [rbp] | mov rsp, rcx; pop rcx; jmp rcx
    let forms: [(&[u8], &[u8], Register); 2] = [
        (
            &[0x89, 0xf0],
            &[0x4c, 0x89, 0xc4, 0x4c, 0x89, 0xcd],
            Register::R8,
        ),
        (
            &[0x48, 0x8b, 0x6d, 0x00],
            &[0x48, 0x89, 0xcc, 0x59, 0xff, 0xe1],
            Register::RCX,
        ),
    ];
    let mut found = Vec::new();
    for section in &module.linkage.code {
        let bytes = module.read(section.clone());
        for (before, from, register) in forms {
            let landing = |at: usize| Landing {
                address: section.start + (at + before.len()) as u64,
                previous: section.start + at as u64,
                register,
            };
            found.extend(memchr::memmem::find_iter(&bytes, &[before, from].concat()).map(landing));
        }
    }
    found
}
