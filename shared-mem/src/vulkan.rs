//! The records that the Vulkan layer writes.
