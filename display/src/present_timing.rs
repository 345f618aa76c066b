//! The declarations of `VK_EXT_present_timing`, which is newer than `ash`.

use std::ffi::{CStr, c_void};
use std::ptr;

use ash::vk;

pub const NAME: &CStr = c"VK_EXT_present_timing";
/// An extension that it depends on.
pub const PRESENT_ID_2: &CStr = c"VK_KHR_present_id2";

pub const SWAPCHAIN_FLAG: vk::SwapchainCreateFlagsKHR =
    vk::SwapchainCreateFlagsKHR::from_raw(0x200);
pub const ERROR_QUEUE_FULL: vk::Result = vk::Result::from_raw(-1_000_208_000);

pub const STAGE_LOCAL: vk::TimeDomainKHR = vk::TimeDomainKHR::from_raw(1_000_208_000);
pub const SWAPCHAIN_LOCAL: vk::TimeDomainKHR = vk::TimeDomainKHR::from_raw(1_000_208_001);

/// The stages of a present, as bits.
pub mod stage {
    pub const DEQUEUED: u32 = 2;
    pub const FIRST_PIXEL_OUT: u32 = 4;
    pub const FIRST_PIXEL_VISIBLE: u32 = 8;
}

/// Declares structures that begin with a type and a `pNext`. Their default is all zeros otherwise.
macro_rules! structures {
    ($($(#[$doc:meta])* $name:ident = $number:literal { $($field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy)]
        #[repr(C)]
        pub struct $name {
            pub tag: vk::StructureType,
            pub next: *const c_void,
            $(pub $field: $type,)*
        }

        // SAFETY: this is the structure's type in `vulkan_core.h`.
        unsafe impl vk::TaggedStructure for $name {
            const STRUCTURE_TYPE: vk::StructureType = vk::StructureType::from_raw($number);
        }

        impl Default for $name {
            fn default() -> Self {
                Self {
                    tag: <Self as vk::TaggedStructure>::STRUCTURE_TYPE,
                    next: ptr::null(),
                    $($field: Default::default(),)*
                }
            }
        }
    )*};
}

structures! {
    /// `VkPhysicalDevicePresentTimingFeaturesEXT`
    Features = 1_000_208_000 {
        present_timing: vk::Bool32,
        at_absolute_time: vk::Bool32,
        at_relative_time: vk::Bool32,
    }
    /// `VkSwapchainTimingPropertiesEXT`
    TimingProperties = 1_000_208_001 {
        refresh_duration: u64,
        refresh_interval: u64,
    }
    /// `VkSwapchainTimeDomainPropertiesEXT`
    TimeDomains = 1_000_208_002 {
        count: u32,
        domains: *mut vk::TimeDomainKHR,
        ids: *mut u64,
    }
    /// `VkPresentTimingsInfoEXT`
    Requests = 1_000_208_003 {
        count: u32,
        requests: *const Request,
    }
    /// `VkPresentTimingInfoEXT`
    Request = 1_000_208_004 {
        flags: u32,
        target_time: u64,
        domain_id: u64,
        stages: u32,
        target_stage: u32,
    }
    /// `VkPastPresentationTimingInfoEXT`
    ResultsQuery = 1_000_208_005 {
        flags: u32,
        swapchain: vk::SwapchainKHR,
    }
    /// `VkPastPresentationTimingPropertiesEXT`
    Results = 1_000_208_006 {
        properties_counter: u64,
        domains_counter: u64,
        count: u32,
        results: *mut PastTiming,
    }
    /// `VkPastPresentationTimingEXT`
    PastTiming = 1_000_208_007 {
        present_id: u64,
        target_time: u64,
        stage_count: u32,
        stages: *mut StageTime,
        domain: vk::TimeDomainKHR,
        domain_id: u64,
        is_complete: vk::Bool32,
    }
    /// `VkPresentTimingSurfaceCapabilitiesEXT`
    SurfaceSupport = 1_000_208_008 {
        present_timing: vk::Bool32,
        at_absolute_time: vk::Bool32,
        at_relative_time: vk::Bool32,
        stages: u32,
    }
    /// `VkSwapchainCalibratedTimestampInfoEXT`
    SwapchainClock = 1_000_208_009 {
        swapchain: vk::SwapchainKHR,
        stage: u32,
        domain_id: u64,
    }
    /// `VkPresentId2KHR`
    PresentIds = 1_000_479_001 {
        count: u32,
        ids: *const u64,
    }
}

/// `VkPresentStageTimeEXT`
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct StageTime {
    pub stage: u32,
    /// 0 if the stage was never reached, or if its time is not available.
    pub time: u64,
}

pub const SET_QUEUE_SIZE: &CStr = c"vkSetSwapchainPresentTimingQueueSizeEXT";
pub type SetQueueSize = unsafe extern "system" fn(vk::Device, vk::SwapchainKHR, u32) -> vk::Result;

pub const GET_PROPERTIES: &CStr = c"vkGetSwapchainTimingPropertiesEXT";
pub type GetProperties = unsafe extern "system" fn(
    vk::Device,
    vk::SwapchainKHR,
    &mut TimingProperties,
    *mut u64,
) -> vk::Result;

pub const GET_DOMAINS: &CStr = c"vkGetSwapchainTimeDomainPropertiesEXT";
pub type GetDomains = unsafe extern "system" fn(
    vk::Device,
    vk::SwapchainKHR,
    &mut TimeDomains,
    *mut u64,
) -> vk::Result;

pub const GET_RESULTS: &CStr = c"vkGetPastPresentationTimingEXT";
pub type GetResults =
    unsafe extern "system" fn(vk::Device, &ResultsQuery, &mut Results) -> vk::Result;
