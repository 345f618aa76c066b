//! Writes a file so that a failure leaves the old one untouched.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::{Error, Result, as_caller};

/// A file that takes its name, and replaces whatever had it, only when it is published.
pub struct NewFile {
    pub file: File,
    /// Its temporary name and its final one. `None` for a device or a pipe.
    names: Option<(TempPath, PathBuf)>,
}

impl NewFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        // Opening shows whether an existing file may be written, and changes nothing in it.
        let (path, permissions) = match OpenOptions::new().write(true).open(path) {
            Ok(file) if !file.metadata()?.is_file() => return Ok(Self { file, names: None }),
            Ok(file) => (
                fs::canonicalize(path)?,
                Some(file.metadata()?.permissions()),
            ),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                (std::path::absolute(path)?, None)
            }
            Err(error) => return Err(error),
        };
        if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let new = Self::beside(path)?;
        if let Some(permissions) = permissions {
            new.file.set_permissions(permissions)?;
        }
        Ok(new)
    }

    fn beside(path: PathBuf) -> io::Result<Self> {
        let open = |name: &Path| OpenOptions::new().write(true).create_new(true).open(name);
        let folder = path.parent().unwrap_or(Path::new("/"));
        let temporary = tempfile::Builder::new()
            .prefix(".orbit-")
            .make_in(folder, open)?;
        let (file, name) = temporary.into_parts();
        let names = Some((name, path));
        Ok(Self { file, names })
    }

    pub fn publish(self) -> io::Result<File> {
        if let Some((temporary, path)) = self.names {
            temporary.persist(path)?;
        }
        Ok(self.file)
    }
}

/// Writes a whole file for the user, or leaves the path as it was.
pub fn write_file(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
) -> Result<()> {
    as_caller(|| {
        let new = NewFile::create(path)?;
        let mut out = BufWriter::new(&new.file);
        fill(&mut out)?;
        out.flush()?;
        drop(out);
        if new.names.is_some() {
            new.file.sync_data()?;
        }
        new.publish().map(drop)
    })
    .map_err(|error| Error::writing(path, &error))
}

/// Makes `path` hold `bytes`, readable by everyone. A program that has the old file open or mapped
/// keeps it.
pub fn place(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let public = Permissions::from_mode(0o644);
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
    let mut new = NewFile::beside(path.to_owned())?;
    new.file.write_all(bytes)?;
    new.file.set_permissions(public)?;
    new.file.sync_data()?;
    new.publish().map(drop)
}

/// Makes the folder that `path` is to be in.
pub fn make_folder_for(path: &Path) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    as_caller(|| fs::create_dir_all(folder)).map_err(|error| Error::writing(folder, &error))
}

/// Opens a file for reading without waiting. Anything but a regular one is invalid input.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    let file = options
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)?;
    let is_regular = file.metadata()?.is_file();
    is_regular
        .then_some(file)
        .ok_or(io::ErrorKind::InvalidInput.into())
}
