//! What the Vulkan layer writes about each pipeline that the game creates: a [`PipelineRecord`],
//! followed by a [`ShaderIdentity`] for each of its shaders.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::vulkan::{read_text, take, write_text};

/// The bits of [`PipelineRecord::flags`].
pub mod flag {
    pub const LIBRARY: u32 = 1 << 0;
    /// It is made of libraries.
    pub const LINKED: u32 = 1 << 1;
    /// The game passed a pipeline cache.
    pub const HAS_CACHE: u32 = 1 << 2;
    /// The driver said whether that cache had the pipeline.
    pub const HAS_FEEDBACK: u32 = 1 << 3;
    pub const CACHE_HIT: u32 = 1 << 4;
    /// The game forbade a compile, and the driver could not do without one.
    pub const COMPILE_REQUIRED: u32 = 1 << 5;
    /// The call created nothing else.
    pub const ALONE: u32 = 1 << 6;
}

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct PipelineRecord {
    /// The times of the whole call.
    pub start_ns: u64,
    pub end_ns: u64,
    /// 0 if there is none, or none yet.
    pub handle: u64,
    /// The driver's own time for this pipeline; 0 if it gave none.
    pub feedback_ns: u64,
    /// A [`VulkanFunction`](crate::vulkan::VulkanFunction).
    pub function: u32,
    pub flags: u32,
}

const _: () = assert!(size_of::<PipelineRecord>() == 40);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShaderIdentity<'a> {
    /// A `VkShaderStageFlagBits`.
    pub stage: u32,
    /// Fossilize's hash of the module; 0 if the layer has not seen its code.
    pub hash: u64,
    /// The module's debug name, or else the source file that its SPIR-V names. It may be empty.
    pub name: &'a [u8],
    pub entry_point: &'a [u8],
}

impl<'a> ShaderIdentity<'a> {
    pub fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.stage.as_bytes());
        out.extend_from_slice(self.hash.as_bytes());
        write_text(self.name, out);
        write_text(self.entry_point, out);
    }

    /// Takes one off the front of `bytes`; `None` if it is cut short.
    pub fn read(bytes: &mut &'a [u8]) -> Option<Self> {
        Some(Self {
            stage: take(bytes)?,
            hash: take(bytes)?,
            name: read_text(bytes)?,
            entry_point: read_text(bytes)?,
        })
    }
}
