//! ELF headers and tables, little-endian, of either class.

use std::io::Read;

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{
    CompressionHeader, Dyn, FileHeader, NoteIterator, ProgramHeader, Rela, SectionHeader, Sym,
};
use object::{CompressedData, CompressionFormat, LittleEndian};

use crate::bytes::{Bytes, LARGEST_READ, array_at, c_string, entries};
use crate::error::{Error, damaged};
use crate::functions::{Binding, FunctionKind, RawSymbol};
use crate::image::{Arch, BuildId, Format, Headers, Image, Section, Segment};

const LE: LittleEndian = LittleEndian;
const LARGEST_METADATA: u64 = 1 << 20;
const LARGEST_MINI_DEBUG_INFO: u64 = 256 << 20;
const MOST_SEGMENTS: u16 = 1024;
const LONGEST_SECTION_NAME: usize = 64;

type Elf32 = FileHeader32<LittleEndian>;
type Elf64 = FileHeader64<LittleEndian>;

trait Class: FileHeader<Endian = LittleEndian> {}
impl Class for Elf32 {}
impl Class for Elf64 {}

pub(crate) fn headers(bytes: &Bytes, bias: u64) -> Result<Headers, Error> {
    match bytes.read(0, bytes.len().min(6))?[..] {
        [0x7f, b'E', b'L', b'F', 1, 1] => headers_of::<Elf32>(bytes, bias),
        [0x7f, b'E', b'L', b'F', 2, 1] => headers_of::<Elf64>(bytes, bias),
        [0x7f, b'E', b'L', b'F', ..] => Err(Error::Unsupported("this kind of ELF file".into())),
        _ => Err(Error::UnknownFormat),
    }
}

fn headers_of<Elf: Class>(bytes: &Bytes, bias: u64) -> Result<Headers, Error> {
    let start = bytes.read(0, size_of::<Elf>() as u64)?;
    let header = Elf::parse(&start[..])?;
    let arch = match (header.e_machine(LE), header.is_type_64()) {
        (elf::EM_X86_64, true) => Arch::X86_64,
        (elf::EM_386, false) => Arch::X86,
        (elf::EM_AARCH64, true) => Arch::Arm64,
        (machine, _) => return Err(Error::Unsupported(format!("ELF machine {}", machine.0))),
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
    let segments = of_type(elf::PT_LOAD).map(|load| Segment {
        address: load.p_vaddr(LE).into(),
        offset: load.p_offset(LE).into(),
        file_size: load.p_filesz(LE).into(),
        executable: load.p_flags(LE).0 & elf::PF_X.0 != 0,
        writable: load.p_flags(LE).0 & elf::PF_W.0 != 0,
    });
    let mut headers = Headers {
        arch,
        entry: header.e_entry(LE).into(),
        build_id: None,
        format: if header.e_type(LE) == elf::ET_REL {
            Format::ElfObject
        } else {
            Format::Elf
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

fn sections<Elf: Class>(header: &Elf, bytes: &Bytes) -> Option<Vec<Section>> {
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
        Section {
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
fn implied_sections<Elf: Class>(
    headers: &Headers,
    program: &[Elf::ProgramHeader],
    bytes: &Bytes,
    bias: u64,
) -> Vec<Section> {
    let mut sections = Vec::new();
    let mut add = |name: &str, address: u64, size: u64| {
        if let Some(extent) = headers.extent(address) {
            let (size, offset) = (size.min(extent.end - extent.start), Some(extent.start));
            let executable = name == ".text";
            sections.push(Section {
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
        if let Some(start) =
            crate::frames::eh_frame_address(&contents(index), address, headers.arch)
        {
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

fn build_id<Elf: Class>(bytes: &Bytes, offset: u64, size: u64) -> Option<(u64, BuildId)> {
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
pub(crate) fn dynamic_range(bytes: &Bytes, arch: Arch) -> Option<(u64, u64, u64)> {
    fn of<Elf: Class>(bytes: &[u8]) -> Option<(u64, u64, u64)> {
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

pub(crate) fn decompress(arch: Arch, section: &Section, stored: Vec<u8>) -> Result<Vec<u8>, Error> {
    fn described<Elf: Class>(stored: &[u8]) -> Option<CompressedData<'_>> {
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

pub(crate) fn unpack_xz(packed: &[u8]) -> Result<Vec<u8>, Error> {
    let mut unpacked = Vec::new();
    let mut reader = lzma_rust2::XzReader::new(packed, false).take(LARGEST_MINI_DEBUG_INFO);
    reader
        .read_to_end(&mut unpacked)
        .map_err(|error| Error::Damaged(error.to_string()))?;
    if reader.limit() == 0 {
        return Err(Error::Unsupported(
            "MiniDebugInfo of 256 MiB or more".into(),
        ));
    }
    Ok(unpacked)
}

/// The file name and the checksum in `.gnu_debuglink`.
pub(crate) fn debug_link(image: &Image) -> Option<(Vec<u8>, u32)> {
    let data = image.section_data(".gnu_debuglink").ok()?;
    let name = c_string(&data, 0)?;
    let checksum = array_at(&data, (name.len() + 1).next_multiple_of(4))?;
    Some((name.to_vec(), u32::from_le_bytes(checksum)))
}

/// The path and the build id of the file in which `dwz` gathered what several debug files share.
pub(crate) fn supplement_link(image: &Image) -> Option<(Vec<u8>, BuildId)> {
    let data = image.section_data(".gnu_debugaltlink").ok()?;
    let path = c_string(&data, 0)?;
    Some((path.to_vec(), BuildId::new(&data[path.len() + 1..])))
}

/// Which symbol table to read, with its strings.
#[derive(Clone, Copy)]
pub(crate) enum Table {
    Full,
    Dynamic,
}

impl Table {
    fn sections(self) -> (&'static str, &'static str) {
        match self {
            Self::Full => (".symtab", ".strtab"),
            Self::Dynamic => (".dynsym", ".dynstr"),
        }
    }

    fn read(self, image: &Image) -> Result<(Vec<u8>, Vec<u8>), Error> {
        let (symbols, strings) = self.sections();
        Ok((image.section_data(symbols)?, image.section_data(strings)?))
    }
}

/// Passes on every symbol that names code.
pub(crate) fn symbols(
    image: &Image,
    table: Table,
    visit: &mut dyn FnMut(RawSymbol<'_>),
) -> Result<(), Error> {
    fn of<Elf: Class>(
        image: &Image,
        symbols: &[u8],
        strings: &[u8],
        visit: &mut dyn FnMut(RawSymbol<'_>),
    ) {
        let mut code = 0..0;
        for symbol in entries::<Elf::Sym>(symbols) {
            let (kind, binding) = match (symbol.st_type(), symbol.st_bind()) {
                (elf::STT_GNU_IFUNC, _) => (FunctionKind::Indirect, Binding::Global),
                (elf::STT_FUNC, elf::STB_LOCAL) => (FunctionKind::Plain, Binding::Local),
                (elf::STT_FUNC, _) => (FunctionKind::Plain, Binding::Global),
                (elf::STT_NOTYPE, _) => (FunctionKind::Plain, Binding::Label),
                _ => continue,
            };
            let mut address: u64 = symbol.st_value(LE).into();
            if matches!(image.headers.format, Format::ElfObject) {
                let section = image
                    .headers
                    .sections
                    .get(usize::from(symbol.st_shndx(LE).0));
                address = address.wrapping_add(section.map_or(0, |section| section.address));
            }
            if symbol.is_undefined(LE) || symbol.is_absolute(LE) {
                continue;
            }
            if !code.contains(&address) {
                code = image.code_around(address).unwrap_or(0..0);
            }
            let name = c_string(strings, symbol.st_name(LE) as usize).unwrap_or_default();
            // arm64 marks where code and data begin with `$x` and `$d`.
            let is_marker =
                binding == Binding::Label && (name.starts_with(b"$") || name.starts_with(b".L"));
            if code.contains(&address) && !name.is_empty() && !is_marker {
                visit(RawSymbol {
                    name,
                    address,
                    size: symbol.st_size(LE).into(),
                    kind,
                    binding,
                });
            }
        }
    }
    let (symbols, strings) = table.read(image)?;
    let read = if image.arch() == Arch::X86 {
        of::<Elf32>
    } else {
        of::<Elf64>
    };
    read(image, &symbols, &strings, visit);
    Ok(())
}

/// The address of a variable that the module defines.
pub(crate) fn variable(image: &Image, name: &[u8]) -> Option<u64> {
    fn of<Elf: Class>(symbols: &[u8], strings: &[u8], name: &[u8]) -> Option<u64> {
        let is_it = |symbol: &&Elf::Sym| {
            !symbol.is_undefined(LE) && c_string(strings, symbol.st_name(LE) as usize) == Some(name)
        };
        Some(
            entries::<Elf::Sym>(symbols)
                .iter()
                .find(is_it)?
                .st_value(LE)
                .into(),
        )
    }
    let find = if image.arch() == Arch::X86 {
        of::<Elf32>
    } else {
        of::<Elf64>
    };
    [Table::Dynamic, Table::Full].into_iter().find_map(|table| {
        let (symbols, strings) = table.sections();
        let strings = image.section_data(strings).ok()?;
        memchr::memmem::find(&strings, name)?;
        find(&image.section_data(symbols).ok()?, &strings, name)
    })
}

/// What the loader puts in a slot of the global offset table.
#[derive(Clone)]
pub(crate) enum Import {
    Named(Vec<u8>),
    /// The function at this address of the module itself, or the one that it picks if it is a resolver.
    Own(u64),
}

/// The functions that a 64-bit module imports, by the address of their slot.
pub(crate) fn imports(image: &Image) -> Result<rustc_hash::FxHashMap<u64, Import>, Error> {
    const LONGEST_NAME: usize = 4096;
    let (symbols, strings) = Table::Dynamic.read(image)?;
    let symbols: &[elf::Sym64<LittleEndian>] = entries(&symbols);
    let mut imports = rustc_hash::FxHashMap::default();
    let table_slots = image.section(".got").map_or(0..0, Section::range);
    for table in [".rela.plt", ".rela.dyn"] {
        for relocation in entries::<elf::Rela64<LittleEndian>>(&image.section_data(table)?) {
            let import = match relocation.r_type(LE, false) {
                elf::R_X86_64_IRELATIVE | elf::R_AARCH64_IRELATIVE => {
                    Import::Own(relocation.r_addend(LE) as u64)
                }
                elf::R_X86_64_RELATIVE if table_slots.contains(&relocation.r_offset(LE)) => {
                    Import::Own(relocation.r_addend(LE) as u64)
                }
                elf::R_X86_64_JUMP_SLOT | elf::R_X86_64_GLOB_DAT | elf::R_AARCH64_JUMP_SLOT => {
                    let symbol = symbols.get(relocation.r_sym(LE, false) as usize);
                    match symbol.and_then(|symbol| c_string(&strings, symbol.st_name(LE) as usize))
                    {
                        Some(name) if name.len() <= LONGEST_NAME => Import::Named(name.to_vec()),
                        _ => continue,
                    }
                }
                _ => continue,
            };
            imports.insert(relocation.r_offset(LE), import);
        }
    }
    Ok(imports)
}
