//! Internal to Orbit, with no stable API: a Vulkan layer that fakes what a software driver lacks.
