//! Leaving the frames of Java code on x86-64. Compiled methods keep no frame pointer, but the JVM
//! knows the size of their frames.

use orbit_symbols::hotspot::{HotSpot, JavaFrame};

use crate::untabled::{CurrentFrame, UntabledUnwinder};
use crate::{Arch, Registers};

const WORD: u64 = 8;
/// DWARF's number for the register in which the interpreter keeps its bytecode.
const R13: u16 = 13;

/// Moves `registers` to the caller of the JVM's code at `address`. Returns the address that names
/// the frame, which for an interpreted one is that of its bytecode. `None`, with `registers` as they
/// were, if the JVM does not describe the frame.
pub(crate) fn leave(
    at: CurrentFrame<'_>,
    untabled: &mut UntabledUnwinder,
    registers: &mut Registers,
    address: u64,
) -> Option<u64> {
    let jvm = (at.sample.jvm).filter(|_| registers.arch() == Arch::X86_64)?;
    let (address, caller) = match jvm.frame(address)? {
        JavaFrame::Stub => return None,
        JavaFrame::Interpreted => leave_interpreted(at, jvm, registers)?,
        JavaFrame::Sized { bytes, is_complete } => {
            (address, leave_sized(at, registers, bytes, is_complete)?)
        }
    };
    // A method that is stopped at a safepoint, or is being deoptimised, has made no call there.
    let is_code = jvm.frame(caller.pc).is_some() || untabled.is_return_address(at, caller.pc);
    is_code.then(|| {
        registers.reset(caller.pc, Some(caller.sp), caller.fp);
        address
    })
}

struct Caller {
    pc: u64,
    sp: u64,
    fp: Option<u64>,
}

fn leave_interpreted(
    at: CurrentFrame<'_>,
    jvm: &HotSpot,
    registers: &Registers,
) -> Option<(u64, Caller)> {
    /// Where the interpreter keeps these, in words from the frame pointer.
    const CALLERS_SP: i64 = -1;
    const METHOD: i64 = -3;
    let saved_bytecode = if jvm.version() == 8 { -7 } else { -8 };

    let fp = registers.get(registers.roles.fp)?;
    let slot = |index: i64| (at.sample.word(fp.wrapping_add_signed(index * WORD as i64))).ok();
    let running = registers.get(R13).filter(|_| at.interrupted);
    let address = jvm.bytecode(slot(METHOD)?, [running, slot(saved_bytecode)])?;
    let caller = Caller {
        pc: slot(1)?,
        sp: slot(CALLERS_SP)?,
        fp: slot(0),
    };
    Some((address, caller))
}

fn leave_sized(
    at: CurrentFrame<'_>,
    registers: &Registers,
    whole: u64,
    is_complete: bool,
) -> Option<Caller> {
    let (bytes, has_saved_fp) = match at.interrupted {
        true => frame_so_far(at, registers.pc(), whole, is_complete),
        false => (whole, true),
    };
    let sp = registers.get(registers.roles.sp)?.wrapping_add(bytes);
    Some(Caller {
        pc: at.sample.word(sp.wrapping_sub(WORD)).ok()?,
        sp,
        fp: match has_saved_fp {
            true => at.sample.word(sp.wrapping_sub(2 * WORD)).ok(),
            false => registers.get(registers.roles.fp),
        },
    })
}

/// The size of a frame that may be half built or half taken down, and whether the caller's frame
/// pointer is saved in it.
fn frame_so_far(at: CurrentFrame<'_>, pc: u64, whole: u64, is_complete: bool) -> (u64, bool) {
    const PUSH_RBP: u8 = 0x55;
    const POP_RBP: u8 = 0x5d;
    const RET: u8 = 0xc3;
    /// As much of a prologue as can follow its `sub rsp, N`.
    const BEFORE: usize = 32;
    let code = (at.text).read(pc.wrapping_sub(BEFORE as u64), BEFORE + 8);
    let (before, next) = code.split_at_checked(BEFORE).unwrap_or_default();
    let is_sub_rsp = |code: &[u8]| matches!(code, [0x48, 0x81 | 0x83, 0xec, ..]);
    match next {
        [POP_RBP, ..] => (2 * WORD, true),
        // The check for a safepoint, `cmp rsp, [r15 + N]` and `ja`, comes just before the return.
        [RET, ..] | [0x49, 0x3b, 0x67 | 0xa7, ..] | [0x0f, 0x87, _, _, _, _, RET, ..] => {
            (WORD, false)
        }
        _ if is_complete => (whole, true),
        // `mov [rsp + N], rbp`
        [0x48, 0x89, 0x6c | 0xac, 0x24, ..] => (whole, false),
        _ if before.windows(3).any(is_sub_rsp) => (whole, true),
        _ if before.last() == Some(&PUSH_RBP) => (2 * WORD, true),
        _ => (WORD, false),
    }
}
