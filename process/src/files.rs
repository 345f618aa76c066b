//! Reading and parsing the files of `/proc`, whoever they describe.

use std::fs;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

use procfs_core::process::{Stat, Status};
use procfs_core::{FromBufRead, FromRead};

/// The link to a file that we have open. Opening it opens that same file afresh.
pub fn own_descriptor_path(descriptor: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", descriptor.as_fd().as_raw_fd()).into()
}

/// Parses a `stat` file that the caller keeps open to read again and again.
pub fn parse_stat(text: &[u8]) -> Option<Stat> {
    Stat::from_read(text).ok()
}

/// `procfs` refuses a whole file for one byte that is not UTF-8, as in a thread's name that the
/// kernel cut in the middle of a letter.
pub(crate) fn parse_lines<T: FromBufRead>(text: &[u8]) -> Option<T> {
    T::from_buf_read(String::from_utf8_lossy(text).as_bytes()).ok()
}

pub(crate) fn read_status(path: impl AsRef<Path>) -> Option<Status> {
    parse_lines(&fs::read(path).ok()?)
}

/// The text of a file of one line, without its line break.
pub(crate) fn read_line(path: impl AsRef<Path>) -> Option<String> {
    let bytes = fs::read(path).ok()?;
    let line = bytes.strip_suffix(b"\n").unwrap_or(&bytes);
    Some(String::from_utf8_lossy(line).into_owned())
}

/// The entries of a folder whose names are numbers, each with its inode.
pub(crate) fn numbered_entries(folder: impl AsRef<Path>) -> impl Iterator<Item = (u32, u64)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.ino())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_other_fields() {
        let own = fs::read_to_string("/proc/self/stat").unwrap();
        let (_, after_state) = own.rsplit_once(") ").unwrap().1.split_at(1);
        let text = [b"7 (a) S 1 (\xff) D", after_state.as_bytes()].concat();
        let stat = parse_stat(&text).unwrap();
        let parent = std::os::unix::process::parent_id() as i32;
        assert_eq!((stat.state, stat.ppid), ('D', parent));
    }
}
