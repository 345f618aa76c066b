//! Gives files names that no other file has, even if another process wants the same name just then.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

/// Renames a file, or fails with [`ErrorKind::AlreadyExists`].
pub fn rename_without_replacing(from: &Path, to: &Path) -> io::Result<()> {
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // NFS and some FUSE file systems lack the flag. There an empty file claims the name first.
        Err(Errno::INVAL | Errno::NOSYS) => {
            fs::File::create_new(to)?;
            fs::rename(from, to).inspect_err(|_| _ = fs::remove_file(to))
        }
        renamed => Ok(renamed?),
    }
}

/// Calls `claim` with `name.ext`, then `name_2.ext` and so on, for as long as it fails with
/// [`ErrorKind::AlreadyExists`]. Returns the path that it took.
pub fn claim_free_name(
    path: &Path,
    claim: impl FnMut(&Path) -> io::Result<()>,
) -> io::Result<PathBuf> {
    let numbered = |number| {
        let mut name = path.file_stem().unwrap_or_default().to_owned();
        name.push(format!("_{number}"));
        let extension = path.extension().unwrap_or_default();
        path.with_file_name(name).with_added_extension(extension)
    };
    first_free(path, numbered, claim)
}

fn first_free(
    first: &Path,
    numbered: impl Fn(u64) -> PathBuf,
    mut claim: impl FnMut(&Path) -> io::Result<()>,
) -> io::Result<PathBuf> {
    let (mut path, mut number) = (first.to_owned(), 1);
    loop {
        match claim(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            claimed => return claimed.map(|()| path),
        }
        path = numbered(number);
    }
}

/// Renames a file to `NAME.old`, as perf does, and returns that path.
///
/// Unlike perf, this keeps the previous `NAME.old` too, as `NAME.old.1`, `NAME.old.2` and so on, so that
/// a game which crashes at its start twice in a row does not cost the last good capture. If `NAME.old`
/// is somebody else's file, which `is_ours` tells, it stays where it is.
pub(super) fn set_aside(path: &Path, is_ours: impl Fn(&Path) -> bool) -> io::Result<PathBuf> {
    /// It leaves room for the suffix in the 255 bytes that a name can have.
    const LONGEST_NAME: usize = 240;
    let name = path.file_name().unwrap_or_default().as_bytes();
    let name = OsStr::from_bytes(&name[..name.len().min(LONGEST_NAME)]);
    let old = path.with_file_name(name).with_added_extension("old");
    let numbered = |number: u64| old.with_added_extension((number - 1).to_string());
    if is_ours(&old) {
        first_free(&old, numbered, |free| match free == old {
            true => Err(ErrorKind::AlreadyExists.into()),
            false => rename_without_replacing(&old, free),
        })?;
    }
    first_free(&old, numbered, |free| rename_without_replacing(path, free))
}
