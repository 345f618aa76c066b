//! What both versions of the file say about a trace: formats, names, options, and where the data is.

use orbit_tracepoints::TracepointFormat;
use rustc_hash::FxHashMap;

use super::bytes::{ByteReader, Compression, text};
use super::error::TraceDatError;

/// Options that both versions share.
const TRACE_CLOCK: u16 = 4;
const UNAME: u16 = 5;
const OFFSET: u16 = 7;
const CPU_COUNT: u16 = 8;
const TSC_TO_NS: u16 = 14;

/// The most CPUs that Linux can be built for.
pub(super) const MAX_STREAMS: usize = 8192;

/// The pages of one CPU in one trace instance.
pub(super) struct CpuStream<'a> {
    pub cpu: u32,
    pub data: &'a [u8],
    pub page_size: u32,
    pub compression: Option<Compression>,
    /// The file ends before the stream does.
    pub cut_short: bool,
}

#[derive(Default)]
pub(super) struct TraceHeader<'a> {
    pub page_format: Option<TracepointFormat>,
    pub formats: Vec<TracepointFormat>,
    pub unreadable_formats: usize,
    pub names: Vec<(u32, String)>,
    pub process_of_thread: FxHashMap<u32, u32>,
    pub clock: String,
    pub uname: String,
    pub cpu_count: u32,
    pub streams: Vec<CpuStream<'a>>,
    /// The table of streams was lost with the end of the file, and they were found by searching.
    pub recovered: bool,
    offset_ns: i64,
    /// A multiplier and a shift.
    tsc_to_ns: Option<(u32, u32)>,
}

impl<'a> TraceHeader<'a> {
    pub(super) fn read_page_format(&mut self, from: &mut ByteReader<'_>) -> Option<()> {
        from.c_string().filter(|label| label == b"header_page")?;
        self.page_format = TracepointFormat::parse_page_header(&text(from.sized64()?)).ok();
        from.c_string().filter(|label| label == b"header_event")?;
        from.sized64().map(drop)
    }

    pub(super) fn read_formats(&mut self, from: &mut ByteReader<'_>) -> Option<()> {
        for _ in 0..from.u32()? {
            match TracepointFormat::parse(&text(from.sized64()?)) {
                Ok(format) => self.formats.push(format),
                Err(_) => self.unreadable_formats += 1,
            }
        }
        Some(())
    }

    pub(super) fn read_systems(&mut self, from: &mut ByteReader<'_>) -> Option<()> {
        for _ in 0..from.u32()? {
            from.c_string()?;
            self.read_formats(from)?;
        }
        Some(())
    }

    pub(super) fn read_names(&mut self, from: &mut ByteReader<'_>) -> Option<()> {
        let lines = text(from.sized64()?);
        self.names.extend(lines.lines().filter_map(|line| {
            let (tid, name) = line.split_once(' ')?;
            Some((tid.parse().ok()?, name.to_owned()))
        }));
        Some(())
    }

    pub(super) fn read_option(&mut self, id: u16, data: &[u8]) {
        let mut from = ByteReader(data);
        match (id, data.len()) {
            (TRACE_CLOCK, _) => self.set_clock(&text(data)),
            (UNAME, _) => self.uname = text(data),
            (OFFSET, _) => self.offset_ns = text(data).trim().parse().unwrap_or(0),
            (CPU_COUNT, 4) => self.cpu_count = from.u32().unwrap_or(0),
            (TSC_TO_NS, 16) => self.tsc_to_ns = from.u32().zip(from.u32()),
            // GPUVis's recorder lists each thread's process, under an id that trace-cmd later gave
            // to the CPU count. Files made readable for trace-cmd have it under some other id.
            _ => self
                .process_of_thread
                .extend(pairs_of_numbers(&text(data)).unwrap_or_default()),
        }
    }

    /// Takes a clock's name, or the kernel's list of them with the chosen one in brackets.
    pub(super) fn set_clock(&mut self, list: &str) {
        let chosen = list
            .split_once('[')
            .and_then(|(_, rest)| rest.split_once(']'));
        let name = chosen.map_or(list, |(name, _)| name).trim();
        if !name.is_empty() {
            name.clone_into(&mut self.clock);
        }
    }

    pub(super) fn add_stream(
        &mut self,
        file: &'a [u8],
        cpu: u32,
        (offset, length): (u64, u64),
        page_size: u32,
        compression: Option<Compression>,
    ) {
        let data = ByteReader::within(file, offset, length).0;
        let cut_short = (data.len() as u64) < length;
        if length > 0 {
            self.streams.push(CpuStream {
                cpu,
                data,
                page_size,
                compression,
                cut_short,
            });
        }
    }

    pub(super) fn kernel_release(&self) -> &str {
        // "Linux HOST RELEASE MACHINE"
        self.uname.split(' ').nth(2).unwrap_or_default()
    }

    pub(super) fn is_monotonic(&self) -> bool {
        self.clock == "mono" && self.offset_ns == 0
    }

    pub(super) fn ns_from_ticks(&self, ticks: u64) -> u64 {
        let ns = self.tsc_to_ns.map_or(ticks, |(multiplier, shift)| {
            (u128::from(ticks) * u128::from(multiplier)).unbounded_shr(shift) as u64
        });
        ns.saturating_add_signed(self.offset_ns)
    }

    pub(super) fn check(&self, file: &[u8]) -> Result<(), TraceDatError> {
        let counts_ticks = matches!(&*self.clock, "counter" | "uptime" | "x86-tsc" | "ppc-tb");
        if counts_ticks && self.tsc_to_ns.is_none() {
            return Err(TraceDatError::Clock(self.clock.clone()));
        }
        // Streams that overlap would let a small file take any amount of time.
        let total: usize = self.streams.iter().map(|stream| stream.data.len()).sum();
        let too_many = self.streams.len() > MAX_STREAMS
            || self
                .streams
                .iter()
                .any(|stream| stream.cpu as usize >= MAX_STREAMS);
        if total > file.len() || too_many {
            return Err(TraceDatError::Damaged("table of CPUs"));
        }
        Ok(())
    }
}

fn pairs_of_numbers(lines: &str) -> Option<Vec<(u32, u32)>> {
    let pair = |line: &str| {
        let (first, second) = line.split_once(' ')?;
        first.parse().ok().zip(second.parse().ok())
    };
    lines.lines().map(pair).collect()
}
