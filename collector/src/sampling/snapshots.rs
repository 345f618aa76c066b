//! Saves failed unwinds for bug reports: one for each place and cause.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::{fs, io};

use orbit_capture::StackStatus;
use orbit_unwind::{AddressSpace, StackFrame, StackSample, UnwindMode, snapshot};
use rustc_hash::FxHashSet;

/// The most snapshots of a recording. Each is large, since it holds copies of its modules.
const MOST: usize = 20;

pub(super) struct FailedUnwindSaver {
    folder: PathBuf,
    /// The user and group that own the folder.
    owner: (u32, u32),
    saved: FxHashSet<(StackStatus, Option<u32>, u64)>,
}

impl FailedUnwindSaver {
    pub(super) fn create(folder: PathBuf) -> Result<Self, String> {
        let found = fs::create_dir_all(&folder).and_then(|()| fs::metadata(&folder));
        let mut snapshots = Self {
            folder,
            owner: (0, 0),
            saved: FxHashSet::default(),
        };
        let found = found.map_err(|error| snapshots.failure(&error))?;
        snapshots.owner = (found.uid(), found.gid());
        Ok(snapshots)
    }

    fn failure(&self, error: &io::Error) -> String {
        let folder = self.folder.display();
        format!("cannot save failed unwinds in {folder}: {error}")
    }

    /// Makes a folder that no other snapshot has, not even one of another recorder.
    fn new_folder(&self, status: StackStatus) -> io::Result<PathBuf> {
        let mut number = 1;
        loop {
            let folder = self.folder.join(format!("{}-{number}", status.label()));
            match fs::create_dir(&folder) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                made => return made.map(|()| folder),
            }
        }
    }

    /// `last` is the outermost frame that was found.
    pub(super) fn offer(
        &mut self,
        status: StackStatus,
        last: &StackFrame,
        unwind: (&AddressSpace, UnwindMode, &StackSample<'_>),
    ) -> Result<(), String> {
        let place = (status, last.module, last.address >> 12);
        // Under Wine, the Windows callers are looked for afterwards.
        let has_failed =
            ![StackStatus::Complete, StackStatus::UnknownWindowsCallers].contains(&status);
        if !has_failed || self.saved.len() == MOST || !self.saved.insert(place) {
            return Ok(());
        }
        let (space, mode, sample) = unwind;
        // Root writes with the rights of the folder's owner, who could have put links in it.
        let ours = act_as(self.owner);
        let written = self
            .new_folder(status)
            .and_then(|folder| snapshot::write(&folder, space, mode, sample));
        act_as(ours);
        written.map_err(|error| self.failure(&error))
    }
}

/// Zeroes the part of `stack`, a copy of the memory at `start`, that lies in `secret`.
pub(super) fn blank(stack: &mut [u8], start: u64, secret: &Range<u64>) {
    let offset = |address: u64| (address.saturating_sub(start) as usize).min(stack.len());
    let within = offset(secret.start)..offset(secret.end);
    stack[within].fill(0);
}

/// Sets the ids with which this thread opens files, if it may, and returns those that it had.
fn act_as((uid, gid): (u32, u32)) -> (u32, u32) {
    // SAFETY: neither call takes a pointer.
    unsafe { (libc::setfsuid(uid) as u32, libc::setfsgid(gid) as u32) }
}
