//! Which build of a module, and which of its files, a search is for.

use std::path::{Path, PathBuf};

use crate::{BuildId, Image, SymbolError};

/// One of a module's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Artifact {
    DebugInfo,
    Executable,
}

impl Artifact {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::DebugInfo => "debuginfo",
            Self::Executable => "executable",
        }
    }

    pub(crate) fn path(self, cache: &Path, id: &BuildId) -> PathBuf {
        cache.join(id.to_string()).join(self.name())
    }
}

/// What a capture knows of a module.
#[derive(Clone, Debug, Default)]
pub struct Recorded {
    pub path: PathBuf,
    pub build_id: Option<BuildId>,
    /// [`Image::code_checksum`], which identifies a module that has no build id.
    pub code_checksum: Option<u32>,
}

/// The build whose files are wanted.
#[derive(Clone, Copy)]
pub(crate) struct WantedBuild<'a> {
    pub(crate) path: &'a Path,
    pub(crate) build_id: Option<&'a BuildId>,
    pub(crate) code_checksum: Option<u32>,
    pub(crate) image: Option<&'a Image>,
}

impl<'a> WantedBuild<'a> {
    pub(crate) fn of(image: &'a Image) -> Self {
        Self {
            path: image.path(),
            build_id: image.build_id(),
            code_checksum: None,
            image: Some(image),
        }
    }

    /// `image` is the module itself, if it has been found.
    pub(crate) fn recorded(module: &'a Recorded, image: Option<&'a Image>) -> Self {
        Self {
            path: &module.path,
            build_id: module.build_id.as_ref(),
            code_checksum: module.code_checksum,
            image,
        }
    }

    /// Where a cache keeps one of its files.
    pub(crate) fn cached_in(&self, cache: &Path, artifact: Artifact) -> Option<PathBuf> {
        let by_code = || {
            Some(cache.join(format!(
                "code-{:08x}/{}",
                self.code_checksum?,
                artifact.name()
            )))
        };
        self.build_id
            .map(|id| artifact.path(cache, id))
            .or_else(by_code)
    }
}

/// Why `candidate` is not the build `wanted`, if it is not.
pub(crate) fn other_build(wanted: &BuildId, candidate: &Image) -> Option<String> {
    match candidate.build_id() {
        Some(found) if found == wanted => None,
        Some(found) => Some(
            SymbolError::OtherBuild {
                found: found.clone(),
                wanted: wanted.clone(),
            }
            .to_string(),
        ),
        None => Some(format!(
            "another build: it has no build id, and the module's is {wanted}"
        )),
    }
}
