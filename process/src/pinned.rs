//! One process, held so that a later one with its id is never mistaken for it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use procfs_core::process::{Stat, Status};
use rustix::fs::{AtFlags, Dir, DirEntry, Mode, OFlags, open, openat, readlinkat, statat};

use crate::files::{parse_lines, parse_stat};
use crate::process::ProcessDir;

/// Opens nothing, so a FIFO cannot block and a device cannot react.
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
const READ: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC);

/// `/proc/PID`, held open. Once the process is gone, every call fails.
pub struct PinnedProcessDir {
    process: ProcessDir,
    directory: OwnedFd,
}

impl PinnedProcessDir {
    pub fn new(pid: u32) -> io::Result<Self> {
        let process = ProcessDir::new(pid);
        let directory = open(process.folder(), HANDLE, Mode::empty())?;
        Ok(Self { process, directory })
    }

    /// An `O_PATH` handle of what a link such as `root`, `exe` or `map_files/…` leads to.
    pub fn link_target(&self, link: &str) -> io::Result<OwnedFd> {
        self.open_in_live_thread(link, HANDLE)
    }

    /// Opens a file that all threads share, such as `mem`, for reading.
    pub fn open(&self, file: &str) -> io::Result<File> {
        Ok(self.open_in_live_thread(file, READ)?.into())
    }

    /// The content of a file that all threads share, such as `maps`.
    pub fn read(&self, file: &str) -> io::Result<Vec<u8>> {
        read_to_end(self.open(file)?)
    }

    /// Its open files: each one's descriptor and its path.
    pub fn descriptors(&self) -> io::Result<Vec<(u32, PathBuf)>> {
        let folder = self.open_in_live_thread("fd", READ)?;
        let descriptor = |entry: DirEntry| {
            let path = readlinkat(&folder, entry.file_name(), Vec::new()).ok()?;
            let number = entry.file_name().to_str().ok()?.parse().ok()?;
            Some((number, PathBuf::from(&*path.to_string_lossy())))
        };
        Ok(Dir::read_from(&folder)?
            .flatten()
            .filter_map(descriptor)
            .collect())
    }

    /// As [`ProcessDir::status`].
    pub fn status(&self) -> io::Result<Status> {
        parse_lines(&self.read("status")?).ok_or_else(|| malformed("status"))
    }

    /// As [`ProcessDir::stat`].
    pub fn stat(&self) -> io::Result<Stat> {
        let file = openat(&self.directory, "stat", READ, Mode::empty())?;
        parse_stat(&read_to_end(file.into())?).ok_or_else(|| malformed("stat"))
    }

    fn open_in_live_thread(&self, name: &str, flags: OFlags) -> io::Result<OwnedFd> {
        let tid = self.process.live_thread().tid;
        if tid == self.process.pid {
            return Ok(openat(&self.directory, name, flags, Mode::empty())?);
        }
        // `task/TID` has no `map_files`, but the unlisted folder `/proc/TID` does. It is opened
        // first, and then the thread is checked to be one of the pinned process's.
        let thread = open(ProcessDir::new(tid).folder(), HANDLE, Mode::empty())?;
        statat(&self.directory, format!("task/{tid}"), AtFlags::empty())?;
        Ok(openat(&thread, name, flags, Mode::empty())?)
    }
}

fn read_to_end(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn malformed(file: &str) -> io::Error {
    io::Error::other(format!("its {file} file in /proc is in an unknown format"))
}
