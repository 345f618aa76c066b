//! The bytes and the headers of an ELF or PE file.

mod elf;
mod headers;
mod pe;

use std::fmt;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub(crate) use self::elf::{Elf32, Elf64, ElfClass, dynamic_range};
pub use self::headers::Arch;
pub(crate) use self::headers::{
    LoadSegment, ObjectFormat, ObjectHeaders, ObjectSection, PeHeaders,
};
pub(crate) use self::pe::COFF_SYMBOL;
use crate::bytes::ModuleBytes;
use crate::error::{SymbolError, damaged};
use crate::{BuildId, MapEntry};

/// An executable, a library or a debug file. Its headers are read at once, and its contents on demand.
pub struct ObjectFile {
    path: PathBuf,
    name: String,
    pub(crate) bytes: ModuleBytes,
    pub(crate) headers: ObjectHeaders,
    mini_debug_info: OnceLock<Result<Option<Box<ObjectFile>>, SymbolError>>,
}

impl fmt::Debug for ObjectFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ObjectFile").field(&self.path).finish()
    }
}

impl ObjectFile {
    /// `bias` is what the loader has added to the dynamic section, if `bytes` were copied from a process.
    pub(crate) fn new(path: &Path, mut bytes: ModuleBytes, bias: u64) -> Result<Self, SymbolError> {
        let is_pe = bytes.read(0, 2).is_ok_and(|magic| magic == b"MZ");
        let headers = if is_pe {
            pe::headers(&bytes)?
        } else {
            elf::headers(&bytes, bias)?
        };
        if let Some((offset, id)) = &headers.build_id {
            bytes.set_witness(*offset, id.as_bytes());
        }
        Ok(Self {
            path: path.to_owned(),
            name: file_name(path),
            bytes,
            headers,
            mini_debug_info: OnceLock::new(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The last part of the path.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn arch(&self) -> Arch {
        self.headers.arch
    }

    pub fn build_id(&self) -> Option<&BuildId> {
        self.headers.build_id.as_ref().map(|(_, id)| id)
    }

    /// A checksum of the instructions, which stripping leaves alone. It stands in for a missing build id.
    pub fn code_checksum(&self) -> Option<u32> {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&self.section(".text")?.address.to_le_bytes());
        hasher.update(&self.section_data(".text").ok()?);
        Some(hasher.finalize())
    }

    /// The open file, unless the module was copied from memory.
    pub fn file(&self) -> Option<&File> {
        self.bytes.file()
    }

    /// The size of the file, in bytes.
    pub fn size(&self) -> u64 {
        self.bytes.len()
    }

    /// When the file was last written, in seconds since 1970.
    pub fn modified(&self) -> Option<i64> {
        self.bytes.modified()
    }

    /// The address of the first instruction to run, or 0.
    pub fn entry(&self) -> u64 {
        self.headers.entry
    }

    /// What to add, wrapping, to a file address to get the address in a process that has this executable mapping.
    pub fn load_bias(&self, mapping: &MapEntry) -> Option<u64> {
        let mapped_end = mapping
            .offset
            .saturating_add(mapping.end.saturating_sub(mapping.start));
        let overlap = |segment: &&LoadSegment| {
            let end = segment
                .offset
                .saturating_add(segment.file_size)
                .min(mapped_end);
            end.saturating_sub(segment.offset.max(mapping.offset))
        };
        // lld and mold pack segments into shared pages of the file, each at another distance from its address.
        // The mapping's offset alone then often points into the read-only data before the code.
        let segments = self
            .headers
            .segments
            .iter()
            .filter(|segment| overlap(segment) > 0);
        let segment = segments.max_by_key(|segment| (segment.executable, overlap(segment)))?;
        let address_of_mapping = segment
            .address
            .wrapping_sub(segment.offset)
            .wrapping_add(mapping.offset);
        Some(mapping.start.wrapping_sub(address_of_mapping))
    }

    pub fn file_offset(&self, address: u64) -> Option<u64> {
        Some(self.headers.extent(address)?.start)
    }

    /// Up to `len` bytes at `address`; fewer where their segment ends.
    pub fn read(&self, address: u64, len: u64) -> Result<Vec<u8>, SymbolError> {
        let extent = self
            .headers
            .extent(address)
            .ok_or_else(|| damaged("an address lies outside it"))?;
        self.bytes
            .read(extent.start, len.min(extent.end - extent.start))
    }

    /// Whether the instructions are there. A separate debug file has only their addresses.
    pub fn has_code(&self) -> bool {
        let ObjectHeaders {
            sections, segments, ..
        } = &self.headers;
        segments
            .iter()
            .any(|segment| segment.executable && segment.file_size > 0)
            && !sections
                .iter()
                .any(|section| section.name == ".text" && section.offset.is_none())
    }

    pub fn is_windows(&self) -> bool {
        self.windows().is_some()
    }

    pub(crate) fn windows(&self) -> Option<&PeHeaders> {
        match &self.headers.format {
            ObjectFormat::Pe(windows) => Some(windows),
            _ => None,
        }
    }

    /// Whether it has a table of all its symbols, not only of the exported ones.
    pub(crate) fn has_symbols(&self) -> bool {
        self.windows()
            .map_or_else(|| self.section(".symtab").is_some(), PeHeaders::has_symbols)
    }

    pub(crate) fn has_dwarf(&self) -> bool {
        self.section(".debug_info").is_some()
    }

    /// Copies the whole file.
    pub fn copy_to(&self, out: &mut impl Write) -> Result<(), SymbolError> {
        self.bytes.for_each_piece(|piece| out.write_all(piece))
    }

    /// A section that has contents. Old toolchains name a compressed `.debug_x` `.zdebug_x`.
    pub(crate) fn section(&self, name: &str) -> Option<&ObjectSection> {
        self.headers.sections.iter().find(|section| {
            let matches = section.name == name || section.name.strip_prefix(".z") == name.get(1..);
            matches && section.offset.is_some() && section.size > 0
        })
    }

    /// A section's contents, decompressed. Empty if there is no such section.
    pub(crate) fn section_data(&self, name: &str) -> Result<Vec<u8>, SymbolError> {
        let Some(
            section @ ObjectSection {
                offset: Some(offset),
                ..
            },
        ) = self.section(name)
        else {
            return Ok(Vec::new());
        };
        let stored = self.bytes.read(*offset, section.size)?;
        elf::decompress(self.arch(), section, stored)
    }

    /// The addresses of the section of code that holds `address`.
    pub(crate) fn code_around(&self, address: u64) -> Option<Range<u64>> {
        let sections = self
            .headers
            .sections
            .iter()
            .filter(|section| section.executable);
        sections
            .map(ObjectSection::range)
            .find(|range| range.contains(&address))
    }

    /// The small ELF file of symbols that Fedora and Android keep, compressed, inside stripped modules.
    pub(crate) fn mini_debug_info(&self) -> Result<Option<&ObjectFile>, &SymbolError> {
        let read = || {
            let packed = self.section_data(".gnu_debugdata")?;
            if packed.is_empty() {
                return Ok(None);
            }
            let image = Self::new(&self.path, ModuleBytes::Memory(elf::unpack_xz(&packed)?), 0)?;
            Ok(Some(Box::new(image)))
        };
        self.mini_debug_info
            .get_or_init(read)
            .as_ref()
            .map(Option::as_deref)
    }
}

pub(crate) fn file_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or(path.as_os_str())
        .to_string_lossy()
        .into_owned()
}
