//! The user's folders, by the XDG base directory rules.

use std::env;
use std::path::{Path, PathBuf};

use crate::account::User;

/// Base folders; Orbit keeps its files in an `orbit` folder within each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dirs {
    pub config: PathBuf,
    pub data: PathBuf,
    pub cache: PathBuf,
}

impl Dirs {
    /// This user's folders or, under `sudo`, the caller's.
    pub fn from_env() -> Self {
        let absolute = |name| {
            env::var_os(name)
                .map(PathBuf::from)
                .filter(|path| path.is_absolute())
        };
        let home = User::acting_home().unwrap_or_else(|| "/nonexistent".into());
        let usual = Self::under(&home);
        Self {
            config: absolute("XDG_CONFIG_HOME").unwrap_or(usual.config),
            data: absolute("XDG_DATA_HOME").unwrap_or(usual.data),
            cache: absolute("XDG_CACHE_HOME").unwrap_or(usual.cache),
        }
    }

    pub fn under(home: &Path) -> Self {
        Self {
            config: home.join(".config"),
            data: home.join(".local/share"),
            cache: home.join(".cache"),
        }
    }

    /// Where a service on this port leaves its token, unless it is told otherwise.
    pub fn token_file(&self, port: u16) -> PathBuf {
        self.data.join(format!("orbit/service-{port}.token"))
    }

    /// Where the viewer saves its captures.
    pub fn captures(&self) -> PathBuf {
        self.data.join("orbit/captures")
    }
}
