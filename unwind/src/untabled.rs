//! Leaving a frame that has no unwind table: JIT code, PLT stubs and hand-written assembly.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::decode::{FramePointerValue, NoReturnPlan, ReturnPlan, ReturnPlanCache, StackAddress};
use crate::maps::ProcessCode;
use crate::{Arch, Registers, StackSample, StopReason, idioms};

const MOST_RETURN_ADDRESSES: usize = 200_000;

#[derive(Default)]
pub(crate) struct UntabledUnwinder {
    plans: ReturnPlanCache,
    return_addresses: BTreeSet<u64>,
}

/// The frame that is to be left, with the code and the stack that can be read for that.
#[derive(Clone, Copy)]
pub(crate) struct CurrentFrame<'a> {
    pub(crate) text: ProcessCode<'a>,
    pub(crate) sample: &'a StackSample<'a>,
    pub(crate) interrupted: bool,
    pub(crate) address_mask: u64,
}

impl CurrentFrame<'_> {
    /// Whether `pc` is in a Windows module, where a function without a table never moves the stack
    /// pointer.
    pub(crate) fn is_windows(&self, pc: u64) -> bool {
        self.text
            .maps
            .at(pc)
            .and_then(|region| region.image())
            .is_some_and(|image| image.is_windows())
    }

    fn is_compiled(&self, pc: u64) -> bool {
        self.text
            .maps
            .at(pc)
            .is_some_and(|region| region.image().is_some())
    }
}

/// What was found to hold the return address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReturnAddressSource {
    FrameRecord,
    Other,
}

/// The way that was tried last, and why it failed.
pub(crate) type UntabledFailure = (ReturnAddressSource, StopReason);

impl UntabledUnwinder {
    pub(crate) fn forget(&mut self, range: Range<u64>) {
        self.return_addresses
            .extract_if(range.clone(), |_| true)
            .for_each(drop);
        self.plans.forget(range);
    }

    pub(crate) fn leave(
        &mut self,
        at: CurrentFrame<'_>,
        registers: &mut Registers,
    ) -> Result<ReturnAddressSource, UntabledFailure> {
        let arch = registers.arch();
        let plan = match arch {
            Arch::Arm64 => Err(NoReturnPlan::Endless),
            _ => self.plans.find(at.text, arch, registers.pc()),
        };
        if plan == Err(NoReturnPlan::Lost) && at.is_compiled(registers.pc()) {
            return Err((ReturnAddressSource::Other, StopReason::NoTables));
        }
        if let Ok(plan) = plan {
            let way = if plan.fp == FramePointerValue::SavedAt(StackAddress::Fp(0)) {
                ReturnAddressSource::FrameRecord
            } else {
                ReturnAddressSource::Other
            };
            match self.follow_plan(at, plan, registers) {
                Ok(()) => return Ok(way),
                Err(reason @ (StopReason::PastStackCopy(_) | StopReason::UnknownRegister)) => {
                    return Err((way, reason));
                }
                Err(_) => {}
            }
        }
        let never_returns = plan == Err(NoReturnPlan::Endless);
        if at.interrupted && (self.leave_frameless(at, never_returns, registers)).is_some() {
            return Ok(ReturnAddressSource::Other);
        }
        self.follow_frame_pointer(at, registers)
            .map_err(|reason| (ReturnAddressSource::FrameRecord, reason))?;
        Ok(ReturnAddressSource::FrameRecord)
    }

    /// Deduces the frame pointer of a function whose frame has a fixed size. The kernel tells only the stack pointer and
    /// the program counter of a thread that was already asleep when we attached, and Wine's callbacks hide the rest too.
    /// The return address lies `return_slot` above it.
    #[cold]
    pub(crate) fn frame_pointer(
        &mut self,
        at: CurrentFrame<'_>,
        registers: &Registers,
        return_slot: i64,
    ) -> Option<u64> {
        let (sp, pc) = (registers.get(registers.roles.sp)?, registers.pc());
        let start = (at
            .text
            .function_start(pc.wrapping_sub(u64::from(!at.interrupted))))
        .filter(|_| registers.arch() != Arch::Arm64)?;
        let fp =
            sp.wrapping_add_signed(
                self.plans
                    .fp_above_sp(at.text, registers.arch(), start, pc)?,
            );
        self.return_address_at(at, fp.wrapping_add_signed(return_slot))
            .ok()
            .map(|_| fp)
    }

    fn follow_plan(
        &mut self,
        at: CurrentFrame<'_>,
        plan: ReturnPlan,
        registers: &mut Registers,
    ) -> Result<(), StopReason> {
        let (roles, word) = (registers.roles, registers.arch().word());
        let address = |place| match place {
            StackAddress::Sp(offset) => registers
                .need(roles.sp)
                .map(|sp| sp.wrapping_add_signed(offset)),
            StackAddress::Fp(offset) => registers
                .need(roles.fp)
                .map(|fp| fp.wrapping_add_signed(offset)),
        };
        let mut slot = address(plan.return_slot)?;
        if plan.through_stub
            && !at
                .sample
                .word(slot)
                .is_ok_and(|value| self.is_return_address(at, value))
        {
            slot = slot.wrapping_add(2 * word);
        }
        // A path that ran past a call which never returns ends in the next function, with the stack misaligned.
        let is_aligned = word == 4 || slot % 16 == 8 || (at.interrupted && !plan.past_call);
        if slot < registers.sp() || !is_aligned {
            return Err(StopReason::NoProgress);
        }
        let pc = self.return_address_at(at, slot)?;
        let fp = match plan.fp {
            FramePointerValue::Is(place) => address(place).ok(),
            FramePointerValue::SavedAt(place) => {
                address(place).and_then(|slot| at.sample.word(slot)).ok()
            }
            FramePointerValue::Unknown => None,
        };
        registers.reset(pc, (!plan.loses_sp).then_some(slot.wrapping_add(word)), fp);
        Ok(())
    }

    /// Without a plan, recognises a function that has not set up its frame, or has taken it down. Generated
    /// code that `never_returns` may also be a stub that jumps on, as those of delegates and interfaces do.
    fn leave_frameless(
        &mut self,
        at: CurrentFrame<'_>,
        never_returns: bool,
        registers: &mut Registers,
    ) -> Option<()> {
        let (roles, word) = (registers.roles, registers.arch().word());
        let (sp, fp) = (registers.get(roles.sp)?, registers.get(roles.fp));
        if registers.arch() == Arch::Arm64 {
            // After a call of its own, the link register points back into this function, which has no table.
            let link = registers.get(roles.link)? & at.address_mask;
            let region = at.text.maps.at(link)?;
            region
                .image()?
                .frames()
                .function(link.wrapping_sub(region.bias).wrapping_sub(1))?;
            let recorded = fp.and_then(|fp| at.sample.word(fp.wrapping_add(8)).ok());
            return (recorded.map(|pc| pc & at.address_mask) != Some(link))
                .then(|| registers.reset(link, Some(sp), fp));
        }
        // Elsewhere in a function, what looks like a return address on top of the stack is left from an earlier call.
        let code = at.text.read(registers.pc(), 4);
        if !code.iter().all(|&byte| byte == 0)
            && !at.is_windows(registers.pc())
            && (at.is_compiled(registers.pc())
                || !(never_returns || idioms::starts_prologue(&code)))
        {
            return None;
        }
        let slot = if at.sample.word(sp).ok() == fp {
            sp.wrapping_add(word)
        } else {
            sp
        };
        // Calls are made with the stack aligned, so only every other slot can hold their return address.
        let pc = self
            .return_address_at(at, slot)
            .ok()
            .filter(|_| slot % 16 == 16 - word)?;
        registers.reset(pc, Some(slot.wrapping_add(word)), fp);
        Some(())
    }

    fn follow_frame_pointer(
        &mut self,
        at: CurrentFrame<'_>,
        registers: &mut Registers,
    ) -> Result<(), StopReason> {
        let (arch, sp) = (registers.arch(), registers.sp());
        let (fp, word) = (registers.need(registers.roles.fp)?, arch.word());
        if fp < sp || fp % word != 0 {
            return Err(StopReason::NoTables);
        }
        let slot = fp.wrapping_add(word);
        let pc = self
            .return_address_at(at, slot)
            .map_err(|reason| match reason {
                StopReason::PastStackCopy(_) => reason,
                _ => StopReason::NoTables,
            })?;
        // Compiled code often leaves an outer function's frame pointer in place, and following it would skip frames.
        if at.is_compiled(registers.pc()) && arch != Arch::Arm64 && at.sample.on_one_stack(sp, fp) {
            let mut between = (sp..fp)
                .step_by(word as usize)
                .filter(|slot| slot % 16 == 16 - word);
            if between.any(|slot| self.return_address_at(at, slot).is_ok()) {
                return Err(StopReason::NoTables);
            }
        }
        // arm64 may put the record anywhere in the frame.
        let caller_sp = (arch != Arch::Arm64).then_some(slot.wrapping_add(word));
        registers.reset(pc, caller_sp, at.sample.word(fp).ok());
        Ok(())
    }

    fn return_address_at(&mut self, at: CurrentFrame<'_>, slot: u64) -> Result<u64, StopReason> {
        let value = at.sample.word(slot)? & at.address_mask;
        if self.is_return_address(at, value) {
            Ok(value)
        } else {
            Err(StopReason::NotCode(value))
        }
    }

    /// Whether `address` is in code and, as far as can be seen, follows a call.
    pub(crate) fn is_return_address(&mut self, at: CurrentFrame<'_>, address: u64) -> bool {
        const LONGEST_CALL: u64 = 8;
        if self.return_addresses.contains(&address) {
            return true;
        }
        let Some(region) = at.text.maps.at(address) else {
            return false;
        };
        if region.is_hook() {
            return true;
        }
        let arch = at.sample.registers.arch();
        let start = address
            .saturating_sub(LONGEST_CALL)
            .max(region.mapping.entry.start);
        let code = at.text.read(start, 32);
        let Some((before, after)) = code.split_at_checked((address - start) as usize) else {
            return true;
        };
        let is_blank = code.iter().all(|&byte| byte == 0);
        let verdict = is_blank
            || idioms::ends_with_call(arch, before)
            || idioms::is_signal_return(arch, after);
        if self.return_addresses.len() >= MOST_RETURN_ADDRESSES {
            self.return_addresses.clear();
        }
        if verdict {
            self.return_addresses.insert(address);
        }
        verdict
    }
}
