//! A file that is being written, and what becomes of the one whose name it is to take.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::fs::{FileExt, FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::names::{claim_free_name, rename_without_replacing, set_aside};

/// A kind of file that Orbit writes, such as a capture or a CSV table.
pub trait OutputKind: Sync {
    /// As in "it is not a capture".
    fn description(&self) -> String;

    /// What to do with a file that is at the output's path already. An empty one, such as `mktemp`
    /// leaves, is replaced without asking.
    fn judge(&self, earlier: &FileExcerpt) -> EarlierFile;
}

/// What becomes of a file at an output's path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EarlierFile {
    /// It is an earlier output that can be made again.
    Replace,
    /// It is of the same kind, but cannot be made again, so it is kept beside the new one.
    Keep,
    /// It is something else, so nothing is written.
    Refuse,
}

/// The first and the last 64 KiB of a file. In a small file they overlap.
pub struct FileExcerpt {
    pub start: Vec<u8>,
    pub end: Vec<u8>,
}

impl FileExcerpt {
    fn read(file: &File) -> io::Result<Self> {
        let length = file.metadata()?.len();
        let size = length.min(64 << 10);
        let (mut start, mut end) = (vec![0; size as usize], vec![0; size as usize]);
        file.read_exact_at(&mut start, 0)?;
        file.read_exact_at(&mut end, length - size)?;
        Ok(Self { start, end })
    }
}

/// A file whose path Orbit chose within its own folders, such as the list of recent captures.
pub struct OwnFile;

impl OutputKind for OwnFile {
    fn description(&self) -> String {
        "one of Orbit's files".into()
    }

    fn judge(&self, _: &FileExcerpt) -> EarlierFile {
        EarlierFile::Replace
    }
}

/// A file that takes its name only when it is published. Until then, dropping it leaves no trace.
pub struct NewFile {
    pub file: File,
    /// `None` for a device, a pipe or an inherited descriptor, which is written directly.
    temporary: Option<TempPath>,
    path: PathBuf,
}

/// A [`NewFile`] that has its name.
pub struct PublishedFile {
    pub file: File,
    /// Set if it did not get the name that was asked for.
    pub other_name: Option<PathBuf>,
    /// Where the file that had the name is now, if it was kept.
    pub earlier: Option<PathBuf>,
}

impl NewFile {
    /// Fails now if the path cannot be written, or holds a file that `kind` refuses. A symbolic link
    /// stays, and the file that it leads to is written.
    pub fn create(path: &Path, kind: &dyn OutputKind) -> io::Result<Self> {
        let direct = |file| Self {
            file,
            temporary: None,
            path: path.to_owned(),
        };
        // The kernel follows the links first, since it may forbid that (`fs.protected_symlinks`).
        let existing = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            found => Some(found?),
        };
        let target = match follow_links(path)? {
            LinkTarget::Descriptor(file) => return Ok(direct(file)),
            LinkTarget::Path(target) => target,
        };
        let Some(existing) = existing else {
            return Self::beside(&target);
        };
        if existing.file_type().is_block_device() {
            return Err(refusal("it is a disk".into()));
        } else if !existing.is_file() {
            return File::options().write(true).open(path).map(direct);
        }
        judge(&target, kind)?;
        // A rename would also replace a file that its owner has made read-only.
        File::options().write(true).open(&target)?;
        let new = Self::beside(&target)?;
        new.file.set_permissions(existing.permissions())?;
        Ok(new)
    }

    /// Creates it in the folder of `path`, whatever is at `path` itself.
    pub fn beside(path: &Path) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(ErrorKind::IsADirectory.into());
        }
        let temporary = tempfile::Builder::new()
            .prefix(".orbit-")
            .make_in(path.parent().unwrap_or(&path), |it| File::create_new(it))?;
        let (file, temporary) = temporary.into_parts();
        Ok(Self {
            file,
            temporary: Some(temporary),
            path,
        })
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        match self.temporary {
            Some(_) => self.file.sync_data(),
            None => Ok(()),
        }
    }

    pub(super) fn publish(mut self, kind: &dyn OutputKind) -> io::Result<PublishedFile> {
        let earlier = self.take_name(kind)?;
        Ok(self.published(None, earlier))
    }

    /// Publishes a file that must not be lost. With a `kind`, it takes its name if it still may. Without
    /// one, or if another file has come in the way meanwhile, it takes the first free name like that.
    pub fn publish_anyhow(mut self, kind: Option<&dyn OutputKind>) -> io::Result<PublishedFile> {
        if let Some(Ok(earlier)) = kind.map(|kind| self.take_name(kind)) {
            return Ok(self.published(None, earlier));
        }
        let rename = |from| claim_free_name(&self.path, |to| rename_without_replacing(from, to));
        let name = self.temporary.as_deref().map(rename).transpose()?;
        let other_name = name.filter(|name| *name != self.path);
        Ok(self.published(other_name, None))
    }

    /// Returns where the earlier file was kept.
    fn take_name(&mut self, kind: &dyn OutputKind) -> io::Result<Option<PathBuf>> {
        let Some(temporary) = &self.temporary else {
            return Ok(None);
        };
        match rename_without_replacing(temporary, &self.path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            renamed => return renamed.map(|()| None),
        }
        // It is judged again, since a long time may have passed since `create`.
        if judge(&self.path, kind)? == EarlierFile::Replace {
            return fs::rename(temporary, &self.path).map(|()| None);
        }
        let is_ours = |old: &Path| judge(old, kind).is_ok_and(|it| it == EarlierFile::Keep);
        let earlier = set_aside(&self.path, is_ours)?;
        rename_without_replacing(temporary, &self.path).map(|()| Some(earlier))
    }

    fn published(self, other_name: Option<PathBuf>, earlier: Option<PathBuf>) -> PublishedFile {
        if let Some(mut renamed) = self.temporary {
            renamed.disable_cleanup(true);
        }
        PublishedFile {
            file: self.file,
            other_name,
            earlier,
        }
    }
}

/// [`Error::writing`](crate::Error::writing) adds the remedy for this kind of error.
fn refusal(reason: String) -> io::Error {
    io::Error::new(ErrorKind::AlreadyExists, reason)
}

/// What `kind` says of the file at `path`, with a refusal as an error.
fn judge(path: &Path, kind: &dyn OutputKind) -> io::Result<EarlierFile> {
    let file = open_regular(path)?;
    let excerpt = FileExcerpt::read(&file)?;
    if excerpt.start.is_empty() {
        return Ok(EarlierFile::Replace);
    }
    let verdict = kind.judge(&excerpt);
    if verdict == EarlierFile::Refuse {
        let kind = kind.description();
        return Err(refusal(format!("it exists, and is not {kind}")));
    }
    // A recording holds a lock on its file.
    if verdict == EarlierFile::Keep {
        if let Err(TryLockError::WouldBlock) = file.try_lock_shared() {
            return Err(refusal("another program is writing it".into()));
        }
        // A child that was forked meanwhile would keep the lock until it runs its program.
        let _ = file.unlock();
    }
    Ok(verdict)
}

enum LinkTarget {
    /// The file there may not exist yet.
    Path(PathBuf),
    /// One that this process inherited, named as `/dev/stdout` or `/dev/fd/N`.
    Descriptor(File),
}

/// A descriptor is duplicated instead of being opened again, so that `-o /dev/stdout >> log` appends to
/// the log instead of replacing it.
fn follow_links(path: &Path) -> io::Result<LinkTarget> {
    /// The kernel's limit.
    const MOST_LINKS: usize = 40;
    let descriptors = fs::canonicalize(orbit_process::machine::own_path("fd")).ok();
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let (Ok(target), Some(folder)) = (fs::read_link(&path), path.parent()) else {
            return Ok(LinkTarget::Path(path));
        };
        let folder = fs::canonicalize(folder)?;
        let number = path
            .file_name()
            .and_then(|it| it.to_str()?.parse::<RawFd>().ok());
        if let Some(number) = number.filter(|_| Some(&folder) == descriptors.as_ref()) {
            // SAFETY: its link was just read, so it is open, and it is borrowed only to be duplicated.
            let inherited = unsafe { BorrowedFd::borrow_raw(number) };
            return Ok(LinkTarget::Descriptor(
                inherited.try_clone_to_owned()?.into(),
            ));
        }
        path = folder.join(target);
    }
    Err(rustix::io::Errno::LOOP.into())
}

/// Opens a file for reading without waiting. Anything but a regular one is invalid input.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    let file = options
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)?;
    let is_regular = file.metadata()?.is_file();
    is_regular
        .then_some(file)
        .ok_or(ErrorKind::InvalidInput.into())
}
