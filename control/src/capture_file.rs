//! The file that a recording grows.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender};
use orbit_capture::FILE_HEADER;
use orbit_files::kinds::CAPTURE;
use orbit_user::output::{NewFile, OutputKind, PublishedFile};
use orbit_user::{Error, Result, as_caller};

/// A hung GPU can take the machine down with it, so the page cache is not trusted for long.
const SYNC_PERIOD: Duration = Duration::from_secs(2);

/// Where a recording is saved.
#[derive(Clone, Debug)]
pub enum CapturePath {
    /// The user chose it. An earlier capture there is kept beside the new one, and any other file
    /// refuses the recording.
    Given(PathBuf),
    /// Orbit chose it. If a file has that name when the recording begins, a number is added.
    Suggested(PathBuf),
}

/// A capture file that is known to be writable, and does not have its name yet.
pub(crate) struct ReservedCaptureFile {
    new: NewFile,
    path: PathBuf,
    /// What an earlier file must be for this one to take its name. `None` if it takes nobody's.
    kind: Option<&'static dyn OutputKind>,
}

impl ReservedCaptureFile {
    pub(crate) fn new(path: &CapturePath) -> Result<Self> {
        let (path, kind) = match path {
            CapturePath::Given(path) => (path.clone(), Some(&CAPTURE as &dyn OutputKind)),
            CapturePath::Suggested(path) => (path.clone(), None),
        };
        let create = || {
            let mut new = match kind {
                Some(kind) => NewFile::create(&path, kind)?,
                None => NewFile::beside(&path)?,
            };
            // The lock keeps a viewer from amending the file, and another recording from taking its
            // name. Not every file system has locks.
            let _ = new.file.try_lock();
            new.file.write_all(&FILE_HEADER)?;
            Ok(new)
        };
        let new = as_caller(create).map_err(|error| Error::writing(&path, &error))?;
        Ok(Self { new, path, kind })
    }

    /// Gives it its name. The game is running by now, so a name that was taken meanwhile is no error.
    pub(crate) fn publish(self) -> Result<CaptureFile> {
        let Self { new, path, kind } = self;
        let PublishedFile {
            file,
            other_name,
            earlier,
        } = as_caller(|| new.publish_anyhow(kind))
            .map_err(|error| Error::writing(&path, &error))?;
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
            path: other_name.unwrap_or(path),
            earlier,
            length: FILE_HEADER.len() as u64,
            _syncing: syncing,
        })
    }
}

pub(crate) struct CaptureFile {
    file: File,
    pub(crate) path: PathBuf,
    /// Where the capture that had this path is now.
    pub(crate) earlier: Option<PathBuf>,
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
