//! Saved sets of hooks and frame tracks.
//!
//! A preset names functions and their modules' file names, and holds no address, folder or build id,
//! so it survives a rebuild and a move.

mod function;
mod google;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use orbit_collector::hooks::Hook;
use orbit_user::Dirs;
use orbit_user::output::{EarlierFile, FileExcerpt, OutputKind};
use serde::{Deserialize, Serialize};

pub use self::function::PresetFunction;

/// The extension of our presets. Files are recognised by their content.
pub const EXTENSION: &str = "orbitpreset";
const FORMAT: &str = "orbit-preset";
const VERSION: u32 = 1;
const LARGEST_FILE: u64 = 16 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Preset {
    pub functions: Vec<PresetFunction>,
}

/// How much of a preset a game has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Applies {
    Fully,
    Partly,
    NotAtAll,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PresetFit {
    pub applies: Applies,
    /// The part that applies.
    pub found: Preset,
    pub missing: Vec<PresetFunction>,
}

#[derive(Debug, thiserror::Error)]
pub enum PresetError {
    #[error("cannot read the preset {}: {}", path.display(), orbit_user::cause(error))]
    Read { path: PathBuf, error: io::Error },

    #[error("cannot use the preset {}: {cause}", path.display())]
    Malformed { path: PathBuf, cause: String },
}

/// What every version of the file has.
#[derive(Serialize, Deserialize)]
struct StoredPreset<Functions> {
    format: String,
    version: u32,
    functions: Functions,
}

struct PresetKind;

impl OutputKind for PresetKind {
    fn description(&self) -> String {
        "a preset of Orbit's".into()
    }

    fn judge(&self, earlier: &FileExcerpt) -> EarlierFile {
        let text = encoding_rs::UTF_8.decode(&earlier.start).0;
        match text.trim_start().starts_with('{') && text.contains(FORMAT) {
            true => EarlierFile::Replace,
            false => EarlierFile::Refuse,
        }
    }
}

const NOT_A_PRESET: &str = "it is neither one of ours nor a Google Orbit `.opr` text file";

impl Preset {
    /// Reads one of our presets or one of Google Orbit's.
    pub fn load(path: &Path) -> Result<Self, PresetError> {
        let mut bytes = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
        read.map_err(|error| PresetError::Read {
            path: path.into(),
            error,
        })?;
        Self::parse(&bytes).map_err(|cause| PresetError::Malformed {
            path: path.into(),
            cause,
        })
    }

    /// Reads several as one.
    pub fn load_all(paths: &[PathBuf]) -> Result<Self, PresetError> {
        let presets = paths
            .iter()
            .map(|path| Self::load(path))
            .collect::<Result<Vec<_>, _>>()?;
        Ok(Self::tidy(
            presets.into_iter().flat_map(|preset| preset.functions),
        ))
    }

    fn parse(bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() as u64 > LARGEST_FILE {
            return Err(format!("it is larger than {} MiB", LARGEST_FILE >> 20));
        }
        let (text, _, false) = encoding_rs::UTF_8.decode(bytes) else {
            return Err(NOT_A_PRESET.into());
        };
        let functions = match text.trim_start().chars().next() {
            None => return Err("it is empty".into()),
            Some('{') => parse_json(&text)?,
            Some(_) if google::recognizes(&text) => google::parse(&text)?,
            Some(_) => return Err(NOT_A_PRESET.into()),
        };
        if functions
            .iter()
            .any(|function| function.name.trim().is_empty())
        {
            return Err("one of its functions has no name".into());
        }
        Ok(Self::tidy(functions))
    }

    /// Keeps each function once, in its first place, with all that is asked of it.
    fn tidy(all: impl IntoIterator<Item = PresetFunction>) -> Self {
        let (mut functions, mut places) = (Vec::<PresetFunction>::new(), HashMap::new());
        for mut function in all {
            function.module = function.hook_request().module.unwrap_or_default();
            function.name = function.name.trim().to_owned();
            let place = *places
                .entry((function.module.clone(), function.name.clone()))
                .or_insert(functions.len());
            match functions.get_mut(place) {
                Some(first) => {
                    first.hook |= function.hook;
                    first.frame_track |= function.frame_track;
                }
                None => functions.push(function),
            }
        }
        Self { functions }
    }

    /// Replaces an earlier preset of ours, and no other file.
    pub fn save(&self, path: &Path) -> orbit_user::Result<()> {
        let stored = StoredPreset {
            format: FORMAT.into(),
            version: VERSION,
            functions: &self.functions,
        };
        orbit_user::output::make_folder_for(path)?;
        orbit_user::output::write_file(path, &PresetKind, |file| {
            serde_json::to_writer_pretty(&mut *file, &stored)?;
            writeln!(file)
        })
        .map(drop)
    }

    pub fn merge(&mut self, other: Self) {
        *self = Self::tidy(self.functions.drain(..).chain(other.functions));
    }

    /// A recording goes ahead without those that the game lacks, and lists them.
    pub fn hooks(&self) -> Vec<Hook> {
        self.functions
            .iter()
            .filter(|function| function.hook)
            .map(PresetFunction::hook_request)
            .collect()
    }

    pub fn frame_tracks(&self) -> Vec<String> {
        let mut seen = std::collections::HashSet::new();
        let tracks = self
            .functions
            .iter()
            .filter(|function| function.frame_track && seen.insert(&function.name));
        tracks.map(|function| function.name.clone()).collect()
    }

    /// `has(module, function)` says whether the game has a function. [`Hook::is_in`] compares module
    /// names. Scopes and markers show only once they run, so they are taken to be there.
    pub fn fit(&self, mut has: impl FnMut(&str, &str) -> bool) -> PresetFit {
        let (functions, missing): (Vec<_>, Vec<_>) = self
            .functions
            .iter()
            .cloned()
            .partition(|function| !function.hook || has(&function.module, &function.name));
        let applies = match (functions.is_empty(), missing.is_empty()) {
            (_, true) => Applies::Fully,
            (false, false) => Applies::Partly,
            (true, false) => Applies::NotAtAll,
        };
        PresetFit {
            applies,
            found: Self { functions },
            missing,
        }
    }
}

fn parse_json(text: &str) -> Result<Vec<PresetFunction>, String> {
    let header: StoredPreset<Option<serde::de::IgnoredAny>> =
        serde_json::from_str(text).map_err(|error| error.to_string())?;
    if !header.format.trim().eq_ignore_ascii_case(FORMAT) {
        return Err(NOT_A_PRESET.into());
    }
    if header.version > VERSION {
        return Err(format!(
            "it is of version {}, and this Orbit reads up to {VERSION}; update Orbit",
            header.version
        ));
    }
    serde_json::from_str(text)
        .map(|stored: StoredPreset<_>| stored.functions)
        .map_err(|error| error.to_string())
}

/// Where the user's presets are kept.
pub fn directory(dirs: &Dirs) -> PathBuf {
    dirs.config.join("orbit/presets")
}

/// The presets in a folder, by name, those that cannot be used included.
pub fn list(directory: &Path) -> Vec<(PathBuf, Result<Preset, PresetError>)> {
    let is_preset = |path: &PathBuf| {
        let extension = path.extension().unwrap_or_default();
        [EXTENSION, "opr"]
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
            && path.is_file()
    };
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries
        .map(|entry| entry.path())
        .filter(is_preset)
        .collect();
    paths.sort();
    paths
        .into_iter()
        .map(|path| (path.clone(), Preset::load(&path)))
        .collect()
}
