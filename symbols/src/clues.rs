//! What the instructions of a function without a name tell about its purpose: the text that it
//! refers to, such as its log messages and assertions, and the named functions that it calls.

use std::ops::Range;

use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind};
use rustc_hash::FxHashSet;

use crate::runtime_work::RuntimeWork;
use crate::{Arch, ObjectFile};

/// No more of a function is read than this, and no more of its references are followed.
const MOST_CODE: u64 = 128 << 10;
const MOST_REFERENCES: usize = 1024;
/// How many texts, and how many calls, are kept for a function.
const MOST_TEXTS: usize = 64;
const MOST_CALLS: usize = 16;
/// Shorter runs of printable bytes are often numbers.
const SHORTEST_TEXT: usize = 5;
const LONGEST_TEXT: usize = 160;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Clues {
    pub texts: Vec<String>,
    /// For each text, the address of the first instruction that refers to it.
    pub addresses: Vec<u64>,
    pub calls: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Reference {
    Data(u64),
    Call(u64),
    /// A call through the pointer at this address.
    CallThrough(u64),
}

impl Clues {
    /// `callee` names the function that a call leads to.
    pub(crate) fn read(
        image: &ObjectFile,
        function: Range<u64>,
        callee: impl Fn(Reference) -> Option<String>,
    ) -> Self {
        let (mut texts, mut calls) = (Vec::new(), Vec::new());
        for (address, reference) in references(image, function) {
            match reference {
                Reference::Data(data) => texts.extend(text_at(image, data).map(|it| (it, address))),
                call if calls.len() < MOST_CALLS => calls.extend(callee(call)),
                _ => {}
            }
        }
        // The text by which a runtime is recognised must not be one that is left out.
        texts.sort_by_cached_key(|(text, _)| RuntimeWork::of_text(text).is_none());
        let (texts, addresses) = texts.into_iter().take(MOST_TEXTS).unzip();
        Self {
            texts,
            addresses,
            calls,
        }
    }
}

/// Each distinct reference, with the address of the first instruction that makes it.
fn references(image: &ObjectFile, function: Range<u64>) -> Vec<(u64, Reference)> {
    let bitness = match image.arch() {
        Arch::X86_64 => 64,
        Arch::X86 => 32,
        Arch::Arm64 => return Vec::new(),
    };
    let len = function.end.saturating_sub(function.start).min(MOST_CODE);
    let code = image.read(function.start, len).unwrap_or_default();
    // Only a program that is linked at a fixed address has addresses as constants. Linkers put it
    // at 4 MiB or above, while other modules begin at 0.
    let has_fixed_addresses = !image.is_windows() && image.file_offset(0).is_none();
    let decoder = Decoder::with_ip(bitness, &code, function.start, DecoderOptions::NONE);
    let mut seen = FxHashSet::default();
    (decoder.into_iter())
        .filter_map(|it| Some((it.ip(), reference(&it, has_fixed_addresses)?)))
        .filter(|(_, it)| !matches!(it, Reference::Call(target) if function.contains(target)))
        .filter(|(_, it)| seen.insert(*it))
        .take(MOST_REFERENCES)
        .collect()
}

fn reference(instruction: &Instruction, has_fixed_addresses: bool) -> Option<Reference> {
    let relative =
        (instruction.is_ip_rel_memory_operand()).then(|| instruction.ip_rel_memory_address());
    match (instruction.mnemonic(), instruction.code()) {
        (Mnemonic::Lea, _) => relative.map(Reference::Data),
        (Mnemonic::Call | Mnemonic::Jmp, _) => match instruction.op0_kind() {
            OpKind::NearBranch32 | OpKind::NearBranch64 => {
                Some(Reference::Call(instruction.near_branch_target()))
            }
            _ => relative.map(Reference::CallThrough),
        },
        (_, Code::Mov_r32_imm32 | Code::Mov_rm32_imm32 | Code::Pushd_imm32) => {
            has_fixed_addresses.then(|| Reference::Data(instruction.immediate32().into()))
        }
        _ => None,
    }
}

/// The text at an address, of bytes or, as Windows and Unreal have it, of 16-bit units.
fn text_at(image: &ObjectFile, address: u64) -> Option<String> {
    if image.code_around(address).is_some() {
        return None;
    }
    let bytes = image.read(address, 2 * LONGEST_TEXT as u64).ok()?;
    let wide = bytes.as_chunks::<2>().0.iter();
    text_of(bytes.iter().map(|it| u16::from(*it)))
        .or_else(|| text_of(wide.map(|it| u16::from_le_bytes(*it))))
}

fn text_of(units: impl Iterator<Item = u16>) -> Option<String> {
    let printable = |unit: u16| match u8::try_from(unit).ok()? {
        b'\n' | b'\r' | b'\t' => Some(' '),
        byte @ b' '..=b'~' => Some(char::from(byte)),
        _ => None,
    };
    let units = units.take(LONGEST_TEXT).take_while(|unit| *unit != 0);
    let text: String = units.map(printable).collect::<Option<_>>()?;
    let mut words = text.split(|it: char| !it.is_ascii_alphabetic());
    (text.len() >= SHORTEST_TEXT && words.any(|word| word.len() >= 3))
        .then(|| text.trim().to_owned())
}
