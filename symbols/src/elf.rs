//! The tables of an ELF file: its symbols, its imports, and its links to debug files.

use object::read::elf::{Rela, Sym};
use object::{LittleEndian, elf};

use crate::bytes::{array_at, c_string, entries};
use crate::functions::{Binding, FunctionKind, RawSymbol};
use crate::object_file::{Arch, Elf32, Elf64, ElfClass, ObjectFile, ObjectFormat, ObjectSection};
use crate::{BuildId, SymbolError};

const LE: LittleEndian = LittleEndian;

/// The file name and the checksum in `.gnu_debuglink`.
pub(crate) fn debug_link(image: &ObjectFile) -> Option<(Vec<u8>, u32)> {
    let data = image.section_data(".gnu_debuglink").ok()?;
    let name = c_string(&data, 0)?;
    let checksum = array_at(&data, (name.len() + 1).next_multiple_of(4))?;
    Some((name.to_vec(), u32::from_le_bytes(checksum)))
}

/// The path and the build id of the file in which `dwz` gathered what several debug files share.
pub(crate) fn supplement_link(image: &ObjectFile) -> Option<(Vec<u8>, BuildId)> {
    let data = image.section_data(".gnu_debugaltlink").ok()?;
    let path = c_string(&data, 0)?;
    Some((path.to_vec(), BuildId::new(&data[path.len() + 1..])))
}

/// Which symbol table to read, with its strings.
#[derive(Clone, Copy)]
pub(crate) enum SymbolTableKind {
    Full,
    Dynamic,
}

impl SymbolTableKind {
    fn sections(self) -> (&'static str, &'static str) {
        match self {
            Self::Full => (".symtab", ".strtab"),
            Self::Dynamic => (".dynsym", ".dynstr"),
        }
    }

    fn read(self, image: &ObjectFile) -> Result<(Vec<u8>, Vec<u8>), SymbolError> {
        let (symbols, strings) = self.sections();
        Ok((image.section_data(symbols)?, image.section_data(strings)?))
    }
}

/// Passes on every symbol that names code.
pub(crate) fn symbols(
    image: &ObjectFile,
    table: SymbolTableKind,
    visit: &mut dyn FnMut(RawSymbol<'_>),
) -> Result<(), SymbolError> {
    fn of<Elf: ElfClass>(
        image: &ObjectFile,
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
            if matches!(image.headers.format, ObjectFormat::ElfObject) {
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

impl ObjectFile {
    /// Whether an ELF module's dynamic symbols include this name.
    pub fn exports(&self, name: &str) -> bool {
        let names = self.section_data(".dynstr").unwrap_or_default();
        memchr::memmem::find(&names, name.as_bytes()).is_some()
            && variable(self, name.as_bytes()).is_some()
    }
}

/// The address of a variable that the module defines.
pub(crate) fn variable(image: &ObjectFile, name: &[u8]) -> Option<u64> {
    fn of<Elf: ElfClass>(symbols: &[u8], strings: &[u8], name: &[u8]) -> Option<u64> {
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
    [SymbolTableKind::Dynamic, SymbolTableKind::Full]
        .into_iter()
        .find_map(|table| {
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
pub(crate) fn imports(
    image: &ObjectFile,
) -> Result<rustc_hash::FxHashMap<u64, Import>, SymbolError> {
    const LONGEST_NAME: usize = 4096;
    let (symbols, strings) = SymbolTableKind::Dynamic.read(image)?;
    let symbols: &[elf::Sym64<LittleEndian>] = entries(&symbols);
    let mut imports = rustc_hash::FxHashMap::default();
    let table_slots = image.section(".got").map_or(0..0, ObjectSection::range);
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
