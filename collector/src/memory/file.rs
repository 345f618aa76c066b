//! The kernel's small text files of numbers.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use orbit_tracepoints::Faults;

/// A file that stays open and is read afresh each time. It also goes on meaning the same process
/// when another one gets that pid.
pub(super) struct StatFile {
    file: File,
    buffer: Vec<u8>,
}

impl StatFile {
    pub(super) fn open(path: impl AsRef<Path>) -> Option<Self> {
        Some(Self {
            file: File::open(path).ok()?,
            buffer: vec![0; 1024],
        })
    }

    pub(super) fn read(&mut self) -> Option<&[u8]> {
        let mut length = 0;
        loop {
            if length == self.buffer.len() {
                self.buffer.resize(2 * length, 0);
            }
            match self
                .file
                .read_at(&mut self.buffer[length..], length as u64)
                .ok()?
            {
                0 => return Some(&self.buffer[..length]),
                read => length += read,
            }
        }
    }
}

/// The number that is word `index` of `text`.
pub(super) fn word(text: &[u8], index: usize) -> Option<u64> {
    let mut words = text
        .split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty());
    str::from_utf8(words.nth(index)?).ok()?.parse().ok()
}

/// The number on the line whose first word is `key`.
pub(super) fn value_of(text: &[u8], key: &str) -> Option<u64> {
    let mut rests = text
        .split(|&byte| byte == b'\n')
        .filter_map(|line| line.strip_prefix(key.as_bytes()));
    word(rests.find(|rest| rest.starts_with(b" "))?, 0)
}

pub(super) fn faults_in(text: &[u8], prefix: &str) -> Option<Faults> {
    let value = |key| value_of(text, &format!("{prefix}{key}"));
    Some(Faults::from_all_and_major(
        value("pgfault")?,
        value("pgmajfault")?,
    ))
}
