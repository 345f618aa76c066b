//! Puts the in-game libraries on disk, and the layer's manifest where the Vulkan loader looks.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use orbit_user::output::place;
use orbit_user::{Dirs, Error, Result, User, as_caller, cause};
use rustix::fs::StatVfsMountFlags;

use crate::opengl;

const MANIFEST: &str = include_str!("../../manifests/VkLayer_Orbit_implicit.json");
pub const MANIFEST_PATH: &str = "vulkan/implicit_layer.d/VkLayer_Orbit_implicit.json";
pub const MANIFEST_PATH_32: &str = "vulkan/implicit_layer.d/VkLayer_Orbit_implicit_32.json";
pub const LAYER: &str = "libOrbitVulkanLayer.so";
const INSTRUMENT: &str = "libOrbitInstrument.so";
const FOLDER_32: &str = "i686";

/// Installs or removes one file, given the bytes that this build has for it. It returns whether to
/// list the file to the user.
type FileChange = fn(&Path, Option<&[u8]>) -> io::Result<bool>;

/// Where one copy of the layer goes.
#[derive(Clone, Debug)]
pub struct Installation {
    /// A folder that the loader searches.
    data: PathBuf,
    libraries: PathBuf,
    /// A staging folder that stands for `/`, for packaging.
    root: Option<PathBuf>,
    for_everyone: bool,
}

impl Installation {
    pub fn user(dirs: &Dirs) -> Self {
        Self::in_folder(&dirs.data, dirs.data.join("orbit"))
    }

    /// For everyone, under a prefix such as `/usr/local`.
    pub fn system(prefix: &Path) -> Self {
        Self {
            for_everyone: true,
            ..Self::in_folder(&prefix.join("share"), prefix.join("lib/orbit"))
        }
    }

    fn in_folder(data: &Path, libraries: PathBuf) -> Self {
        Self {
            data: data.to_owned(),
            libraries,
            root: None,
            for_everyone: false,
        }
    }

    /// As [`UnpackedLibraries::opengl`].
    pub fn opengl(&self) -> PathBuf {
        opengl::preload_entry(&self.libraries)
    }

    pub fn staged_in(self, root: Option<PathBuf>) -> Self {
        Self { root, ..self }
    }

    fn staged(&self, path: PathBuf) -> PathBuf {
        match &self.root {
            Some(root) => root.join(path.strip_prefix("/").unwrap_or(&path)),
            None => path,
        }
    }

    /// Each file with its bytes, if this build has it. The libraries come first, so that a manifest
    /// never names one that is not there yet.
    fn files(&self) -> io::Result<Vec<(PathBuf, Option<Vec<u8>>)>> {
        let naming = |template: &str, library: &Path| {
            let quoted = serde_json::to_string(library)
                .map_err(|_| io::Error::other("a manifest cannot name a path that is not UTF-8"))?;
            io::Result::Ok(template.replace(&format!("\"{LAYER}\""), &quoted))
        };
        let layer = self.libraries.join(LAYER);
        let layer_32 = self.libraries.join(FOLDER_32).join(LAYER);
        // Loaders older than `library_arch` try both libraries and pass over the one of the wrong
        // class, but only if the names differ: of two layers with one name, they keep one.
        let template_32 = MANIFEST
            .replace("VK_LAYER_ORBIT_profiler", "VK_LAYER_ORBIT_profiler_32")
            .replace(r#""library_arch": "64""#, r#""library_arch": "32""#);
        let (manifest, manifest_32) = (naming(MANIFEST, &layer)?, naming(&template_32, &layer_32)?);
        let files = [
            (
                self.libraries.join(INSTRUMENT),
                Some(orbit_embedded::INSTRUMENT),
            ),
            (layer, Some(orbit_embedded::LAYER)),
            (layer_32, orbit_embedded::LAYER_32),
            (self.data.join(MANIFEST_PATH), Some(manifest.as_bytes())),
            (
                self.data.join(MANIFEST_PATH_32),
                orbit_embedded::LAYER_32.and(Some(manifest_32.as_bytes())),
            ),
        ];
        let files = files.map(|(path, bytes)| (path, bytes.map(Vec::from)));
        let opengl = opengl::files(&self.libraries).map(|(path, bytes)| (path, Some(bytes)));
        let all = opengl.chain(files);
        Ok(all
            .map(|(path, bytes)| (self.staged(path), bytes))
            .collect())
    }

    /// Does `change` to each file, and returns those for which it said `true`.
    fn change(&self, change: FileChange, backwards: bool) -> Result<Vec<PathBuf>> {
        let mut files = self
            .files()
            .map_err(|error| Error::writing(&self.data, &error))?;
        if backwards {
            files.reverse();
        }
        let mut changed = Vec::new();
        for (path, bytes) in files {
            let result = match self.for_everyone {
                true => change(&path, bytes.as_deref()),
                false => as_caller(|| change(&path, bytes.as_deref())),
            };
            match result {
                Ok(done) => changed.extend(done.then_some(path)),
                Err(error) if self.for_everyone && self.root.is_none() => {
                    return Err(Error::new(format!(
                        "cannot change {}: {}; run this with sudo, or leave out --system to do it for this user alone",
                        path.display(),
                        cause(&error)
                    )));
                }
                Err(error) => return Err(Error::writing(&path, &error)),
            }
        }
        Ok(changed)
    }

    /// Returns the files that it installed. Games that are running keep the library that they
    /// loaded.
    pub fn install(&self) -> Result<Vec<PathBuf>> {
        self.change(put, false)
    }

    /// Returns the files that were there.
    pub fn uninstall(&self) -> Result<Vec<PathBuf>> {
        self.change(|path, _| remove(path), true)
    }
}

/// Writes a file or, if this build has no bytes for it, removes it: a 32-bit layer that another
/// build left behind would not match this one's recorder.
fn put(path: &Path, bytes: Option<&[u8]>) -> io::Result<bool> {
    match bytes {
        Some(bytes) => place(path, bytes).map(|()| true),
        None => remove(path).map(|_| false),
    }
}

fn remove(path: &Path) -> io::Result<bool> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        result => result?,
    }
    let ours = |folder: &&Path| {
        ["implicit_layer.d", "vulkan", "orbit", FOLDER_32]
            .iter()
            .chain(&opengl::PLATFORMS_64)
            .any(|name| folder.ends_with(name))
    };
    for folder in path.ancestors().skip(1).take(2).take_while(ours) {
        // It fails, as it should, if anything else is in there.
        let _ = fs::remove_dir(folder);
    }
    Ok(true)
}

/// This binary's own in-game libraries, unpacked for the programs that it launches. They outlive
/// the recording, since a game may load the layer at any time.
pub struct UnpackedLibraries {
    /// The folder to put in the program's `XDG_CONFIG_DIRS`, where the loader finds the manifest.
    pub folder: PathBuf,
}

impl UnpackedLibraries {
    /// In the cache folder, which Steam's container shares, or else in a temporary one.
    pub fn new(dirs: &Dirs) -> Result<Self> {
        let uid = User::acting_uid();
        let temporary = format!("orbit-{uid}");
        let bases = [
            dirs.cache.join("orbit/in-game"),
            std::env::temp_dir().join(&temporary),
            Path::new("/var/tmp").join(&temporary),
        ];
        let mut failures = Vec::new();
        for base in &bases {
            match as_caller(|| Self::unpack_in(base, uid)) {
                Ok(unpacked) => return Ok(unpacked),
                Err(error) => failures.push(format!("{}: {}", base.display(), cause(&error))),
            }
        }
        Err(Error::new(format!(
            "cannot unpack the Vulkan layer ({}); set XDG_CACHE_HOME to a folder of your own",
            failures.join("; ")
        )))
    }

    fn unpack_in(base: &Path, uid: u32) -> io::Result<Self> {
        // Search paths and `LD_PRELOAD` are split at these.
        if base.to_string_lossy().contains([':', ' ']) {
            return Err(io::Error::other("its path has a colon or a space"));
        }
        DirBuilder::new().recursive(true).mode(0o755).create(base)?;
        let metadata = fs::symlink_metadata(base)?;
        let foreign =
            |folder: &Path| fs::metadata(folder).is_ok_and(|it| ![0, uid].contains(&it.uid()));
        if metadata.uid() != uid
            || metadata.mode() & 0o022 != 0
            || uid == 0 && base.ancestors().any(foreign)
        {
            return Err(io::Error::other("another user can change it"));
        }
        if (rustix::fs::statvfs(base)?.f_flag).contains(StatVfsMountFlags::NOEXEC) {
            return Err(io::Error::other("it is mounted with noexec"));
        }
        let parts = [
            orbit_embedded::LAYER,
            orbit_embedded::LAYER_32.unwrap_or_default(),
            orbit_embedded::INSTRUMENT,
            orbit_embedded::OPENGL,
            orbit_embedded::OPENGL_32.unwrap_or_default(),
            MANIFEST.as_bytes(),
        ];
        let folder = base.join(String::from_iter(
            parts.map(|part| format!("{:08x}", crc32fast::hash(part))),
        ));
        for (path, bytes) in Installation::in_folder(&folder, folder.clone()).files()? {
            put(&path, bytes.as_deref())?;
        }
        File::open(&folder)?.set_modified(SystemTime::now())?;
        remove_unused(base);
        Ok(Self { folder })
    }

    pub fn instrument(&self) -> PathBuf {
        self.folder.join(INSTRUMENT)
    }

    /// The entry for `LD_PRELOAD` that gives each program the OpenGL library of its word size.
    pub fn opengl(&self) -> PathBuf {
        opengl::preload_entry(&self.folder)
    }
}

/// Clears out what other releases unpacked and have not used for a month.
fn remove_unused(base: &Path) {
    const MONTH: Duration = Duration::from_secs(30 * 24 * 3600);
    for entry in fs::read_dir(base).into_iter().flatten().flatten() {
        let age = entry
            .metadata()
            .and_then(|it| it.modified())
            .ok()
            .and_then(|at| at.elapsed().ok());
        if age.is_some_and(|age| age > MONTH) && entry.path().join(LAYER).exists() {
            // If this fails, the folder merely stays.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
