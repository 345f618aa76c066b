//! GDB's JIT interface: a list in the process's memory of small ELF files, with names and unwind tables.

use std::collections::hash_map::Entry as Slot;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::history::{JitHistory, TimeBounds};
use crate::elf::{self, SymbolTableKind};
use crate::{Access, Arch, Image, SymbolError};

const MOST_ENTRIES: usize = 500_000;
const LARGEST_OBJECT: u64 = 64 << 20;
const MOST_BYTES: u64 = 1 << 30;
/// Each entry costs a system call, so a long list is walked less often.
const REST_PER_ENTRY_NS: u64 = 50_000;

/// What has changed since the last refresh, besides names.
#[derive(Default)]
pub struct JitChanges {
    /// Code whose unwind tables were withdrawn. Apply these first.
    pub retired: Vec<Range<u64>>,
    pub objects: Vec<Object>,
    /// Each is given once.
    pub warnings: Vec<String>,
}

/// Generated code, and the file that describes it in the process's own addresses.
#[derive(Clone)]
pub struct Object {
    pub code: Range<u64>,
    pub image: Arc<Image>,
}

impl Object {
    /// One for each section of code in `image`.
    pub fn all(image: &Arc<Image>) -> impl Iterator<Item = Self> {
        let code = image
            .headers
            .sections
            .iter()
            .filter(|section| section.executable && section.address != 0 && section.size != 0);
        code.map(|section| Self {
            code: section.range(),
            image: image.clone(),
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CodeEntry {
    address: u64,
    file: u64,
    size: u64,
}

#[derive(Default)]
struct KnownEntry {
    checksum: u32,
    code: Vec<Range<u64>>,
    functions: Vec<usize>,
}

pub(super) struct GdbRegistry {
    descriptor: u64,
    arch: Arch,
    known: FxHashMap<CodeEntry, KnownEntry>,
    bytes: u64,
    last_walk: u64,
    /// How many times in a row the list was found to loop. Once is no fault: the JIT may be changing it.
    loops: u32,
}

impl GdbRegistry {
    pub(super) fn of(image: &Image, bias: u64) -> Option<Self> {
        let descriptor = elf::variable(image, b"__jit_debug_descriptor")?.wrapping_add(bias);
        Some(Self {
            descriptor,
            arch: image.arch(),
            known: FxHashMap::default(),
            bytes: 0,
            last_walk: 0,
            loops: 0,
        })
    }

    pub(super) fn read(
        &mut self,
        access: &Access,
        now: u64,
        history: &mut JitHistory,
        news: &mut JitChanges,
    ) {
        const RECENT: usize = 4;
        if now.saturating_sub(self.last_walk) < self.known.len() as u64 * REST_PER_ENTRY_NS {
            return;
        }
        let Some((entries, is_whole)) = self.walk(access) else {
            return;
        };
        let period = TimeBounds {
            earliest: std::mem::replace(&mut self.last_walk, now),
            latest: now,
        };
        self.loops = if is_whole {
            0
        } else {
            self.loops.saturating_add(1)
        };
        if self.loops == 2 {
            news.warnings.push(
                "some JIT code has no name: the list of GDB's JIT interface loops or is broken"
                    .to_owned(),
            );
        }
        // An allocator hands a freed entry's memory to the next one, which then differs only in its contents.
        let is_reused = |entry: &CodeEntry| {
            let known = self.known.get(entry).filter(|known| !known.code.is_empty());
            known.is_some_and(|known| {
                contents(access, entry)
                    .is_some_and(|bytes| crc32fast::hash(&bytes) != known.checksum)
            })
        };
        let reused: Vec<_> = entries
            .iter()
            .take(RECENT)
            .copied()
            .filter(is_reused)
            .collect();
        let listed: FxHashSet<_> = entries.iter().collect();
        for (entry, gone) in self
            .known
            .extract_if(|entry, _| (is_whole && !listed.contains(entry)) || reused.contains(entry))
        {
            gone.functions
                .into_iter()
                .for_each(|index| history.retire(index, now));
            self.bytes -= if gone.code.is_empty() { 0 } else { entry.size };
            news.retired.extend(gone.code);
        }
        for entry in entries.iter().rev() {
            let Slot::Vacant(slot) = self.known.entry(*entry) else {
                continue;
            };
            let bytes = contents(access, entry).filter(|_| self.bytes < MOST_BYTES);
            let known = slot.insert(
                bytes
                    .and_then(|bytes| register(access, bytes, period, history, news).ok())
                    .unwrap_or_default(),
            );
            self.bytes += if known.code.is_empty() { 0 } else { entry.size };
        }
    }

    /// The entries, newest first, and whether the list came to a proper end. `None` if there is no list.
    fn walk(&self, access: &Access) -> Option<(Vec<CodeEntry>, bool)> {
        let word = self.arch.word() as usize;
        let read = |address: u64, len: usize| {
            let mut bytes = [0; 32];
            (access.read_memory(address, &mut bytes[..len]) == len).then_some(bytes)
        };
        let number = |bytes: &[u8]| {
            bytes
                .iter()
                .rev()
                .fold(0, |value, &byte| value << 8 | u64::from(byte))
        };
        let descriptor = read(self.descriptor, 8 + 2 * word)
            .filter(|descriptor| number(&descriptor[..4]) == 1)?;
        let mut address = number(&descriptor[8 + word..][..word]);
        let (mut entries, mut seen) = (Vec::new(), FxHashSet::default());
        while address != 0 && entries.len() < MOST_ENTRIES && seen.insert(address) {
            let Some(entry) = read(address, 3 * word + 8) else {
                break;
            };
            entries.push(CodeEntry {
                address,
                file: number(&entry[2 * word..][..word]),
                size: number(&entry[3 * word..][..8]),
            });
            address = number(&entry[..word]);
        }
        Some((entries, address == 0))
    }
}

fn contents(access: &Access, entry: &CodeEntry) -> Option<Vec<u8>> {
    let mut bytes = vec![0; Some(entry.size).filter(|&size| size <= LARGEST_OBJECT)? as usize];
    (access.read_memory(entry.file, &mut bytes) == bytes.len()).then_some(bytes)
}

fn register(
    access: &Access,
    mut bytes: Vec<u8>,
    born: TimeBounds,
    history: &mut JitHistory,
    news: &mut JitChanges,
) -> Result<KnownEntry, SymbolError> {
    let mut known = KnownEntry {
        checksum: crc32fast::hash(&bytes),
        ..KnownEntry::default()
    };
    let path = Path::new("[jit]");
    let mut image = Image::from_bytes(path, bytes.clone())?;
    // LLVM registers its object file as it was before linking, and says where each section went.
    if let (Some(_), Some(table)) = (image.section(".rela.eh_frame"), image.section(".eh_frame")) {
        let stored = table.offset.and_then(|offset| {
            bytes
                .get_mut(offset as usize..)?
                .get_mut(..table.size as usize)
        });
        if let Some(stored) = stored {
            stored.fill(0);
            access.read_memory(table.address, stored);
        }
        image = Image::from_bytes(path, bytes)?;
    }
    elf::symbols(&image, SymbolTableKind::Full, &mut |symbol| {
        let code = symbol.address..symbol.address.saturating_add(symbol.size);
        known.functions.extend(history.add(
            &String::from_utf8_lossy(symbol.name),
            code,
            Vec::new(),
            born,
        ));
    })?;
    for object in Object::all(&image) {
        known.code.push(object.code.clone());
        news.objects.push(object);
    }
    Ok(known)
}
