//! The two extensions through which a driver reports display times, and whether the layer adds them.

use std::ffi::CStr;
use std::{env, mem, ptr};

use ash::google::display_timing as google;
use ash::vk;
use orbit_display::present_timing::{self as ext, stage};

use crate::ffi::{Extensions, NextChain};
use crate::instance::LayerInstance;

const GOOGLE_REFRESH: &CStr = c"vkGetRefreshCycleDurationGOOGLE";
const GOOGLE_RESULTS: &CStr = c"vkGetPastPresentationTimingGOOGLE";
const CALIBRATE: &CStr = c"vkGetCalibratedTimestampsKHR";

/// AMD and Intel. All their drivers present through X11's Present extension.
const VENDORS_THAT_X11_REPORTS: [u32; 2] = [0x1002, 0x8086];

/// The stages that can stand for "on screen", best first. The first is the one that PresentMon
/// and Wayland report.
pub(super) const STAGES: [u32; 3] = [
    stage::FIRST_PIXEL_OUT,
    stage::FIRST_PIXEL_VISIBLE,
    stage::DEQUEUED,
];

/// Who has enabled which extension.
#[derive(Clone, Copy, Default)]
pub(crate) struct TimingExtensions {
    /// The game has one of them. Reading a result consumes it, so the layer then asks for nothing,
    /// and only looks at what the game reads.
    pub(super) by_game: bool,
    /// If so, the device must be created with [`ext::Features::present_timing`].
    pub(crate) added_present_timing: bool,
    pub(super) added_google: bool,
}

impl TimingExtensions {
    /// Adds what is of use to a device's extensions, and their functions to `hidden`.
    ///
    /// # Safety
    /// `gpu` must belong to `instance`.
    pub(crate) unsafe fn arrange(
        (instance, gpu): (&LayerInstance, vk::PhysicalDevice),
        supported: &[vk::ExtensionProperties],
        chain: NextChain<'_>,
        extensions: &mut Extensions,
        hidden: &mut Vec<&'static CStr>,
    ) -> Self {
        let by_game = extensions.has(ext::NAME) || extensions.has(google::NAME);
        // SAFETY: the caller's promise.
        let vendor = unsafe { instance.vk.get_physical_device_properties(gpu) }.vendor_id;
        // gamescope's own layer takes pictures past the X server.
        let is_listening_enough = VENDORS_THAT_X11_REPORTS.contains(&vendor)
            && !instance.has_direct_display
            && env::var_os("GAMESCOPE_WAYLAND_DISPLAY").is_none();
        if by_game || is_listening_enough || !extensions.has(ash::khr::swapchain::NAME) {
            return Self {
                by_game,
                ..Self::default()
            };
        }

        let supports =
            |name: &CStr| (supported.iter()).any(|it| it.extension_name_as_c_str() == Ok(name));
        let mut add = |name, functions: &[&'static CStr]| {
            if extensions.add(name) {
                hidden.extend(functions);
            }
        };
        let own = [
            ext::SET_QUEUE_SIZE,
            ext::GET_PROPERTIES,
            ext::GET_DOMAINS,
            ext::GET_RESULTS,
        ];
        let needed: [(_, &[_]); 3] = [
            (ext::NAME, &own),
            (ext::PRESENT_ID_2, &[]),
            (ash::khr::calibrated_timestamps::NAME, &[CALIBRATE]),
        ];
        let added_present_timing = instance.get_surface_capabilities2.is_some()
            && chain.find::<ext::Features>().is_none()
            && needed.iter().all(|(name, _)| supports(name));
        if added_present_timing {
            (needed.into_iter()).for_each(|(name, functions)| add(name, functions));
        }
        let added_google = supports(google::NAME);
        if added_google {
            add(google::NAME, &[GOOGLE_REFRESH, GOOGLE_RESULTS]);
        }
        Self {
            by_game,
            added_present_timing,
            added_google,
        }
    }
}

/// The next layer's functions of those extensions. Each is `None` unless its extension is enabled.
#[derive(Clone, Copy)]
pub(crate) struct TimingDriver {
    pub(super) enabled: TimingExtensions,
    pub(super) device: vk::Device,
    gpu: vk::PhysicalDevice,
    get_capabilities: Option<vk::PFN_vkGetPhysicalDeviceSurfaceCapabilities2KHR>,
    pub(super) set_queue_size: Option<ext::SetQueueSize>,
    pub(super) get_properties: Option<ext::GetProperties>,
    pub(super) get_domains: Option<ext::GetDomains>,
    pub(super) get_results: Option<ext::GetResults>,
    pub(super) calibrate: Option<vk::PFN_vkGetCalibratedTimestampsKHR>,
    pub(super) get_google_refresh: Option<vk::PFN_vkGetRefreshCycleDurationGOOGLE>,
    pub(super) get_google_results: Option<vk::PFN_vkGetPastPresentationTimingGOOGLE>,
}

impl TimingDriver {
    /// # Safety
    /// `device` must have been made of `gpu` with `extensions`, and outlive the result.
    pub(crate) unsafe fn new(
        (instance, gpu): (&LayerInstance, vk::PhysicalDevice),
        (device, resolver): (vk::Device, vk::PFN_vkGetDeviceProcAddr),
        extensions: &Extensions,
        enabled: TimingExtensions,
    ) -> Self {
        macro_rules! resolve {
            ($extension:expr, $name:expr) => {
                match extensions.has($extension) {
                    // SAFETY: the device is live, and each field's type goes with its function's name.
                    true => unsafe { mem::transmute_copy(&resolver(device, $name.as_ptr())) },
                    false => None,
                }
            };
        }
        Self {
            enabled,
            device,
            gpu,
            get_capabilities: instance.get_surface_capabilities2,
            set_queue_size: resolve!(ext::NAME, ext::SET_QUEUE_SIZE),
            get_properties: resolve!(ext::NAME, ext::GET_PROPERTIES),
            get_domains: resolve!(ext::NAME, ext::GET_DOMAINS),
            get_results: resolve!(ext::NAME, ext::GET_RESULTS),
            calibrate: resolve!(ash::khr::calibrated_timestamps::NAME, CALIBRATE),
            get_google_refresh: resolve!(google::NAME, GOOGLE_REFRESH),
            get_google_results: resolve!(google::NAME, GOOGLE_RESULTS),
        }
    }

    /// The best stage that the layer can have timed on a live surface through `VK_EXT_present_timing`.
    pub(super) fn best_stage(&self, surface: vk::SurfaceKHR) -> Option<u32> {
        let get = (self.get_capabilities).filter(|_| self.enabled.added_present_timing)?;
        let info = vk::PhysicalDeviceSurfaceInfo2KHR::default().surface(surface);
        let mut support = ext::SurfaceSupport::default();
        let mut capabilities = vk::SurfaceCapabilities2KHR {
            p_next: ptr::from_mut(&mut support).cast(),
            ..Default::default()
        };
        // SAFETY: the surface is live, and the device knows the structure that is chained.
        let result = unsafe { get(self.gpu, &info, &mut capabilities) };
        let is_supported = result == vk::Result::SUCCESS && support.present_timing != 0;
        (STAGES.into_iter()).find(|stage| is_supported && support.stages & stage != 0)
    }
}
