//! Finding the file that a process has mapped, which is not always the one at its path.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use crate::bytes::ModuleBytes;
use crate::object_file::{LoadSegment, dynamic_range};
use crate::{Access, Image, MapEntry, SymbolError};

const PAGE: u64 = 4096;
const LARGEST_COPY: u64 = 1 << 30;

impl Access {
    /// Opens the build that `mapping` shows, even if its path now leads to another or to nothing.
    pub fn open_mapped(&self, mapping: &MapEntry) -> Result<Arc<Image>, SymbolError> {
        let path = mapping.plain_path();
        if path == Path::new("[vdso]") {
            return self.vdso(mapping);
        }
        if mapping.inode == 0 && mapping.build_id.is_none() && path == mapping.path {
            return Image::open(path, self);
        }
        let links = [
            format!("map_files/{:x}-{:x}", mapping.start, mapping.end),
            "exe".to_owned(),
        ];
        let linked = || {
            let mut files = links.iter().filter_map(|link| self.open_link(link).ok());
            files.find_map(|file| identified(mapping, file).ok()?)
        };
        let failure = match self.open(path).and_then(|file| identified(mapping, file)) {
            Ok(Some(image)) => return Ok(image),
            Ok(None) | Err(SymbolError::NotFound) if self.is_shut() => SymbolError::Shut,
            Ok(None) | Err(SymbolError::NotFound) => SymbolError::Replaced,
            Err(error) => error,
        };
        if let Some(image) = linked() {
            return Ok(image);
        }
        let copy = self.copy_from_memory(mapping).ok_or(failure)?;
        // On an overlay file system the kernel may report the inode of the layer below.
        match Image::open(path, self) {
            Ok(image) if image.build_id().is_some() && image.build_id() == copy.build_id() => {
                Ok(image)
            }
            _ => Ok(copy),
        }
    }

    /// Wine copies a Windows module's code into anonymous memory if its sections are not page-aligned in the file. For
    /// such a mapping, this returns the one that the file would have had.
    pub fn windows_mapping(&self, anonymous: &MapEntry) -> Option<MapEntry> {
        /// Modules start at multiples of this, with their code close behind.
        const GRANULE: u64 = 64 << 10;
        let base = anonymous.start & !(GRANULE - 1);
        let mut magic = [0; 2];
        if self.read_memory(base, &mut magic) != magic.len() || magic != *b"MZ" {
            return None;
        }
        let header = self
            .maps()
            .ok()?
            .into_iter()
            .find(|entry| entry.start == base && entry.offset == 0 && entry.inode != 0)?;
        let image = self.open_mapped(&header).ok()?;
        let (start, end) = (anonymous.start - base, anonymous.end - base);
        let is_within = |code: &&LoadSegment| {
            code.executable && code.address < end && start < code.address + code.file_size
        };
        let code = image.headers.segments.iter().find(is_within)?;
        let start = start.max(code.address);
        Some(MapEntry {
            start: base + start,
            end: base + end.min(image.windows()?.size_in_memory),
            offset: code.offset + (start - code.address),
            executable: true,
            ..header
        })
    }

    fn vdso(&self, mapping: &MapEntry) -> Result<Arc<Image>, SymbolError> {
        let copy = |access: &Access, mapping: &MapEntry| {
            let mut bytes =
                vec![0; mapping.end.saturating_sub(mapping.start).min(64 * PAGE) as usize];
            let count = access.read_memory(mapping.start, &mut bytes);
            bytes.truncate(count);
            Image::from_bytes(&mapping.path, bytes)
        };
        // Every 64-bit process has the same one, and ours is there even after the game has exited.
        let own = Access::own();
        let ours = own
            .maps()?
            .into_iter()
            .find(|ours| ours.path == mapping.path);
        match ours.filter(|_| mapping.start > u64::from(u32::MAX)) {
            Some(ours) => copy(&own, &ours).or_else(|_| copy(self, mapping)),
            None => copy(self, mapping),
        }
    }

    /// Rebuilds a module from the process's memory: its code, unwind tables and exported names.
    fn copy_from_memory(&self, mapping: &MapEntry) -> Option<Arc<Image>> {
        let path = mapping.plain_path();
        let maps = self.maps().ok()?;
        let same_file = || {
            maps.iter()
                .filter(|other| other.plain_path() == path && other.start <= mapping.start)
        };
        let current = same_file()
            .next_back()
            .filter(|other| other.end > mapping.start)?;
        let mut first_page = vec![0; PAGE as usize];
        let (bias, loaded) = same_file()
            .rev()
            .filter(|other| other.offset == 0 && other.inode == current.inode)
            .find_map(|first| {
                self.read_memory(first.start, &mut first_page);
                let loaded = Image::new(path, ModuleBytes::Memory(first_page.clone()), 0)
                    .ok()
                    .filter(|image| !image.is_windows())?;
                Some((loaded.load_bias(mapping)?, loaded))
            })?;

        let constant = loaded
            .headers
            .segments
            .iter()
            .filter(|segment| !segment.writable);
        let parts = constant.map(|segment| (segment.address, segment.offset, segment.file_size));
        let mut bytes = first_page;
        let mut allowance = LARGEST_COPY;
        for (address, offset, size) in parts.chain(dynamic_range(&loaded.bytes, loaded.arch())) {
            allowance = allowance.checked_sub(size)?;
            let end = offset
                .checked_add(size)
                .filter(|&end| end <= LARGEST_COPY)? as usize;
            bytes.resize(bytes.len().max(end), 0);
            if self.read_memory(address.wrapping_add(bias), &mut bytes[offset as usize..end]) as u64
                != size
            {
                return None;
            }
        }
        // The table of sections is not loaded, so `e_shoff` must not point at what happens to be there.
        let word = loaded.arch().word() as usize;
        bytes[24 + 2 * word..][..word].fill(0);
        let image = Image::new(path, ModuleBytes::Memory(bytes), bias).ok()?;
        let expected = mapping.build_id.as_ref();
        expected
            .is_none_or(|id| image.build_id() == Some(id))
            .then(|| Arc::new(image))
    }
}

/// The module in `file`, if that is the file behind `mapping`.
fn identified(mapping: &MapEntry, file: File) -> Result<Option<Arc<Image>>, SymbolError> {
    let inode = file.metadata()?.ino();
    let open = || Image::from_file(mapping.plain_path(), file, 0);
    match &mapping.build_id {
        Some(id) => Ok(Some(open()?).filter(|image| image.build_id() == Some(id))),
        None if inode == mapping.inode => open().map(Some),
        None => Ok(None),
    }
}
