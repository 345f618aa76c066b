//! Wine's passages between Windows and Unix code, on x86-64.
//!
//! A dispatcher saves the Windows registers in a record on a second stack, and runs the Unix side there. Its unwind
//! tables are of no use: Wine 8's rest on a register that the callee overwrites, and later ones skip the Windows code.

use orbit_symbols::Image;

use crate::maps::ProcessCode;
use crate::untabled::{CurrentFrame, UntabledUnwinder};
use crate::{Arch, Registers, StackFrame, idioms};

/// DWARF's numbers, and the places in Wine's `syscall_frame`, of `rip`, `rsp`, the flags and what a callee preserves.
const SAVED: [(u16, usize); 11] = [
    (16, 0x70),
    (7, 0x88),
    (49, 0x80),
    (3, 0x08),
    (4, 0x20),
    (5, 0x28),
    (RBP, RBP_SLOT as usize),
    (12, 0x50),
    (13, 0x58),
    (14, 0x60),
    (15, 0x68),
];
const RCX: u16 = 2;
const RBP: u16 = 6;
const RBP_SLOT: u64 = 0x98;
const CS_SLOT: u64 = 0x78;
const SS_SLOT: usize = 0x90;
/// The record ends with an area for `xsave`.
const ALIGNMENT: usize = 64;
/// The segments of 64-bit programs.
const USER_DATA: [u8; 2] = [0x2b, 0];
const USER_CODE: [u8; 2] = [0x33, 0];

/// What Wine 8 plants as the return address of a callback.
pub(crate) const CALLBACK_MARK: u64 = 0xdead_babe;

/// The Windows side of a thread, as it was when it called Unix code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowsCall([u64; SAVED.len()]);

impl WindowsCall {
    /// The bytes of the record that it is read from.
    pub const RECORD: usize = 0xa0;

    pub fn from_record(record: &[u8; Self::RECORD]) -> Self {
        let words = record.as_chunks().0;
        Self(SAVED.map(|(_, at)| u64::from_le_bytes(words[at / 8])))
    }

    /// What look like records in a copy of a stack, with their addresses. It takes no unwinding.
    pub fn search(start: u64, stack: &[u8]) -> impl Iterator<Item = (u64, Self)> {
        let aligned = (start.wrapping_neg() as usize % ALIGNMENT..stack.len()).step_by(ALIGNMENT);
        aligned.filter_map(move |at| {
            let record: &[u8; Self::RECORD] = stack[at..].first_chunk()?;
            let is_record = record[CS_SLOT as usize..].starts_with(&USER_CODE)
                && record[SS_SLOT..].starts_with(&USER_DATA);
            is_record.then(|| (start.wrapping_add(at as u64), Self::from_record(record)))
        })
    }

    /// The program counter and the stack pointer.
    pub fn place(&self) -> (u64, u64) {
        (self.pc(), self.sp())
    }

    /// Whether the word below the stack is the last that a dispatcher put there: the flags during a system call, and
    /// otherwise its return address. It stays until Windows code goes that deep again.
    pub fn has_left(&self, word: u64) -> bool {
        word == self.0[2] || word == self.pc()
    }

    /// Where the call returns to.
    pub(crate) fn pc(&self) -> u64 {
        self.0[0]
    }

    pub fn sp(&self) -> u64 {
        self.0[1]
    }

    pub fn registers(&self) -> Registers {
        let mut registers = Registers::new(Arch::X86_64);
        for (&(register, _), value) in SAVED.iter().zip(self.0) {
            registers.set(register, Some(value));
        }
        registers
    }
}

/// Both dispatchers begin by popping their return address into the record.
pub(crate) fn is_dispatcher(image: &Image, address: u64) -> bool {
    const POP_TO_RECORD: [u8; 3] = [0x8f, 0x41, 0x70];
    let begins_so = |start| {
        let code = image.read(start, 24).unwrap_or_default();
        code.windows(3).any(|bytes| bytes == POP_TO_RECORD)
    };
    image.arch() == Arch::X86_64
        && image.name() == "ntdll.so"
        && (image.frames().function(address)).is_some_and(|function| begins_so(function.start))
}

/// The address of the record of a dispatcher that runs on the Unix stack, and the call in it.
pub(crate) fn find_record(
    at: CurrentFrame<'_>,
    registers: &Registers,
) -> Option<(u64, WindowsCall)> {
    /// Only a system call's arguments lie below the record.
    const MOST_ARGUMENTS: u64 = 256;
    let sp = registers.sp();
    let from_rbp = registers.get(RBP).map(|rbp| rbp.wrapping_sub(RBP_SLOT));
    // A blocked thread has no known frame pointer, but the record is aligned for `xsave`.
    let aligned = (0..MOST_ARGUMENTS / 64).map(|line| (sp | 63).wrapping_add(1 + 64 * line));
    let candidates = from_rbp.into_iter().chain([sp]).chain(aligned);
    candidates
        .filter(|record| record.wrapping_sub(sp) <= MOST_ARGUMENTS && record % 16 == 0)
        .find_map(|record| {
            let call = WindowsCall::from_record(&at.sample.bytes(record)?);
            // An interrupted dispatcher may be on the Windows stack, which is full of return addresses.
            let is_record = !at.interrupted || at.sample.bytes(record + CS_SLOT) == Some(USER_CODE);
            (is_record && at.is_windows(call.pc()) && call.sp().is_multiple_of(8))
                .then_some((record, call))
        })
}

/// Leaves a dispatcher that has not switched stacks yet, or has switched back. Once it has popped its own return
/// address, that of the system call's stub is on top. The stub is left out.
pub(crate) fn leave_early(
    at: CurrentFrame<'_>,
    untabled: &mut UntabledUnwinder,
    registers: &mut Registers,
) -> Option<()> {
    let points_to_record = registers.get(RCX).map(|rcx| rcx.wrapping_add(RBP_SLOT));
    let fp = registers.get(RBP);
    let fp = fp.filter(|&fp| fp >= registers.sp() && Some(fp) != points_to_record);
    // The dispatcher of Unix calls, which begins by saving `rcx`, is called without a stub.
    let has_stub = at
        .text
        .function_start(registers.pc())
        .is_some_and(|start| at.text.read(start, 3) != [0x49, 0x89, 0xca]);
    let slot = registers.sp() | if has_stub { 8 } else { 0 };
    at.interrupted
        .then(|| return_through(at, untabled, registers, slot, fp))?
}

/// Wine 8 puts a callback's arguments just below the stack of the system call that led to it.
pub(crate) fn leave_callback(
    at: CurrentFrame<'_>,
    untabled: &mut UntabledUnwinder,
    registers: &mut Registers,
) -> Option<()> {
    let word = |offset| at.sample.word(registers.sp().wrapping_add(offset)).ok();
    let arguments = word(8).filter(|&it| it == registers.sp().wrapping_add(32))?;
    let end = arguments.wrapping_add(word(16)?);
    return_through(
        at,
        untabled,
        registers,
        (end.wrapping_add(7) & !15) + 8,
        None,
    )
}

fn return_through(
    at: CurrentFrame<'_>,
    untabled: &mut UntabledUnwinder,
    registers: &mut Registers,
    slot: u64,
    fp: Option<u64>,
) -> Option<()> {
    let pc = at.sample.word(slot).ok()?;
    (slot % 16 == 8 && at.is_windows(pc) && untabled.is_return_address(at, pc))
        .then(|| registers.reset(pc, Some(slot.wrapping_add(8)), fp))
}

pub(crate) fn unproven_calls(
    text: ProcessCode<'_>,
    frames: &[StackFrame],
) -> Option<Vec<[u64; 2]>> {
    let is_in_ntdll = |frame: &StackFrame| {
        let image = text.maps.at(frame.pc).and_then(|region| region.image());
        image.is_some_and(|image| image.name() == "ntdll.dll")
    };
    if !matches!(frames, [_, _, .., root] if is_in_ntdll(root)) {
        return None;
    }
    let mut unproven = Vec::new();
    for [callee, caller] in frames.array_windows() {
        let code = text.read(caller.pc.wrapping_sub(8), 8);
        let target = match code[..] {
            [.., 0xe8, a, b, c, d] => Some(relative(caller.pc, [a, b, c, d])),
            [.., 0xff, 0x15, a, b, c, d] => pointer_at(text, relative(caller.pc, [a, b, c, d])),
            _ => None,
        };
        let verdict = match target.filter(|&target| text.maps.at(target).is_some()) {
            Some(target) => leads_to(text, past_thunks(text, target), callee.pc),
            None => idioms::ends_with_call(Arch::X86_64, &code).then_some(false),
        };
        // No call leads to the functions with which ntdll dispatches callbacks and exceptions.
        let may_dispatch = || callee != &frames[0] && is_in_ntdll(callee);
        let is_proven = verdict.or_else(|| may_dispatch().then_some(false))?;
        unproven.extend((!is_proven).then_some([caller.pc, callee.pc]));
    }
    Some(unproven)
}

fn relative(next: u64, distance: [u8; 4]) -> u64 {
    next.wrapping_add_signed(i32::from_le_bytes(distance).into())
}

/// An entry of an import table, which only the process's memory has.
fn pointer_at(text: ProcessCode<'_>, address: u64) -> Option<u64> {
    let mut bytes = [0; 8];
    (text.reader?.read_code(address, &mut bytes) == 8).then_some(u64::from_le_bytes(bytes))
}

fn past_thunks(text: ProcessCode<'_>, entry: u64) -> u64 {
    /// Wine begins its exports with this, for programs that patch them.
    const PADDING: [u8; 8] = [0x48, 0x8d, 0xa4, 0x24, 0, 0, 0, 0];
    let follow = |&entry: &u64| {
        let code = text.read(entry, 16);
        let rest = code.strip_prefix(&PADDING).unwrap_or(&code);
        let next = |len: usize| entry.wrapping_add((code.len() - rest.len() + len) as u64);
        match *rest {
            [0xff, 0x25, a, b, c, d, ..] => pointer_at(text, relative(next(6), [a, b, c, d])),
            [0xe9, a, b, c, d, ..] => Some(relative(next(5), [a, b, c, d])),
            _ => None,
        }
    };
    std::iter::successors(Some(entry), follow)
        .take(8)
        .last()
        .unwrap_or(entry)
}

/// Whether `pc` is in the function at `entry`. `None` if it is not, and that function cannot jump out of itself either.
fn leads_to(text: ProcessCode<'_>, entry: u64, pc: u64) -> Option<bool> {
    /// Without a table it is a thunk, a stub or a leaf, and only a jump this early is taken for its own.
    const STUB: u64 = 32;
    const LONGEST: u64 = 64 << 10;
    let Some((region, image)) = (text.maps.at(entry)).and_then(|it| Some((it, it.image()?))) else {
        return Some(false);
    };
    let function = image.frames().function(entry.wrapping_sub(region.bias));
    let end = function.as_ref().map_or(entry.wrapping_add(STUB), |it| {
        it.end.wrapping_add(region.bias)
    });
    let is_within = |address| (entry..=end).contains(&address);
    let jumps_out = || {
        let code = text.read(entry, end.wrapping_sub(entry).min(LONGEST) as usize);
        let is_other_code = |target| !is_within(target) && text.maps.at(target).is_some();
        (0..code.len()).any(|at| {
            let next = |len| entry.wrapping_add(at as u64 + len);
            match code[at..] {
                [0xff, 0x25, ..]
                | [
                    0x48 | 0x49,
                    0xff,
                    0x20..=0x27 | 0x60..=0x67 | 0xa0..=0xa7 | 0xe0..=0xe7,
                    ..,
                ] => true,
                [0xff, 0xe0..=0xe7, ..] => function.is_none(),
                [0xe9, a, b, c, d, ..] => is_other_code(relative(next(5), [a, b, c, d])),
                [0x0f, 0x80..=0x8f, a, b, c, d, ..] => {
                    is_other_code(relative(next(6), [a, b, c, d]))
                }
                [0xeb, distance] => {
                    !is_within(next(2).wrapping_add_signed((distance as i8).into()))
                }
                _ => false,
            }
        })
    };
    (is_within(pc) || jumps_out()).then_some(is_within(pc))
}
