//! An open file: a capture of ours, or another tool's.

use std::borrow::Cow;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use orbit_capture::{Batch, Capture, LoadProgress, Writer};
use orbit_user::output::{OwnFile, write_file};
use orbit_user::{Error, Result};

use crate::kinds::CAPTURE;

#[derive(Clone)]
pub struct Document {
    pub capture: Capture,
    pub path: PathBuf,
    /// The length of the file, if it is a capture of ours that holds exactly what `capture` does.
    /// Only then can a change be appended to it.
    matches_file: Option<u64>,
    unsaved: bool,
}

impl Document {
    /// Opens a file of any format that Orbit reads, recognised by its content.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_in_steps(path, |_| ControlFlow::Continue(()))
    }

    /// Like [`Self::open`]. For a capture of ours, `step` sees its frames early and can cancel.
    pub fn open_in_steps(
        path: &Path,
        mut step: impl FnMut(LoadProgress<'_>) -> ControlFlow<()>,
    ) -> Result<Self> {
        let unreadable = |error| Error::reading(path, &error);
        let refused = |why: &dyn std::fmt::Display| {
            Error::new(format!("cannot open {}: {why}", path.display()))
        };
        let mut file = File::open(path).map_err(unreadable)?;
        let mut bytes = Vec::new();
        (&mut file)
            .take(4096)
            .read_to_end(&mut bytes)
            .map_err(unreadable)?;

        let import = match orbit_capture::is_capture(&bytes) {
            true => None,
            false => Some(
                orbit_formats::importer(&bytes)
                    .ok_or_else(|| refused(&orbit_formats::what_it_is_instead(&bytes)))?,
            ),
        };
        file.read_to_end(&mut bytes).map_err(unreadable)?;

        let mut matches_file = import.is_none().then_some(bytes.len() as u64);
        let capture = match import {
            Some(import) => import(&bytes).map_err(|why| refused(&why))?,
            None => orbit_capture::read_in_steps(&bytes, |progress| {
                let flow = step(progress);
                matches_file = matches_file.filter(|_| flow.is_continue());
                flow
            })
            .map_err(|why| refused(&why))?,
        };
        Ok(Self {
            capture,
            path: path.to_owned(),
            matches_file,
            unsaved: false,
        })
    }

    pub fn recorded(capture: Capture, path: PathBuf, length: Option<u64>) -> Self {
        Self {
            capture,
            path,
            matches_file: length,
            unsaved: length.is_none(),
        }
    }

    /// Whether it has changes that only [`Self::save_as`] can keep.
    pub fn has_unsaved_changes(&self) -> bool {
        self.unsaved
    }

    /// Adds symbols, frame tracks or the like. The capture in memory always gets them; the error
    /// says why the file did not.
    pub fn amend(&mut self, change: impl FnOnce(&mut Writer)) -> Result<()> {
        let mut writer = Writer::resume(&self.capture);
        change(&mut writer);
        let batch = writer.take();
        let mut bytes = Vec::new();
        batch.encode(&mut bytes);
        if bytes.is_empty() {
            return Ok(());
        }
        if self.capture.is_complete() {
            Batch::encode_end(&mut bytes);
        }
        self.capture = self.capture.amended(batch);
        let appended = match self.matches_file.take() {
            Some(length) => append(&self.path, length, &bytes, self.capture.is_complete()),
            None => Err(io::Error::other(
                "it is another tool's file, or was not read whole",
            )),
        };
        self.matches_file = appended.as_ref().ok().copied();
        self.unsaved = appended.is_err();
        appended.map(drop).map_err(|error| {
            let (path, cause) = (self.path.display(), orbit_user::cause(&error));
            Error::new(format!(
                "the change is not saved in {path}: {cause}; save the capture under another name"
            ))
        })
    }

    /// Like [`Self::amend`], but leaves the file as it is. Only [`Self::save_as`] keeps the change.
    pub fn amend_in_memory(&mut self, change: impl FnOnce(&mut Writer)) {
        let mut writer = Writer::resume(&self.capture);
        change(&mut writer);
        self.capture = self.capture.amended(writer.take());
        (self.matches_file, self.unsaved) = (None, true);
    }

    /// Writes it as a capture of ours, and stands for that file from then on. An earlier capture
    /// there is kept beside it.
    pub fn save_as(&mut self, path: &Path) -> Result<()> {
        write_file(path, &CAPTURE, |out| {
            orbit_capture::copy(&self.capture, out)
        })?;
        *self = Self::open(path)?;
        Ok(())
    }
}

/// Appends chunks to a capture that is still `length` bytes long, and returns its new length.
fn append(path: &Path, length: u64, bytes: &[u8], is_complete: bool) -> io::Result<u64> {
    let mut file = OpenOptions::new().read(true).write(true).open(path)?;
    if matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock))
        || file.metadata()?.len() != length
    {
        return Err(io::Error::other("another program is changing it"));
    }
    let appended = append_locked(&mut file, path, bytes, is_complete);
    // A child that was forked meanwhile would keep the lock until it runs its program.
    let _ = file.unlock();
    appended
}

fn append_locked(file: &mut File, path: &Path, bytes: &[u8], is_complete: bool) -> io::Result<u64> {
    let mut old = Vec::new();
    file.read_to_end(&mut old)?;
    if !is_complete {
        // A chunk that was cut short would swallow what follows it.
        let last = orbit_capture::chunks(&old).last();
        let after_last =
            last.map(|chunk| chunk.bytes().as_ptr_range().end.addr() - old.as_ptr().addr());
        old.truncate(after_last.unwrap_or(orbit_capture::FILE_HEADER.len()));
    }
    if let Cow::Owned(masked) = orbit_capture::mask_chunks(&old) {
        // An older release stored credentials in it. Keeping that file too would keep them.
        let rewrite =
            |out: &mut dyn Write| out.write_all(&masked).and_then(|()| out.write_all(bytes));
        write_file(path, &OwnFile, rewrite).map_err(io::Error::other)?;
        return Ok((masked.len() + bytes.len()) as u64);
    }
    let end = old.len() as u64;
    file.set_len(end)?;
    file.seek(io::SeekFrom::Start(end))?;
    if let Err(error) = file.write_all(bytes).and_then(|()| file.sync_data()) {
        file.set_len(end)?;
        return Err(error);
    }
    Ok(end + bytes.len() as u64)
}
