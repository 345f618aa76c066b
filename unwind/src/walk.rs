//! The walk from the innermost frame to the root.

use std::ops::Range;

use orbit_symbols::jit::Object;

use crate::maps::{CodeMap, ProcessCode};
use crate::site::{UnwindSiteCache, UnwindStep};
use crate::untabled::{CurrentFrame, ReturnAddressSource, UntabledUnwinder};
use crate::{
    Arch, CodeKind, CodeMapping, CodeReader, Registers, StackBytes, StackFrame, StackSample,
    StopReason, UnwindEnd, UnwindStatus, WindowsCall, idioms, java, wine,
};

/// The largest stack copy holds no more frames than this, so only a loop reaches it.
pub(crate) const DEEPEST: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnwindMode {
    Dwarf,
    /// A short copy of the stack gets the innermost frames right, and [`StackSample::chain`] gives the rest.
    FramePointers,
}

/// The code of one process, and what has been learnt about unwinding it.
#[derive(Default)]
pub struct AddressSpace {
    pub(crate) maps: CodeMap,
    sites: UnwindSiteCache,
    untabled: UntabledUnwinder,
}

/// Copies the mappings, as `fork` does, and leaves the caches behind.
impl Clone for AddressSpace {
    fn clone(&self) -> Self {
        Self {
            maps: self.maps.clone(),
            ..Self::default()
        }
    }
}

impl AddressSpace {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an executable mapping, in place of whatever it overlaps.
    pub fn map(&mut self, mapping: CodeMapping) {
        let (start, end) = (mapping.entry.start, mapping.entry.end);
        if start >= end {
            return;
        }
        if self.maps.insert(mapping) {
            self.sites.forget(start, end);
        }
        self.untabled.forget(start..end);
    }

    /// Uses the unwind tables that a JIT has registered, and forgets those that it has withdrawn.
    pub fn update_jit(&mut self, retired: &[Range<u64>], objects: Vec<Object>) {
        let mut has_replaced = false;
        for code in retired
            .iter()
            .chain(objects.iter().map(|object| &object.code))
        {
            while let Some(start) = (self.maps.objects.range(..code.end).next_back())
                .filter(|(_, old)| old.code.end > code.start)
                .map(|(start, _)| *start)
            {
                has_replaced |= self.maps.objects.remove(&start).is_some();
            }
        }
        if has_replaced {
            self.sites.forget_unrelocated();
        }
        self.maps.objects.extend(
            objects
                .into_iter()
                .map(|object| (object.code.start, object)),
        );
    }

    /// The frame of an instruction that is being executed.
    pub fn locate(&self, pc: u64) -> StackFrame {
        let region = self.maps.at(pc);
        let address = pc.wrapping_sub(region.map_or(0, |region| region.bias));
        StackFrame {
            module: region.map(|region| region.mapping.module),
            address,
            pc,
        }
    }

    /// Replaces `frames` with the sample's stack, innermost first. It always finds the innermost frame.
    pub fn unwind(
        &mut self,
        mode: UnwindMode,
        sample: &StackSample<'_>,
        frames: &mut Vec<StackFrame>,
    ) -> UnwindEnd {
        self.walk(mode, sample, true, frames)
    }

    /// The whole stack of a call from Windows code, given the bytes from its stack pointer on.
    pub fn unwind_windows(
        &mut self,
        call: WindowsCall,
        bytes: &[u8],
        code: &dyn CodeReader,
    ) -> Option<Vec<StackFrame>> {
        let (registers, start) = (call.registers(), call.sp());
        let stack = [StackBytes { start, bytes }];
        let sample = StackSample {
            code: Some(code),
            ..StackSample::new(&registers, &stack)
        };
        let mut frames = Vec::new();
        let end = self.walk(UnwindMode::Dwarf, &sample, false, &mut frames);
        (end == COMPLETE).then_some(frames)
    }

    /// Checks a stack of Windows code that was read while its thread ran, and may be part old and part new. `None` if a
    /// frame follows a call that cannot have led to the one within it. Otherwise, the return addresses of each caller and
    /// callee whose code does not settle that, as with a call through a register.
    pub fn unproven_calls(
        &self,
        frames: &[StackFrame],
        memory: &dyn CodeReader,
    ) -> Option<Vec<[u64; 2]>> {
        let (maps, reader) = (&self.maps, Some(memory));
        wine::unproven_calls(ProcessCode { maps, reader }, frames)
    }

    #[inline]
    fn walk(
        &mut self,
        mode: UnwindMode,
        sample: &StackSample<'_>,
        interrupted: bool,
        frames: &mut Vec<StackFrame>,
    ) -> UnwindEnd {
        frames.clear();
        self.sites.trim();
        let is_signed = sample.registers.arch() == Arch::Arm64;
        let mut walk = StackWalk {
            at: CurrentFrame {
                text: ProcessCode {
                    maps: &self.maps,
                    reader: sample.code,
                },
                sample,
                interrupted,
                address_mask: if is_signed {
                    self.maps.address_mask()
                } else {
                    u64::MAX
                },
            },
            sites: &mut self.sites,
            untabled: &mut self.untabled,
            mode,
            registers: sample.registers.clone(),
            chain: sample.chain,
            last_sp: sample.registers.sp(),
            passage: None,
            frames,
        };
        loop {
            if let Err(end) = walk.next() {
                return end;
            }
        }
    }
}

const COMPLETE: UnwindEnd = UnwindEnd {
    status: UnwindStatus::Complete,
    reason: StopReason::Root,
};

struct StackWalk<'a> {
    at: CurrentFrame<'a>,
    sites: &'a mut UnwindSiteCache,
    untabled: &'a mut UntabledUnwinder,
    mode: UnwindMode,
    registers: Registers,
    /// What is left of the kernel's chain. Its first entry belongs to the frame pointer's present value.
    chain: &'a [u64],
    /// The last stack pointer known. Frames taken from the chain have none.
    last_sp: u64,
    /// Why the walk would end, if it fails after one of Wine's passages.
    passage: Option<StopReason>,
    frames: &'a mut Vec<StackFrame>,
}

impl StackWalk<'_> {
    /// Records the present frame and moves to its caller.
    #[inline]
    fn next(&mut self) -> Result<(), UnwindEnd> {
        let (arch, roles) = (self.registers.arch(), self.registers.roles);
        let pc = self.registers.pc() & self.at.address_mask;
        self.registers.set(roles.pc, Some(pc));
        if self.frames.len() == DEEPEST {
            return Err(self.failure(StopReason::TooDeep));
        }
        let maps = self.at.text.maps;
        let ends_here = self.mode == UnwindMode::FramePointers
            && !self.at.interrupted
            && self.sites.is_thread_start(maps, pc);
        let Some(site) = self.sites.get(maps, pc, self.at.interrupted) else {
            return self.next_outside_modules(pc);
        };
        self.frames.push(site.frame);
        let rule = match &site.step {
            _ if ends_here => return Err(COMPLETE),
            UnwindStep::Rule(rule) => rule,
            UnwindStep::Root => return Err(COMPLETE),
            UnwindStep::Damaged => return Err(self.failure(StopReason::DamagedTables)),
            UnwindStep::SignalFrame => return self.leave_signal_frame(),
            UnwindStep::WineDispatcher => return self.leave_dispatcher(),
            UnwindStep::Untabled => return self.leave_untabled(false),
        };
        if self.registers.get(roles.fp).is_none()
            && let Some(slot) = rule.return_above_frame_pointer(arch)
        {
            let deduced = self.untabled.frame_pointer(self.at, &self.registers, slot);
            self.registers.set(roles.fp, deduced);
        }
        let fp = self.registers.get(roles.fp);
        let is_signal_frame = rule.is_signal_frame();
        let way = if !self.chain.is_empty() && rule.keeps_frame_pointer(arch) {
            ReturnAddressSource::FrameRecord
        } else {
            ReturnAddressSource::Other
        };
        let result = rule.apply(&mut self.registers, self.at.sample);
        self.follow_chain(way, fp, result)
            .map_err(|reason| self.failure(reason))?;
        self.arrive(is_signal_frame)
    }

    /// JIT code, a hook, or no code at all.
    fn next_outside_modules(&mut self, pc: u64) -> Result<(), UnwindEnd> {
        let CurrentFrame {
            text, interrupted, ..
        } = self.at;
        let region = text.maps.at(pc);
        let frame = StackFrame {
            module: region.map(|region| region.mapping.module),
            address: pc.wrapping_sub(u64::from(!interrupted)),
            pc,
        };
        let status = match region.map(|region| &region.mapping.code) {
            None if pc == 0 && !interrupted => return Err(COMPLETE),
            None if pc == wine::CALLBACK_MARK && !interrupted => {
                let left = wine::leave_callback(self.at, self.untabled, &mut self.registers);
                return self.pass(StopReason::WindowsBoundary, left);
            }
            None if !interrupted => return Err(self.failure(StopReason::NotCode(pc))),
            Some(CodeKind::Uprobes) => UnwindStatus::InUprobe,
            Some(CodeKind::Trampoline) => UnwindStatus::InUserHook,
            _ => {
                let left = java::leave(self.at, self.untabled, &mut self.registers, frame.address);
                if let Some(address) = left {
                    self.frames.push(StackFrame { address, ..frame });
                    // The kernel's chain took whatever compiled Java keeps in the frame pointer.
                    self.chain = &[];
                    return self.arrive(false);
                }
                self.frames.push(frame);
                // An emulator may keep the return from signal handlers in a page of its own.
                let arch = self.registers.arch();
                if arch == Arch::Arm64 && idioms::is_signal_return(arch, &text.read(pc, 8)) {
                    return self.leave_signal_frame();
                }
                return self.leave_untabled(true);
            }
        };

        // A trampoline also calls the code that records the hook, and that return address is real.
        let is_called_by_hook =
            || idioms::ends_with_call(self.registers.arch(), &text.read(pc.wrapping_sub(8), 8));
        if interrupted || (status == UnwindStatus::InUserHook && is_called_by_hook()) {
            self.frames.push(frame);
            return Err(UnwindEnd {
                status,
                reason: StopReason::InHook,
            });
        }
        Err(UnwindEnd {
            status: UnwindStatus::PatchFailed,
            reason: StopReason::HijackedReturn,
        })
    }

    fn leave_dispatcher(&mut self) -> Result<(), UnwindEnd> {
        let Some((record, call)) = wine::find_record(self.at, &self.registers) else {
            let left = wine::leave_early(self.at, self.untabled, &mut self.registers);
            return self.pass(StopReason::WindowsBoundary, left);
        };
        self.registers = call.registers();
        if self.at.sample.word(call.sp()).is_ok() {
            return self.pass(StopReason::WindowsBoundary, Some(()));
        }
        let site = self.sites.get(self.at.text.maps, call.pc(), false);
        self.frames.extend(site.map(|site| site.frame));
        self.pass(StopReason::WindowsRecord(record), None)
    }

    /// Goes on in Windows code if the registers have `arrived` there. Not all of them may be known.
    fn pass(&mut self, reason: StopReason, arrived: Option<()>) -> Result<(), UnwindEnd> {
        self.passage = Some(reason);
        (self.chain, self.last_sp) = (&[], self.registers.sp());
        self.at.interrupted = false;
        arrived.ok_or_else(|| self.failure(StopReason::UnknownRegister))
    }

    fn leave_signal_frame(&mut self) -> Result<(), UnwindEnd> {
        let fp = self.registers.get(self.registers.roles.fp);
        let result = idioms::leave_signal_frame(&mut self.registers, self.at.sample);
        self.follow_chain(ReturnAddressSource::Other, fp, result)
            .map_err(|reason| self.failure(reason))?;
        self.arrive(true)
    }

    fn leave_untabled(&mut self, is_jit: bool) -> Result<(), UnwindEnd> {
        let fp = self.registers.get(self.registers.roles.fp);
        let (way, result) = match self.untabled.leave(self.at, &mut self.registers) {
            Ok(way) => (way, Ok(())),
            Err((way, reason)) => (way, Err(reason)),
        };
        self.follow_chain(way, fp, result).map_err(|reason| {
            let end = self.failure(if reason == StopReason::UnknownRegister {
                StopReason::NoTables
            } else {
                reason
            });
            let blames_tables = matches!(
                end.status,
                UnwindStatus::DwarfError | UnwindStatus::DwarfErrorInInnermost
            );
            if is_jit && blames_tables {
                UnwindEnd {
                    status: UnwindStatus::FramePointerError,
                    ..end
                }
            } else {
                end
            }
        })?;
        self.arrive(false)
    }

    /// Keeps the kernel's chain in step with the walk, and takes the caller from it where the stack copy has ended.
    #[inline]
    fn follow_chain(
        &mut self,
        way: ReturnAddressSource,
        old_fp: Option<u64>,
        result: Result<(), StopReason>,
    ) -> Result<(), StopReason> {
        let Some((&next, rest)) = self.chain.split_first() else {
            return result;
        };
        let kept_fp = self.registers.get(self.registers.roles.fp) == old_fp;
        match (way, result) {
            (_, Ok(())) if kept_fp => {}
            (ReturnAddressSource::FrameRecord, Ok(())) => self.chain = rest,
            (
                ReturnAddressSource::FrameRecord,
                Err(
                    StopReason::PastStackCopy(_)
                    | StopReason::OutsideStackCopy(_)
                    | StopReason::UnknownRegister,
                ),
            ) => {
                if !self.untabled.is_return_address(self.at, next) {
                    return Err(StopReason::NotCode(next));
                }
                self.registers.reset(next, None, None);
                self.chain = rest;
            }
            // The function used the register for something else, so the kernel followed no frame pointer.
            (ReturnAddressSource::Other, Ok(())) => self.chain = &[],
            _ => return result,
        }
        Ok(())
    }

    /// Checks the caller's stack pointer. Only a signal or a switch of stacks moves it down.
    #[inline]
    fn arrive(&mut self, interrupted: bool) -> Result<(), UnwindEnd> {
        if let Some(sp) = self.registers.get(self.registers.roles.sp) {
            // A function that keeps its return address in a register may have no frame, and is always interrupted.
            let has_advanced = sp > self.last_sp || (sp == self.last_sp && self.at.interrupted);
            if !has_advanced && !interrupted && self.at.sample.on_one_stack(sp, self.last_sp) {
                return Err(self.failure(StopReason::NoProgress));
            }
            self.last_sp = sp;
        }
        self.at.interrupted = interrupted;
        Ok(())
    }

    /// Whether the last step led from Wine's Unix code to Windows code, whose stack is not in the copy.
    fn has_left_wines_stack(&self) -> bool {
        let image = |frame: &StackFrame| self.at.text.maps.at(frame.pc)?.image();
        let [.., unix, windows] = &self.frames[..] else {
            return false;
        };
        let sp = self.registers.sp();
        image(windows).is_some_and(|image| image.is_windows())
            && image(unix).is_some_and(|image| image.name() == "ntdll.so")
            && !self.at.sample.on_one_stack(sp, sp)
    }

    #[cold]
    fn failure(&self, reason: StopReason) -> UnwindEnd {
        let passage = self
            .passage
            .filter(|_| reason == StopReason::UnknownRegister);
        let boundary = || {
            self.has_left_wines_stack()
                .then_some(StopReason::WindowsBoundary)
        };
        if let Some(reason) = passage.or_else(boundary) {
            return UnwindEnd {
                status: UnwindStatus::UnknownWindowsCallers,
                reason,
            };
        }
        let is_beyond_copy = self.registers.get(self.registers.roles.sp).is_none()
            && !self.at.sample.chain.is_empty();
        let (status, reason) = match (self.mode, reason) {
            (
                UnwindMode::FramePointers,
                StopReason::PastStackCopy(_) | StopReason::UnknownRegister,
            ) => (UnwindStatus::FramePointerError, StopReason::NoFramePointer),
            (UnwindMode::FramePointers, _) => (UnwindStatus::FramePointerError, reason),
            (_, StopReason::PastStackCopy(_)) => (UnwindStatus::StackTooSmall, reason),
            _ if is_beyond_copy => (
                UnwindStatus::StackTooSmall,
                StopReason::PastStackCopy(self.last_sp),
            ),
            _ if self.frames.len() <= 1 => (UnwindStatus::DwarfErrorInInnermost, reason),
            _ => (UnwindStatus::DwarfError, reason),
        };
        UnwindEnd { status, reason }
    }
}
