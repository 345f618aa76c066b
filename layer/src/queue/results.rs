//! The mapped buffer into which a queue copies its timestamps.

use std::ops::Range;

use ash::prelude::VkResult;
use ash::vk::{self, MemoryPropertyFlags as Memory};

use crate::device::LayerDevice;

/// In ticks. One allocation serves the queue, since a device allows only so many.
pub(super) const CAPACITY: u32 = 1 << 18;
pub(super) const TICK_SIZE: u64 = size_of::<u64>() as u64;

pub(super) struct ResultBuffer {
    pub(super) buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    mapped: *const u8,
    pub(super) space: FreeList,
}

impl ResultBuffer {
    pub(super) fn new(device: &LayerDevice) -> Option<Self> {
        let mut results = Self {
            buffer: vk::Buffer::null(),
            memory: vk::DeviceMemory::null(),
            mapped: std::ptr::null(),
            space: FreeList::new(CAPACITY),
        };
        if results.allocate(device).is_err() {
            // SAFETY: nothing has used the buffer.
            unsafe { results.destroy(device) };
            return None;
        }
        Some(results)
    }

    fn allocate(&mut self, device: &LayerDevice) -> VkResult<()> {
        let vk = &device.vk;
        let info = vk::BufferCreateInfo::default()
            .size(u64::from(CAPACITY) * TICK_SIZE)
            .usage(vk::BufferUsageFlags::TRANSFER_DST);
        // SAFETY: the usual steps to a mapped buffer, on objects that only this queue knows.
        unsafe {
            self.buffer = vk.create_buffer(&info, None)?;
            let needs = vk.get_buffer_memory_requirements(self.buffer);
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index(memory_type(device, needs.memory_type_bits)?);
            self.memory = vk.allocate_memory(&info, None)?;
            vk.bind_buffer_memory(self.buffer, self.memory, 0)?;
            self.mapped = vk
                .map_memory(self.memory, 0, vk::WHOLE_SIZE, Default::default())?
                .cast();
        }
        Ok(())
    }

    /// # Safety
    /// The GPU must have finished writing these ticks.
    pub(super) unsafe fn read(&self, ticks: Range<u32>) -> &[u8] {
        assert!(ticks.end <= CAPACITY);
        let size = TICK_SIZE as usize;
        // SAFETY: the range lies inside the mapping, which is coherent.
        unsafe {
            std::slice::from_raw_parts(
                self.mapped.add(ticks.start as usize * size),
                ticks.len() * size,
            )
        }
    }

    /// # Safety
    /// The GPU must have finished with the buffer.
    pub(super) unsafe fn destroy(self, device: &LayerDevice) {
        // SAFETY: the caller's promise; both calls accept a null handle.
        unsafe {
            device.vk.destroy_buffer(self.buffer, None);
            device.vk.free_memory(self.memory, None);
        }
    }
}

/// Coherent memory, and cached if there is any: the host only reads it.
fn memory_type(device: &LayerDevice, allowed: u32) -> VkResult<u32> {
    let coherent = Memory::HOST_VISIBLE | Memory::HOST_COHERENT;
    let types = device.gpu.memory.memory_types_as_slice();
    let first_with = |wanted| {
        let mut indexed = (0..).zip(types);
        indexed.find(|(index, it)| allowed >> index & 1 == 1 && it.property_flags.contains(wanted))
    };
    let found = first_with(coherent | Memory::HOST_CACHED).or_else(|| first_with(coherent));
    found
        .map(|(index, _)| index)
        .ok_or(vk::Result::ERROR_FEATURE_NOT_PRESENT)
}

/// The free parts of the buffer, in order.
pub(super) struct FreeList(Vec<Range<u32>>);

impl FreeList {
    fn new(capacity: u32) -> Self {
        Self(std::iter::once(0..capacity).collect())
    }

    pub(super) fn take(&mut self, len: u32) -> Option<Range<u32>> {
        let index = self
            .0
            .iter()
            .position(|free| free.end - free.start >= len)?;
        let free = &mut self.0[index];
        let taken = free.start..free.start + len;
        free.start = taken.end;
        if free.start == free.end {
            self.0.remove(index);
        }
        Some(taken)
    }

    pub(super) fn give_back(&mut self, mut range: Range<u32>) {
        if range.is_empty() {
            return;
        }
        let index = self.0.partition_point(|free| free.start < range.start);
        if self
            .0
            .get(index)
            .is_some_and(|next| next.start == range.end)
        {
            range.end = self.0.remove(index).end;
        }
        match self.0[..index].last_mut() {
            Some(previous) if previous.end == range.start => previous.end = range.end,
            _ => self.0.insert(index, range),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_never_overlap_and_all_space_comes_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut space = FreeList::new(1000);
        let mut taken: Vec<Range<u32>> = Vec::new();
        for _ in 0..5000 {
            if let Some(new) = space.take(random.u32(1..200)) {
                assert!(
                    taken
                        .iter()
                        .all(|old| old.end <= new.start || new.end <= old.start)
                );
                taken.push(new);
            } else {
                space.give_back(taken.swap_remove(random.usize(..taken.len())));
            }
        }
        taken.into_iter().for_each(|range| space.give_back(range));
        assert_eq!(space.take(1000), Some(0..1000));
    }
}
