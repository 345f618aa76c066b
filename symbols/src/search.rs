//! The places in which a module's files may be, and what is known of the module.

use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::debuginfod::{DISTRIBUTION_SERVERS, Debuginfod};
use crate::hunt::{Hunt, Wanted};
use crate::peer::{Client, Origin};
use crate::{Access, BuildId, Image};

const SYSTEM_CACHE: &str = "/var/cache/orbit/symbols";

/// The places to look besides the module's own folder and the system's.
#[derive(Clone, Default)]
pub struct Search {
    /// The user's symbol locations: folders, or single files.
    pub directories: Vec<PathBuf>,
    /// Folders laid out as `BUILD-ID/debuginfo`. Downloads go into the first.
    pub caches: Vec<PathBuf>,
    /// Where the game runs, if that is another machine. It is asked for the files that are not here.
    pub origin: Option<Arc<dyn Origin>>,
    /// Who the recording is for, if they are on another machine.
    pub client: Option<Arc<dyn Client>>,
    pub(crate) debuginfod: Debuginfod,
}

/// One place that was tried, and what was there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub place: String,
    pub outcome: String,
    /// Something was there, but it is damaged or belongs to another build.
    pub refused: bool,
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.outcome)
    }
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

    /// Finds the code of a module that was recorded here or elsewhere. The error lists the places tried.
    pub fn find_binary(&self, module: &Recorded) -> Result<Arc<Image>, Vec<Attempt>> {
        let own = Access::own();
        let mut hunt = Hunt::new(self, &own, module.wanted(None));
        hunt.binary().ok_or(hunt.tried)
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

impl Recorded {
    pub(crate) fn wanted<'a>(&'a self, image: Option<&'a Image>) -> Wanted<'a> {
        Wanted {
            path: &self.path,
            build_id: self.build_id.as_ref(),
            code_checksum: self.code_checksum,
            image,
        }
    }
}
