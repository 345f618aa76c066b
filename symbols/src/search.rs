//! The places in which a module's files may be.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::debuginfod::{DISTRIBUTION_SERVERS, Debuginfod};
use crate::peer::{Client, ModuleOrigin};

const SYSTEM_CACHE: &str = "/var/cache/orbit/symbols";

/// The places to look besides the module's own folder and the system's.
#[derive(Clone, Default)]
pub struct Search {
    /// The user's symbol locations: folders, or single files.
    pub directories: Vec<PathBuf>,
    /// Folders laid out as `BUILD-ID/debuginfo`. Downloads go into the first.
    pub caches: Vec<PathBuf>,
    /// Where the game runs, if that is another machine. It is asked for the files that are not here.
    pub origin: Option<Arc<dyn ModuleOrigin>>,
    /// Who the recording is for, if they are on another machine.
    pub client: Option<Arc<dyn Client>>,
    /// If set, the DWARF of a larger file is not read, so that its functions have only their names.
    pub largest_debug_file: Option<u64>,
    pub(crate) debuginfod: Debuginfod,
}

impl Search {
    /// The user's locations, the cache, and the servers that the user has put in `DEBUGINFOD_URLS`.
    pub fn from_env(directories: Vec<PathBuf>) -> Self {
        let path = |name| {
            std::env::var_os(name)
                .map(PathBuf::from)
                .filter(|path| path.is_absolute())
        };
        let home = path("XDG_CACHE_HOME").or_else(|| Some(path("HOME")?.join(".cache")));
        // Under `sudo -E` the home is the user's, who could make root write wherever a link there points.
        let is_roots = |home: &Path| {
            home.ancestors()
                .filter_map(|it| it.symlink_metadata().ok())
                .all(|it| it.uid() == 0)
        };
        let is_borrowed =
            rustix::process::geteuid().is_root() && !home.as_deref().is_some_and(is_roots);
        let system = is_borrowed.then(|| PathBuf::from(SYSTEM_CACHE));
        let ours = home.as_ref().map(|home| home.join("orbit/symbols"));
        let shared =
            path("DEBUGINFOD_CACHE_PATH").or_else(|| Some(home?.join("debuginfod_client")));
        let caches = [system, ours, shared].into_iter().flatten().collect();
        let urls = std::env::var("DEBUGINFOD_URLS").unwrap_or_default();
        Self {
            directories,
            caches,
            debuginfod: Debuginfod::new(&urls, Some(Path::new(DISTRIBUTION_SERVERS))),
            ..Self::default()
        }
    }

    /// Also asks the servers that are in `DEBUGINFOD_URLS` only because the distribution put them
    /// there. This is for when the user has asked for missing symbols to be found.
    pub fn with_default_servers(mut self) -> Self {
        self.debuginfod.asks_default_servers = true;
        self
    }

    /// Asks these debuginfod servers, separated by white space, instead.
    pub fn with_servers(self, urls: &str) -> Self {
        Self {
            debuginfod: Debuginfod::new(urls, None),
            ..self
        }
    }
}
