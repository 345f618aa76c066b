//! The memory and mappings of another process.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};

use object::elf;
use orbit_process::{ProcessDir, ThreadDir, own_descriptor_path};
use orbit_symbols::MapEntry;
use zerocopy::{FromBytes, IntoBytes};

use crate::hooks::HookError;

/// One program image of a process: after an `exec`, reads and writes fail.
pub(in crate::hooks) struct RemoteProcess {
    pub pid: u32,
    memory: File,
    /// What the kernel passed to the program, which differs from one to the next.
    auxiliary_vector: Vec<u8>,
}

impl RemoteProcess {
    pub(in crate::hooks) fn open(pid: u32) -> Result<Self, HookError> {
        let auxiliary_vector = ProcessDir::new(pid).read("auxv").unwrap_or_default();
        let memory = File::options()
            .read(true)
            .write(true)
            .open(ProcessDir::new(pid).path("mem"));
        let memory = memory.map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => HookError::Denied(pid),
            _ => HookError::io("open the process's memory")(error),
        })?;
        Ok(Self {
            pid,
            memory,
            auxiliary_vector,
        })
    }

    /// Oldest first.
    pub(super) fn threads(&self) -> Vec<ThreadDir> {
        ProcessDir::new(self.pid).threads()
    }

    /// Fails if it has run another program since, whose threads our addresses mean nothing to.
    pub(in crate::hooks) fn check_unchanged(&self) -> Result<(), HookError> {
        let now = ProcessDir::new(self.pid).read("auxv").unwrap_or_default();
        if now == self.auxiliary_vector {
            Ok(())
        } else {
            Err(HookError::Gone)
        }
    }

    /// Opens one of its memfds. The game may have put any file under that number, which root must
    /// neither write to nor, if it is a device, open.
    pub(in crate::hooks) fn open_memfd(
        &self,
        fd: u64,
        name: &str,
        for_writing: bool,
    ) -> io::Result<File> {
        let place = File::options()
            .read(true)
            .custom_flags(libc::O_PATH)
            .open(ProcessDir::new(self.pid).path(&format!("fd/{fd}")))?;
        let (link, status) = (own_descriptor_path(&place), place.metadata()?);
        let is_named =
            fs::read_link(&link)?.as_os_str() == format!("/memfd:{name} (deleted)").as_str();
        if !(is_named && status.is_file() && status.nlink() == 0) {
            return Err(io::Error::other("the game has replaced the descriptor"));
        }
        File::options().read(true).write(for_writing).open(link)
    }

    pub(in crate::hooks) fn read<T: FromBytes + IntoBytes>(
        &self,
        address: u64,
    ) -> Result<T, HookError> {
        let mut value = T::new_zeroed();
        self.read_into(address, value.as_mut_bytes())?;
        Ok(value)
    }

    pub(in crate::hooks) fn read_into(
        &self,
        address: u64,
        bytes: &mut [u8],
    ) -> Result<(), HookError> {
        self.memory
            .read_exact_at(bytes, address)
            .map_err(|error| match error.kind() {
                ErrorKind::UnexpectedEof => HookError::Gone,
                _ => HookError::Io("read the process's memory", error),
            })
    }

    /// As many of `len` bytes as are mapped.
    pub(in crate::hooks) fn read_up_to(&self, address: u64, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        let read = self.memory.read_at(&mut bytes, address).unwrap_or(0);
        bytes.truncate(read);
        bytes
    }

    pub(super) fn read_text(&self, address: u64) -> String {
        let bytes = self.read_up_to(address, 1024);
        let text = CStr::from_bytes_until_nul(&bytes).unwrap_or_default();
        text.to_string_lossy().into_owned()
    }

    /// Writes to read-only pages too.
    pub(in crate::hooks) fn write(&self, address: u64, bytes: &[u8]) -> Result<(), HookError> {
        self.memory
            .write_all_at(bytes, address)
            .map_err(|error| match error.kind() {
                ErrorKind::WriteZero => HookError::Gone,
                _ => HookError::Io("write to the process's memory", error),
            })
    }

    pub(in crate::hooks) fn maps(&self) -> Result<Vec<MapEntry>, HookError> {
        let text = ProcessDir::new(self.pid).read("maps");
        let text = text.map_err(HookError::io("read the process's mappings"))?;
        Ok(String::from_utf8_lossy(&text)
            .lines()
            .filter_map(MapEntry::parse)
            .collect())
    }

    /// Looks a function up in the GNU hash table of the shared library mapped at `base`. Memory is
    /// right where the file has since been replaced, or lies in a container.
    pub(in crate::hooks) fn export(&self, base: u64, name: &CStr) -> Option<u64> {
        let word = |address: u64| self.read::<u32>(address).ok().map(u64::from);
        let table = |tag| self.dynamic_address(base, tag);
        let (hashes, symbols) = (table(DT_GNU_HASH)?, table(DT_SYMTAB)?);
        let strings = table(DT_STRTAB)?;
        let [bucket_count, first_symbol, bloom_words] =
            self.read::<[u32; 3]>(hashes).ok()?.map(u64::from);
        let buckets = hashes + 16 + 8 * bloom_words;
        let hash = u64::from(elf::gnu_hash(name.to_bytes()));
        let start = word(buckets + 4 * hash.checked_rem(bucket_count)?)?;
        for index in start..start + LONGEST_TABLE {
            let chained = word(buckets + 4 * (bucket_count + index.checked_sub(first_symbol)?))?;
            let [name_and_kind, value] = self.read::<[u64; 2]>(symbols + 24 * index).ok()?;
            if chained | 1 == hash | 1
                && self
                    .read_text(strings + (name_and_kind & 0xffff_ffff))
                    .as_bytes()
                    == name.to_bytes()
            {
                return base.checked_add(value);
            }
            if chained & 1 == 1 {
                break;
            }
        }
        None
    }

    fn dynamic_address(&self, base: u64, tag: u64) -> Option<u64> {
        let header = self.read::<[u64; 8]>(base).ok()?;
        let (headers_at, count) = (
            base.checked_add(header[4] & 0xffff_ffff)?,
            header[7] & 0xffff,
        );
        let dynamic = (0..count)
            .map_while(|index| self.read::<[u64; 3]>(headers_at + 56 * index).ok())
            .find(|[kind, ..]| kind & 0xffff_ffff == PT_DYNAMIC)?[2];
        let [_, value] = (0..LONGEST_TABLE)
            .map_while(|index| {
                self.read::<[u64; 2]>(base + (dynamic & 0xffff_ffff) + 16 * index)
                    .ok()
            })
            .take_while(|[kind, _]| *kind != 0)
            .find(|[kind, _]| *kind == tag)?;
        // glibc relocates these entries in place, unless the section is read-only.
        let address = if value < base { base + value } else { value };
        (address < 1 << 56).then_some(address)
    }
}

const PT_DYNAMIC: u64 = 2;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
/// Bounds each walk through a table that the game controls.
const LONGEST_TABLE: u64 = 4096;
