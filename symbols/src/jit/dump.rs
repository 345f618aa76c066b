//! perf's jitdump files: a header, then records that each begin with their kind, their size and a time.

use std::sync::Arc;

use super::growing_file::GrowingFile;
use super::history::{JitHistory, TimeBounds};
use crate::Access;
use crate::bytes::{array_at, c_string};

const MAGIC: u32 = 0x4a69_5444;
const HEADER: usize = 40;
const RECORD_HEADER: usize = 16;
/// A flag of the header: times are the processor's cycles, not the clock's nanoseconds.
const COUNTS_CYCLES: u64 = 1;
const LOAD: u32 = 0;
const MOVE: u32 = 1;
const LINES: u32 = 2;

pub(super) struct JitDump {
    pub(super) tail: GrowingFile,
    parser: JitDumpParser,
}

#[derive(Default)]
struct JitDumpParser {
    /// `None` until the header has been read.
    has_times: Option<bool>,
    /// An address, and the lines of the function there. A record of lines comes just before its function's.
    lines: (u64, Vec<(u64, Arc<str>, u32)>),
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    array_at(bytes, offset).map(u32::from_le_bytes)
}

fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    array_at(bytes, offset).map(u64::from_le_bytes)
}

impl JitDump {
    pub(super) fn new(tail: GrowingFile) -> Self {
        Self {
            tail,
            parser: JitDumpParser::default(),
        }
    }

    pub(super) fn read(
        &mut self,
        access: &Access,
        period: TimeBounds,
        history: &mut JitHistory,
    ) -> Option<String> {
        self.tail.read(
            |tail| tail.open(access),
            |bytes| self.parser.parse(bytes, period, history),
        )
    }
}

impl JitDumpParser {
    fn parse(
        &mut self,
        bytes: &[u8],
        period: TimeBounds,
        history: &mut JitHistory,
    ) -> Result<u64, String> {
        let Some(has_times) = self.has_times else {
            let Some(flags) = u64_at(bytes, HEADER - 8) else {
                return Ok(0);
            };
            let size = u32_at(bytes, 8)
                .filter(|&size| size as usize >= HEADER && u32_at(bytes, 0) == Some(MAGIC));
            self.has_times = Some(flags & COUNTS_CYCLES == 0);
            return size
                .map(u64::from)
                .ok_or_else(|| "it is not a jitdump file".to_owned());
        };
        let mut at = 0;
        while let (Some(kind), Some(size), Some(time)) = (
            u32_at(bytes, at),
            u32_at(bytes, at + 4),
            u64_at(bytes, at + 8),
        ) {
            let end = at + size as usize;
            if (size as usize) < RECORD_HEADER {
                return Err("a record is damaged".to_owned());
            }
            let body = &bytes[at + RECORD_HEADER..end.min(bytes.len())];
            // Some JITs use another clock. Its times lie outside the period in which the record can have been written.
            let is_credible =
                has_times && time != 0 && time <= period.latest.saturating_add(1_000_000_000);
            let born = if is_credible {
                TimeBounds {
                    earliest: time,
                    latest: time,
                }
            } else {
                period
            };
            let is_whole = end <= bytes.len();
            let understood = match kind {
                // The code follows the name, and need not have arrived.
                LOAD => self.load(body, born, history),
                MOVE | LINES if !is_whole => None,
                MOVE => moved(body, born, history),
                LINES => self.lines(body),
                _ => Some(()),
            };
            match understood {
                _ if history.is_full() => return Err("it names too many functions".to_owned()),
                None if is_whole => return Err("a record is damaged".to_owned()),
                None => break,
                Some(()) => at = end,
            }
        }
        Ok(at as u64)
    }

    fn load(&mut self, body: &[u8], born: TimeBounds, history: &mut JitHistory) -> Option<()> {
        let (start, size, name) = (u64_at(body, 16)?, u64_at(body, 24)?, c_string(body, 40)?);
        let (described, lines) = std::mem::take(&mut self.lines);
        let lines = if described == start {
            lines
        } else {
            Vec::new()
        };
        history.add(
            &String::from_utf8_lossy(name),
            start..start.checked_add(size)?,
            lines,
            born,
        );
        Some(())
    }

    fn lines(&mut self, body: &[u8]) -> Option<()> {
        let mut lines: Vec<(u64, Arc<str>, u32)> = Vec::new();
        let mut at = 16;
        for _ in 0..u64_at(body, 8)? {
            let file = c_string(body, at + 16)?;
            let previous = lines
                .last()
                .map(|(_, file, _)| file)
                .filter(|known| file == b"\xff" || known.as_bytes() == file);
            let name = previous
                .cloned()
                .unwrap_or_else(|| String::from_utf8_lossy(file).into());
            lines.push((u64_at(body, at)?, name, u32_at(body, at + 8)?));
            at += 16 + file.len() + 1;
        }
        lines.sort_by_key(|(address, ..)| *address);
        self.lines = (u64_at(body, 0)?, lines);
        Some(())
    }
}

fn moved(body: &[u8], born: TimeBounds, history: &mut JitHistory) -> Option<()> {
    let (old, new, size) = (u64_at(body, 16)?, u64_at(body, 24)?, u64_at(body, 32)?);
    if let Some(function) = history.at(old, born.latest).cloned() {
        let shift = |(address, file, line): (u64, _, _)| {
            (address.wrapping_sub(old).wrapping_add(new), file, line)
        };
        history.retire(JitHistory::index_of(&function), born.latest);
        history.add(
            &function.name,
            new..new.checked_add(size)?,
            function.lines.into_iter().map(shift).collect(),
            born,
        );
    }
    Some(())
}
