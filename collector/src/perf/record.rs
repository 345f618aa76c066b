//! The kernel's records, parsed in place. `perf_event_open(2)` gives the layouts.

use perf_event_open_sys::bindings as sys;

use super::PerfEvent;

/// The length of the pid, tid, time and id that end every record but a sample.
const TRAILER: usize = 24;

#[derive(Clone, Copy, Debug)]
pub(crate) struct PerfRecord<'a> {
    pub time: u64,
    pub cpu: u32,
    /// As our PID namespace sees it; 0 for the idle task and for tasks that it does not see.
    pub pid: u32,
    pub tid: u32,
    /// The index of the [`Buffer`](super::Buffer) that the record came through.
    pub buffer: usize,
    pub data: PerfData<'a>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum PerfData<'a> {
    Sample(PerfSample<'a>),
    Switch {
        out: bool,
        /// Whether the thread left while it could still run.
        preempted: bool,
        /// The pid and tid that come next or went before, in a system-wide session.
        other: Option<(u32, u32)>,
    },
    /// The record's thread is new. It is a new process too if its pid is not `parent_pid`.
    Fork {
        parent_pid: u32,
        parent_tid: u32,
    },
    Exit,
    Comm {
        name: &'a [u8],
        exec: bool,
    },
    Mapping(PerfMapping<'a>),
    /// This CPU's ring was full or paused, at some point after `since`.
    Lost {
        count: u64,
        since: u64,
    },
    /// The kernel took no samples on this CPU after `since`, to keep their cost down.
    Throttled {
        since: u64,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct PerfSample<'a> {
    /// The index of the event, counted across all buffers.
    pub event: usize,
    /// How many counts the sample stands for.
    pub period: u64,
    /// The address of a major page fault.
    pub address: u64,
    /// A tracepoint's fields.
    pub raw: &'a [u8],
    pub(super) registers: &'a [u8],
    pub is_32_bit: bool,
    /// The user stack, from the stack pointer up.
    pub stack: &'a [u8],
    /// Whether the stack goes on beyond the copy.
    pub stack_is_cut: bool,
    pub(super) chain: &'a [u8],
}

impl PerfSample<'_> {
    /// The user registers that were asked for, in order. A thread that is exiting has none.
    pub(crate) fn registers(&self) -> impl Iterator<Item = u64> {
        words(self.registers)
    }

    /// Kernel addresses, innermost first.
    pub(crate) fn kernel_chain(&self) -> impl Iterator<Item = u64> {
        self.chain_in(sys::PERF_CONTEXT_KERNEL)
    }

    /// The program counter, then the return addresses that frame pointers lead to.
    pub(crate) fn user_chain(&self) -> impl Iterator<Item = u64> {
        self.chain_in(sys::PERF_CONTEXT_USER)
    }

    fn chain_in(&self, context: u64) -> impl Iterator<Item = u64> {
        let from_marker = words(self.chain).skip_while(move |&word| word != context);
        from_marker
            .skip(1)
            .take_while(|&word| word != sys::PERF_CONTEXT_USER)
    }
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let (words, _) = bytes.as_chunks();
    words.iter().map(|word| u64::from_ne_bytes(*word))
}

/// An executable mapping.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PerfMapping<'a> {
    pub start: u64,
    pub len: u64,
    pub offset: u64,
    pub inode: u64,
    /// As the process sees it, or a name such as `[vdso]` or `//anon`.
    pub path: &'a [u8],
}

/// Where the fields of a record that have a fixed place lie.
pub(super) struct PerfHeader {
    pub kind: u32,
    misc: u16,
    pub len: usize,
}

impl PerfHeader {
    pub(super) fn new(bytes: [u8; 8]) -> Self {
        let [a, b, c, d, e, f, g, h] = bytes;
        Self {
            kind: u32::from_ne_bytes([a, b, c, d]),
            misc: u16::from_ne_bytes([e, f]),
            len: u16::from_ne_bytes([g, h]).into(),
        }
    }

    /// Whether the record is long enough to hold a time and an id.
    pub(super) fn is_plausible(&self) -> bool {
        self.len >= 8 + TRAILER && self.len.is_multiple_of(8)
    }

    pub(super) fn time_offset(&self) -> usize {
        match self.kind {
            sys::PERF_RECORD_SAMPLE => 24,
            _ => self.len - 16,
        }
    }

    /// Of the id that the kernel gave the event, which its inherited copies share.
    pub(super) fn id_offset(&self) -> usize {
        match self.kind {
            sys::PERF_RECORD_SAMPLE => 8,
            _ => self.len - 8,
        }
    }

    /// The pid, tid and content of `bytes`, a whole record of `event`, the session's `index`th.
    /// `since` is when the ring was last known to be whole.
    pub(super) fn parse<'a>(
        &self,
        bytes: &'a [u8],
        index: usize,
        event: &PerfEvent,
        since: u64,
    ) -> Option<(u32, u32, PerfData<'a>)> {
        if self.kind == sys::PERF_RECORD_SAMPLE {
            let mut fields = FieldReader(bytes.get(16..)?);
            let (pid, tid, _time) = (fields.u32()?, fields.u32()?, fields.u64()?);
            return Some((pid, tid, PerfData::Sample(sample(fields, index, event)?)));
        }

        let (body, trailer) = bytes.split_at(bytes.len().checked_sub(TRAILER)?);
        let (mut fields, mut trailer) = (FieldReader(body.get(8..)?), FieldReader(trailer));
        let (mut pid, mut tid) = (trailer.u32()?, trailer.u32()?);
        let flag = |flag: u32| u32::from(self.misc) & flag != 0;
        let data = match self.kind {
            sys::PERF_RECORD_SWITCH | sys::PERF_RECORD_SWITCH_CPU_WIDE => PerfData::Switch {
                out: flag(sys::PERF_RECORD_MISC_SWITCH_OUT),
                preempted: flag(sys::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT),
                other: fields.u32().zip(fields.u32()),
            },
            sys::PERF_RECORD_FORK | sys::PERF_RECORD_EXIT => {
                let (parent_pid, parent_tid);
                (pid, parent_pid) = (fields.u32()?, fields.u32()?);
                (tid, parent_tid) = (fields.u32()?, fields.u32()?);
                match self.kind {
                    sys::PERF_RECORD_EXIT => PerfData::Exit,
                    _ => PerfData::Fork {
                        parent_pid,
                        parent_tid,
                    },
                }
            }
            sys::PERF_RECORD_COMM => {
                // One thread may name another.
                (pid, tid) = (fields.u32()?, fields.u32()?);
                PerfData::Comm {
                    name: fields.text(),
                    exec: flag(sys::PERF_RECORD_MISC_COMM_EXEC),
                }
            }
            sys::PERF_RECORD_MMAP2 => {
                (pid, tid) = (fields.u32()?, fields.u32()?);
                let (start, len, offset) = (fields.u64()?, fields.u64()?, fields.u64()?);
                let (_device, inode) = (fields.u64()?, fields.u64()?);
                let _generation_protection_and_flags = fields.bytes(16)?;
                PerfData::Mapping(PerfMapping {
                    start,
                    len,
                    offset,
                    inode,
                    path: fields.text(),
                })
            }
            sys::PERF_RECORD_LOST => {
                let (_id, count) = (fields.u64()?, fields.u64()?);
                PerfData::Lost { count, since }
            }
            sys::PERF_RECORD_UNTHROTTLE => PerfData::Throttled { since },
            _ => return None,
        };
        Some((pid, tid, data))
    }
}

fn sample<'a>(
    mut fields: FieldReader<'a>,
    index: usize,
    event: &PerfEvent,
) -> Option<PerfSample<'a>> {
    let mut sample = PerfSample {
        event: index,
        period: event.period,
        address: 0,
        raw: &[],
        registers: &[],
        is_32_bit: false,
        stack: &[],
        stack_is_cut: false,
        chain: &[],
    };
    if event.has_address() {
        sample.address = fields.u64()?;
    }
    if event.kernel_chain || event.user_chain {
        let frames = fields.u64()?;
        sample.chain = fields.bytes(frames.checked_mul(8)?)?;
    }
    if event.has_payload() {
        let len = fields.u32()?;
        sample.raw = fields.bytes(len.into())?;
    }
    if event.registers != 0 {
        let abi = fields.u64()?;
        if abi != u64::from(sys::PERF_SAMPLE_REGS_ABI_NONE) {
            sample.registers = fields.bytes(u64::from(event.registers.count_ones()) * 8)?;
            sample.is_32_bit = abi == u64::from(sys::PERF_SAMPLE_REGS_ABI_32);
        }
    }
    if event.stack_bytes != 0 {
        let reserved = fields.u64()?;
        if reserved != 0 {
            let (room, filled) = (fields.bytes(reserved)?, fields.u64()?);
            sample.stack = room.get(..usize::try_from(filled).ok()?)?;
            sample.stack_is_cut = filled == reserved;
        }
    }
    Some(sample)
}

struct FieldReader<'a>(&'a [u8]);

impl<'a> FieldReader<'a> {
    fn bytes(&mut self, len: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(len).ok()?)
    }

    fn u32(&mut self) -> Option<u32> {
        Some(u32::from_ne_bytes(self.bytes(4)?.try_into().ok()?))
    }

    fn u64(&mut self) -> Option<u64> {
        Some(u64::from_ne_bytes(self.bytes(8)?.try_into().ok()?))
    }

    fn text(&self) -> &'a [u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}
