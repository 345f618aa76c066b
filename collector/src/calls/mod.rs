//! Nests Vulkan calls, scopes and hooked calls per thread.
