//! Internal to Orbit, with no stable API: the Vulkan implicit layer.

#![allow(non_snake_case, reason = "the crate is named after its library file")]
