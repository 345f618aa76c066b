//! One interface to the batches of `vkQueueSubmit` and `vkQueueSubmit2`, and copies of them with
//! the layer's command buffers inserted.

use std::ptr;

use ash::vk::{self, StructureType as Tag};
use orbit_shared_mem::vulkan::Untimed;

use crate::ffi::{NextChain, Opaque, array};

/// Whether the layer's command buffers can go into a batch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum BatchShape {
    Open,
    /// It has a `pNext` structure that the layer does not know, and which might have an entry for
    /// each command buffer. So the layer's buffers go into separate batches. If it `waits` for
    /// semaphores, the first timestamp is then taken before that wait.
    Sealed {
        waits: bool,
    },
    Untimed(Untimed),
}

/// Room for a copy of any structure that [`known_size`] knows.
type ChainNodeCopy = [u64; 16];

/// All methods rely on the batch being valid, as it is during the game's call.
pub(crate) trait SubmitBatch: Copy + Default {
    type BufferInfo: Copy;

    fn entries(&self) -> &[Self::BufferInfo];
    fn buffer(entry: &Self::BufferInfo) -> vk::CommandBuffer;
    fn entry(buffer: vk::CommandBuffer) -> Self::BufferInfo;
    fn shape(&self) -> BatchShape;
    /// The semaphores that it signals, with their values if it gives any.
    fn signals(&self) -> impl Iterator<Item = (vk::Semaphore, u64)>;
    /// The result points into `entries` and `nodes`.
    fn with_entries(
        self,
        entries: &[Self::BufferInfo],
        nodes: &mut Vec<Vec<ChainNodeCopy>>,
    ) -> Self;
}

fn known_size(tag: Tag) -> Option<usize> {
    Some(match tag {
        Tag::TIMELINE_SEMAPHORE_SUBMIT_INFO => size_of::<vk::TimelineSemaphoreSubmitInfo>(),
        Tag::PROTECTED_SUBMIT_INFO => size_of::<vk::ProtectedSubmitInfo>(),
        Tag::DEVICE_GROUP_SUBMIT_INFO => size_of::<vk::DeviceGroupSubmitInfo>(),
        Tag::PERFORMANCE_QUERY_SUBMIT_INFO_KHR => size_of::<vk::PerformanceQuerySubmitInfoKHR>(),
        Tag::FRAME_BOUNDARY_EXT => size_of::<vk::FrameBoundaryEXT>(),
        Tag::LATENCY_SUBMISSION_PRESENT_ID_NV => size_of::<vk::LatencySubmissionPresentIdNV>(),
        _ => return None,
    })
}

fn chain<'a>(batch: &'a vk::SubmitInfo) -> NextChain<'a> {
    // SAFETY: the batch is valid.
    unsafe { NextChain::new(batch.p_next) }
}

/// A chain without its device-group structure, which has a mask for each command buffer and, on
/// a single GPU, says nothing. The game's chain may be read-only, so what precedes it is copied.
fn without_group(chain: NextChain, nodes: &mut Vec<Vec<ChainNodeCopy>>) -> Option<Opaque> {
    let mut next = chain.find::<vk::DeviceGroupSubmitInfo>()?.p_next;
    let before = chain
        .nodes()
        .take_while(|node| node.0 != Tag::DEVICE_GROUP_SUBMIT_INFO);
    let mut copies = vec![ChainNodeCopy::default(); chain.nodes().count()];
    for ((tag, node), copy) in before.zip(&mut copies) {
        let copy = copy.as_mut_ptr();
        // SAFETY: the tag gives the structure's size, which fits, and it starts with a link.
        unsafe {
            ptr::copy_nonoverlapping(node.cast::<u8>(), copy.cast(), known_size(tag)?);
            (*copy.cast::<vk::BaseInStructure>()).p_next = next.cast();
        }
        next = copy.cast_const().cast();
    }
    nodes.push(copies);
    Some(next)
}

impl SubmitBatch for vk::SubmitInfo<'_> {
    type BufferInfo = vk::CommandBuffer;

    fn entries(&self) -> &[Self::BufferInfo] {
        // SAFETY: the batch is valid.
        unsafe { array(self.p_command_buffers, self.command_buffer_count) }
    }

    fn buffer(entry: &Self::BufferInfo) -> vk::CommandBuffer {
        *entry
    }

    fn entry(buffer: vk::CommandBuffer) -> Self::BufferInfo {
        buffer
    }

    fn shape(&self) -> BatchShape {
        let chain = chain(self);
        let protected = chain.find::<vk::ProtectedSubmitInfo>();
        let masks = chain
            .find::<vk::DeviceGroupSubmitInfo>()
            .map_or(&[][..], |group| {
                // SAFETY: the batch is valid.
                unsafe {
                    array(
                        group.p_command_buffer_device_masks,
                        group.command_buffer_count,
                    )
                }
            });
        let known = chain.nodes().all(|(tag, _)| known_size(tag).is_some());
        if protected.is_some_and(|it| it.protected_submit != 0) {
            BatchShape::Untimed(Untimed::Protected)
        } else if masks.iter().any(|&mask| mask != 1) || !masks.is_empty() && !known {
            BatchShape::Untimed(Untimed::DeviceGroup)
        } else if known {
            BatchShape::Open
        } else {
            let waits = self.wait_semaphore_count > 0;
            BatchShape::Sealed { waits }
        }
    }

    fn signals(&self) -> impl Iterator<Item = (vk::Semaphore, u64)> {
        let timeline = chain(self).find::<vk::TimelineSemaphoreSubmitInfo>();
        // SAFETY: the batch is valid.
        let (semaphores, values) = unsafe {
            (
                array(self.p_signal_semaphores, self.signal_semaphore_count),
                timeline.map_or(&[][..], |it| {
                    array(
                        it.p_signal_semaphore_values,
                        it.signal_semaphore_value_count,
                    )
                }),
            )
        };
        semaphores.iter().copied().zip(values.iter().copied())
    }

    fn with_entries(
        self,
        entries: &[Self::BufferInfo],
        nodes: &mut Vec<Vec<ChainNodeCopy>>,
    ) -> Self {
        Self {
            p_next: without_group(chain(&self), nodes).unwrap_or(self.p_next),
            p_command_buffers: entries.as_ptr(),
            command_buffer_count: entries.len() as u32,
            ..self
        }
    }
}

impl<'a> SubmitBatch for vk::SubmitInfo2<'a> {
    type BufferInfo = vk::CommandBufferSubmitInfo<'a>;

    fn entries(&self) -> &[Self::BufferInfo] {
        // SAFETY: the batch is valid.
        unsafe { array(self.p_command_buffer_infos, self.command_buffer_info_count) }
    }

    fn buffer(entry: &Self::BufferInfo) -> vk::CommandBuffer {
        entry.command_buffer
    }

    fn entry(buffer: vk::CommandBuffer) -> Self::BufferInfo {
        vk::CommandBufferSubmitInfo::default().command_buffer(buffer)
    }

    /// Whatever concerns one buffer is in that buffer's entry, so unknown structures do no harm.
    fn shape(&self) -> BatchShape {
        if self.flags.contains(vk::SubmitFlags::PROTECTED) {
            BatchShape::Untimed(Untimed::Protected)
        } else {
            BatchShape::Open
        }
    }

    fn signals(&self) -> impl Iterator<Item = (vk::Semaphore, u64)> {
        // SAFETY: the batch is valid.
        let signals = unsafe {
            array(
                self.p_signal_semaphore_infos,
                self.signal_semaphore_info_count,
            )
        };
        signals
            .iter()
            .map(|signal| (signal.semaphore, signal.value))
    }

    fn with_entries(self, entries: &[Self::BufferInfo], _: &mut Vec<Vec<ChainNodeCopy>>) -> Self {
        Self {
            p_command_buffer_infos: entries.as_ptr(),
            command_buffer_info_count: entries.len() as u32,
            ..self
        }
    }
}

/// Where one of the layer's command buffers goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct InsertionPoint {
    pub(super) batch: usize,
    /// How many of the game's buffers in that batch precede it.
    pub(super) position: usize,
    /// It goes into a separate batch, just before or after `batch`.
    pub(super) apart: bool,
}

/// Batches that own what they point to, apart from what the game owns.
pub(super) struct SplicedBatches<B: SubmitBatch> {
    pub(super) batches: Vec<B>,
    entries: Vec<B::BufferInfo>,
    nodes: Vec<Vec<ChainNodeCopy>>,
}

impl<B: SubmitBatch> SplicedBatches<B> {
    /// `insertions` are in order, and `buffers` has one for each.
    pub(super) fn new(
        batches: &[B],
        insertions: &[InsertionPoint],
        buffers: &[vk::CommandBuffer],
    ) -> Self {
        let count: usize = batches.iter().map(|batch| batch.entries().len()).sum();
        let mut spliced = Self {
            batches: Vec::with_capacity(batches.len()),
            // The batches point into this, so it must never grow.
            entries: Vec::with_capacity(count + insertions.len()),
            nodes: Vec::new(),
        };
        let mut ours = insertions
            .iter()
            .zip(buffers.iter().map(|&it| B::entry(it)))
            .peekable();
        for (index, &batch) in batches.iter().enumerate() {
            let is_apart = |insertion: &InsertionPoint| insertion.batch == index && insertion.apart;
            if let Some((_, entry)) = ours.next_if(|it| is_apart(it.0) && it.0.position == 0) {
                spliced.push_alone(entry);
            }
            let (start, mut copied) = (spliced.entries.len(), 0);
            while let Some((insertion, entry)) =
                ours.next_if(|it| it.0.batch == index && !it.0.apart)
            {
                spliced
                    .entries
                    .extend_from_slice(&batch.entries()[copied..insertion.position]);
                spliced.entries.push(entry);
                copied = insertion.position;
            }
            if spliced.entries.len() == start {
                spliced.batches.push(batch);
            } else {
                spliced
                    .entries
                    .extend_from_slice(&batch.entries()[copied..]);
                spliced.push(batch, start);
            }
            if let Some((_, entry)) = ours.next_if(|it| is_apart(it.0)) {
                spliced.push_alone(entry);
            }
        }
        spliced
    }

    fn push_alone(&mut self, entry: B::BufferInfo) {
        self.entries.push(entry);
        self.push(B::default(), self.entries.len() - 1);
    }

    fn push(&mut self, batch: B, start: usize) {
        let batch = batch.with_entries(&self.entries[start..], &mut self.nodes);
        self.batches.push(batch);
    }
}

#[cfg(test)]
mod tests {
    use ash::vk::Handle;

    use super::*;

    #[test]
    fn a_spliced_batch_loses_its_device_masks_and_keeps_the_rest_of_its_chain() {
        let buffers = [1, 2].map(Handle::from_raw);
        let semaphores = [Handle::from_raw(3)];
        let mut protected = vk::ProtectedSubmitInfo::default();
        let mut group = vk::DeviceGroupSubmitInfo::default().command_buffer_device_masks(&[1, 1]);
        let mut timeline = vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&[9]);
        let batch = vk::SubmitInfo::default()
            .command_buffers(&buffers)
            .signal_semaphores(&semaphores)
            .push_next(&mut protected)
            .push_next(&mut group)
            .push_next(&mut timeline);
        assert_eq!(batch.shape(), BatchShape::Open);

        let insertion = InsertionPoint {
            batch: 0,
            position: 1,
            apart: false,
        };
        let spliced = SplicedBatches::new(&[batch], &[insertion], &[Handle::from_raw(7)]);
        let tags = |batch| {
            chain(batch)
                .nodes()
                .map(|it| it.0.as_raw())
                .collect::<Vec<_>>()
        };
        let kept = [
            Tag::TIMELINE_SEMAPHORE_SUBMIT_INFO,
            Tag::PROTECTED_SUBMIT_INFO,
        ];
        assert_eq!(tags(&spliced.batches[0]), kept.map(Tag::as_raw));
        assert_eq!(tags(&batch).len(), 3);
        assert!(
            spliced.batches[0]
                .entries()
                .iter()
                .map(|it| it.as_raw())
                .eq([1, 7, 2])
        );
        assert!(spliced.batches[0].signals().eq([(semaphores[0], 9)]));
    }
}
