//! Picks the files of a module that a service sends to its client.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Arc;

use crate::locator::FileLocator;
use crate::wanted::WantedBuild;
use crate::{Access, Artifact, Image, Search, SymbolError};

/// A module or its debug file, ready to be sent.
pub enum ExportedFile {
    Image(Arc<Image>),
    Pdb(File),
}

impl ExportedFile {
    /// When it was last written, in seconds since 1970.
    pub fn modified(&self) -> Option<i64> {
        match self {
            Self::Image(image) => image.modified(),
            Self::Pdb(_) => None,
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Image(image) => image.size(),
            Self::Pdb(file) => file.metadata().map_or(0, |it| it.len()),
        }
    }

    pub fn copy_to(&self, out: &mut dyn Write) -> Result<(), SymbolError> {
        match self {
            Self::Image(image) => image.bytes.for_each_piece(|piece| out.write_all(piece)),
            Self::Pdb(file) => Ok(io::copy(&mut file.take(self.size()), out).map(drop)?),
        }
    }
}

impl Search {
    /// One of the files of a module that `access` sees. Only files of its own build qualify.
    pub fn export(
        &self,
        image: &Arc<Image>,
        access: &Access,
        artifact: Artifact,
    ) -> Option<ExportedFile> {
        if artifact == Artifact::Executable {
            return Some(ExportedFile::Image(image.clone()));
        }
        let found = FileLocator::new(self, access, WantedBuild::of(image)).debug_info(Some(image));
        match found.pdb.map(|pdb| pdb.place) {
            Some(place) => place
                .access(access)
                .open(place.path())
                .ok()
                .map(ExportedFile::Pdb),
            None => found.file.map(ExportedFile::Image),
        }
    }

    /// The `dwz` file that holds part of a file's debug information, if it has one.
    pub fn supplement_of(&self, file: &Image, access: &Access) -> Option<Arc<Image>> {
        FileLocator::supplement_of(file, self, access)?.ok()
    }
}
