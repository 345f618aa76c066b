//! Moving from a frame's registers to its caller's, as a row of an unwind table says.

use orbit_symbols::frames::{Cfa, Recovery, UnwindRow};

use crate::expression::evaluate;
use crate::registers::RegisterRoles;
use crate::{Arch, Registers, StackSample, StopReason};

/// arm64 preserves `x19` to `x30`.
const MOST_SAVED: usize = 12;

pub(crate) enum Rule {
    /// Nearly every row is this simple, and is applied without leaving its cache line or two.
    Plain(SimpleRule),
    General(Box<UnwindRow>),
}

pub(crate) struct SimpleRule {
    cfa_register: u16,
    cfa_offset: i32,
    /// `None` if the return address is still in the link register.
    return_offset: Option<i16>,
    count: u8,
    saved: [(u8, i16); MOST_SAVED],
}

impl Rule {
    /// `None` for a function that says it has no caller.
    pub(crate) fn new(row: UnwindRow, arch: Arch) -> Option<Self> {
        match recovery(&row, row.return_register) {
            Some(Recovery::Undefined) => None,
            None if arch != Arch::Arm64 && row.return_register == RegisterRoles::of(arch).link => {
                None
            }
            _ => Some(
                SimpleRule::new(&row, RegisterRoles::of(arch))
                    .map_or_else(|| Self::General(Box::new(row)), Self::Plain),
            ),
        }
    }

    pub(crate) fn is_signal_frame(&self) -> bool {
        matches!(self, Self::General(row) if row.is_signal_frame)
    }

    /// Whether the frame pointer here points at the caller's frame pointer and the return address.
    pub(crate) fn keeps_frame_pointer(&self, arch: Arch) -> bool {
        let (fp, word) = (RegisterRoles::of(arch).fp, arch.word() as i16);
        match self {
            Self::Plain(plain) => {
                let record = plain
                    .saved_offset(fp)
                    .filter(|&at| plain.return_offset == at.checked_add(word));
                plain.cfa_register == fp
                    && record.is_some_and(|at| -i32::from(at) == plain.cfa_offset)
            }
            Self::General(row) => is_realigned(row, fp),
        }
    }

    /// How far above the frame pointer the return address lies, if the frame is found through that.
    pub(crate) fn return_above_frame_pointer(&self, arch: Arch) -> Option<i64> {
        match self {
            Self::Plain(plain) if plain.cfa_register == RegisterRoles::of(arch).fp => {
                Some(i64::from(plain.cfa_offset) + i64::from(plain.return_offset?))
            }
            _ => self.keeps_frame_pointer(arch).then_some(arch.word() as i64),
        }
    }

    /// Leaves `registers` alone if it fails.
    #[inline]
    pub(crate) fn apply(
        &self,
        registers: &mut Registers,
        sample: &StackSample<'_>,
    ) -> Result<(), StopReason> {
        match self {
            Self::Plain(plain) => plain.apply(registers, sample),
            Self::General(row) => apply_row(row, registers, sample),
        }
    }
}

fn recovery(row: &UnwindRow, register: u16) -> Option<&Recovery> {
    row.registers
        .iter()
        .find(|(listed, _)| *listed == register)
        .map(|(_, recovery)| recovery)
}

/// gcc's way to realign the stack. It copies the return address, so the frame record is as usual.
fn is_realigned(row: &UnwindRow, fp: u16) -> bool {
    let at_frame_pointer = [gimli::DW_OP_breg0.0 + fp as u8, 0];
    matches!(recovery(row, fp), Some(Recovery::SavedAtExpression(code)) if **code == at_frame_pointer)
}

impl SimpleRule {
    fn new(row: &UnwindRow, roles: RegisterRoles) -> Option<Self> {
        let Cfa::Register { register, offset } = row.cfa else {
            return None;
        };
        if row.is_signal_frame || row.return_register != roles.link {
            return None;
        }
        let mut plain = Self {
            cfa_register: register,
            cfa_offset: offset.try_into().ok()?,
            return_offset: None,
            count: 0,
            saved: [(0, 0); MOST_SAVED],
        };
        for (register, recovery) in row
            .registers
            .iter()
            .filter(|(register, _)| *register <= roles.pc)
        {
            let Recovery::SavedAt(offset) = *recovery else {
                return None;
            };
            let offset = offset.try_into().ok().filter(|_| *register != roles.sp)?;
            if *register == roles.link {
                plain.return_offset = Some(offset);
            } else {
                *plain.saved.get_mut(usize::from(plain.count))? = (*register as u8, offset);
                plain.count += 1;
            }
        }
        Some(plain)
    }

    fn saved(&self) -> &[(u8, i16)] {
        &self.saved[..self.count.into()]
    }

    fn saved_offset(&self, register: u16) -> Option<i16> {
        self.saved()
            .iter()
            .find(|(saved, _)| u16::from(*saved) == register)
            .map(|(_, offset)| *offset)
    }

    #[inline]
    fn apply(&self, registers: &mut Registers, sample: &StackSample<'_>) -> Result<(), StopReason> {
        let roles = registers.roles;
        let cfa = match registers.get(self.cfa_register) {
            Some(base) => base.wrapping_add_signed(self.cfa_offset.into()),
            None => self
                .cfa_from_frame_record(registers)
                .ok_or(StopReason::UnknownRegister)?,
        };
        let return_address = match self.return_offset {
            Some(offset) => sample.word(cfa.wrapping_add_signed(offset.into()))?,
            None => registers.need(roles.link)?,
        };
        for &(register, offset) in self.saved() {
            let value = saved_value(
                cfa.wrapping_add_signed(offset.into()),
                register.into(),
                registers,
                sample,
            );
            registers.set(register.into(), value);
        }
        registers.set(roles.link, None);
        registers.set(roles.sp, Some(cfa));
        registers.set(roles.pc, Some(return_address));
        Ok(())
    }

    /// On arm64 a frame-pointer step loses the stack pointer, but the next frame's record lies at a known offset.
    #[cold]
    fn cfa_from_frame_record(&self, registers: &Registers) -> Option<u64> {
        let fp = registers.roles.fp;
        let record = self
            .saved_offset(fp)
            .filter(|&at| self.return_offset == at.checked_add(8))?;
        let applies = registers.arch() == Arch::Arm64 && self.cfa_register == registers.roles.sp;
        applies.then_some(registers.get(fp)?.wrapping_add_signed(-i64::from(record)))
    }
}

/// In an epilogue the tables still point at slots that were popped, and that a copy from the stack pointer lacks.
#[inline]
fn saved_value(
    slot: u64,
    register: u16,
    registers: &Registers,
    sample: &StackSample<'_>,
) -> Option<u64> {
    sample
        .word(slot)
        .ok()
        .or_else(|| registers.get(register).filter(|_| slot < registers.sp()))
}

fn apply_row(
    row: &UnwindRow,
    registers: &mut Registers,
    sample: &StackSample<'_>,
) -> Result<(), StopReason> {
    let roles = registers.roles;
    let cfa = match &row.cfa {
        Cfa::Register { register, offset } => {
            registers.need(*register)?.wrapping_add_signed(*offset)
        }
        Cfa::Expression(code) => evaluate(code, None, registers, sample)?,
    };
    let mut caller = registers.clone();
    caller.set(roles.sp, Some(cfa));
    for (register, recovery) in &row.registers {
        let saved_at = |slot| {
            saved_value(slot, *register, registers, sample).map_or_else(|| sample.word(slot), Ok)
        };
        let is_return = *register == row.return_register;
        let saved_at = |slot| {
            if is_return {
                sample.word(slot)
            } else {
                saved_at(slot)
            }
        };
        let value = match recovery {
            Recovery::Undefined => Err(StopReason::UnknownRegister),
            Recovery::SavedAt(offset) => saved_at(cfa.wrapping_add_signed(*offset)),
            Recovery::Is(offset) => Ok(cfa.wrapping_add_signed(*offset)),
            Recovery::InRegister(other) => registers.need(*other),
            Recovery::SavedAtExpression(code) => {
                evaluate(code, Some(cfa), registers, sample).and_then(saved_at)
            }
            Recovery::IsExpression(code) => evaluate(code, Some(cfa), registers, sample),
        };
        caller.set(*register, if is_return { Some(value?) } else { value.ok() });
    }
    // gcc's table does not say when such an epilogue has restored the frame pointer. Restoring it twice skips a frame.
    if let Some(fp) = registers.get(roles.fp)
        && is_realigned(row, roles.fp)
        && !(registers.sp()..cfa).contains(&fp)
    {
        caller.set(roles.fp, Some(fp));
    }
    let return_address = caller.need(row.return_register)?;
    if !row.is_signal_frame {
        caller.set(roles.link, None);
    }
    caller.set(roles.pc, Some(return_address));
    *registers = caller;
    Ok(())
}
