//! Version 6: the parts of the header follow each other in a fixed order.

use super::TraceDatError::{self, Damaged};
use super::bytes::{ByteReader, text};
use super::header::{MAX_STREAMS, TraceHeader};

/// The option that locates the data of a further trace instance.
const BUFFER: u16 = 3;
const MAX_INSTANCES: usize = 256;
/// The kernel has about ten clocks.
const MAX_CLOCK_LIST_BYTES: usize = 4096;

pub(super) fn read<'a>(
    file: &'a [u8],
    mut from: ByteReader<'a>,
    page_size: u32,
) -> Result<TraceHeader<'a>, TraceDatError> {
    let mut header = TraceHeader::default();
    header
        .read_page_format(&mut from)
        .ok_or(Damaged("page format"))?;
    header
        .read_formats(&mut from)
        .ok_or(Damaged("ftrace formats"))?;
    header
        .read_systems(&mut from)
        .ok_or(Damaged("event formats"))?;
    from.sized32().ok_or(Damaged("kernel symbols"))?;
    from.sized32().ok_or(Damaged("printk formats"))?;
    header
        .read_names(&mut from)
        .ok_or(Damaged("thread names"))?;
    let cpus = from.u32().filter(|&cpus| cpus as usize <= MAX_STREAMS);
    let cpus = cpus.ok_or(Damaged("CPU count"))?;

    let mut instances = Vec::new();
    if let Some(options) = from.0.strip_prefix(b"options  \0") {
        from = ByteReader(options);
        read_options(&mut header, &mut from, &mut instances).ok_or(Damaged("options"))?;
    }
    if from.0.starts_with(b"latency  \0") {
        return Err(TraceDatError::Latency);
    }
    read_instance(&mut header, file, from, cpus, page_size).ok_or(Damaged("table of CPUs"))?;
    for offset in instances {
        header.check(file)?;
        let table = ByteReader::within(file, offset, u64::MAX);
        if read_instance(&mut header, file, table, cpus, page_size).is_none() {
            // Any CPU may have had data in the instance that is gone.
            header.add_stream(file, 0, (u64::MAX, 1), page_size, None);
        }
    }
    Ok(header)
}

fn read_options(
    header: &mut TraceHeader<'_>,
    from: &mut ByteReader<'_>,
    instances: &mut Vec<u64>,
) -> Option<()> {
    loop {
        match from.u16()? {
            0 => return Some(()),
            BUFFER if instances.len() == MAX_INSTANCES => return None,
            BUFFER => instances.push(ByteReader(from.sized32()?).u64()?),
            id => header.read_option(id, from.sized32()?),
        }
    }
}

fn read_instance<'a>(
    header: &mut TraceHeader<'a>,
    file: &'a [u8],
    mut from: ByteReader<'a>,
    cpus: u32,
    page_size: u32,
) -> Option<()> {
    from.c_string().filter(|label| label == b"flyrecord")?;
    for cpu in 0..cpus {
        header.add_stream(file, cpu, (from.u64()?, from.u64()?), page_size, None);
    }
    // The list of clocks is optional; without it, padding or the first page follows.
    let list = from
        .sized64()
        .filter(|list| list.len() <= MAX_CLOCK_LIST_BYTES);
    if let Some(list) = list.map(text).filter(|list| list.contains('[')) {
        header.set_clock(&list);
    }
    Some(())
}
