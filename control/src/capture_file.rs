//! The file that a recording grows.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender};
use orbit_capture::FILE_HEADER;
use orbit_user::output::NewFile;
use orbit_user::{Error, Result, as_caller};

/// A hung GPU can take the machine down with it, so the page cache is not trusted for long.
const SYNC_PERIOD: Duration = Duration::from_secs(2);

/// A capture file that is known to be writable, and does not have its name yet.
pub(crate) struct ReservedCaptureFile {
    new: NewFile,
    path: PathBuf,
}

impl ReservedCaptureFile {
    pub(crate) fn new(path: &Path) -> Result<Self> {
        let create = || {
            let mut new = NewFile::create(path)?;
            // It keeps a viewer from amending the file meanwhile. Not every file system has locks.
            let _ = new.file.try_lock();
            new.file.write_all(&FILE_HEADER)?;
            Ok(new)
        };
        let new = as_caller(create).map_err(|error| Error::writing(path, &error))?;
        let path = path.to_owned();
        Ok(Self { new, path })
    }

    pub(crate) fn publish(self) -> Result<CaptureFile> {
        let (new, path) = (self.new, self.path);
        let file = as_caller(|| new.publish()).map_err(|error| Error::writing(&path, &error))?;
        let (syncing, closed) = crossbeam_channel::bounded::<()>(0);
        if let Ok(file) = file.try_clone() {
            // On its own thread, since a sync can take seconds. Without it, the kernel still writes.
            let _ = std::thread::Builder::new()
                .name("orbit sync".into())
                .spawn(move || {
                    while closed.recv_timeout(SYNC_PERIOD) == Err(RecvTimeoutError::Timeout)
                        && file.sync_data().is_ok()
                    {}
                });
        }
        Ok(CaptureFile {
            file,
            path,
            length: FILE_HEADER.len() as u64,
            _syncing: syncing,
        })
    }
}

pub(crate) struct CaptureFile {
    file: File,
    pub(crate) path: PathBuf,
    pub(crate) length: u64,
    _syncing: Sender<()>,
}

impl CaptureFile {
    pub(crate) fn append(&mut self, chunks: &[u8]) -> Result<()> {
        let written = self.file.write_all(chunks);
        written.map_err(|error| Error::writing(&self.path, &error))?;
        self.length += chunks.len() as u64;
        Ok(())
    }
}

impl Drop for CaptureFile {
    fn drop(&mut self) {
        // Pipes and devices have neither.
        let _ = self.file.sync_data();
        let _ = self.file.unlock();
    }
}
