//! Tells from a module's file whether it was built with `Orbit.h`, ours or Google's.

use std::fs::File;
use std::ops::Range;

use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{Endianness, ReadCache, elf};

const LINK_SECTION: &[u8] = b"orbit_link_v1";
const GOOGLE_FUNCTION: &[u8] = b"orbit_api_get_function_table_address_v2\0";
/// Larger symbol and string tables are not searched.
const MAX_TABLE_BYTES: u64 = 1 << 30;

/// In file addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct InstrumentationMarks {
    /// The section that holds our header's links.
    pub links: Option<Range<u64>>,
    /// The function that returns the table of Google's header.
    pub google: Option<u64>,
}

impl InstrumentationMarks {
    /// None for a module with neither, and for any file but a 64-bit ELF.
    pub(super) fn read(file: &File) -> Option<Self> {
        let data = &ReadCache::new(file);
        let header = elf::FileHeader64::<Endianness>::parse(data).ok()?;
        let endian = header.endian().ok()?;
        let sections = header.sections(endian, data).ok()?;
        let links = sections
            .section_by_name(endian, LINK_SECTION)
            .map(|(_, section)| {
                let start = section.sh_addr(endian);
                start..start.saturating_add(section.sh_size(endian))
            });
        // An executable exports nothing by default, so there only the full table has the function.
        let google = [elf::SHT_DYNSYM, elf::SHT_SYMTAB]
            .into_iter()
            .find_map(|kind| {
                let table = sections
                    .iter()
                    .find(|section| section.sh_type(endian) == kind)?;
                let names = sections.section(table.link(endian)).ok()?;
                if table.sh_size(endian).max(names.sh_size(endian)) > MAX_TABLE_BYTES {
                    return None;
                }
                let names = names.data(endian, data).ok()?;
                let symbols: &[elf::Sym64<Endianness>] = table.data_as_array(endian, data).ok()?;
                let is_wanted = |symbol: &&elf::Sym64<Endianness>| {
                    let name = names
                        .get(symbol.st_name(endian) as usize..)
                        .unwrap_or_default();
                    symbol.st_type() == elf::STT_FUNC
                        && !symbol.is_undefined(endian)
                        && name.starts_with(GOOGLE_FUNCTION)
                };
                Some(symbols.iter().find(is_wanted)?.st_value(endian))
            });
        Some(Self { links, google }).filter(|marks| *marks != Self::default())
    }
}
