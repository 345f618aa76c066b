//! A line of a process's memory map.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::BuildId;

/// One mapping of a process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MapEntry {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    /// 0 if unknown.
    pub inode: u64,
    pub executable: bool,
    pub path: PathBuf,
    /// Perf events can report this in place of the inode.
    pub build_id: Option<BuildId>,
}

impl MapEntry {
    /// Reads a line of `/proc/PID/maps`.
    pub fn parse(line: impl AsRef<[u8]>) -> Option<Self> {
        let mut rest = line.as_ref();
        let mut field = || {
            rest = rest.trim_ascii_start();
            let end = rest
                .iter()
                .position(u8::is_ascii_whitespace)
                .unwrap_or(rest.len());
            str::from_utf8(rest.split_off(..end)?).ok()
        };
        let hex = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
        let (start, end) = field()?.split_once('-')?;
        let (permissions, offset, _device, inode) = (field()?, field()?, field()?, field()?);
        let entry = Self {
            start: hex(start)?,
            end: hex(end)?,
            offset: hex(offset)?,
            inode: inode.parse().ok()?,
            executable: permissions.contains(['x', 'X']),
            path: OsStr::from_bytes(rest.trim_ascii_start()).into(),
            build_id: None,
        };
        (entry.start <= entry.end).then_some(entry)
    }

    /// The path without the mark that the kernel adds to a deleted file's.
    pub fn plain_path(&self) -> &Path {
        let path = self.path.as_os_str().as_bytes();
        Path::new(OsStr::from_bytes(
            path.strip_suffix(b" (deleted)").unwrap_or(path),
        ))
    }
}
