//! Which function was at an address at a time.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

const MOST_FUNCTIONS: usize = 4_000_000;
const MOST_BYTES: usize = 512 << 20;
const LONGEST_NAME: usize = 1024;
/// A process has a history for each source of names. The low bits of a function's id say which.
const SOURCES: u32 = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JitFunction {
    /// Differs for each function of a process, even at the same address.
    pub id: u32,
    pub name: String,
    pub code: Range<u64>,
    /// From each address on: the file and the line. Sorted.
    pub(super) lines: Vec<(u64, Arc<str>, u32)>,
}

impl JitFunction {
    /// The file and line of an address, if the JIT told.
    pub fn line(&self, address: u64) -> Option<(&str, u32)> {
        let after = self.lines.partition_point(|(start, ..)| *start <= address);
        self.lines
            .get(after.checked_sub(1)?)
            .map(|(_, file, line)| (&**file, *line))
    }
}

/// When something happened, as closely as is known.
#[derive(Clone, Copy)]
pub(super) struct TimeBounds {
    pub(super) earliest: u64,
    pub(super) latest: u64,
}

struct FunctionLifetime {
    function: JitFunction,
    born: TimeBounds,
    gone: u64,
}

pub(super) struct JitHistory {
    source: u32,
    /// The source may tell of code long after it first ran, as a buffered perf map does.
    may_lag: bool,
    records: Vec<FunctionLifetime>,
    /// The bits of each function's size, its start and its index. Within one size, only nearby starts can cover an address.
    index: BTreeSet<(u32, u64, u32)>,
    sizes: u64,
    bytes: usize,
}

impl JitHistory {
    pub(super) fn new(source: u32, may_lag: bool) -> Self {
        Self {
            source,
            may_lag,
            records: Vec::new(),
            index: BTreeSet::new(),
            sizes: 0,
            bytes: 0,
        }
    }

    /// Returns the function's index, or `None` if it is empty or there are too many.
    pub(super) fn add(
        &mut self,
        name: &str,
        code: Range<u64>,
        lines: Vec<(u64, Arc<str>, u32)>,
        born: TimeBounds,
    ) -> Option<usize> {
        let bits = code.end.checked_sub(code.start)?.checked_ilog2()?;
        if self.is_full() {
            return None;
        }
        let name = crate::demangle(&name[..name.floor_char_boundary(LONGEST_NAME)]).into_owned();
        let index = self.records.len();
        self.bytes += name.len() + size_of_val(&lines[..]);
        self.sizes |= 1 << bits;
        self.index.insert((bits, code.start, index as u32));
        let function = JitFunction {
            id: index as u32 * SOURCES + self.source,
            name,
            code,
            lines,
        };
        self.records.push(FunctionLifetime {
            function,
            born,
            gone: u64::MAX,
        });
        Some(index)
    }

    pub(super) fn is_full(&self) -> bool {
        self.records.len() >= MOST_FUNCTIONS || self.bytes >= MOST_BYTES
    }

    pub(super) fn index_of(function: &JitFunction) -> usize {
        (function.id / SOURCES) as usize
    }

    pub(super) fn retire(&mut self, index: usize, time: u64) {
        self.records[index].gone = time;
    }

    pub(super) fn at(&self, address: u64, time: u64) -> Option<&JitFunction> {
        let near = |bits: u32| {
            let lowest = address.saturating_sub(u64::MAX >> (63 - bits));
            self.index
                .range((bits, lowest, 0)..=(bits, address, u32::MAX))
        };
        let covering = || {
            let sizes = (0..64).filter(|bits| self.sizes >> bits & 1 != 0);
            let records = sizes
                .flat_map(near)
                .map(|&(_, _, index)| &self.records[index as usize]);
            records.filter(|record| record.function.code.contains(&address))
        };
        let certain = covering()
            .filter(|record| record.born.latest <= time)
            .max_by_key(|record| record.function.id);
        let possible =
            covering().filter(|record| (record.born.earliest..record.born.latest).contains(&time));
        // When a function is unloaded, the older one that it overwrote does not become valid again.
        let mut candidates = certain
            .into_iter()
            .chain(possible)
            .filter(|record| time < record.gone)
            .map(|record| &record.function);
        match candidates.next() {
            Some(first) => candidates
                .all(|other| other.name == first.name)
                .then_some(first),
            None if !self.may_lag => None,
            None => {
                let first = covering()
                    .min_by_key(|record| record.function.id)
                    .filter(|first| time < first.born.earliest)?;
                let is_only = covering().all(|other| {
                    other.function.name == first.function.name
                        || other.born.earliest > first.born.earliest
                });
                is_only.then_some(&first.function)
            }
        }
    }
}
