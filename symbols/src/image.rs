//! An opened module, as the rest of Orbit shares it.

use std::fmt;
use std::fs::File;
use std::ops::Deref;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use crate::bytes::ModuleBytes;
use crate::frames::{FrameTable, Frames};
use crate::{Access, ObjectFile, SymbolError};

/// An [`ObjectFile`], whose methods it has, together with its unwind tables.
pub struct Image {
    object: ObjectFile,
    frames: OnceLock<FrameTable>,
}

impl Deref for Image {
    type Target = ObjectFile;

    fn deref(&self) -> &ObjectFile {
        &self.object
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object.fmt(f)
    }
}

impl Image {
    pub fn open(path: &Path, access: &Access) -> Result<Arc<Self>, SymbolError> {
        Self::from_file(path, access.open(path)?, 0)
    }

    /// The module that begins `start` bytes into `file`.
    pub fn from_file(path: &Path, file: File, start: u64) -> Result<Arc<Self>, SymbolError> {
        Self::new(path, ModuleBytes::of_file(file, start)?, 0).map(Arc::new)
    }

    pub fn from_bytes(path: &Path, bytes: Vec<u8>) -> Result<Arc<Self>, SymbolError> {
        Self::new(path, ModuleBytes::Memory(bytes), 0).map(Arc::new)
    }

    /// As [`ObjectFile::new`].
    pub(crate) fn new(path: &Path, bytes: ModuleBytes, bias: u64) -> Result<Self, SymbolError> {
        Ok(Self {
            object: ObjectFile::new(path, bytes, bias)?,
            frames: OnceLock::new(),
        })
    }

    /// The unwind tables, read on first use.
    pub fn frames(&self) -> Frames<'_> {
        Frames {
            image: self,
            table: self.frames.get_or_init(|| FrameTable::read(self)),
        }
    }
}
