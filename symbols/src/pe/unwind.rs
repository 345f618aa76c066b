//! The x64 unwind tables of a Windows module, turned into the rows that DWARF would give.

use std::ops::Range;

use crate::bytes::array_at;
use crate::error::{SymbolError, damaged};
use crate::object_file::{ObjectFile, PeHeaders};
use crate::unwind_row::{Cfa, Recovery, UnwindRow};

/// DWARF's number for each register, in the order that instructions number them.
const DWARF: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
const SP: u16 = 7;
const RETURN: u16 = 16;
const CHAINED: u8 = 4 << 3;
const LONGEST_CHAIN: usize = 32;
/// A header, 255 codes with their padding, and a chained entry.
const LONGEST_INFO: u64 = 4 + 512 + 12;

/// The contents of `.pdata`: each function's start, end and unwind information, sorted.
pub(crate) struct Pdata(Vec<[u32; 3]>);

/// The state while the operations of a prologue are undone one by one. Offsets count from `base`.
struct UndonePrologue {
    base: u16,
    offset: i64,
    saved: Vec<(u16, i64)>,
}

fn entry(bytes: &[u8]) -> Option<[u32; 3]> {
    let field = |at| array_at(bytes, at).map(u32::from_le_bytes);
    Some([field(0)?, field(4)?, field(8)?])
}

impl Pdata {
    pub(crate) fn read(image: &ObjectFile, windows: &PeHeaders) -> Self {
        let Range { start, end } = windows.exceptions;
        Self(
            image
                .read(start, end - start)
                .unwrap_or_default()
                .chunks(12)
                .filter_map(entry)
                .collect(),
        )
    }

    fn entry(&self, address: u64) -> Option<[u32; 3]> {
        let after = self
            .0
            .partition_point(|&[start, ..]| u64::from(start) <= address);
        Some(self.0[after.checked_sub(1)?]).filter(|&[_, end, _]| address < end.into())
    }

    pub(crate) fn function(&self, address: u64) -> Option<Range<u64>> {
        self.entry(address)
            .map(|[start, end, _]| start.into()..end.into())
    }

    /// Where the first function after `address` starts.
    pub(crate) fn next_function(&self, address: u64) -> Option<u64> {
        self.0
            .get(
                self.0
                    .partition_point(|&[start, ..]| u64::from(start) <= address),
            )
            .map(|&[start, ..]| start.into())
    }

    pub(crate) fn row(
        &self,
        image: &ObjectFile,
        address: u64,
        interrupted: bool,
    ) -> Option<Result<UnwindRow, SymbolError>> {
        let [start, _, info] = self.entry(address)?;
        let epilogue = interrupted.then(|| self.epilogue(image, address)).flatten();
        Some(epilogue.map_or_else(
            || undo_prologue(image, info, address.saturating_sub(start.into())),
            |undone| Ok(undone.row()),
        ))
    }

    /// The tables do not describe epilogues. Instead these have a fixed form: pops, then a return or a tail call.
    fn epilogue(&self, image: &ObjectFile, address: u64) -> Option<UndonePrologue> {
        let code = image.read(address, 48).ok()?;
        let mut undone = UndonePrologue::new();
        let mut rest = &code[..];
        loop {
            let at = address + (code.len() - rest.len()) as u64;
            let leaves = match *rest {
                [opcode @ 0x58..=0x5f, ..] | [0x41, opcode @ 0x58..=0x5f, ..] => {
                    let is_extended = rest[0] == 0x41;
                    undone.pop(opcode - 0x58 + 8 * u8::from(is_extended));
                    rest = &rest[1 + usize::from(is_extended)..];
                    continue;
                }
                [0xc3 | 0xc2, ..] | [0xf3, 0xc3, ..] | [0xff, 0x25, ..] => true,
                // A needless REX.W prefix tells a tail call from the jump of a `switch`.
                [0x48..=0x4f, 0xff, modrm, ..] => modrm >> 3 & 7 == 4,
                [0xeb, distance, ..] => {
                    self.is_tail_call(image, (at + 2).wrapping_add_signed((distance as i8).into()))
                }
                [0xe9, a, b, c, d, ..] => self.is_tail_call(
                    image,
                    (at + 5).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()),
                ),
                _ => false,
            };
            return leaves.then_some(undone);
        }
    }

    /// A jump to a function's cold part leaves it too, but that part starts with the frame already there.
    fn is_tail_call(&self, image: &ObjectFile, target: u64) -> bool {
        let Some([start, _, info]) = self.entry(target) else {
            return true;
        };
        let header = image.read(info.into(), 3).unwrap_or_default();
        let starts_afresh = matches!(header[..], [flags, prologue, codes] if flags & CHAINED == 0 && (prologue > 0 || codes == 0));
        u64::from(start) == target && starts_afresh
    }
}

/// Undoes the operations of the prologue that have run by `position` bytes into the function.
fn undo_prologue(
    image: &ObjectFile,
    mut info: u32,
    mut position: u64,
) -> Result<UnwindRow, SymbolError> {
    let bad = || damaged("bad unwind information");
    let mut undone = UndonePrologue::new();
    for _ in 0..LONGEST_CHAIN {
        let data = image.read(info.into(), LONGEST_INFO)?;
        let (&[flags, _, count, frame], rest) = data
            .split_first_chunk::<4>()
            .filter(|([flags, ..], _)| matches!(flags & 7, 1 | 2))
            .ok_or_else(bad)?;
        let mut codes = rest.get(..2 * usize::from(count)).ok_or_else(bad)?;
        // Registers stored with `mov` count from the frame's base, which the frame register may yet tell.
        let (mut frame_base, mut stored) = (undone.offset, Vec::new());
        while let Some((&[after, code], operands)) = codes.split_first_chunk() {
            let (operation, detail) = (code & 15, code >> 4);
            let len = match (operation, detail) {
                (1, 0) | (4 | 8, _) => 2,
                (1 | 5 | 9, _) => 4,
                (0 | 2 | 3 | 6 | 10, _) => 0,
                _ => return Err(bad()),
            };
            let (operand, next) = operands.split_at_checked(len).ok_or_else(bad)?;
            codes = next;
            let operand = operand
                .iter()
                .rev()
                .fold(0, |value, &byte| value << 8 | i64::from(byte))
                * if len == 2 { 8 } else { 1 };
            match operation {
                _ if u64::from(after) > position => {}
                0 => undone.pop(detail),
                1 => undone.offset += operand,
                2 => undone.offset += 8 * i64::from(detail) + 8,
                3 => {
                    frame_base = -16 * i64::from(frame >> 4);
                    undone.rebase(DWARF[usize::from(frame & 15)], frame_base);
                }
                4 | 5 => stored.push((DWARF[usize::from(detail)], operand)),
                10 => return Ok(undone.machine_frame(8 * i64::from(detail))),
                _ => {}
            }
        }
        undone.saved.extend(
            stored
                .into_iter()
                .map(|(register, offset)| (register, frame_base + offset)),
        );
        if flags & CHAINED == 0 {
            return Ok(undone.row());
        }
        [_, _, info] = rest
            .get(2 * usize::from(count).next_multiple_of(2)..)
            .and_then(entry)
            .ok_or_else(bad)?;
        position = u64::MAX;
    }
    Err(bad())
}

impl UndonePrologue {
    fn new() -> Self {
        Self {
            base: SP,
            offset: 0,
            saved: Vec::new(),
        }
    }

    fn pop(&mut self, register: u8) {
        self.saved.push((DWARF[usize::from(register)], self.offset));
        self.offset += 8;
    }

    fn rebase(&mut self, base: u16, offset: i64) {
        self.saved
            .iter_mut()
            .for_each(|(_, at)| *at += offset - self.offset);
        (self.base, self.offset) = (base, offset);
    }

    fn row(mut self) -> UnwindRow {
        self.saved.push((RETURN, self.offset));
        let cfa = self.offset + 8;
        UnwindRow {
            cfa: Cfa::Register {
                register: self.base,
                offset: cfa,
            },
            registers: self
                .saved
                .into_iter()
                .map(|(register, at)| (register, Recovery::SavedAt(at - cfa)))
                .collect(),
            return_register: RETURN,
            is_signal_frame: false,
        }
    }

    /// What an exception pushed: perhaps an error code, then `rip`, `cs`, the flags and `rsp`.
    fn machine_frame(mut self, error_code: i64) -> UnwindRow {
        self.offset += error_code;
        self.saved.push((SP, self.offset + 24));
        UnwindRow {
            is_signal_frame: true,
            ..self.row()
        }
    }
}
