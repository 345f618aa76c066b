//! Names for the stubs through which a module calls other modules. No symbol table has them.

use std::ops::Range;

use crate::bytes::array_at;
use crate::elf::{self, Import};
use crate::{Arch, Image, SymbolError};

/// Each stub's addresses, and where it leads. Stubs are matched by the slot they jump through, not by their
/// position, which differs between linkers.
pub(crate) fn stubs(image: &Image) -> Result<Vec<(Range<u64>, Import)>, SymbolError> {
    let mut stubs = Vec::new();
    if image.arch() == Arch::X86 {
        return Ok(Vec::new());
    }
    for name in [".plt", ".plt.sec", ".plt.got", ".iplt"] {
        let Some(section) = image.section(name) else {
            continue;
        };
        let code = image.section_data(name)?;
        if section
            .address
            .checked_add(code.len() as u64 + 16)
            .is_none()
        {
            continue;
        }
        match image.arch() {
            Arch::Arm64 => stubs.extend(arm64_stubs(&code, section.address)),
            _ => stubs.extend(x86_64_stubs(&code, section.address)),
        }
    }
    let imports = elf::imports(image)?;
    Ok(stubs
        .into_iter()
        .filter_map(|(range, slot)| Some((range, imports.get(&slot)?.clone())))
        .collect())
}

fn x86_64_stubs(code: &[u8], address: u64) -> impl Iterator<Item = (Range<u64>, u64)> {
    // Stubs that are never bound lazily are a bare jump and padding.
    let size = if matches!(code, [0xff, 0x25, _, _, _, _, 0x66 | 0xcc, ..]) {
        8
    } else {
        16
    };
    code.chunks(size)
        .zip((address..).step_by(size))
        .filter_map(|(stub, start)| {
            let jump = stub.windows(2).position(|opcode| opcode == [0xff, 0x25])?;
            let displacement = i32::from_le_bytes(array_at(stub, jump + 2)?);
            let slot = (start + jump as u64 + 6).wrapping_add_signed(displacement.into());
            Some((start..start + stub.len() as u64, slot))
        })
}

/// A stub starts with `adrp x16, page` and `ldr x17, [x16, offset]`.
fn arm64_stubs(code: &[u8], address: u64) -> impl Iterator<Item = (Range<u64>, u64)> {
    (0..code.len()).step_by(4).filter_map(move |at| {
        let adrp = u32::from_le_bytes(array_at(code, at)?);
        let ldr = u32::from_le_bytes(array_at(code, at + 4)?);
        if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 {
            return None;
        }
        let start = address + at as u64;
        let pages = i64::from(((adrp << 8) as i32 >> 13) << 2 | (adrp >> 29 & 3) as i32);
        let slot = (start & !0xfff)
            .wrapping_add_signed(pages << 12)
            .wrapping_add(u64::from(ldr >> 10 & 0xfff) * 8);
        Some((start..start + 16, slot))
    })
}
