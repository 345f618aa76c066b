//! Summaries of the kernel's events, and the links from Vulkan submits to the driver's jobs.

mod links;
mod summaries;
#[cfg(test)]
mod tests;

pub use links::{JobLink, LinkEvidence, Links};
pub use summaries::*;
