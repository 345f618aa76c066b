//! Parses ELF headers, little-endian and of either class, and unpacks compressed sections.

use std::io::Read;

use gimli::{BaseAddresses, EhFrameHdr};
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{
    CompressionHeader, Dyn, FileHeader, NoteIterator, ProgramHeader, SectionHeader,
};
use object::{CompressedData, CompressionFormat, LittleEndian};

use super::headers::{Arch, LoadSegment, ObjectFormat, ObjectHeaders, ObjectSection};
use crate::BuildId;
use crate::bytes::{LARGEST_READ, ModuleBytes, c_string, entries};
use crate::error::{SymbolError, damaged};

const LE: LittleEndian = LittleEndian;
const LARGEST_METADATA: u64 = 1 << 20;
const LARGEST_MINI_DEBUG_INFO: u64 = 256 << 20;
const MOST_SEGMENTS: u16 = 1024;
const LONGEST_SECTION_NAME: usize = 64;

pub(crate) type Elf32 = FileHeader32<LittleEndian>;
pub(crate) type Elf64 = FileHeader64<LittleEndian>;

pub(crate) trait ElfClass: FileHeader<Endian = LittleEndian> {}
impl ElfClass for Elf32 {}
impl ElfClass for Elf64 {}

pub(crate) fn headers(bytes: &ModuleBytes, bias: u64) -> Result<ObjectHeaders, SymbolError> {
    match bytes.read(0, bytes.len().min(6))?[..] {
        [0x7f, b'E', b'L', b'F', 1, 1] => headers_of::<Elf32>(bytes, bias),
        [0x7f, b'E', b'L', b'F', 2, 1] => headers_of::<Elf64>(bytes, bias),
        [0x7f, b'E', b'L', b'F', ..] => {
            Err(SymbolError::Unsupported("this kind of ELF file".into()))
        }
        _ => Err(SymbolError::UnknownFormat),
    }
}

fn headers_of<Elf: ElfClass>(bytes: &ModuleBytes, bias: u64) -> Result<ObjectHeaders, SymbolError> {
    let start = bytes.read(0, size_of::<Elf>() as u64)?;
    let header = Elf::parse(&start[..])?;
    let arch = match (header.e_machine(LE), header.is_type_64()) {
        (elf::EM_X86_64, true) => Arch::X86_64,
        (elf::EM_386, false) => Arch::X86,
        (elf::EM_AARCH64, true) => Arch::Arm64,
        (machine, _) => {
            return Err(SymbolError::Unsupported(format!(
                "ELF machine {}",
                machine.0
            )));
        }
    };
    let count = usize::from(header.e_phnum(LE).min(MOST_SEGMENTS));
    let table = bytes.read(
        header.e_phoff(LE).into(),
        (count * size_of::<Elf::ProgramHeader>()) as u64,
    )?;
    let program: &[Elf::ProgramHeader] = entries(&table);
    let of_type = |kind| {
        program
            .iter()
            .filter(move |header| header.p_type(LE) == kind)
    };
    let segments = of_type(elf::PT_LOAD).map(|load| LoadSegment {
        address: load.p_vaddr(LE).into(),
        offset: load.p_offset(LE).into(),
        file_size: load.p_filesz(LE).into(),
        executable: load.p_flags(LE).0 & elf::PF_X.0 != 0,
        writable: load.p_flags(LE).0 & elf::PF_W.0 != 0,
    });
    let mut headers = ObjectHeaders {
        arch,
        entry: header.e_entry(LE).into(),
        build_id: None,
        format: if header.e_type(LE) == elf::ET_REL {
            ObjectFormat::ElfObject
        } else {
            ObjectFormat::Elf
        },
        segments: segments.collect(),
        // The loader needs no sections, so a module runs well with a damaged table of them, or none.
        sections: sections(header, bytes).unwrap_or_default(),
    };
    if headers
        .sections
        .iter()
        .all(|section| section.name.is_empty())
    {
        headers.sections = implied_sections::<Elf>(&headers, program, bytes, bias);
    }
    let named = headers
        .sections
        .iter()
        .filter(|section| section.name == ".note.gnu.build-id");
    headers.build_id = named
        .filter_map(|section| Some((section.offset?, section.size)))
        .chain(of_type(elf::PT_NOTE).map(|note| note.file_range(LE)))
        .take(16)
        .find_map(|(offset, size)| build_id::<Elf>(bytes, offset, size));
    Ok(headers)
}

fn sections<Elf: ElfClass>(header: &Elf, bytes: &ModuleBytes) -> Option<Vec<ObjectSection>> {
    let offset = Some(header.e_shoff(LE).into()).filter(|&offset| offset != 0)?;
    let size = usize::from(header.e_shnum(LE)) * size_of::<Elf::SectionHeader>();
    let table = bytes.read(offset, size as u64).ok()?;
    let table: &[Elf::SectionHeader] = entries(&table);
    let (offset, size) = table
        .get(usize::from(header.e_shstrndx(LE).0))?
        .file_range(LE)?;
    let names = bytes.read(offset, size.min(16 * LARGEST_METADATA)).ok()?;
    let section = |section: &Elf::SectionHeader| {
        let name = names
            .get(section.sh_name(LE) as usize..)
            .unwrap_or_default();
        let name = c_string(&name[..name.len().min(LONGEST_SECTION_NAME)], 0).unwrap_or_default();
        ObjectSection {
            name: String::from_utf8_lossy(name).into_owned(),
            address: section.sh_addr(LE).into(),
            size: section.sh_size(LE).into(),
            offset: section.file_range(LE).map(|(offset, _)| offset),
            executable: section.sh_flags(LE).0 & elf::SHF_EXECINSTR.0 != 0,
            compressed: section.sh_flags(LE).0 & elf::SHF_COMPRESSED.0 != 0,
        }
    };
    Some(table.iter().map(section).collect())
}

/// The sections that the program headers lead to, for a module without a table of them.
fn implied_sections<Elf: ElfClass>(
    headers: &ObjectHeaders,
    program: &[Elf::ProgramHeader],
    bytes: &ModuleBytes,
    bias: u64,
) -> Vec<ObjectSection> {
    let mut sections = Vec::new();
    let mut add = |name: &str, address: u64, size: u64| {
        if let Some(extent) = headers.extent(address) {
            let (size, offset) = (size.min(extent.end - extent.start), Some(extent.start));
            let executable = name == ".text";
            sections.push(ObjectSection {
                name: name.into(),
                address,
                size,
                offset,
                executable,
                compressed: false,
            });
        }
    };
    for code in headers.segments.iter().filter(|segment| segment.executable) {
        add(".text", code.address, code.file_size);
    }
    let find = |kind| program.iter().find(|header| header.p_type(LE) == kind);
    let contents = |header: &Elf::ProgramHeader| {
        let (offset, size) = header.file_range(LE);
        bytes
            .read(offset, size.min(LARGEST_METADATA))
            .unwrap_or_default()
    };
    if let Some(index) = find(elf::PT_GNU_EH_FRAME) {
        let address: u64 = index.p_vaddr(LE).into();
        add(".eh_frame_hdr", address, index.p_filesz(LE).into());
        if let Some(start) = eh_frame_address(&contents(index), address, headers.arch) {
            add(".eh_frame", start, u64::MAX);
        }
    }
    let dynamic = find(elf::PT_DYNAMIC).map(contents).unwrap_or_default();
    let dynamic: &[Elf::Dyn] = entries(&dynamic);
    let value = |tag| {
        dynamic
            .iter()
            .find(|entry| entry.d_tag(LE) == tag)
            .map(|entry| entry.val(LE))
    };
    // glibc relocates some of these pointers in memory.
    let unrelocated = |pointer: u64| pointer.checked_sub(bias).unwrap_or(pointer);
    if let (Some(symbols), Some(strings), Some(strings_size)) = (
        value(elf::DT_SYMTAB).map(unrelocated),
        value(elf::DT_STRTAB),
        value(elf::DT_STRSZ),
    ) {
        // No entry gives the size of the symbol table. It ends where the next table begins.
        let tables = dynamic.iter().filter(|entry| entry.is_address(LE));
        let next = tables
            .map(|entry| unrelocated(entry.val(LE)))
            .filter(|&at| at > symbols)
            .min();
        add(".dynsym", symbols, next.map_or(0, |next| next - symbols));
        add(".dynstr", unrelocated(strings), strings_size);
    }
    sections
}

fn build_id<Elf: ElfClass>(bytes: &ModuleBytes, offset: u64, size: u64) -> Option<(u64, BuildId)> {
    let data = bytes.read(offset, size.min(LARGEST_METADATA)).ok()?;
    let mut notes = NoteIterator::<Elf>::new(LE, Elf::Word::default(), &data).ok()?;
    while let Some(note) = notes.next().ok()? {
        let id = note.desc();
        if note.name() == elf::ELF_NOTE_GNU
            && note.n_type(LE) == elf::NT_GNU_BUILD_ID
            && (2..=64).contains(&id.len())
        {
            let within = id.as_ptr().addr() - data.as_ptr().addr();
            return Some((offset + within as u64, BuildId::new(id)));
        }
    }
    None
}

/// The part of the file that the dynamic section takes, which lies among the writable data.
pub(crate) fn dynamic_range(bytes: &ModuleBytes, arch: Arch) -> Option<(u64, u64, u64)> {
    fn of<Elf: ElfClass>(bytes: &[u8]) -> Option<(u64, u64, u64)> {
        let program = Elf::parse(bytes).ok()?.program_headers(LE, bytes).ok()?;
        let dynamic = program
            .iter()
            .find(|header| header.p_type(LE) == elf::PT_DYNAMIC)?;
        Some((
            dynamic.p_vaddr(LE).into(),
            dynamic.p_offset(LE).into(),
            dynamic.p_filesz(LE).into(),
        ))
    }
    let bytes = bytes.read(0, bytes.len()).ok()?;
    if arch == Arch::X86 {
        of::<Elf32>(&bytes)
    } else {
        of::<Elf64>(&bytes)
    }
}

pub(crate) fn decompress(
    arch: Arch,
    section: &ObjectSection,
    stored: Vec<u8>,
) -> Result<Vec<u8>, SymbolError> {
    fn described<Elf: ElfClass>(stored: &[u8]) -> Option<CompressedData<'_>> {
        let (header, data) = object::from_bytes::<Elf::CompressionHeader>(stored).ok()?;
        let format = match header.ch_type(LE) {
            elf::ELFCOMPRESS_ZLIB => CompressionFormat::Zlib,
            elf::ELFCOMPRESS_ZSTD => CompressionFormat::Zstandard,
            _ => return None,
        };
        Some(CompressedData {
            format,
            data,
            uncompressed_size: header.ch_size(LE).into(),
        })
    }
    let compressed = match (section.compressed, arch) {
        (true, Arch::X86) => described::<Elf32>(&stored),
        (true, _) => described::<Elf64>(&stored),
        (false, _) if section.name.starts_with(".zdebug") => {
            let rest = stored
                .strip_prefix(b"ZLIB")
                .and_then(<[u8]>::split_first_chunk);
            rest.map(|(size, data)| CompressedData {
                format: CompressionFormat::Zlib,
                data,
                uncompressed_size: u64::from_be_bytes(*size),
            })
        }
        (false, _) => return Ok(stored),
    };
    let compressed = compressed.filter(|data| data.uncompressed_size <= LARGEST_READ);
    Ok(compressed
        .ok_or_else(|| damaged("a section has a bad compression header"))?
        .decompress()?
        .into_owned())
}

pub(crate) fn unpack_xz(packed: &[u8]) -> Result<Vec<u8>, SymbolError> {
    let mut unpacked = Vec::new();
    let mut reader = lzma_rust2::XzReader::new(packed, false).take(LARGEST_MINI_DEBUG_INFO);
    reader
        .read_to_end(&mut unpacked)
        .map_err(|error| SymbolError::Damaged(error.to_string()))?;
    if reader.limit() == 0 {
        return Err(SymbolError::Unsupported(
            "MiniDebugInfo of 256 MiB or more".into(),
        ));
    }
    Ok(unpacked)
}

/// Where `.eh_frame` starts, according to the index `header` that lies at `address`.
fn eh_frame_address(header: &[u8], address: u64, arch: Arch) -> Option<u64> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(address);
    let header = EhFrameHdr::new(header, gimli::LittleEndian)
        .parse(&bases, arch.word() as u8)
        .ok()?;
    header.eh_frame_ptr().direct().ok()
}
