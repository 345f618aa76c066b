//! Finds a module's files: the order in which places are tried, and the proof that a file is of the right build.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::pe::pdb::{Pdb, Procedure};
use crate::wanted::{WantedBuild, other_build};
use crate::{Access, Artifact, Attempt, BuildId, Image, Recorded, Search, SymbolError, elf};

const SYSTEM_DEBUG: &str = "/usr/lib/debug";

#[derive(Clone, PartialEq)]
pub(crate) enum CandidatePath {
    /// A path that the game controls. It is opened inside the game's root, with the game's rights.
    Game(PathBuf),
    /// A path that the user chose, which is opened with our own rights.
    User(PathBuf),
}

impl CandidatePath {
    pub(crate) fn path(&self) -> &Path {
        let (Self::Game(path) | Self::User(path)) = self;
        path
    }

    pub(crate) fn access(&self, game: &Access) -> Access {
        match self {
            Self::Game(_) => game.clone(),
            Self::User(_) => Access::own(),
        }
    }

    pub(crate) fn open(&self, game: &Access) -> Result<Arc<Image>, SymbolError> {
        Image::open(self.path(), &self.access(game))
    }
}

pub(crate) struct DebugInfo {
    pub(crate) pdb: Option<FoundPdb>,
    /// A file with DWARF or, failing that, with a symbol table.
    pub(crate) file: Option<Arc<Image>>,
}

/// The name of a file that was not found, and the places tried.
pub(crate) type MissingFile = (PathBuf, Vec<Attempt>);

pub(crate) struct FoundPdb {
    pub(crate) place: CandidatePath,
    pub(crate) reader: Pdb,
    pub(crate) procedures: Vec<Procedure>,
}

impl Search {
    /// Finds the code of a module that was recorded here or elsewhere. The error lists the places tried.
    pub fn find_binary(&self, module: &Recorded) -> Result<Arc<Image>, Vec<Attempt>> {
        let own = Access::own();
        let mut locator = FileLocator::new(self, &own, WantedBuild::recorded(module, None));
        locator.binary().ok_or(locator.tried)
    }
}

/// Tries the places for one module's files in turn, and keeps a record of what was at each.
pub(crate) struct FileLocator<'a> {
    search: &'a Search,
    access: &'a Access,
    wanted: WantedBuild<'a>,
    link: Option<(OsString, u32)>,
    pub(crate) tried: Vec<Attempt>,
}

impl<'a> FileLocator<'a> {
    pub(crate) fn new(search: &'a Search, access: &'a Access, wanted: WantedBuild<'a>) -> Self {
        // Only a file name: the link is joined to the user's folders too.
        let link = wanted
            .image
            .and_then(|image| elf::debug_link(image))
            .and_then(|(name, checksum)| {
                Some((
                    Path::new(OsStr::from_bytes(&name)).file_name()?.to_owned(),
                    checksum,
                ))
            });
        Self {
            search,
            access,
            wanted,
            link,
            tried: Vec::new(),
        }
    }

    pub(crate) fn note(
        &mut self,
        place: impl fmt::Display,
        outcome: impl fmt::Display,
        refused: bool,
    ) {
        self.tried.push(Attempt {
            place: place.to_string(),
            outcome: outcome.to_string(),
            refused,
        });
    }

    /// The module's debug information, which is its PDB file, else its own DWARF, else a separate debug
    /// file. A module with a PDB file may have DWARF too, but only for what it took from MinGW's
    /// libraries; then both are returned.
    pub(crate) fn debug_info(&mut self, module: Option<&Arc<Image>>) -> DebugInfo {
        let pdb = self.pdb();
        let own = module.filter(|module| module.has_dwarf()).cloned();
        let file = own.or_else(|| pdb.is_none().then(|| self.debug_file())?);
        DebugInfo { pdb, file }
    }

    /// The first file of this build with debug information or, failing that, the first with a symbol table.
    fn debug_file(&mut self) -> Option<Arc<Image>> {
        let mut names_only = None;
        for place in self.debug_places() {
            let Some(image) = self.open(&place) else {
                continue;
            };
            let (has_lines, has_names) = (image.has_dwarf(), image.has_symbols());
            self.note(place.path().display(), describe(&image), false);
            if has_lines {
                return Some(image);
            }
            if has_names {
                names_only.get_or_insert(image);
            }
        }
        self.download(Artifact::DebugInfo).or(names_only)
    }

    /// The PDB file of a Windows module: where the linker wrote it, beside the module, or in the user's locations, which
    /// may be laid out as a symbol store.
    fn pdb(&mut self) -> Option<FoundPdb> {
        let (path, id) = (self.wanted.path, self.wanted.build_id?);
        let written = match self.wanted.image {
            Some(image) => PathBuf::from(image.windows()?.pdb_path.as_ref()?.replace('\\', "/")),
            None if ["exe", "dll"].iter().any(|kind| {
                path.extension()
                    .is_some_and(|it| it.eq_ignore_ascii_case(kind))
            }) =>
            {
                path.with_extension("pdb")
            }
            None => return None,
        };
        let name = written.file_name()?;
        let stored = Path::new(name).join(store_key(id)?).join(name);
        let mut places = vec![CandidatePath::Game(path.with_file_name(name))];
        places.extend(
            (written.is_absolute() && written != places[0].path())
                .then(|| CandidatePath::Game(written.clone())),
        );
        let user = self.user_places(&[name.to_owned(), stored.into()], "");
        places.extend(
            user.into_iter()
                .filter(|place| place.path().extension() == written.extension()),
        );
        let cached = self.cached(Artifact::DebugInfo).into_iter();
        places.extend(cached.filter(|place| place.path().exists()));
        let found = places.iter().find_map(|place| self.open_pdb(place, id));
        found.or_else(|| {
            let fetched = self.fetch(Artifact::DebugInfo)?;
            self.open_pdb(&fetched, id)
        })
    }

    fn open_pdb(&mut self, place: &CandidatePath, id: &BuildId) -> Option<FoundPdb> {
        let opened = place
            .access(self.access)
            .open(place.path())
            .and_then(|file| Pdb::open(file, id.clone()));
        match &opened {
            Ok(_) => self.note(place.path().display(), "has debug information", false),
            Err(error) => self.note(
                place.path().display(),
                error,
                !matches!(error, SymbolError::NotFound),
            ),
        }
        opened.ok().map(|(reader, procedures)| FoundPdb {
            place: place.clone(),
            reader,
            procedures,
        })
    }

    /// The first file of this build that holds its instructions.
    pub(crate) fn binary(&mut self) -> Option<Arc<Image>> {
        let mut places = vec![CandidatePath::Game(self.wanted.path.to_owned())];
        let names = Vec::from_iter(self.wanted.path.file_name().map(OsStr::to_owned));
        places.extend(self.user_places(&names, ""));
        places.extend(self.cached(Artifact::Executable));
        for place in places {
            match self.open(&place) {
                Some(image) if image.has_code() => return Some(image),
                Some(_) => self.note(
                    place.path().display(),
                    "a debug file, without the code",
                    false,
                ),
                None => {}
            }
        }
        self.download(Artifact::Executable)
    }

    /// The `dwz` file that holds part of the debug information of `file`. `None` if it needs none.
    pub(crate) fn supplement_of(
        file: &Image,
        search: &Search,
        access: &Access,
    ) -> Option<Result<Arc<Image>, MissingFile>> {
        let (link, id) = elf::supplement_link(file)?;
        let link = Path::new(OsStr::from_bytes(&link));
        let wanted = WantedBuild {
            path: file.path(),
            build_id: Some(&id),
            code_checksum: None,
            image: None,
        };
        let mut locator = FileLocator::new(search, access, wanted);
        Some(locator.supplement(link).ok_or((link.into(), locator.tried)))
    }

    /// The `dwz` file at `link`, which is relative to the debug file that needs it. `wanted` is the `dwz` file's own id.
    fn supplement(&mut self, link: &Path) -> Option<Arc<Image>> {
        let beside = self
            .wanted
            .path
            .parent()
            .unwrap_or(Path::new("/"))
            .join(link);
        let mut places = vec![CandidatePath::Game(beside)];
        places.extend(self.system_places());
        places.extend(self.user_places(
            &Vec::from_iter(link.file_name().map(OsStr::to_owned)),
            ".debug",
        ));
        places.extend(self.cached(Artifact::DebugInfo));
        places
            .iter()
            .find_map(|place| self.open(place))
            .or_else(|| self.download(Artifact::DebugInfo))
    }

    fn debug_places(&self) -> Vec<CandidatePath> {
        let path = self.wanted.path;
        let link = self.link.as_ref().map(|(name, _)| name);
        let with_suffix = |name: &OsStr| OsString::from_iter([name, OsStr::new(".debug")]);
        let debug_names = [path.file_stem(), path.file_name()]
            .into_iter()
            .flatten()
            .map(with_suffix);
        let mut names: Vec<OsString> = link.cloned().into_iter().chain(debug_names).collect();

        let mut places = Vec::new();
        if let Some(folder) = path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
        {
            places.extend(
                names
                    .iter()
                    .map(|name| CandidatePath::Game(folder.join(name))),
            );
            if let Some(link) = link {
                let mirrored =
                    Path::new(SYSTEM_DEBUG).join(folder.strip_prefix("/").unwrap_or(folder));
                places.extend(
                    [folder.join(".debug"), mirrored]
                        .map(|folder| CandidatePath::Game(folder.join(link))),
                );
            }
        }
        places.extend(self.system_places());
        names.extend(path.file_name().map(OsStr::to_owned));
        places.extend(self.user_places(&names, ".debug"));
        places.extend(self.cached(Artifact::DebugInfo));

        let mut distinct = Vec::new();
        for place in places {
            if place != CandidatePath::Game(path.to_owned()) && !distinct.contains(&place) {
                distinct.push(place);
            }
        }
        distinct
    }

    /// The system's build-id folder, in the game's root and in ours, which differ if it runs in a container.
    fn system_places(&self) -> Vec<CandidatePath> {
        let Some(path) = self.by_build_id(Path::new(SYSTEM_DEBUG), ".debug") else {
            return Vec::new();
        };
        let ours =
            (!self.access.is_own() && path.exists()).then(|| CandidatePath::User(path.clone()));
        [CandidatePath::Game(path)]
            .into_iter()
            .chain(ours)
            .collect()
    }

    fn user_places(&self, names: &[OsString], suffix: &str) -> Vec<CandidatePath> {
        let within = |location: &PathBuf| {
            if location.is_file() {
                return vec![location.clone()];
            }
            names
                .iter()
                .map(|name| location.join(name))
                .chain(self.by_build_id(location, suffix))
                .collect()
        };
        self.search
            .directories
            .iter()
            .flat_map(within)
            .map(CandidatePath::User)
            .collect()
    }

    fn by_build_id(&self, folder: &Path, suffix: &str) -> Option<PathBuf> {
        let id = self.wanted.build_id?.to_string();
        let (head, tail) = id.split_at_checked(2)?;
        Some(folder.join(format!(".build-id/{head}/{tail}{suffix}")))
    }

    fn cached(&self, artifact: Artifact) -> Vec<CandidatePath> {
        let mut caches = self.search.caches.clone();
        let fetched = self.search.origin.as_ref().map(|origin| origin.cache());
        caches.extend(fetched.filter(|cache| !self.search.caches.contains(cache)));
        let paths = caches
            .iter()
            .filter_map(|cache| self.wanted.cached_in(cache, artifact));
        paths.map(CandidatePath::User).collect()
    }

    /// Copies a file from the machine that runs the game into the cache, unless a sound one is there.
    fn fetch(&mut self, artifact: Artifact) -> Option<CandidatePath> {
        let origin = self.search.origin.as_ref()?;
        let path = self.wanted.cached_in(&origin.cache(), artifact)?;
        let module = Recorded {
            path: self.wanted.path.to_owned(),
            build_id: self.wanted.build_id.cloned(),
            code_checksum: self.wanted.code_checksum,
        };
        let is_sound = || {
            CandidatePath::User(path.clone())
                .open(self.access)
                .is_ok_and(|it| self.mismatch(&it).is_none())
        };
        if is_sound() {
            return None;
        }
        let fetched = origin.fetch(&module, artifact, &path);
        fetched
            .map_err(|why| self.note(origin.name(), why, false))
            .ok()?;
        Some(CandidatePath::User(path))
    }

    fn download(&mut self, artifact: Artifact) -> Option<Arc<Image>> {
        if let Some(image) = self.fetch(artifact).and_then(|place| self.open(&place)) {
            return Some(image);
        }
        let cache = self.search.caches.first().map(PathBuf::as_path);
        self.search
            .debuginfod
            .download(self.wanted.build_id?, artifact, cache, &mut self.tried)
    }

    /// The file at `place` if it belongs to this build. Otherwise the reason is noted.
    fn open(&mut self, place: &CandidatePath) -> Option<Arc<Image>> {
        // A location that is one file is tried for every module, and is no cause for alarm when it is another's.
        let stem = |path: &Path| {
            crate::object_file::file_name(path)
                .split('.')
                .next()
                .map(str::to_owned)
        };
        let is_anothers = self
            .search
            .directories
            .iter()
            .any(|location| location == place.path())
            && stem(place.path()) != stem(self.wanted.path);
        let (outcome, refused) = match place.open(self.access) {
            Ok(image) => match self.mismatch(&image) {
                None => return Some(image),
                Some(reason) => (reason, !is_anothers),
            },
            Err(error) => (error.to_string(), !matches!(error, SymbolError::NotFound)),
        };
        self.note(place.path().display(), outcome, refused);
        None
    }

    fn mismatch(&self, candidate: &Image) -> Option<String> {
        if let Some(wanted) = self.wanted.build_id {
            return other_build(wanted, candidate);
        }
        let code = self
            .wanted
            .code_checksum
            .or_else(|| self.wanted.image?.code_checksum());
        let is_linked = || {
            self.link
                .as_ref()
                .is_some_and(|(_, sum)| checksum(candidate) == Some(*sum))
        };
        let proven = (code.is_some() && candidate.code_checksum() == code) || is_linked();
        let reason = match (code, &self.link) {
            (_, Some(_)) => "another build: its checksum is not the one in the module's debug link",
            (Some(_), None) => {
                "the module has no build id, and this file does not hold the same code"
            }
            (None, None) => {
                "the module had no build id, so no file can be matched to it; link it with --build-id"
            }
        };
        (!proven).then(|| reason.to_owned())
    }
}

pub(crate) fn describe(image: &Image) -> &'static str {
    match (image.has_dwarf(), image.has_symbols()) {
        (true, _) => "has debug information",
        (false, true) => "has a symbol table, but no debug information",
        (false, false) => "stripped",
    }
}

/// The folder of a build in a Windows symbol store: its GUID, then its age.
fn store_key(id: &BuildId) -> Option<String> {
    let (guid, age) = id.as_bytes().split_at_checked(16)?;
    let guid = [3, 2, 1, 0, 5, 4, 7, 6]
        .into_iter()
        .chain(8..16)
        .map(|index| format!("{:02X}", guid[index]));
    Some(format!(
        "{}{:X}",
        String::from_iter(guid),
        u32::from_le_bytes(age.try_into().ok()?)
    ))
}

fn checksum(image: &Image) -> Option<u32> {
    let mut hasher = crc32fast::Hasher::new();
    let hashed = image.bytes.for_each_piece(|piece| {
        hasher.update(piece);
        Ok(())
    });
    hashed.ok().map(|()| hasher.finalize())
}
