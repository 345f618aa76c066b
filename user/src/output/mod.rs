//! The one way in which Orbit writes a file, so that no command destroys one.
//!
//! A file is written under a temporary name and renamed, so a failure leaves the path as it was. What
//! happens to a file that is there already depends on its contents: see [`OutputKind`].

mod names;
mod new_file;
#[cfg(test)]
mod tests;

use std::fs::{self, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub use self::names::{claim_free_name, rename_without_replacing};
pub use self::new_file::{
    EarlierFile, FileExcerpt, NewFile, OutputKind, OwnFile, PublishedFile, open_regular,
};
use crate::account::as_caller;
use crate::error::{Error, Result};

/// Writes a whole file for the user, or leaves the path as it was. If an earlier file was kept beside
/// the new one, this returns its new path.
pub fn write_file(
    path: &Path,
    kind: &dyn OutputKind,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
) -> Result<Option<PathBuf>> {
    as_caller(|| {
        let new = NewFile::create(path, kind)?;
        let mut out = BufWriter::new(&new.file);
        fill(&mut out)?;
        out.flush()?;
        drop(out);
        new.sync()?;
        Ok(new.publish(kind)?.earlier)
    })
    .map_err(|error| Error::writing(path, &error))
}

/// Says whether [`write_file`] would refuse the path, before long work that leads up to it.
pub fn check_writable(path: &Path, kind: &dyn OutputKind) -> Result<()> {
    // Opening a named pipe and closing it again would end its reader's input.
    if path.metadata().is_ok_and(|it| it.file_type().is_fifo()) {
        return Ok(());
    }
    as_caller(|| NewFile::create(path, kind).map(drop))
        .map_err(|error| Error::writing(path, &error))
}

/// Makes one of Orbit's installed files hold `bytes`, readable by everyone. A program that has the old
/// file open or mapped keeps it.
pub fn place(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if fs::read(path).is_ok_and(|old| old == bytes)
        && fs::metadata(path)?.permissions().mode() & 0o777 == 0o644
    {
        return Ok(());
    }
    let missing = path
        .ancestors()
        .skip(1)
        .take_while(|folder| !folder.exists());
    for folder in Vec::from_iter(missing).into_iter().rev() {
        fs::create_dir_all(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    }
    let mut new = NewFile::beside(path)?;
    new.file.write_all(bytes)?;
    new.file.set_permissions(Permissions::from_mode(0o644))?;
    new.sync()?;
    new.publish(&OwnFile).map(drop)
}

/// Makes the folder that `path` is to be in.
pub fn make_folder_for(path: &Path) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    as_caller(|| fs::create_dir_all(folder)).map_err(|error| Error::writing(folder, &error))
}
