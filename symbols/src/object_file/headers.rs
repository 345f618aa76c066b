//! What the headers of a module say, in one form for ELF and PE.

use std::ops::Range;

use crate::BuildId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arch {
    X86_64,
    X86,
    Arm64,
}

impl Arch {
    /// The size of a pointer, in bytes.
    pub fn word(self) -> u64 {
        if self == Self::X86 { 4 } else { 8 }
    }
}

/// A part of the file that the loader maps.
pub(crate) struct LoadSegment {
    pub(crate) address: u64,
    pub(crate) offset: u64,
    pub(crate) file_size: u64,
    pub(crate) executable: bool,
    pub(crate) writable: bool,
}

#[derive(Default)]
pub(crate) struct ObjectSection {
    pub(crate) name: String,
    pub(crate) address: u64,
    pub(crate) size: u64,
    /// `None` if the file holds nothing for it, as a debug file holds no code.
    pub(crate) offset: Option<u64>,
    pub(crate) executable: bool,
    pub(crate) compressed: bool,
}

impl ObjectSection {
    pub(crate) fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }
}

pub(crate) enum ObjectFormat {
    Elf,
    /// Not linked: its symbols count from their sections. JITs describe their code so.
    ElfObject,
    Pe(PeHeaders),
}

pub(crate) struct ObjectHeaders {
    pub(crate) format: ObjectFormat,
    pub(crate) arch: Arch,
    pub(crate) entry: u64,
    /// With its offset in the file.
    pub(crate) build_id: Option<(u64, BuildId)>,
    pub(crate) segments: Vec<LoadSegment>,
    pub(crate) sections: Vec<ObjectSection>,
}

impl ObjectHeaders {
    /// The offsets in the file from `address` to the end of its segment.
    pub(crate) fn extent(&self, address: u64) -> Option<Range<u64>> {
        self.segments.iter().find_map(|segment| {
            let within = address
                .checked_sub(segment.address)
                .filter(|&at| at < segment.file_size)?;
            Some(
                segment.offset.checked_add(within)?
                    ..segment.offset.checked_add(segment.file_size)?,
            )
        })
    }
}

/// What only a PE file's headers hold.
pub(crate) struct PeHeaders {
    /// The address that it was linked for, which its DWARF counts from.
    pub(crate) base: u64,
    pub(crate) size_in_memory: u64,
    pub(crate) pdb_path: Option<String>,
    pub(crate) exports: Range<u64>,
    pub(crate) exceptions: Range<u64>,
    /// Offsets in the file of MinGW's symbol table. Its strings follow it.
    pub(crate) symbols: Range<u64>,
}

impl PeHeaders {
    pub(crate) fn has_symbols(&self) -> bool {
        !self.symbols.is_empty()
    }
}
