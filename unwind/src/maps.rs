//! Which code is where in a process.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use orbit_symbols::jit::Object;
use orbit_symbols::{Image, MapEntry};

use crate::CodeReader;

#[derive(Clone, Debug)]
pub enum CodeKind {
    Image(Arc<Image>),
    /// Code without a file that we can read.
    Jit,
    /// The kernel's `[uprobes]` page.
    Uprobes,
    /// The trampolines of user-space hooks.
    Trampoline,
}

/// An executable mapping.
#[derive(Clone, Debug)]
pub struct CodeMapping {
    pub entry: MapEntry,
    /// A number of the caller's choice, which comes back in each frame that lies in this mapping.
    pub module: u32,
    pub code: CodeKind,
}

#[derive(Clone)]
pub(crate) struct CodeRegion {
    pub(crate) mapping: CodeMapping,
    /// The process address less the address that frames report.
    pub(crate) bias: u64,
}

impl CodeRegion {
    pub(crate) fn image(&self) -> Option<&Image> {
        match &self.mapping.code {
            CodeKind::Image(image) => Some(image),
            _ => None,
        }
    }

    pub(crate) fn is_hook(&self) -> bool {
        matches!(self.mapping.code, CodeKind::Uprobes | CodeKind::Trampoline)
    }

    fn part(&self, range: Range<u64>) -> Self {
        let mut part = self.clone();
        let entry = &mut part.mapping.entry;
        entry.offset = entry.offset.wrapping_add(range.start - entry.start);
        (entry.start, entry.end) = (range.start, range.end);
        part
    }
}

/// The file that describes some code.
pub(crate) struct DescribingImage<'a> {
    pub(crate) image: &'a Image,
    pub(crate) bias: u64,
    pub(crate) module: u32,
}

#[derive(Clone, Default)]
pub(crate) struct CodeMap {
    /// By their start. They never overlap.
    regions: BTreeMap<u64, CodeRegion>,
    /// What a JIT has registered, by the start of its code. It outlasts the JIT's changes to the page protection.
    pub(crate) objects: BTreeMap<u64, Object>,
}

impl CodeMap {
    /// Adds a mapping in place of whatever was there. True if that was part of a module.
    pub(crate) fn insert(&mut self, mapping: CodeMapping) -> bool {
        let (start, end) = (mapping.entry.start, mapping.entry.end);
        let overlapped = self
            .regions
            .range(..end)
            .rev()
            .take_while(|(_, old)| old.mapping.entry.end > start);
        let overlapped: Vec<u64> = overlapped.map(|(start, _)| *start).collect();
        let mut replaced_image = false;
        for old_start in overlapped {
            let Some(old) = self.regions.remove(&old_start) else {
                continue;
            };
            replaced_image |= old.image().is_some()
                || (!self.objects.is_empty() && !matches!(mapping.code, CodeKind::Jit));
            let rests = [old_start..start, end..old.mapping.entry.end]
                .into_iter()
                .filter(|rest| !rest.is_empty());
            self.regions
                .extend(rests.map(|rest| (rest.start, old.part(rest))));
        }
        let bias = match &mapping.code {
            CodeKind::Image(image) => image
                .load_bias(&mapping.entry)
                .unwrap_or(start.wrapping_sub(mapping.entry.offset)),
            _ => 0,
        };
        self.regions.insert(start, CodeRegion { mapping, bias });
        replaced_image
    }

    pub(crate) fn at(&self, address: u64) -> Option<&CodeRegion> {
        let (_, region) = self.regions.range(..=address).next_back()?;
        (address < region.mapping.entry.end).then_some(region)
    }

    pub(crate) fn described(&self, address: u64) -> Option<DescribingImage<'_>> {
        let region = self.at(address)?;
        let registered = || Some(&*self.object_at(address)?.image);
        Some(DescribingImage {
            image: region.image().or_else(registered)?,
            bias: region.bias,
            module: region.mapping.module,
        })
    }

    pub(crate) fn object_at(&self, address: u64) -> Option<&Object> {
        self.objects
            .range(..=address)
            .next_back()
            .map(|(_, object)| object)
            .filter(|object| address < object.code.end)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &CodeRegion> {
        self.regions.values()
    }

    /// The bits that an address of code can have. arm64 keeps a pointer's signature in the others.
    pub(crate) fn address_mask(&self) -> u64 {
        /// No kernel gives a process fewer bits of address.
        const FEWEST: u64 = (1 << 36) - 1;
        let highest = self
            .regions
            .last_key_value()
            .map_or(0, |(_, region)| region.mapping.entry.end - 1);
        u64::MAX >> (highest | FEWEST).leading_zeros()
    }
}

/// A process's instructions: from its modules' files where it has them, and from its memory elsewhere.
#[derive(Clone, Copy)]
pub(crate) struct ProcessCode<'a> {
    pub(crate) maps: &'a CodeMap,
    pub(crate) reader: Option<&'a dyn CodeReader>,
}

impl ProcessCode<'_> {
    /// Where the unwind tables say that the function around `address` begins.
    pub(crate) fn function_start(&self, address: u64) -> Option<u64> {
        let region = self.maps.at(address)?;
        let function = (region.image()?.frames()).function(address.wrapping_sub(region.bias))?;
        Some(function.start.wrapping_add(region.bias))
    }

    /// Up to `len` bytes.
    pub(crate) fn read(&self, address: u64, len: usize) -> Vec<u8> {
        if let Some(region) = self.maps.at(address)
            && let Some(image) = region.image()
        {
            return image
                .read(address.wrapping_sub(region.bias), len as u64)
                .unwrap_or_default();
        }
        let mut bytes = vec![0; len];
        let count = self
            .reader
            .map_or(0, |reader| reader.read_code(address, &mut bytes));
        bytes.truncate(count);
        bytes
    }
}
