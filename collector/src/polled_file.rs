//! The kernel's small text files of numbers.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use orbit_tracepoints::PageFaultCounts;

/// A file that stays open and is read afresh each time. It also goes on meaning the same process
/// when another one gets that pid.
pub(crate) struct PolledFile {
    file: File,
    buffer: Vec<u8>,
}

impl PolledFile {
    pub(crate) fn open(path: impl AsRef<Path>) -> Option<Self> {
        Some(Self {
            file: File::open(path).ok()?,
            buffer: vec![0; 1024],
        })
    }

    pub(crate) fn read(&mut self) -> Option<&[u8]> {
        let length = self.read_lines(|_| false)?;
        Some(&self.buffer[..length])
    }

    /// The number on each line whose first word is one of `keys`.
    pub(crate) fn values<const N: usize>(&mut self, keys: [&str; N]) -> [Option<u64>; N] {
        let mut values = [None; N];
        self.read_lines(|line| {
            for (key, value) in keys.iter().zip(&mut values) {
                if let Some(rest @ [b' ', ..]) = line.strip_prefix(key.as_bytes()) {
                    *value = word(rest, 0);
                    return values.iter().all(Option::is_some);
                }
            }
            false
        });
        values
    }

    /// Reads up to the line that `is_last`, or else to the end, and returns that length.
    fn read_lines(&mut self, mut is_last: impl FnMut(&[u8]) -> bool) -> Option<usize> {
        let (mut length, mut seen) = (0, 0);
        loop {
            if length == self.buffer.len() {
                self.buffer.resize(2 * length, 0);
            }
            let room = &mut self.buffer[length..];
            match self.file.read_at(room, length as u64).ok()? {
                0 => return Some(length),
                read => length += read,
            }
            let lines = self.buffer[seen..length].split_inclusive(|&byte| byte == b'\n');
            for line in lines.filter(|line| line.ends_with(b"\n")) {
                seen += line.len();
                if is_last(line) {
                    // The kernel prints no more of `vmstat` than is asked for.
                    self.buffer.truncate(seen + 64);
                    return Some(seen);
                }
            }
        }
    }
}

/// The number that is word `index` of `text`.
pub(crate) fn word(text: &[u8], index: usize) -> Option<u64> {
    let mut words = text
        .split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty());
    str::from_utf8(words.nth(index)?).ok()?.parse().ok()
}

/// From the values of `pgfault` and `pgmajfault`.
pub(crate) fn faults([all, major]: [Option<u64>; 2]) -> Option<PageFaultCounts> {
    Some(PageFaultCounts::from_all_and_major(all?, major?))
}
