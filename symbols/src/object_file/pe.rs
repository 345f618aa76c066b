//! Parses the headers of a Windows module.

use std::ops::Range;

use object::LittleEndian as LE;
use object::pe::{self, ImageDebugDirectory, ImageDosHeader, ImageNtHeaders32, ImageNtHeaders64};
use object::read::pe::{ImageNtHeaders, ImageOptionalHeader};

use super::headers::{Arch, LoadSegment, ObjectFormat, ObjectHeaders, ObjectSection, PeHeaders};
use crate::BuildId;
use crate::bytes::{ModuleBytes, c_string, entries};
use crate::error::SymbolError;

const LARGEST_HEADERS: u64 = 64 << 10;
/// The size of an entry of the COFF symbol table.
pub(crate) const COFF_SYMBOL: usize = 18;

pub(crate) fn headers(bytes: &ModuleBytes) -> Result<ObjectHeaders, SymbolError> {
    let start = bytes.read(0, bytes.len().min(LARGEST_HEADERS))?;
    match object::read::pe::optional_header_magic(&start[..])? {
        pe::IMAGE_NT_OPTIONAL_HDR32_MAGIC => headers_of::<ImageNtHeaders32>(bytes, &start),
        _ => headers_of::<ImageNtHeaders64>(bytes, &start),
    }
}

fn headers_of<Nt: ImageNtHeaders>(
    bytes: &ModuleBytes,
    start: &[u8],
) -> Result<ObjectHeaders, SymbolError> {
    let mut offset = ImageDosHeader::parse(start)?.nt_headers_offset().into();
    let (nt, directories) = Nt::parse(start, &mut offset)?;
    let (file, optional) = (nt.file_header(), nt.optional_header());
    let arch = match file.machine.get(LE) {
        pe::IMAGE_FILE_MACHINE_AMD64 => Arch::X86_64,
        pe::IMAGE_FILE_MACHINE_I386 => Arch::X86,
        // .NET for Linux marks its own code by changing the number of the machine.
        machine if machine.0 ^ pe::IMAGE_FILE_MACHINE_AMD64.0 == 0x7b79 => {
            return Err(SymbolError::Unsupported(
                crate::error::PRECOMPILED_DOTNET.to_owned(),
            ));
        }
        machine => {
            return Err(SymbolError::Unsupported(format!(
                "PE machine {:#x}",
                machine.0
            )));
        }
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
        segments.push(LoadSegment {
            address,
            offset,
            file_size: size,
            executable,
            writable,
        });
        sections.push(ObjectSection {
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
    let mut headers = ObjectHeaders {
        arch,
        entry,
        build_id: None,
        segments,
        sections,
        format: ObjectFormat::Elf,
    };
    let (build_id, pdb_path) =
        code_view(&headers, bytes, directory(pe::IMAGE_DIRECTORY_ENTRY_DEBUG)).unzip();
    headers.build_id = build_id;
    headers.format = ObjectFormat::Pe(PeHeaders {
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
    headers: &ObjectHeaders,
    bytes: &ModuleBytes,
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
