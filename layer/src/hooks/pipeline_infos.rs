//! Reads the create infos of pipelines, whose pointers may be garbage wherever Vulkan ignores them.

use std::slice;

use ash::vk;

use crate::device::shaders::ShaderCode;
use crate::ffi::{NextChain, Opaque, array};

/// What all kinds of pipeline have in common.
pub(super) struct PipelineParts<'a> {
    pub(super) stages: &'a [vk::PipelineShaderStageCreateInfo<'a>],
    pub(super) libraries: &'a [vk::Pipeline],
    pub(super) is_library: bool,
    /// The game wants it only if that takes no compile.
    pub(super) is_probe: bool,
    pub(super) feedback: Option<&'a vk::PipelineCreationFeedbackCreateInfo<'a>>,
}

impl PipelineParts<'_> {
    /// # Safety
    /// `next` must be the chain of a valid create info, whose own flags are `flags`.
    unsafe fn without_stages(next: Opaque, flags: vk::PipelineCreateFlags) -> Self {
        // SAFETY: the caller's promise.
        let chain = unsafe { NextChain::new(next) };
        // The newer flags replace the older ones, and begin with the same bits.
        let newer = chain.find::<vk::PipelineCreateFlags2CreateInfoKHR>();
        let flags = newer.map_or(flags, |it| {
            vk::PipelineCreateFlags::from_raw(it.flags.as_raw() as u32)
        });
        Self {
            stages: &[],
            // SAFETY: the list is part of the valid chain.
            libraries: unsafe { libraries_in(chain.find()) },
            is_library: flags.contains(vk::PipelineCreateFlags::LIBRARY_KHR),
            is_probe: flags.contains(vk::PipelineCreateFlags::FAIL_ON_PIPELINE_COMPILE_REQUIRED),
            feedback: chain.find(),
        }
    }

    /// What the driver said about the creation, if it was asked and did say.
    ///
    /// # Safety
    /// The create info must still be valid.
    pub(super) unsafe fn feedback_given(&self) -> Option<vk::PipelineCreationFeedback> {
        // SAFETY: the caller's promise.
        let feedback = unsafe { self.feedback?.p_pipeline_creation_feedback.as_ref() };
        let is_valid = vk::PipelineCreationFeedbackFlags::VALID;
        feedback.copied().filter(|it| it.flags.contains(is_valid))
    }
}

/// # Safety
/// The list must be valid.
unsafe fn libraries_in<'a>(
    list: Option<&'a vk::PipelineLibraryCreateInfoKHR>,
) -> &'a [vk::Pipeline] {
    // SAFETY: the caller's promise.
    list.map_or(&[], |it| unsafe { array(it.p_libraries, it.library_count) })
}

/// # Safety
/// The info must be valid.
pub(super) unsafe fn code_of(info: &vk::ShaderModuleCreateInfo) -> ShaderCode {
    // SAFETY: the caller's promise.
    let words = unsafe { array(info.p_code, (info.code_size / 4) as u32) };
    ShaderCode::of_spirv(words, info.flags.as_raw())
}

pub(super) trait PipelineInfo: Copy {
    /// Whether the driver is done with the info when the call returns, so that a copy may stand in.
    const RETURNS_WHEN_DONE: bool;

    fn next(&self) -> Opaque;
    fn with_next(self, next: Opaque) -> Self;

    /// # Safety
    /// The info must be valid.
    unsafe fn parts(&self) -> PipelineParts<'_>;
}

macro_rules! chain_accessors {
    () => {
        fn next(&self) -> Opaque {
            self.p_next
        }

        fn with_next(self, p_next: Opaque) -> Self {
            Self { p_next, ..self }
        }
    };
}

impl PipelineInfo for vk::GraphicsPipelineCreateInfo<'_> {
    const RETURNS_WHEN_DONE: bool = true;
    chain_accessors!();

    unsafe fn parts(&self) -> PipelineParts<'_> {
        use vk::GraphicsPipelineLibraryFlagsEXT as Subset;
        // SAFETY: the info is valid. So are its stages, if it describes a subset that has shaders.
        unsafe {
            let mut parts = PipelineParts::without_stages(self.p_next, self.flags);
            let subset =
                NextChain::new(self.p_next).find::<vk::GraphicsPipelineLibraryCreateInfoEXT>();
            let has_shaders = match subset {
                Some(it) => (it.flags)
                    .intersects(Subset::PRE_RASTERIZATION_SHADERS | Subset::FRAGMENT_SHADER),
                None => !parts.is_library && parts.libraries.is_empty(),
            };
            if has_shaders {
                parts.stages = array(self.p_stages, self.stage_count);
            }
            parts
        }
    }
}

impl PipelineInfo for vk::ComputePipelineCreateInfo<'_> {
    const RETURNS_WHEN_DONE: bool = true;
    chain_accessors!();

    unsafe fn parts(&self) -> PipelineParts<'_> {
        PipelineParts {
            stages: slice::from_ref(&self.stage),
            // SAFETY: the caller's promise.
            ..unsafe { PipelineParts::without_stages(self.p_next, self.flags) }
        }
    }
}

impl PipelineInfo for vk::RayTracingPipelineCreateInfoKHR<'_> {
    const RETURNS_WHEN_DONE: bool = false;
    chain_accessors!();

    unsafe fn parts(&self) -> PipelineParts<'_> {
        // SAFETY: the caller's promise.
        unsafe {
            PipelineParts {
                stages: array(self.p_stages, self.stage_count),
                libraries: libraries_in(self.p_library_info.as_ref()),
                ..PipelineParts::without_stages(self.p_next, self.flags)
            }
        }
    }
}
