//! Decides whether a jump can safely replace the first instructions of a function, and rewrites
//! them to run at another address.

use std::ops::Range;

use iced_x86::{Code, Encoder, FlowControl, Instruction, Mnemonic, OpKind, Register};
use orbit_shared_mem::hooks::Trampoline;
use orbit_symbols::FunctionSymbol;

use crate::hooks::code::{self, JUMP_BYTES, RefusalReason, branch_target};
use crate::hooks::module::{HookableModule, extent_of};

/// The most that the jump can displace: four bytes, and then the longest instruction.
const MOST_DISPLACED: u64 = 19;

/// These look at their return address, without their leading underscores.
const ASK_WHO_CALLS: [&str; 14] = [
    "dlopen",
    "dlmopen",
    "dlsym",
    "dlvsym",
    "dl_iterate_phdr",
    "mcount",
    "fentry__",
    "tls_get_addr",
    "backtrace",
    "Unwind_RaiseException",
    "Unwind_Resume",
    "Unwind_Resume_or_Rethrow",
    "Unwind_ForcedUnwind",
    "Unwind_Backtrace",
];

/// The bytes at a place where a jump is to go, known to be fit for it.
#[derive(Clone)]
pub(super) struct Displaced {
    /// Whole instructions, then any padding that the jump also covers.
    pub bytes: Vec<u8>,
}

/// A trampoline's instructions.
pub(super) struct Relocated {
    pub code: Vec<u8>,
    /// For each instruction, its offset in `code` and the game's address that it stands for.
    pub origins: Vec<(usize, u64)>,
}

fn continues(instruction: &Instruction) -> bool {
    use FlowControl::{Exception, IndirectBranch, Return, UnconditionalBranch};
    !matches!(
        instruction.flow_control(),
        Return | UnconditionalBranch | IndirectBranch | Exception
    )
}

impl Displaced {
    /// Checks the instructions at the start of `bytes`, of which `size` belong to the function.
    pub(super) fn new(bytes: &[u8], size: usize) -> Result<Self, RefusalReason> {
        let too_short = || format!("the jump needs {JUMP_BYTES} bytes, and it has {size}");
        let (mut end, mut is_padding) = (0, false);
        for instruction in code::decode(bytes, 0)
            .iter()
            .take_while(|it| it.ip() < JUMP_BYTES as u64)
        {
            let after = instruction.next_ip() as usize;
            if is_padding {
                if !matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3) {
                    return Err(if end >= size {
                        too_short()
                    } else {
                        "other code begins within its first 5 bytes".into()
                    });
                }
                end = after;
                continue;
            }
            if after > size {
                return Err(too_short());
            }
            if instruction.is_invalid()
                || instruction.is_loop()
                || instruction.is_loopcc()
                || instruction.is_jcx_short()
            {
                return Err("its first instructions cannot be moved".into());
            }
            match instruction.mnemonic() {
                Mnemonic::Syscall | Mnemonic::Int | Mnemonic::Int3 | Mnemonic::Xbegin => {
                    return Err("it enters the kernel within its first 5 bytes".into());
                }
                Mnemonic::Call if after < JUMP_BYTES => {
                    return Err("a call returns into its first 5 bytes".into());
                }
                _ => {}
            }
            (end, is_padding) = (after, !continues(instruction));
        }
        match bytes.get(..end).filter(|_| end >= JUMP_BYTES) {
            Some(bytes) => Ok(Self {
                bytes: bytes.to_vec(),
            }),
            None => Err(too_short()),
        }
    }

    /// At an address that nothing branches into.
    pub(super) fn at(
        module: &HookableModule,
        address: u64,
        size: u64,
    ) -> Result<Self, RefusalReason> {
        Self::new(
            &module.read(address..address.saturating_add(MOST_DISPLACED)),
            size as usize,
        )
    }

    /// The code of the trampoline at `trampoline`, for these instructions at `site`.
    pub(super) fn relocate(&self, site: u64, trampoline: u64) -> Result<Relocated, RefusalReason> {
        let start = trampoline + std::mem::offset_of!(Trampoline, code) as u64;
        let to_entry =
            std::mem::offset_of!(Trampoline, entry) as i32 - Trampoline::RETURN_OFFSET as i32;
        let mut out = Relocated {
            code: [&[0xff, 0x15], &to_entry.to_le_bytes()[..]].concat(),
            origins: vec![(0, site)],
        };
        let mut resume = site;
        for mut instruction in code::decode(&self.bytes, site) {
            out.origins.push((out.code.len(), instruction.ip()));
            resume = instruction.next_ip();
            if instruction.mnemonic() == Mnemonic::Call {
                return out.push_call(instruction, start).map(|()| out);
            }
            let original = &self.bytes[(instruction.ip() - site) as usize..][..instruction.len()];
            if instruction.is_ip_rel_memory_operand() || branch_target(&instruction).is_some() {
                instruction.as_near_branch();
                out.push(&instruction, start)?;
            } else {
                out.code.extend(original);
            }
            if !continues(&instruction) {
                return Ok(out);
            }
        }
        out.origins.push((out.code.len(), resume));
        let jump = Instruction::with_branch(Code::Jmp_rel32_64, resume)
            .map_err(|error| error.to_string())?;
        out.push(&jump, start).map(|()| out)
    }
}

impl Relocated {
    fn push(&mut self, instruction: &Instruction, start: u64) -> Result<(), RefusalReason> {
        let mut encoder = Encoder::new(64);
        let encoded = encoder.encode(instruction, start + self.code.len() as u64);
        encoded
            .map_err(|_| "its first instructions refer to something out of a trampoline's reach")?;
        self.code.extend(encoder.take_buffer());
        Ok(())
    }

    /// Pushes the call's own return address and jumps. A return address in the trampoline would end
    /// any exception that met it, having no unwind table.
    fn push_call(&mut self, mut call: Instruction, start: u64) -> Result<(), RefusalReason> {
        let return_address = call.next_ip();
        self.code.extend([0xff, 0x35, 0, 0, 0, 0]);
        let after_push = self.code.len();
        match call.code() {
            Code::Call_rel32_64 => {
                self.origins.push((after_push, call.near_branch64()));
                call.set_code(Code::Jmp_rel32_64);
            }
            Code::Call_rm64 => call.set_code(Code::Jmp_rm64),
            _ => return Err("its first instructions cannot be moved".into()),
        }
        if call.op0_kind() == OpKind::Memory && call.memory_base() == Register::RSP {
            call.set_memory_displacement64(call.memory_displacement64().wrapping_add(8));
            call.set_memory_displ_size(8);
        }
        self.push(&call, start)?;
        self.code[after_push - 4] = (self.code.len() - after_push) as u8;
        self.code.extend(return_address.to_le_bytes());
        Ok(())
    }
}

/// The addresses that a jump at `start` makes unusable as a branch target.
fn covered(start: u64) -> Range<u64> {
    start.saturating_add(1)..start.saturating_add(JUMP_BYTES as u64)
}

/// Checks each of `functions` against all of their module.
pub(super) fn plan(
    module: &HookableModule,
    functions: &[&FunctionSymbol],
) -> Vec<Result<Displaced, RefusalReason>> {
    let covered_by_any: Vec<_> = functions
        .iter()
        .map(|function| covered(function.address))
        .collect();
    let from_afar = code::branches_to(module, &covered_by_any);
    functions
        .iter()
        .map(|function| plan_one(module, function, &from_afar))
        .collect()
}

fn plan_one(
    module: &HookableModule,
    function: &FunctionSymbol,
    from_afar: &[Instruction],
) -> Result<Displaced, RefusalReason> {
    if code::is_one_of(function, &ASK_WHO_CALLS) {
        return Err("what it does depends on its return address".into());
    }
    let (extent, covered) = (extent_of(function), covered(function.address));
    let displaced = Displaced::at(module, function.address, function.size)?;
    if covered.clone().any(|address| {
        module
            .extent(address)
            .is_some_and(|other| covered.contains(&other.start))
    }) {
        return Err("another function begins within the 5 bytes that the jump needs".into());
    }

    let body = code::instructions(module, extent.clone());
    let mut own_targets =
        code::switch_targets(module, &body, |target| module.extent(target).is_some());
    // A `lea` of the function's own address, read as a table, would point at its start.
    own_targets.retain(|&target| target != extent.start);
    own_targets.extend(
        body.iter()
            .filter(|it| it.mnemonic() != Mnemonic::Call)
            .filter_map(branch_target),
    );
    if own_targets.contains(&extent.start) {
        return Err(
            "it loops back to its first instruction, so each turn would count as a call".into(),
        );
    }
    let nearby = neighbours(module, function.address)
        .into_iter()
        .flat_map(|other| code::instructions(module, other));
    let other_targets = nearby
        .chain(from_afar.iter().copied())
        .filter_map(|it| branch_target(&it));
    match own_targets
        .into_iter()
        .chain(other_targets)
        .find(|target| covered.contains(target))
    {
        Some(target) => Err(format!(
            "code jumps to its byte {}, within the 5 that the jump needs",
            target - extent.start
        )),
        None => Ok(displaced),
    }
}

/// The functions from which a short jump can reach `address`.
fn neighbours(module: &HookableModule, address: u64) -> Vec<Range<u64>> {
    const REACH: u64 = 134;
    let (mut found, mut at) = (Vec::new(), address.saturating_sub(REACH));
    while at < address.saturating_add(REACH) {
        let extent = module.extent(at);
        at = extent.as_ref().map_or(at + 1, |extent| extent.end);
        found.extend(extent);
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    const SITE: u64 = 0x40_0000;
    const TRAMPOLINE: u64 = 0x3f_0000;

    /// What follows the trampoline's first instruction.
    fn relocated(bytes: &[u8]) -> Vec<Instruction> {
        let code = Displaced::new(bytes, bytes.len())
            .unwrap()
            .relocate(SITE, TRAMPOLINE)
            .unwrap()
            .code;
        code::decode(&code[6..], TRAMPOLINE + Trampoline::RETURN_OFFSET as u64)
    }

    #[test]
    fn relative_operands_keep_their_targets() {
        // cmp dword [rip + 0x100], 7
        let code = relocated(&[0x83, 0x3d, 0, 1, 0, 0, 7, 0xc3]);
        assert_eq!(
            (code[0].ip_rel_memory_address(), code[0].immediate8()),
            (SITE + 0x107, 7)
        );
        assert_eq!(branch_target(&code[1]), Some(SITE + 7));
        // test edi, edi; je +0x10; push rbx
        let code = relocated(&[0x85, 0xff, 0x74, 0x10, 0x53, 0xc3]);
        assert_eq!(
            (code[1].mnemonic(), branch_target(&code[1])),
            (Mnemonic::Je, Some(SITE + 0x14))
        );
    }

    #[test]
    fn a_call_through_the_stack_allows_for_the_pushed_address() {
        // push rbx; call [rsp + 0x10]
        let code = relocated(&[0x53, 0xff, 0x54, 0x24, 0x10, 0xc3]);
        assert_eq!(
            (code[2].mnemonic(), code[2].memory_displacement64()),
            (Mnemonic::Jmp, 0x18)
        );
        assert_eq!(code[1].ip_rel_memory_address(), code[2].next_ip());
    }

    #[test]
    fn only_padding_may_follow_a_short_function() {
        assert!(Displaced::new(&[0xc3, 0x0f, 0x1f, 0x40, 0x00], 1).is_ok());
        assert!(Displaced::new(&[0xc3, 0x55, 0x48, 0x89, 0xe5], 1).is_err());
        assert!(Displaced::new(&[0x31, 0xc0, 0x90, 0x90, 0x90], 2).is_err());
    }

    #[test]
    fn any_bytes_are_refused_or_fit_a_trampoline() {
        let mut random = fastrand::Rng::with_seed(6);
        let mut accepted = 0;
        for _ in 0..20_000 {
            let bytes: [u8; 19] = std::array::from_fn(|_| random.u8(..));
            if let Ok(out) = Displaced::new(&bytes, 19).and_then(|it| it.relocate(SITE, TRAMPOLINE))
            {
                assert!(out.code.len() <= 96, "{bytes:x?}");
                accepted += 1;
            }
        }
        assert!(accepted > 5000);
    }
}
