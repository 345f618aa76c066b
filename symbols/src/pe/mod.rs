//! Windows modules, as Wine and Proton load them. Their addresses count from the start of the image.

pub(crate) mod pdb;
pub(crate) mod unwind;

use std::ops::Range;

use object::LittleEndian as LE;
use object::pe::{self, ImageDebugDirectory, ImageDosHeader, ImageNtHeaders32, ImageNtHeaders64};
use object::read::pe::{ExportTable, ImageNtHeaders, ImageOptionalHeader};

use crate::bytes::{Bytes, array_at, c_string, entries};
use crate::error::{Error, damaged};
use crate::functions::{Binding, FunctionKind, RawSymbol};
use crate::image::{Arch, BuildId, Format, Headers, Image, Section, Segment};

const LARGEST_HEADERS: u64 = 64 << 10;
const COFF_SYMBOL: usize = 18;

/// What only a PE file's headers hold.
pub(crate) struct Windows {
    /// The address that it was linked for, which its DWARF counts from.
    pub(crate) base: u64,
    pub(crate) size_in_memory: u64,
    pub(crate) pdb_path: Option<String>,
    exports: Range<u64>,
    exceptions: Range<u64>,
    /// Offsets in the file of MinGW's symbol table. Its strings follow it.
    symbols: Range<u64>,
}

impl Windows {
    pub(crate) fn has_symbols(&self) -> bool {
        !self.symbols.is_empty()
    }
}

pub(crate) fn headers(bytes: &Bytes) -> Result<Headers, Error> {
    let start = bytes.read(0, bytes.len().min(LARGEST_HEADERS))?;
    match object::read::pe::optional_header_magic(&start[..])? {
        pe::IMAGE_NT_OPTIONAL_HDR32_MAGIC => headers_of::<ImageNtHeaders32>(bytes, &start),
        _ => headers_of::<ImageNtHeaders64>(bytes, &start),
    }
}

fn headers_of<Nt: ImageNtHeaders>(bytes: &Bytes, start: &[u8]) -> Result<Headers, Error> {
    let mut offset = ImageDosHeader::parse(start)?.nt_headers_offset().into();
    let (nt, directories) = Nt::parse(start, &mut offset)?;
    let (file, optional) = (nt.file_header(), nt.optional_header());
    let arch = match file.machine.get(LE) {
        pe::IMAGE_FILE_MACHINE_AMD64 => Arch::X86_64,
        pe::IMAGE_FILE_MACHINE_I386 => Arch::X86,
        machine => return Err(Error::Unsupported(format!("PE machine {:#x}", machine.0))),
    };
    let first_symbol = u64::from(file.pointer_to_symbol_table.get(LE));
    let symbols =
        first_symbol..first_symbol + u64::from(file.number_of_symbols.get(LE)) * COFF_SYMBOL as u64;

    let (mut sections, mut segments) = (Vec::new(), Vec::new());
    for section in nt.sections(start, offset)?.iter() {
        let mut name = section.raw_name().to_vec();
        // Names of more than eight letters, such as DWARF's, are among the symbols' strings.
        if let Ok(Some(at)) = section.name_offset() {
            let at = symbols.end + u64::from(at);
            let text = bytes
                .read(at, bytes.len().saturating_sub(at).min(64))
                .unwrap_or_default();
            name = c_string(&text, 0).unwrap_or_default().to_vec();
        }
        let (offset, size) = section.pe_file_range();
        let (address, offset, size) = (
            section.virtual_address.get(LE).into(),
            offset.into(),
            size.into(),
        );
        let has = |flag: pe::SectionFlags| section.characteristics.get(LE).0 & flag.0 != 0;
        let (executable, writable) = (has(pe::IMAGE_SCN_MEM_EXECUTE), has(pe::IMAGE_SCN_MEM_WRITE));
        segments.push(Segment {
            address,
            offset,
            file_size: size,
            executable,
            writable,
        });
        sections.push(Section {
            name: String::from_utf8_lossy(&name).into_owned(),
            address,
            size: if size == 0 {
                section.virtual_size.get(LE).into()
            } else {
                size
            },
            offset: (size != 0).then_some(offset),
            executable,
            compressed: false,
        });
    }
    let directory = |index| {
        let (address, size) = directories
            .get(index)
            .map_or((0, 0), |entry| entry.address_range());
        u64::from(address)..u64::from(address) + u64::from(size)
    };
    let entry = optional.address_of_entry_point().into();
    let mut headers = Headers {
        arch,
        entry,
        build_id: None,
        segments,
        sections,
        format: Format::Elf,
    };
    let (build_id, pdb_path) =
        code_view(&headers, bytes, directory(pe::IMAGE_DIRECTORY_ENTRY_DEBUG)).unzip();
    headers.build_id = build_id;
    headers.format = Format::Pe(Windows {
        base: optional.image_base(),
        size_in_memory: optional.size_of_image().into(),
        pdb_path: pdb_path.filter(|path| !path.is_empty()),
        exports: directory(pe::IMAGE_DIRECTORY_ENTRY_EXPORT),
        exceptions: directory(pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION),
        symbols,
    });
    Ok(headers)
}

/// The GUID and age that tie a module to its PDB file, which serve as its build id, and that file's path.
fn code_view(
    headers: &Headers,
    bytes: &Bytes,
    directory: Range<u64>,
) -> Option<((u64, BuildId), String)> {
    let table = bytes
        .read(
            headers.extent(directory.start)?.start,
            (directory.end - directory.start).min(4096),
        )
        .ok()?;
    let entry = entries::<ImageDebugDirectory>(&table)
        .iter()
        .find(|entry| entry.typ.get(LE) == pe::IMAGE_DEBUG_TYPE_CODEVIEW)?;
    let offset = entry.pointer_to_raw_data.get(LE).into();
    let record = bytes
        .read(offset, entry.size_of_data.get(LE).min(4096).into())
        .ok()?;
    let (id, path) = record.strip_prefix(b"RSDS")?.split_at_checked(20)?;
    Some((
        (offset + 4, BuildId::new(id)),
        String::from_utf8_lossy(c_string(path, 0).unwrap_or_default()).into_owned(),
    ))
}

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
    image: &Image,
    windows: &Windows,
    visit: &mut dyn FnMut(RawSymbol<'_>),
) -> Result<(), Error> {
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
    image: &Image,
    windows: &Windows,
    visit: &mut dyn FnMut(RawSymbol<'_>),
) -> Result<(), Error> {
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
