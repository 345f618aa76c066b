//! What instructions do to the stack pointer and the frame pointer.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

/// An address, counted from a register's value at the instruction being unwound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StackAddress {
    Sp(i64),
    Fp(i64),
}

impl StackAddress {
    fn plus(self, amount: i64) -> Self {
        match self {
            Self::Sp(offset) => Self::Sp(offset.wrapping_add(amount)),
            Self::Fp(offset) => Self::Fp(offset.wrapping_add(amount)),
        }
    }
}

/// What the frame pointer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FramePointerValue {
    Is(StackAddress),
    SavedAt(StackAddress),
    Unknown,
}

#[derive(Clone, Copy)]
pub(super) struct FrameState {
    pub(super) sp: Option<StackAddress>,
    pub(super) fp: FramePointerValue,
    /// Where a prologue that we passed pushed the frame pointer, and what it held then.
    pub(super) pushed: Option<(StackAddress, FramePointerValue)>,
    pub(super) past_call: bool,
}

pub(super) const START: FrameState = FrameState {
    sp: Some(StackAddress::Sp(0)),
    fp: FramePointerValue::Is(StackAddress::Fp(0)),
    pushed: None,
    past_call: false,
};

impl FrameState {
    pub(super) fn move_sp(&mut self, amount: i64) {
        self.sp = self.sp.map(|sp| sp.plus(amount));
    }

    fn place_in(&self, register: Register) -> Option<StackAddress> {
        match (register, self.fp) {
            (Register::RSP | Register::ESP, _) => self.sp,
            (Register::RBP | Register::EBP, FramePointerValue::Is(place)) => Some(place),
            _ => None,
        }
    }

    fn load(&self, slot: Option<StackAddress>) -> FramePointerValue {
        match (slot, self.pushed) {
            (Some(slot), Some((pushed_at, value))) if slot == pushed_at => value,
            (Some(slot), _) => FramePointerValue::SavedAt(slot),
            (None, _) => FramePointerValue::Unknown,
        }
    }

    pub(super) fn execute(&mut self, instruction: &Instruction, word: i64) {
        let target = instruction.op0_register().full_register();
        match (instruction.mnemonic(), target) {
            (Mnemonic::Leave, _) => {
                self.sp = self.place_in(Register::RBP);
                self.fp = self.load(self.sp);
                self.move_sp(word);
            }
            (Mnemonic::Push, Register::RBP) => {
                self.move_sp(-word);
                self.pushed = self.pushed.or(self.sp.map(|slot| (slot, self.fp)));
            }
            (Mnemonic::Pop, Register::RBP) => {
                self.fp = self.load(self.sp);
                self.move_sp(word);
            }
            (Mnemonic::Pop, Register::RSP) | (Mnemonic::Enter, _) => self.sp = None,
            _ if instruction.is_stack_instruction() => {
                self.move_sp(instruction.stack_pointer_increment().into())
            }
            (Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt, _) => {}
            (_, Register::RSP) => {
                self.sp = match self.result(instruction, word) {
                    FramePointerValue::Is(place) => Some(place),
                    _ => None,
                };
            }
            (_, Register::RBP) => self.fp = self.result(instruction, word),
            _ => {}
        }
    }

    /// What an instruction leaves in its first operand.
    fn result(&self, instruction: &Instruction, word: i64) -> FramePointerValue {
        let signed = |value: u64| {
            if word == 4 {
                i64::from(value as i32)
            } else {
                value as i64
            }
        };
        let operand = || {
            let base = self
                .place_in(instruction.memory_base())
                .filter(|_| instruction.memory_index() == Register::None);
            base.map(|base| base.plus(signed(instruction.memory_displacement64())))
        };
        let moved = |sign: i64| {
            let amount = signed(instruction.try_immediate(1).ok()?);
            Some(
                self.place_in(instruction.op0_register())?
                    .plus(sign.wrapping_mul(amount)),
            )
        };
        let place = match (instruction.mnemonic(), instruction.op1_kind()) {
            _ if instruction.op0_register().size() as i64 != word => None,
            (Mnemonic::Mov, OpKind::Memory) => return self.load(operand()),
            (Mnemonic::Mov, OpKind::Register) => self.place_in(instruction.op1_register()),
            (Mnemonic::Lea, _) => operand(),
            (Mnemonic::Add, _) => moved(1),
            (Mnemonic::Sub, _) => moved(-1),
            _ => None,
        };
        place.map_or(FramePointerValue::Unknown, FramePointerValue::Is)
    }
}
