//! The game's environment, libraries and files. The game chooses every path here and we may be root,
//! so each is opened inside its root and with its user's rights.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use orbit_process::{ProcessDir, own_descriptor_path};
use orbit_symbols::Access;
use rustix::fs::Access as Rights;

/// No more of a file is read than this, nor of a folder.
const MOST_BYTES: u64 = 1 << 20;
const MOST_ENTRIES: usize = 256;

/// Keys and values.
pub(super) type Facts = Vec<(String, String)>;

pub(super) struct Surroundings {
    pub(super) access: Access,
    pub(super) environment: BTreeMap<String, String>,
    /// The files that it has mapped.
    pub(super) mapped: BTreeSet<PathBuf>,
    pub(super) working_folder: PathBuf,
}

impl Surroundings {
    pub(super) fn of(pid: u32) -> Option<Self> {
        let (process, access) = (ProcessDir::new(pid), Access::of_process(pid).ok()?);
        let variables = process.environment().ok()?.into_iter();
        let as_text =
            variables.filter_map(|it| Some((it.0.into_string().ok()?, it.1.into_string().ok()?)));
        let maps = access.maps().ok()?;
        let paths = maps.iter().map(|it| it.plain_path().to_owned());
        Some(Self {
            environment: as_text.collect(),
            mapped: paths.filter(|it| it.is_absolute()).collect(),
            working_folder: process.working_directory().unwrap_or_default(),
            access,
        })
    }

    /// `None` if it is unset or empty.
    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.environment
            .get(name)
            .map(String::as_str)
            .filter(|it| !it.is_empty())
    }

    /// The folder that a variable such as `XDG_CACHE_HOME` names, or else its default in the home.
    pub(super) fn user_folder(&self, variable: &str, default: &str) -> Option<PathBuf> {
        let in_home = || Some(Path::new(self.variable("HOME")?).join(default));
        self.variable(variable).map(PathBuf::from).or_else(in_home)
    }

    pub(super) fn open(&self, path: &Path) -> Option<std::fs::File> {
        self.access.open(&self.working_folder.join(path)).ok()
    }

    pub(super) fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(path)?
            .take(MOST_BYTES)
            .read_to_end(&mut bytes)
            .ok()?;
        Some(bytes)
    }

    /// The paths of what a folder holds.
    pub(super) fn list(&self, folder: &Path) -> Vec<PathBuf> {
        let Ok(handle) = self
            .access
            .open_folder(&self.working_folder.join(folder), Rights::READ_OK)
        else {
            return Vec::new();
        };
        let entries = std::fs::read_dir(own_descriptor_path(&handle))
            .into_iter()
            .flatten()
            .flatten();
        entries
            .take(MOST_ENTRIES)
            .map(|it| folder.join(it.file_name()))
            .collect()
    }
}

#[cfg(test)]
impl Surroundings {
    /// Those of a game in `folder`, which is also its home.
    pub(super) fn made_up(folder: &Path, variables: &[(&str, &str)], mapped: &[&str]) -> Self {
        let home = [("HOME", folder.to_str().unwrap())];
        let variables = home.iter().chain(variables);
        Self {
            access: Access::of_process(std::process::id()).unwrap(),
            environment: variables
                .map(|it| (it.0.to_owned(), it.1.to_owned()))
                .collect(),
            mapped: mapped.iter().map(|it| folder.join(it)).collect(),
            working_folder: folder.to_owned(),
        }
    }
}
