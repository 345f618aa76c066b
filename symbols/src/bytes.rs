//! The bytes of a module, from a file or from a copy of a process's memory.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};

use crate::error::{SymbolError, damaged};

/// The most that one read may ask for. 32-bit DWARF cannot address a larger section.
pub(crate) const LARGEST_READ: u64 = 4 << 30;

pub(crate) enum ModuleBytes {
    File(OpenFile),
    Memory(Vec<u8>),
}

pub(crate) struct OpenFile {
    file: File,
    /// Where the module starts, for one stored inside an archive.
    start: u64,
    len: u64,
    modified: (i64, i64),
    /// The offset and the bytes of the build id. When the file's time changes they are read again, to tell
    /// a mere `touch` from a rebuild that overwrote the file in place.
    witness: Option<(u64, Vec<u8>)>,
}

impl ModuleBytes {
    pub(crate) fn of_file(file: File, start: u64) -> Result<Self, SymbolError> {
        let metadata = file.metadata()?;
        let modified = (metadata.mtime(), metadata.mtime_nsec());
        Ok(Self::File(OpenFile {
            file,
            start,
            len: metadata.len(),
            modified,
            witness: None,
        }))
    }

    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::File(open) => open.len.saturating_sub(open.start),
            Self::Memory(bytes) => bytes.len() as u64,
        }
    }

    pub(crate) fn set_witness(&mut self, offset: u64, bytes: &[u8]) {
        if let Self::File(open) = self {
            open.witness = Some((open.start + offset, bytes.to_vec()));
        }
    }

    /// Reads exactly `len` bytes, all of them from the build that was opened.
    pub(crate) fn read(&self, offset: u64, len: u64) -> Result<Vec<u8>, SymbolError> {
        if offset.checked_add(len).is_none_or(|end| end > self.len()) {
            return Err(damaged("it is shorter than its headers say"));
        }
        if len > LARGEST_READ {
            return Err(SymbolError::Unsupported(
                "a section of more than 4 GiB".into(),
            ));
        }
        match self {
            Self::Memory(bytes) => Ok(bytes[offset as usize..][..len as usize].to_vec()),
            Self::File(open) => {
                let mut buffer = vec![0; len as usize];
                let result = open.file.read_exact_at(&mut buffer, open.start + offset);
                open.check_unchanged()?;
                Ok(result.map(|()| buffer)?)
            }
        }
    }

    /// Passes the whole content to `visit`, a piece at a time.
    pub(crate) fn for_each_piece(
        &self,
        mut visit: impl FnMut(&[u8]) -> std::io::Result<()>,
    ) -> Result<(), SymbolError> {
        const PIECE: u64 = 1 << 20;
        (0..self.len())
            .step_by(PIECE as usize)
            .try_for_each(|at| Ok(visit(&self.read(at, PIECE.min(self.len() - at))?)?))
    }

    pub(crate) fn file(&self) -> Option<&File> {
        match self {
            Self::File(open) => Some(&open.file),
            Self::Memory(_) => None,
        }
    }

    /// Seconds since 1970.
    pub(crate) fn modified(&self) -> Option<i64> {
        match self {
            Self::File(open) => Some(open.modified.0),
            Self::Memory(_) => None,
        }
    }
}

impl OpenFile {
    fn check_unchanged(&self) -> Result<(), SymbolError> {
        let now = self.file.metadata()?;
        let same_build = || {
            self.witness.as_ref().is_some_and(|(offset, expected)| {
                let mut found = vec![0; expected.len()];
                self.file.read_exact_at(&mut found, *offset).is_ok() && found == *expected
            })
        };
        let untouched = (now.mtime(), now.mtime_nsec()) == self.modified;
        if now.len() == self.len && (untouched || same_build()) {
            Ok(())
        } else {
            Err(SymbolError::Changed)
        }
    }
}

/// The text at `offset` of a table of NUL-terminated strings.
pub(crate) fn c_string(table: &[u8], offset: usize) -> Option<&[u8]> {
    let rest = table.get(offset..)?;
    Some(&rest[..memchr::memchr(0, rest)?])
}

/// The `N` bytes at `offset`, ready for `from_le_bytes`.
pub(crate) fn array_at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// As many whole entries as `bytes` holds.
pub(crate) fn entries<T: object::Pod>(bytes: &[u8]) -> &[T] {
    object::slice_from_bytes(bytes, bytes.len() / size_of::<T>())
        .map_or(&[], |(entries, _)| entries)
}
