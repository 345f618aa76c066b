//! A logical device: its functions, what it can time, and the objects that the game made on it.
//! The state of its queues and command pools, which builds on this, is in `registry`.

pub(crate) mod allocations;
pub(crate) mod clock;
pub(crate) mod objects;
pub(crate) mod queries;
pub(crate) mod shaders;
pub(crate) mod signals;

use std::ffi::CStr;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use ash::vk::{self, Handle};
use orbit_shared_mem::vulkan::{self as records, PresentRecord, Untimed, kind};
use orbit_shared_mem::{Ring, now_ns};
use rustc_hash::FxHashMap;

use self::allocations::Allocations;
use self::queries::{QueryAllocator, QueryRange};
use self::signals::SubmitSignals;
use crate::display::SwapchainDisplay;
use crate::display::driver::TimingDriver;
use crate::ffi::NextFunctions;
use crate::handle_map::HandleMap;
use crate::instance::LayerInstance;
use crate::loader::SetLoaderData;
use crate::process;

pub(crate) struct LayerDevice {
    /// The next layer's functions: for the layer's own calls, and for each hook.
    pub(crate) vk: ash::Device,
    pub(crate) next: NextFunctions,
    pub(crate) resolver: vk::PFN_vkGetDeviceProcAddr,
    /// Functions of the extensions that the layer enabled and the game did not. The game must not
    /// be able to resolve them.
    pub(crate) hidden: Vec<&'static CStr>,
    pub(crate) set_loader_data: Option<SetLoaderData>,
    pub(crate) reset_queries: Option<vk::PFN_vkResetQueryPool>,
    pub(crate) instance: &'static LayerInstance,
    pub(crate) enabled: EnabledFeatures,
    pub(crate) gpu: GpuProperties,
    pub(crate) clock: Option<clock::DeviceClock>,
    pub(crate) timing: TimingDriver,
    pub(crate) families: Vec<FamilyTiming>,
    pub(crate) forks: u32,

    pub(crate) queries: QueryAllocator,
    /// For each multiview render pass, the view masks of its subpasses.
    pub(crate) view_masks: HandleMap<Vec<u32>, 64>,
    pub(crate) objects: Mutex<objects::ObjectNames>,
    pub(crate) shaders: Mutex<shaders::KnownShaders>,
    pub(crate) signals: Mutex<SubmitSignals>,
    pub(crate) swapchains: Mutex<Swapchains>,
    pub(crate) allocations: Mutex<Allocations>,
    /// The generation of the reader that has been sent this device's name and driver.
    pub(crate) introduced_to: AtomicU32,
    pub(crate) lost: AtomicBool,
}

pub(crate) type Swapchains = FxHashMap<vk::SwapchainKHR, TrackedSwapchain>;

pub(crate) struct TrackedSwapchain {
    /// The record of its next present, with everything filled in but the times.
    pub(crate) present: PresentRecord,
    pub(crate) images: Vec<vk::Image>,
    pub(crate) display: SwapchainDisplay,
}

/// What the game switched on.
pub(crate) struct EnabledFeatures {
    pub(crate) dynamic_rendering: bool,
    pub(crate) debug_marker: bool,
    /// Whether the driver may be asked how the creation of a pipeline went.
    pub(crate) pipeline_feedback: bool,
}

pub(crate) struct GpuProperties {
    pub(crate) ns_per_tick: f32,
    pub(crate) memory: vk::PhysicalDeviceMemoryProperties,
    /// The driver takes a timestamp late. Lavapipe does so only at the next timestamp, and so after
    /// the draws in between.
    pub(crate) stamps_late: bool,
    pub(crate) api_version: u32,
    /// Its name and its driver's, as texts of a record.
    pub(crate) texts: Vec<u8>,
}

/// What can be timed on a queue family.
#[derive(Clone, Copy)]
pub(crate) struct FamilyTiming {
    pub(crate) valid_bits: u32,
    /// Whether its commands can reset queries and copy their results. If not, the host does.
    pub(crate) copies: bool,
    pub(crate) buffers_untimed: Option<Untimed>,
    pub(crate) labels_untimed: Option<Untimed>,
    /// How many queues the game created.
    pub(crate) queues: u32,
}

/// How many queries a timestamp takes under a view mask.
pub(crate) fn view_count(mask: u32) -> u32 {
    mask.count_ones().max(1)
}

impl LayerDevice {
    /// Runs the layer's own work. Gives `None` after a fault in it, and in a forked child, where
    /// the threads that held this device's locks are gone.
    #[inline]
    pub(crate) fn guard<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        if self.is_inherited() {
            return None;
        }
        process::contain(work)
    }

    #[inline]
    pub(crate) fn is_inherited(&self) -> bool {
        self.forks != process::forks()
    }

    pub(crate) fn on_success(&self, result: vk::Result, work: impl FnOnce()) -> vk::Result {
        if result == vk::Result::SUCCESS {
            self.guard(work);
        }
        result
    }

    /// The ring, if somebody is reading it. A new reader first learns about the device.
    #[inline]
    pub(crate) fn listener(&self) -> Option<&'static Ring> {
        let ring = process::listener().filter(|_| !self.is_inherited())?;
        if self.introduced_to.load(Relaxed) != ring.generation() {
            self.introduce(ring);
        }
        Some(ring)
    }

    #[cold]
    fn introduce(&self, ring: &Ring) {
        self.introduced_to.store(ring.generation(), Relaxed);
        let api_version = self.gpu.api_version;
        ring.write_reserved(
            kind::DEVICE,
            &records::DeviceRecord { api_version },
            &self.gpu.texts,
        );
        allocations::publish(ring);
    }

    /// Notes a result that says that the device is lost.
    pub(crate) fn check(&self, result: vk::Result) {
        if result == vk::Result::ERROR_DEVICE_LOST
            && !self.lost.swap(true, Relaxed)
            && let Some(ring) = self.listener()
        {
            ring.write_reserved(kind::DEVICE_LOST, &now_ns(), &[]);
        }
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.lost.load(Relaxed)
    }

    pub(crate) fn family(&self, index: u32) -> FamilyTiming {
        self.families
            .get(index as usize)
            .copied()
            .unwrap_or(FamilyTiming {
                valid_bits: 0,
                copies: false,
                buffers_untimed: Some(Untimed::NoTimestamps),
                labels_untimed: Some(Untimed::NoTimestamps),
                queues: 0,
            })
    }

    /// How many queries a timestamp takes in a subpass.
    pub(crate) fn views(&self, pass: vk::RenderPass, subpass: u32) -> u32 {
        let masks = self.view_masks.get(pass.as_raw());
        // SAFETY: the game is using the render pass, so it cannot be destroying it.
        let mask = masks.and_then(|masks| unsafe { masks.as_ref() }.get(subpass as usize).copied());
        view_count(mask.unwrap_or(0))
    }

    /// All stamps wait for the work before them, so that a span never includes its predecessor's.
    ///
    /// # Safety
    /// `buffer` must be recording where a timestamp is allowed, and run only after a reset.
    #[inline]
    pub(crate) unsafe fn write_timestamp(&self, buffer: vk::CommandBuffer, query: QueryRange) {
        let stage = vk::PipelineStageFlags::BOTTOM_OF_PIPE;
        // SAFETY: the caller's promise.
        unsafe {
            self.vk
                .cmd_write_timestamp(buffer, stage, query.pool, query.first)
        };
    }
}
