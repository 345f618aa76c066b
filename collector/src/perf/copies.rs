//! Records that have been copied out of their rings, for another thread to read.

use super::record::Mapping;
use super::{Data, Record, Sample};

/// It holds only the part of each stack copy that the kernel filled.
#[derive(Default)]
pub(crate) struct CopiedRecords {
    /// With every slice empty.
    records: Vec<Record<'static>>,
    /// The length of each of those slices, in order.
    lengths: Vec<usize>,
    bytes: Vec<u8>,
}

impl CopiedRecords {
    pub(crate) fn push(&mut self, record: Record<'_>) {
        self.records.push(with_slices(record, |slice| {
            self.lengths.push(slice.len());
            self.bytes.extend_from_slice(slice);
            &[]
        }));
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Record<'_>> {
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

    /// Keeps its memory for the next records.
    pub(crate) fn clear(&mut self) {
        self.records.clear();
        self.lengths.clear();
        self.bytes.clear();
    }
}

/// The same record, with each of its slices replaced, always in the same order.
fn with_slices<'a>(record: Record<'_>, mut replace: impl FnMut(&[u8]) -> &'a [u8]) -> Record<'a> {
    let data = match record.data {
        Data::Sample(sample) => Data::Sample(Sample {
            event: sample.event,
            period: sample.period,
            raw: replace(sample.raw),
            registers: replace(sample.registers),
            is_32_bit: sample.is_32_bit,
            stack: replace(sample.stack),
            stack_is_cut: sample.stack_is_cut,
            chain: replace(sample.chain),
        }),
        Data::Mapping(mapping) => Data::Mapping(Mapping {
            start: mapping.start,
            len: mapping.len,
            offset: mapping.offset,
            inode: mapping.inode,
            path: replace(mapping.path),
        }),
        Data::Comm { name, exec } => Data::Comm {
            name: replace(name),
            exec,
        },
        Data::Switch {
            out,
            preempted,
            other,
        } => Data::Switch {
            out,
            preempted,
            other,
        },
        Data::Fork {
            parent_pid,
            parent_tid,
        } => Data::Fork {
            parent_pid,
            parent_tid,
        },
        Data::Exit => Data::Exit,
        Data::Lost { count, since } => Data::Lost { count, since },
        Data::Throttled { since } => Data::Throttled { since },
    };
    Record {
        time: record.time,
        cpu: record.cpu,
        pid: record.pid,
        tid: record.tid,
        buffer: record.buffer,
        data,
    }
}
