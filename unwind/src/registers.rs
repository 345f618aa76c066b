//! A thread's registers, by their DWARF numbers.

use crate::{Arch, StopReason};

const X86_64_NAMES: [&str; 17] = [
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15", "rip",
];
const X86_NAMES: [&str; 9] = [
    "eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi", "eip",
];
const ARM64_NAMES: [&str; 33] = [
    "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14",
    "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27",
    "x28", "x29", "lr", "sp", "pc",
];

/// The number that perf events give each register, in DWARF's order.
const X86_64_PERF: [u8; 17] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8];
const X86_PERF: [u8; 9] = [0, 2, 3, 1, 7, 6, 4, 5, 8];

/// The registers that have a role in unwinding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RegisterRoles {
    pub(crate) pc: u16,
    pub(crate) sp: u16,
    pub(crate) fp: u16,
    /// Where unwind tables put the return address.
    pub(crate) link: u16,
}

impl RegisterRoles {
    pub(crate) fn of(arch: Arch) -> Self {
        match arch {
            Arch::X86_64 => Self {
                pc: 16,
                sp: 7,
                fp: 6,
                link: 16,
            },
            Arch::X86 => Self {
                pc: 8,
                sp: 4,
                fp: 5,
                link: 8,
            },
            Arch::Arm64 => Self {
                pc: 32,
                sp: 31,
                fp: 29,
                link: 30,
            },
        }
    }
}

/// The general registers of one frame. Any of them may be unknown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registers {
    arch: Arch,
    pub(crate) roles: RegisterRoles,
    known: u64,
    values: [u64; 33],
}

impl Registers {
    pub fn new(arch: Arch) -> Self {
        Self {
            arch,
            roles: RegisterRoles::of(arch),
            known: 0,
            values: [0; 33],
        }
    }

    /// The `sample_regs_user` that asks for every register an unwind table may use.
    pub fn perf_mask(arch: Arch) -> u64 {
        (0..names(arch).len()).fold(0, |mask, register| mask | 1 << perf_number(arch, register))
    }

    /// `values` holds one value for each bit of `mask`, as in a perf sample.
    pub fn from_perf(arch: Arch, mask: u64, values: &[u64]) -> Self {
        let mut registers = Self::new(arch);
        for register in 0..names(arch).len() {
            let bit = 1 << perf_number(arch, register);
            let value = values
                .get((mask & (bit - 1)).count_ones() as usize)
                .filter(|_| mask & bit != 0);
            registers.set(
                register as u16,
                value.map(|&value| {
                    if arch == Arch::X86 {
                        value & 0xffff_ffff
                    } else {
                        value
                    }
                }),
            );
        }
        registers
    }

    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// The program counter, or 0 if unknown.
    pub fn pc(&self) -> u64 {
        self.get(self.roles.pc).unwrap_or(0)
    }

    /// Whether every register but the program counter is the same in both.
    pub fn equals_except_pc(&self, other: &Self) -> bool {
        let mut moved = other.clone();
        moved.set(self.roles.pc, self.get(self.roles.pc));
        *self == moved
    }

    /// The stack pointer, or 0 if unknown.
    pub fn sp(&self) -> u64 {
        self.get(self.roles.sp).unwrap_or(0)
    }

    /// Sets a register such as `rbp` or `x29`. False if the architecture has none of that name.
    pub fn set_named(&mut self, name: &str, value: u64) -> bool {
        let name = match name {
            "x30" => "lr",
            "fp" => "x29",
            name => name,
        };
        let register = names(self.arch).iter().position(|known| *known == name);
        register
            .map(|register| self.set(register as u16, Some(value)))
            .is_some()
    }

    /// The known registers.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, u64)> {
        names(self.arch)
            .iter()
            .zip(0..)
            .filter_map(|(name, register)| Some((*name, self.get(register)?)))
    }

    #[inline]
    pub(crate) fn get(&self, register: u16) -> Option<u64> {
        self.values
            .get(usize::from(register))
            .copied()
            .filter(|_| self.known >> register & 1 != 0)
    }

    #[inline]
    pub(crate) fn need(&self, register: u16) -> Result<u64, StopReason> {
        self.get(register).ok_or(StopReason::UnknownRegister)
    }

    /// Registers that we do not follow, such as vector ones, are ignored.
    #[inline]
    pub(crate) fn set(&mut self, register: u16, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << register) | u64::from(value.is_some()) << register;
        }
    }

    /// Moves to a caller of which only these are known.
    pub(crate) fn reset(&mut self, pc: u64, sp: Option<u64>, fp: Option<u64>) {
        self.known = 0;
        self.set(self.roles.pc, Some(pc));
        self.set(self.roles.sp, sp);
        self.set(self.roles.fp, fp);
    }
}

fn names(arch: Arch) -> &'static [&'static str] {
    match arch {
        Arch::X86_64 => &X86_64_NAMES,
        Arch::X86 => &X86_NAMES,
        Arch::Arm64 => &ARM64_NAMES,
    }
}

fn perf_number(arch: Arch, register: usize) -> u8 {
    match arch {
        Arch::X86_64 => X86_64_PERF[register],
        Arch::X86 => X86_PERF[register],
        Arch::Arm64 => register as u8,
    }
}
