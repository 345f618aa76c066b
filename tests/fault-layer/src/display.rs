//! Offers `VK_EXT_present_timing` or `VK_GOOGLE_display_timing` for a made-up display, and prints
//! what that display did as `displayed,TIME`, with 0 for a dropped picture.

use std::collections::VecDeque;
use std::ffi::CStr;
use std::ptr;
use std::sync::Mutex;

use ash::vk::{self, TaggedStructure};
use orbit_display::present_timing::{self as ext, stage};

use crate::arguments::{Allocator, chained, enumerate};
use crate::faults::FAULTS;
use crate::state::clock::now_ns;
use crate::state::{device_of, instance_of, lock};

const REFRESH_NS: u64 = 6_944_444;
const LATENCY_NS: u64 = 3_000_000;
const DROP_EVERY: u32 = 5;
/// A result can be read once this many later presents have been made.
const RESULT_DELAY: u32 = 2;
/// The stage's own clock is this far ahead of `CLOCK_MONOTONIC`.
const CLOCK_LEAD_NS: u64 = 7_000_000_000_000;
const DOMAIN_ID: u64 = 77;

/// The tests' programs have one swapchain at a time.
static SWAPCHAIN: Mutex<FakeSwapchain> = Mutex::new(FakeSwapchain {
    presents: 0,
    queue_size: 0,
    results: VecDeque::new(),
});

struct FakeSwapchain {
    presents: u32,
    queue_size: u32,
    results: VecDeque<FakeResult>,
}

#[derive(Clone, Copy)]
struct FakeResult {
    present: u32,
    id: u64,
    displayed_ns: Option<u64>,
}

impl FakeSwapchain {
    /// Up to `most` results, and what the call that asked for them returns.
    fn take_results(&mut self, most: u32) -> (Vec<FakeResult>, vk::Result) {
        let is_ready = |it: &FakeResult| {
            it.present + RESULT_DELAY <= self.presents && !FAULTS.stuck_timing_results
        };
        let ready = self.results.partition_point(is_ready);
        let taken = self.results.drain(..ready.min(most as usize)).collect();
        match ready > most as usize {
            true => (taken, vk::Result::INCOMPLETE),
            false => (taken, vk::Result::SUCCESS),
        }
    }
}

pub(crate) fn is_faked() -> bool {
    FAULTS.present_timing || FAULTS.google_display_timing
}

pub(crate) fn extensions() -> impl Iterator<Item = &'static CStr> {
    let all = [
        (FAULTS.present_timing, ext::NAME),
        (FAULTS.present_timing, ext::PRESENT_ID_2),
        (FAULTS.present_timing, ash::khr::calibrated_timestamps::NAME),
        (
            FAULTS.google_display_timing,
            ash::google::display_timing::NAME,
        ),
    ];
    all.into_iter().filter(|it| it.0).map(|it| it.1)
}

/// Where a chain holds `presentTiming`, `presentId2` or a surface's `presentId2Supported`, if they are
/// faked. Each comes first in its structure.
pub(crate) fn features(chain: *const std::ffi::c_void) -> Vec<*mut vk::Bool32> {
    let present_id_2 = [1_000_479_000, 1_000_479_002].map(vk::StructureType::from_raw);
    let kinds = present_id_2
        .into_iter()
        .chain([ext::Features::STRUCTURE_TYPE]);
    let nodes = kinds
        .flat_map(|kind| chained(chain, kind))
        .filter(|_| FAULTS.present_timing);
    nodes.map(|node| node.wrapping_add(1).cast()).collect()
}

fn find<T: TaggedStructure>(chain: *const std::ffi::c_void) -> Option<*mut T> {
    Some(chained(chain, T::STRUCTURE_TYPE).next()?.cast())
}

/// Takes note of a present, and gives the one to pass on to the driver.
pub(crate) fn present<'a>(
    info: &vk::PresentInfoKHR<'a>,
) -> Result<vk::PresentInfoKHR<'a>, vk::Result> {
    let mut swapchain = lock(&SWAPCHAIN);
    let google = find::<vk::PresentTimesInfoGOOGLE>(info.p_next);
    let mut id = google.map(|it| u64::from(trust!(*(*it).p_times).present_id));
    if let Some(requests) = find::<ext::Requests>(info.p_next) {
        let request = trust!(*(*requests).requests);
        assert_eq!(
            (request.stages, request.domain_id),
            (stage::FIRST_PIXEL_OUT, DOMAIN_ID)
        );
        if swapchain.results.len() >= swapchain.queue_size as usize {
            println!("refused,{}", swapchain.presents);
            return Err(ext::ERROR_QUEUE_FULL);
        }
        id = Some(find::<ext::PresentIds>(info.p_next).map_or(0, |it| trust!(*(*it).ids)));
    }
    swapchain.presents += 1;
    let present = swapchain.presents;
    let displayed_ns =
        (!present.is_multiple_of(DROP_EVERY)).then(|| now_ns(libc::CLOCK_MONOTONIC) + LATENCY_NS);
    println!("displayed,{}", displayed_ns.unwrap_or(0));
    swapchain.results.extend(id.map(|id| FakeResult {
        present,
        id,
        displayed_ns,
    }));
    Ok(vk::PresentInfoKHR {
        p_next: ptr::null(),
        ..*info
    })
}

pub(crate) extern "system" fn surface_capabilities(
    physical: vk::PhysicalDevice,
    info: &vk::PhysicalDeviceSurfaceInfo2KHR,
    output: &mut vk::SurfaceCapabilities2KHR,
) -> vk::Result {
    let get = instance_of(physical).get_surface_capabilities;
    let result = trust!(get(
        physical,
        info.surface,
        &mut output.surface_capabilities
    ));
    for supported in features(output.p_next) {
        trust!(supported.write(vk::TRUE));
    }
    if let Some(support) = find::<ext::SurfaceSupport>(output.p_next) {
        trust!((*support).present_timing = FAULTS.present_timing.into());
        trust!((*support).stages = 1 | stage::DEQUEUED | stage::FIRST_PIXEL_OUT);
    }
    result
}

pub(crate) extern "system" fn create_swapchain(
    device: vk::Device,
    info: &vk::SwapchainCreateInfoKHR,
    allocator: Allocator,
    created: *mut vk::SwapchainKHR,
) -> vk::Result {
    let create: vk::PFN_vkCreateSwapchainKHR =
        device_of(device).function(&[c"vkCreateSwapchainKHR"]);
    let info = info.flags(vk::SwapchainCreateFlagsKHR::empty());
    trust!(create(device, &info, allocator, created))
}

pub(crate) extern "system" fn set_queue_size(
    _: vk::Device,
    _: vk::SwapchainKHR,
    size: u32,
) -> vk::Result {
    lock(&SWAPCHAIN).queue_size = FAULTS.timing_queue_size.unwrap_or(size);
    vk::Result::SUCCESS
}

pub(crate) extern "system" fn properties(
    _: vk::Device,
    _: vk::SwapchainKHR,
    output: &mut ext::TimingProperties,
    _version: *mut u64,
) -> vk::Result {
    output.refresh_duration = REFRESH_NS;
    output.refresh_interval = if FAULTS.variable_refresh {
        u64::MAX
    } else {
        REFRESH_NS
    };
    vk::Result::SUCCESS
}

pub(crate) extern "system" fn domains(
    _: vk::Device,
    _: vk::SwapchainKHR,
    output: &mut ext::TimeDomains,
    _version: *mut u64,
) -> vk::Result {
    let _ = enumerate(&[DOMAIN_ID], &mut output.count, output.ids);
    enumerate(&[ext::STAGE_LOCAL], &mut output.count, output.domains)
}

/// The time on the stage's own clock, if that is what `info` asks for.
pub(crate) fn stage_clock(info: &vk::CalibratedTimestampInfoKHR) -> Option<u64> {
    let clock = trust!(*find::<ext::SwapchainClock>(info.p_next)?);
    let asked = (
        info.time_domain == ext::STAGE_LOCAL,
        clock.stage,
        clock.domain_id,
    );
    assert_eq!(asked, (true, stage::FIRST_PIXEL_OUT, DOMAIN_ID));
    Some(now_ns(libc::CLOCK_MONOTONIC) + CLOCK_LEAD_NS)
}

pub(crate) extern "system" fn results(
    _: vk::Device,
    _: &ext::ResultsQuery,
    output: &mut ext::Results,
) -> vk::Result {
    let (results, status) = lock(&SWAPCHAIN).take_results(output.count);
    output.count = results.len() as u32;
    for (index, result) in results.iter().enumerate() {
        let timing = trust!(&mut *output.results.add(index));
        (timing.present_id, timing.is_complete) = (result.id, vk::TRUE);
        (timing.domain, timing.domain_id) = (ext::STAGE_LOCAL, DOMAIN_ID);
        let reached = ext::StageTime {
            stage: stage::FIRST_PIXEL_OUT,
            time: result.displayed_ns.map_or(0, |ns| ns + CLOCK_LEAD_NS),
        };
        let _ = enumerate(&[reached], &mut timing.stage_count, timing.stages);
    }
    status
}

pub(crate) extern "system" fn google_refresh(
    _: vk::Device,
    _: vk::SwapchainKHR,
    output: &mut vk::RefreshCycleDurationGOOGLE,
) -> vk::Result {
    output.refresh_duration = REFRESH_NS;
    vk::Result::SUCCESS
}

/// A dropped picture has no result.
pub(crate) extern "system" fn google_results(
    _: vk::Device,
    _: vk::SwapchainKHR,
    count: &mut u32,
    output: *mut vk::PastPresentationTimingGOOGLE,
) -> vk::Result {
    let (results, status) = lock(&SWAPCHAIN).take_results(*count);
    let timings = results.iter().filter_map(|result| {
        let timing = vk::PastPresentationTimingGOOGLE::default().present_id(result.id as u32);
        Some(timing.actual_present_time(result.displayed_ns?))
    });
    let _ = enumerate(&Vec::from_iter(timings), count, output);
    status
}
