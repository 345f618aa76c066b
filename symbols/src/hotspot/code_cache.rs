//! The code cache: the blob that holds an address, and which methods were inlined there.

use std::ops::Range;

use super::structs::{CompressedStream, VmStructs};
use crate::bytes::array_at;

/// The JVM has one heap of code, or three.
const MOST_HEAPS: u64 = 8;
/// Deeper than the JVM inlines.
const MOST_SCOPES: usize = 128;

/// A heap is cut into segments. Its map has a byte for each: how far back to look for the start of
/// the block, 0 at that start, and 0xff where the heap is free.
pub(super) struct CodeHeap {
    memory: Range<u64>,
    segment_map: u64,
    segment_bits: u32,
}

impl CodeHeap {
    /// Empty until the JVM has made them.
    pub(super) fn all(vm: &VmStructs) -> Vec<Self> {
        let listed = || {
            let list = vm.pointer(0, "CodeCache::_heaps")?;
            let len = (vm.int(list, "GrowableArrayBase::_len"))
                .or_else(|| vm.int(list, "GenericGrowableArray::_len"))?;
            let first = vm.pointer(list, "GrowableArray<int>::_data")?;
            let heaps = (0..len.min(MOST_HEAPS)).map(|at| vm.word(first.wrapping_add(8 * at)));
            heaps.collect::<Option<Vec<u64>>>()
        };
        let heaps = listed().or_else(|| Some(vec![vm.pointer(0, "CodeCache::_heap")?]));
        let heaps = heaps.into_iter().flatten();
        heaps.filter_map(|heap| Self::read(vm, heap)).collect()
    }

    fn read(vm: &VmStructs, heap: u64) -> Option<Self> {
        let bound = |space, side| vm.pointer(vm.address_of(heap, space)?, side);
        let [low, high] = [
            "VirtualSpace::_low_boundary",
            "VirtualSpace::_high_boundary",
        ];
        let segment_bits = vm.int(heap, "CodeHeap::_log2_segment_size");
        Some(Self {
            memory: bound("CodeHeap::_memory", low)?..bound("CodeHeap::_memory", high)?,
            segment_map: bound("CodeHeap::_segmap", low)?,
            segment_bits: segment_bits.filter(|bits| *bits < 16)? as u32,
        })
    }

    pub(super) fn contains(&self, address: u64) -> bool {
        self.memory.contains(&address)
    }

    /// The address of the blob that holds `address`.
    pub(super) fn find_blob(&self, vm: &VmStructs, address: u64) -> Option<u64> {
        const FREE: u8 = 0xff;
        const MOST_HOPS: usize = 1024;
        let mut segment = address.checked_sub(self.memory.start)? >> self.segment_bits;
        for _ in 0..MOST_HOPS {
            match vm.array(self.segment_map.wrapping_add(segment))? {
                [FREE] => return None,
                [0] => {
                    let block = self.memory.start + (segment << self.segment_bits);
                    return block.checked_add(vm.place("HeapBlock")?);
                }
                [back] => segment = segment.checked_sub(back.into())?,
            }
        }
        None
    }
}

/// A compiled method, the interpreter, or some stubs.
pub(super) struct CodeBlob {
    pub(super) memory: Range<u64>,
    /// The JVM's name for this sort of blob.
    pub(super) name: String,
    /// With the return address. 0 if its frames have no fixed size.
    pub(super) frame_bytes: u64,
    /// Before this address the frame is still being built.
    pub(super) frame_complete: u64,
    pub(super) compiled: Option<CompiledMethod>,
}

pub(super) struct CompiledMethod {
    pub(super) method: u64,
    /// Tells it from a later method in the same memory.
    pub(super) compile_id: u64,
    code_start: u64,
    /// For each call and safepoint: the offset in the code just after it, and that of its scope.
    points: Vec<(u64, usize)>,
    /// Each scope is the offset of its caller's, a method's number in `metadata`, and a bytecode.
    scopes: Vec<u8>,
    metadata: u64,
}

impl CodeBlob {
    pub(super) fn read(vm: &VmStructs, blob: u64) -> Option<Self> {
        let name = vm.text(vm.pointer(blob, "CodeBlob::_name")?)?;
        let code_start = (vm.pointer(blob, "CodeBlob::_code_begin"))
            .or_else(|| blob.checked_add(vm.int(blob, "CodeBlob::_code_offset")?))?;
        // The field has 16 bits since Java 23, and no prologue is so long that more would matter.
        let prologue = vm.short(blob, "CodeBlob::_frame_complete_offset")? as i16;
        Some(Self {
            memory: blob..blob.checked_add(vm.int(blob, "CodeBlob::_size")?)?,
            frame_bytes: 8 * vm.int(blob, "CodeBlob::_frame_size").unwrap_or(0),
            frame_complete: code_start.saturating_add_signed(prologue.into()),
            compiled: (name.ends_with("nmethod"))
                .then(|| CompiledMethod::read(vm, blob, code_start))
                .flatten(),
            name,
        })
    }
}

impl CompiledMethod {
    fn read(vm: &VmStructs, blob: u64, code_start: u64) -> Option<Self> {
        let mut compiled = Self {
            method: (vm.pointer(blob, "nmethod::_method"))
                .or_else(|| vm.pointer(blob, "CompiledMethod::_method"))?,
            compile_id: vm.int(blob, "nmethod::_compile_id")?,
            code_start,
            points: Vec::new(),
            scopes: Vec::new(),
            metadata: 0,
        };
        // Without its scopes, all of the code counts as the outermost method's.
        compiled.read_scopes(vm, blob);
        Some(compiled)
    }

    fn read_scopes(&mut self, vm: &VmStructs, blob: u64) -> Option<()> {
        let after = |base: u64, offset| base.checked_add(vm.int(blob, offset)?);
        let (points, scopes);
        // Java 23 moved these tables out of the code cache, and Java 25 the metadata too.
        if let Some(data) = vm.pointer(blob, "nmethod::_immutable_data") {
            let between = after(data, "nmethod::_scopes_data_offset")?;
            points = after(data, "nmethod::_scopes_pcs_offset")?..between;
            scopes = between..after(data, "nmethod::_immutable_data_size")?;
            self.metadata = match vm.pointer(blob, "CodeBlob::_mutable_data") {
                Some(data) => after(data, "CodeBlob::_relocation_size")?,
                None => after(blob, "CodeBlob::_data_offset")?
                    .checked_add(vm.short(blob, "nmethod::_metadata_offset")?)?,
            };
        } else {
            let between = after(blob, "nmethod::_scopes_pcs_offset")?;
            points = between..after(blob, "nmethod::_dependencies_offset")?;
            scopes = (vm.pointer(blob, "CompiledMethod::_scopes_data_begin"))
                .or_else(|| after(blob, "nmethod::_scopes_data_offset"))?
                ..between;
            self.metadata = after(blob, "nmethod::_metadata_offset")?;
        }
        let read = |range: Range<u64>| vm.bytes(range.start, range.end.checked_sub(range.start)?);
        let field = |point: &[u8], name| {
            let value = i32::from_le_bytes(array_at(point, vm.place(name)? as usize)?);
            usize::try_from(value).ok()
        };
        let point = |point: &[u8]| {
            let scope = field(point, "PcDesc::_scope_decode_offset").filter(|it| *it != 0)?;
            Some((field(point, "PcDesc::_pc_offset")? as u64, scope))
        };
        self.scopes = read(scopes)?;
        let size = vm.place("PcDesc").filter(|size| *size > 0)? as usize;
        self.points = read(points)?.chunks(size).filter_map(point).collect();
        Some(())
    }

    /// The methods that are active at `address`, innermost first, each with the index of its
    /// bytecode. The JVM notes them only at calls and safepoints, so the next of those stands in.
    pub(super) fn scopes_at(
        &self,
        vm: &VmStructs,
        address: u64,
    ) -> Option<Vec<(u64, Option<u32>)>> {
        let offset = address.checked_sub(self.code_start)?;
        let next = self.points.partition_point(|(after, _)| *after <= offset);
        let (mut scope, mut found) = (self.points.get(next)?.1, Vec::new());
        let version = vm.version();
        while scope != 0 && found.len() < MOST_SCOPES {
            let mut stream = CompressedStream::new(self.scopes.get(scope..)?, version);
            scope = stream.unsigned()? as usize;
            // Both are stored plus one, and the entry of a method has no bytecode.
            let (number, bytecode) = (stream.unsigned()?.checked_sub(1)?, stream.unsigned()?);
            let method = vm.word(self.metadata.wrapping_add(8 * u64::from(number)))?;
            found.push((method, bytecode.checked_sub(1)));
        }
        // This holds unless the tables were misread.
        (found.last()?.0 == self.method).then_some(found)
    }
}
