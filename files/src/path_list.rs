//! A file of Orbit's own that lists captures, one path a line, the latest first.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use orbit_user::output::{OwnFile, make_folder_for, write_file};

/// The listed files that still exist.
pub(crate) fn read(list: &Path) -> Vec<PathBuf> {
    let list = fs::read(list).unwrap_or_default();
    let lines = list.split(|byte| *byte == b'\n');
    let paths = lines.map(|line| PathBuf::from(OsStr::from_bytes(line)));
    paths.filter(|path| path.is_file()).collect()
}

/// Failing to write it is no reason to trouble the user.
pub(crate) fn write(list: &Path, paths: &[PathBuf]) {
    let lines = Vec::from_iter(paths.iter().map(|path| path.as_os_str().as_bytes()));
    let _ = make_folder_for(list)
        .and_then(|()| write_file(list, &OwnFile, |out| out.write_all(&lines.join(&b'\n'))));
}
