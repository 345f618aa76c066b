//! Records that have been copied out of their rings, for another thread to read.

use std::ops::Range;

use super::record::PerfMapping;
use super::{PerfData, PerfRecord, PerfSample};

/// It holds only the part of each stack copy that the kernel filled.
#[derive(Default)]
pub(crate) struct CopiedRecords {
    /// With every slice empty.
    records: Vec<PerfRecord<'static>>,
    /// The length of each of those slices, in order.
    lengths: Vec<usize>,
    bytes: Vec<u8>,
}

impl CopiedRecords {
    /// An empty list that reuses the memory of `bytes`.
    pub(crate) fn reusing(mut bytes: Vec<u8>) -> Self {
        bytes.clear();
        Self {
            bytes,
            ..Self::default()
        }
    }

    /// Where a slice of one of its records lies in [`Self::into_bytes`].
    pub(crate) fn range_of(&self, slice: &[u8]) -> Range<usize> {
        let start = slice.as_ptr().addr() - self.bytes.as_ptr().addr();
        start..start + slice.len()
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    pub(crate) fn push(&mut self, record: PerfRecord<'_>) {
        self.records.push(with_slices(record, |slice| {
            self.lengths.push(slice.len());
            self.bytes.extend_from_slice(slice);
            &[]
        }));
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = PerfRecord<'_>> {
        let (mut lengths, mut bytes) = (self.lengths.iter(), &self.bytes[..]);
        self.records.iter().map(move |&record| {
            with_slices(record, |_| {
                let slice = lengths.next().and_then(|&len| bytes.split_off(..len));
                slice.unwrap_or_default()
            })
        })
    }

    /// Roughly the memory that the records take.
    pub(crate) fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.records[..])
    }
}

/// The same record, with each of its slices replaced, always in the same order.
fn with_slices<'a>(
    record: PerfRecord<'_>,
    mut replace: impl FnMut(&[u8]) -> &'a [u8],
) -> PerfRecord<'a> {
    let data = match record.data {
        PerfData::Sample(sample) => PerfData::Sample(PerfSample {
            event: sample.event,
            period: sample.period,
            address: sample.address,
            raw: replace(sample.raw),
            registers: replace(sample.registers),
            is_32_bit: sample.is_32_bit,
            stack: replace(sample.stack),
            stack_is_cut: sample.stack_is_cut,
            chain: replace(sample.chain),
        }),
        PerfData::Mapping(mapping) => PerfData::Mapping(PerfMapping {
            start: mapping.start,
            len: mapping.len,
            offset: mapping.offset,
            inode: mapping.inode,
            path: replace(mapping.path),
        }),
        PerfData::Comm { name, exec } => PerfData::Comm {
            name: replace(name),
            exec,
        },
        PerfData::Switch {
            out,
            preempted,
            other,
        } => PerfData::Switch {
            out,
            preempted,
            other,
        },
        PerfData::Fork {
            parent_pid,
            parent_tid,
        } => PerfData::Fork {
            parent_pid,
            parent_tid,
        },
        PerfData::Exit => PerfData::Exit,
        PerfData::Lost { count, since } => PerfData::Lost { count, since },
        PerfData::Throttled { since } => PerfData::Throttled { since },
    };
    PerfRecord {
        time: record.time,
        cpu: record.cpu,
        pid: record.pid,
        tid: record.tid,
        buffer: record.buffer,
        data,
    }
}
