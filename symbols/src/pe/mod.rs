//! Windows modules, as Wine and Proton load them. Their addresses count from the start of the image.

pub(crate) mod pdb;
pub(crate) mod unwind;

use std::ops::Range;

use object::read::pe::ExportTable;

use crate::bytes::{array_at, c_string};
use crate::error::{SymbolError, damaged};
use crate::functions::{Binding, FunctionKind, RawSymbol};
use crate::object_file::{Arch, COFF_SYMBOL, ObjectFile, PeHeaders};

fn function(name: &[u8], address: u64, binding: Binding) -> RawSymbol<'_> {
    RawSymbol {
        name,
        address,
        size: 0,
        kind: FunctionKind::Plain,
        binding,
    }
}

pub(crate) fn exports(
    image: &ObjectFile,
    windows: &PeHeaders,
    visit: &mut dyn FnMut(RawSymbol<'_>),
) -> Result<(), SymbolError> {
    let Range { start, end } = windows.exports;
    if start == end {
        return Ok(());
    }
    let data = image.read(start, end - start)?;
    let table = ExportTable::parse(&data, start as u32)?;
    for (name, index) in table.name_iter() {
        let address = table.address_by_index(index)?;
        if !table.is_forward(address) && image.code_around(address.into()).is_some() {
            visit(function(
                table.name_from_pointer(name)?,
                address.into(),
                Binding::Global,
            ));
        }
    }
    Ok(())
}

/// The COFF symbol table that MinGW leaves in a module.
pub(crate) fn symbols(
    image: &ObjectFile,
    windows: &PeHeaders,
    visit: &mut dyn FnMut(RawSymbol<'_>),
) -> Result<(), SymbolError> {
    const FUNCTION: u16 = 0x20;
    const EXTERNAL: u8 = 2;
    let Range { start, end } = windows.symbols;
    let table = image.bytes.read(start, end - start)?;
    let size = array_at(&image.bytes.read(end, 4)?, 0).map_or(0, u32::from_le_bytes);
    let strings = image.bytes.read(end, size.into())?;
    let mut records = table.as_chunks::<COFF_SYMBOL>().0.iter();
    while let Some(
        &[
            ref name @ ..,
            v0,
            v1,
            v2,
            v3,
            s0,
            s1,
            t0,
            t1,
            class,
            extra_records,
        ],
    ) = records.next()
    {
        records.by_ref().take(extra_records.into()).for_each(drop);
        let index = usize::from(u16::from_le_bytes([s0, s1])).wrapping_sub(1);
        let Some(section) = image
            .headers
            .sections
            .get(index)
            .filter(|section| section.executable)
        else {
            continue;
        };
        let binding = match (u16::from_le_bytes([t0, t1]), class) {
            (FUNCTION, EXTERNAL) => Binding::Global,
            (FUNCTION, _) => Binding::Local,
            (_, EXTERNAL) => Binding::Label,
            _ => continue,
        };
        let name = match *name {
            [0, 0, 0, 0, a, b, c, d] => {
                c_string(&strings, u32::from_le_bytes([a, b, c, d]) as usize)
            }
            _ => name.split(|&byte| byte == 0).next(),
        };
        let name = name.ok_or_else(|| damaged("a symbol's name lies outside its table"))?;
        let name = name
            .strip_prefix(b"_")
            .filter(|_| image.arch() == Arch::X86)
            .unwrap_or(name);
        visit(function(
            name,
            section.address + u64::from(u32::from_le_bytes([v0, v1, v2, v3])),
            binding,
        ));
    }
    Ok(())
}
