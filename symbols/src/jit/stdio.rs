//! What a process has printed to a file, but glibc still holds in its buffer.
//!
//! Mono never flushes its perf map. Its latest methods would so have no names until it exits, and
//! none at all if it crashes or outlives the recording.

use std::path::Path;

use crate::bytes::array_at;
use crate::{Access, Arch, elf};

/// Offsets in the `FILE` of a 64-bit glibc, which are part of its ABI.
const WRITE_BASE: usize = 32;
const WRITE_POINTER: usize = 40;
const NEXT_FILE: usize = 104;
const DESCRIPTOR: usize = 112;

const MOST_STREAMS: usize = 1024;
const LARGEST_BUFFER: u64 = 1 << 20;

/// One `FILE` of a process.
pub(super) struct StdioStream {
    address: u64,
    descriptor: u32,
}

struct StreamState {
    buffered: std::ops::Range<u64>,
    next: u64,
    descriptor: u32,
}

impl StreamState {
    fn read(access: &Access, address: u64) -> Option<Self> {
        let mut bytes = [0; DESCRIPTOR + 4];
        let count = access.read_memory(address, &mut bytes);
        let word = |at| array_at(&bytes[..count], at).map(u64::from_le_bytes);
        Some(Self {
            buffered: word(WRITE_BASE)?..word(WRITE_POINTER)?,
            next: word(NEXT_FILE)?,
            descriptor: u32::from_le_bytes(array_at(&bytes[..count], DESCRIPTOR)?),
        })
    }
}

impl StdioStream {
    /// The stream through which the process writes to `path`, if it does.
    pub(super) fn find(access: &Access, path: &Path) -> Option<Self> {
        let (descriptor, _) = (access.descriptors().into_iter()).find(|(_, it)| it == path)?;
        let maps = access.maps().ok()?;
        let is_libc = |path: &Path| crate::object_file::file_name(path).starts_with("libc.so");
        let mapping = maps
            .iter()
            .find(|it| it.executable && is_libc(it.plain_path()))?;
        let libc = (access.open_mapped(mapping).ok()).filter(|it| it.arch() != Arch::X86)?;
        let list = elf::variable(&libc, b"_IO_list_all")?.wrapping_add(libc.load_bias(mapping)?);
        let mut first = [0; 8];
        access.read_memory(list, &mut first);
        let mut address = u64::from_le_bytes(first);
        for _ in 0..MOST_STREAMS {
            let state = StreamState::read(access, address)?;
            if state.descriptor == descriptor {
                return Some(Self {
                    address,
                    descriptor,
                });
            }
            address = state.next;
        }
        None
    }

    /// The bytes that wait to be written. `None` if the process changed them meanwhile.
    pub(super) fn buffered(&self, access: &Access) -> Option<Vec<u8>> {
        let state = || {
            let state = StreamState::read(access, self.address)?;
            (state.descriptor == self.descriptor).then_some(state.buffered)
        };
        let range = state()?;
        let len = (range.end.checked_sub(range.start)).filter(|it| *it <= LARGEST_BUFFER)?;
        let mut bytes = vec![0; len as usize];
        let is_whole = len > 0 && access.read_memory(range.start, &mut bytes) == bytes.len();
        (is_whole && state()? == range).then_some(bytes)
    }
}
