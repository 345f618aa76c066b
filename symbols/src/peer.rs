//! Symbols between two machines: one runs the game, and the other shows its capture.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::functions::{Binding, RawSymbol};
use crate::hunt::{Hunt, Wanted};
use crate::{Access, Artifact, Error, FunctionKind, Functions, Image, Quality, Recorded, Search};

/// The machine that runs the game, as the other one sees it.
pub trait Origin: Send + Sync {
    /// What to call it among the places that were tried.
    fn name(&self) -> String;

    /// The folder that keeps what was fetched.
    fn cache(&self) -> PathBuf;

    /// Copies one of a module's files to `path`, or says why not.
    fn fetch(&self, module: &Recorded, artifact: Artifact, path: &Path) -> Result<(), String>;
}

/// The machine that shows the capture, as the recorder sees it.
pub trait Client: Send + Sync {
    /// Is told of each module whose symbols are loaded, and may know functions that it lacks.
    fn consult(&self, image: &Image, access: &Access, known: Quality) -> Vec<Symbol>;
}

/// One entry of a table of functions, with its name as the linker has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    pub address: u64,
    pub size: u64,
    pub kind: FunctionKind,
    pub name: String,
}

impl Extend<Symbol> for Functions {
    fn extend<T: IntoIterator<Item = Symbol>>(&mut self, symbols: T) {
        for symbol in symbols {
            self.push(RawSymbol {
                name: symbol.name.as_bytes(),
                address: symbol.address,
                size: symbol.size,
                kind: symbol.kind,
                binding: Binding::Global,
            });
        }
        self.finish(|address| address);
    }
}

/// A module or its debug file, ready to be sent.
pub enum Export {
    Image(Arc<Image>),
    Pdb(File),
}

impl Export {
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

    pub fn copy_to(&self, out: &mut dyn Write) -> Result<(), Error> {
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
    ) -> Option<Export> {
        if artifact == Artifact::Executable {
            return Some(Export::Image(image.clone()));
        }
        let found = Hunt::new(self, access, Wanted::of(image)).debug_info(Some(image));
        match found.pdb.map(|pdb| pdb.place) {
            Some(place) => place
                .access(access)
                .open(place.path())
                .ok()
                .map(Export::Pdb),
            None => found.file.map(Export::Image),
        }
    }

    /// The `dwz` file that holds part of a file's debug information, if it has one.
    pub fn supplement_of(&self, file: &Image, access: &Access) -> Option<Arc<Image>> {
        Hunt::supplement_of(file, self, access)?.ok()
    }
}
