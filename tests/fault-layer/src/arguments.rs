//! Reads Vulkan's arrays and chains of structures, and answers its enumerations.

use ash::vk;

pub(crate) type Allocator<'a> = *const vk::AllocationCallbacks<'a>;

/// Vulkan allows a null pointer for an empty array, which a Rust slice does not.
pub(crate) fn array<'a, T>(start: *const T, count: u32) -> &'a [T] {
    match count {
        0 => &[],
        _ => trust!(std::slice::from_raw_parts(start, count as usize)),
    }
}

/// Answers a call that follows Vulkan's convention of asking for the count first.
pub(crate) fn enumerate<T: Copy>(items: &[T], count: &mut u32, output: *mut T) -> vk::Result {
    if output.is_null() {
        *count = items.len() as u32;
        return vk::Result::SUCCESS;
    }
    *count = (*count).min(items.len() as u32);
    trust!(output.copy_from_nonoverlapping(items.as_ptr(), *count as usize));
    if (*count as usize) < items.len() {
        return vk::Result::INCOMPLETE;
    }
    vk::Result::SUCCESS
}

/// The structures of a `pNext` chain that have this type.
pub(crate) fn chained(
    first: *const std::ffi::c_void,
    kind: vk::StructureType,
) -> impl Iterator<Item = *mut vk::BaseOutStructure<'static>> {
    let some = |node: *mut vk::BaseOutStructure<'static>| (!node.is_null()).then_some(node);
    std::iter::successors(some(first.cast_mut().cast()), move |&node| {
        some(trust!((*node).p_next))
    })
    .filter(move |&node| trust!((*node).s_type) == kind)
}

/// The loader's table pointer, which an instance or device shares with its children.
pub(crate) fn dispatch_key(handle: impl vk::Handle) -> usize {
    trust!(*(handle.as_raw() as *const usize))
}
