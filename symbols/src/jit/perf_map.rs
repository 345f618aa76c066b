//! `/tmp/perf-PID.map`: a line of `START SIZE NAME` for each function, the numbers in hexadecimal.

use std::os::unix::fs::MetadataExt;

use super::growing_file::GrowingFile;
use super::history::{JitHistory, TimeBounds};
use crate::access::FileOwnership;
use crate::{Access, SymbolError};

pub(super) struct PerfMap {
    file: Option<(GrowingFile, FileOwnership)>,
    has_warned: bool,
}

impl PerfMap {
    pub(super) fn new(access: &Access) -> Self {
        let file = |process: FileOwnership| {
            (
                GrowingFile::new(format!("/tmp/perf-{}.map", process.own_pid).into()),
                process,
            )
        };
        Self {
            file: access.identity().map(file),
            has_warned: false,
        }
    }

    pub(super) fn read(
        &mut self,
        access: &Access,
        period: TimeBounds,
        history: &mut JitHistory,
    ) -> Option<String> {
        let (tail, process) = self.file.as_mut()?;
        let open = |tail: &GrowingFile| {
            let file = tail.open(access)?;
            let metadata = file.metadata()?;
            // These files are never cleaned up, and process ids come round again.
            let is_its_own =
                metadata.uid() == process.uid && metadata.mtime() + 1 >= process.started;
            if is_its_own {
                Ok(file)
            } else {
                Err(SymbolError::NotFound)
            }
        };
        let mut garbled = 0;
        let failure = tail.read(open, |bytes| {
            let whole = memchr::memrchr(b'\n', bytes).map_or(0, |last| last + 1);
            // Always UTF-8: a garbled line may begin like the byte order mark of UTF-16.
            let text = encoding_rs::UTF_8
                .decode_with_bom_removal(&bytes[..whole])
                .0;
            for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
                match parse(line) {
                    Some((start, end, name)) => {
                        history.add(name, start..end, Vec::new(), period);
                    }
                    None => garbled += 1,
                }
            }
            if history.is_full() {
                Err("it names too many functions".to_owned())
            } else {
                Ok(whole as u64)
            }
        });
        failure.or_else(|| {
            let is_first = garbled > 0 && !std::mem::replace(&mut self.has_warned, true);
            is_first.then(|| {
                format!(
                    "{} has lines that are not `START SIZE NAME`; they were skipped",
                    tail.path.display()
                )
            })
        })
    }
}

fn parse(line: &str) -> Option<(u64, u64, &str)> {
    let number = |text: &str| {
        u64::from_str_radix(text.trim_start_matches("0x").trim_start_matches("0X"), 16).ok()
    };
    let (start, rest) = line.split_once(char::is_whitespace)?;
    let (size, name) = rest.trim_start().split_once(char::is_whitespace)?;
    let start = number(start)?;
    Some((start, start.checked_add(number(size)?)?, name.trim_start()))
}
