//! Asks the driver when the presents of one swapchain reached the screen.
//!
//! Every method runs inside one of the game's calls on the swapchain, which Vulkan requires the game
//! to keep apart from each other. So the swapchain is live, and the layer has the sole use of it.

use std::collections::VecDeque;
use std::ptr;

use ash::vk::{self, PresentModeKHR as Mode, TimeDomainKHR as Domain};
use orbit_display::ClockOffset;
use orbit_display::present_timing as ext;
use orbit_shared_mem::display::{ResultRecord, kind, source};
use orbit_shared_mem::{Ring, now_ns};

use super::driver::{STAGES, TimingDriver};
use crate::ffi::{NextChain, array};

/// The size of the driver's queue of results. A present that finds it full fails, so the layer counts
/// its requests, and makes none beyond this.
const MOST_UNANSWERED: usize = 256;
/// How many results one call reads.
const BATCH: usize = 16;
/// How long a refresh period and a clock's offset are used before they are read again.
const VALID_FOR_NS: u64 = 1_000_000_000;

#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// Results come in the order of the requests, so the layer needs no present ids, which could
    /// clash with the game's.
    PresentTiming {
        stage: u32,
    },
    Google,
    /// The game asks and reads, and the layer looks on.
    Observe,
    /// After a failed present nobody knows whether it has a result coming.
    GivenUp,
}

/// What the layer adds to one present.
pub(crate) enum TimingRequest {
    PresentTiming(ext::Request),
    Google(vk::PresentTimeGOOGLE),
}

impl TimingRequest {
    /// Calls `present` with the game's present, and the request at the head of its chain.
    pub(crate) fn attach(
        &self,
        info: &vk::PresentInfoKHR,
        present: impl FnOnce(&vk::PresentInfoKHR) -> vk::Result,
    ) -> vk::Result {
        let with = |p_next| present(&vk::PresentInfoKHR { p_next, ..*info });
        match self {
            Self::PresentTiming(request) => {
                let requests = ext::Requests {
                    next: info.p_next,
                    count: 1,
                    requests: request,
                    ..Default::default()
                };
                with(ptr::from_ref(&requests).cast())
            }
            Self::Google(time) => {
                let times = vk::PresentTimesInfoGOOGLE {
                    p_next: info.p_next,
                    swapchain_count: 1,
                    p_times: time,
                    ..Default::default()
                };
                with(ptr::from_ref(&times).cast())
            }
        }
    }
}

pub(crate) struct SwapchainTiming {
    driver: TimingDriver,
    method: Method,
    swapchain: vk::SwapchainKHR,
    window: u64,
    /// Whether a later picture may take the place of one that is waiting.
    can_drop: bool,
    /// The id and the time of each present that has no result yet, oldest first.
    unanswered: VecDeque<(u64, u64)>,
    latest_id: u32,
    /// The id of the time domain to ask for, and the version of the list that it is from.
    domain: Option<(u64, u64)>,
    /// When the next two were last forgotten.
    renewed_ns: u64,
    /// The period, and whether it varies.
    refresh: Option<(u64, bool)>,
    /// For the clock of one time domain and stage.
    offset: Option<((u64, u32), ClockOffset)>,
}

impl SwapchainTiming {
    /// Decides how a swapchain that is about to be made is timed, and changes `info` to suit.
    pub(crate) fn plan(
        driver: &TimingDriver,
        info: &mut vk::SwapchainCreateInfoKHR,
        window: u64,
    ) -> Option<Self> {
        let method = if driver.enabled.by_game {
            Method::Observe
        } else if let Some(stage) = driver.best_stage(info.surface) {
            info.flags |= ext::SWAPCHAIN_FLAG;
            Method::PresentTiming { stage }
        } else {
            driver.enabled.added_google.then_some(Method::Google)?
        };
        Some(Self {
            driver: *driver,
            method,
            swapchain: vk::SwapchainKHR::null(),
            window,
            can_drop: !matches!(info.present_mode, Mode::FIFO | Mode::FIFO_RELAXED),
            unanswered: VecDeque::new(),
            latest_id: 0,
            domain: None,
            renewed_ns: 0,
            refresh: None,
            offset: None,
        })
    }

    /// The swapchain has been made as planned.
    pub(crate) fn start(mut self, swapchain: vk::SwapchainKHR) -> Option<Self> {
        self.swapchain = swapchain;
        if let Method::PresentTiming { .. } = self.method {
            let (set, size) = (self.driver.set_queue_size?, MOST_UNANSWERED as u32);
            // SAFETY: the swapchain has the extension's flag.
            (unsafe { set(self.driver.device, swapchain, size) }.result()).ok()?;
        }
        Some(self)
    }

    /// Notes a present of this swapchain alone, and says what to add to it.
    pub(crate) fn request(
        &mut self,
        info: &vk::PresentInfoKHR,
        present_ns: u64,
    ) -> Option<TimingRequest> {
        let is_full = self.unanswered.len() >= MOST_UNANSWERED;
        let (id, request) = match self.method {
            Method::GivenUp => return None,
            Method::PresentTiming { .. } if is_full => return None,
            Method::PresentTiming { stage } => {
                let request = ext::Request {
                    domain_id: self.domain_id()?,
                    stages: stage,
                    ..Default::default()
                };
                (0, Some(TimingRequest::PresentTiming(request)))
            }
            Method::Google => {
                self.latest_id = self.latest_id.wrapping_add(1).max(1);
                let time = vk::PresentTimeGOOGLE::default().present_id(self.latest_id);
                (self.latest_id.into(), Some(TimingRequest::Google(time)))
            }
            Method::Observe => (games_id(info)?, None),
        };
        if is_full {
            self.unanswered.pop_front();
        }
        self.unanswered.push_back((id, present_ns));
        request
    }

    pub(crate) fn present_failed(&mut self) {
        if let Method::PresentTiming { .. } = self.method {
            self.method = Method::GivenUp;
        }
    }

    /// Publishes the results of the layer's own requests. It never waits.
    pub(crate) fn collect(&mut self, ring: &Ring) {
        for _ in 0..MOST_UNANSWERED / BATCH {
            let result = match self.method {
                _ if self.unanswered.is_empty() => None,
                Method::PresentTiming { .. } => self.read_present_timing(ring),
                Method::Google => self.read_google(ring),
                Method::Observe | Method::GivenUp => None,
            };
            if result != Some(vk::Result::INCOMPLETE) {
                return;
            }
        }
    }

    fn read_present_timing(&mut self, ring: &Ring) -> Option<vk::Result> {
        let mut stages = [ext::StageTime::default(); BATCH];
        let mut timings = stages.each_mut().map(|stages| ext::PastTiming {
            stage_count: 1,
            stages,
            ..Default::default()
        });
        let query = ext::ResultsQuery {
            swapchain: self.swapchain,
            ..Default::default()
        };
        let mut results = ext::Results {
            count: BATCH as u32,
            results: timings.as_mut_ptr(),
            ..Default::default()
        };
        // SAFETY: there is room for as many results as stated, each with the one stage that was
        // asked for.
        let result = unsafe { self.driver.get_results?(self.driver.device, &query, &mut results) };
        if result.as_raw() >= 0 {
            (self.domain).take_if(|(_, version)| *version != results.domains_counter);
            // SAFETY: the driver has filled them in.
            unsafe { self.publish_present_timing(&results, ring) };
        }
        Some(result)
    }

    fn read_google(&mut self, ring: &Ring) -> Option<vk::Result> {
        let mut timings = [vk::PastPresentationTimingGOOGLE::default(); BATCH];
        let (get, mut count) = (self.driver.get_google_results?, BATCH as u32);
        let device = self.driver.device;
        // SAFETY: there is room for `count` results.
        let result = unsafe { get(device, self.swapchain, &mut count, timings.as_mut_ptr()) };
        if result.as_raw() >= 0 {
            self.publish_google(timings.get(..count as usize)?, ring);
        }
        Some(result)
    }

    /// # Safety
    /// `results` must be as `vkGetPastPresentationTimingEXT` has left them.
    pub(crate) unsafe fn publish_present_timing(&mut self, results: &ext::Results, ring: &Ring) {
        // SAFETY: the caller's promise.
        let timings = unsafe { array(results.results, results.count) };
        for timing in timings.iter().filter(|it| it.is_complete != 0) {
            let id = (self.method == Method::Observe).then_some(timing.present_id);
            let at = (self.unanswered.iter()).position(|it| id.is_none_or(|id| it.0 == id));
            let Some((_, present_ns)) = at.and_then(|at| self.unanswered.remove(at)) else {
                continue;
            };
            // SAFETY: the caller's promise.
            let stages = unsafe { array(timing.stages, timing.stage_count) };
            let of_stage = |stage| stages.iter().find(|it| it.stage == stage);
            let displayed_ns = match STAGES.into_iter().find_map(of_stage) {
                Some(reached) if reached.time != 0 => self
                    .clock_offset(timing, reached.stage)
                    .map(|offset| offset.monotonic_ns(reached.time)),
                // Where no picture can be dropped, 0 only says that the time is not available.
                Some(_) if self.can_drop => Some(0),
                _ => None,
            };
            if let Some(displayed_ns) = displayed_ns {
                self.write(source::PRESENT_TIMING, present_ns, displayed_ns, ring);
            }
        }
    }

    pub(crate) fn publish_google(
        &mut self,
        timings: &[vk::PastPresentationTimingGOOGLE],
        ring: &Ring,
    ) {
        // The driver passes over a dropped picture, or reports zeros for it. It also forgets results
        // that wait too long, which they do only if it is the game that reads them.
        let missing_is_dropped = self.can_drop && self.method == Method::Google;
        for timing in timings {
            let id = u64::from(timing.present_id);
            let Some(at) = self.unanswered.iter().position(|it| it.0 == id) else {
                continue;
            };
            for passed_over in (0..=at).rev() {
                let present_ns = self.unanswered.pop_front().unwrap_or_default().1;
                let displayed_ns = match passed_over {
                    0 => timing.actual_present_time,
                    _ if missing_is_dropped => 0,
                    _ => continue,
                };
                self.write(source::GOOGLE_TIMING, present_ns, displayed_ns, ring);
            }
        }
    }

    fn write(&mut self, source: u32, present_ns: u64, displayed_ns: u64, ring: &Ring) {
        if present_ns.saturating_sub(self.renewed_ns) > VALID_FOR_NS {
            (self.renewed_ns, self.refresh, self.offset) = (now_ns(), None, None);
        }
        self.refresh = self.refresh.or_else(|| self.read_refresh(source));
        let (refresh_ns, is_variable) = self.refresh.unwrap_or_default();
        let record = ResultRecord {
            window: self.window,
            present_ns,
            displayed_ns,
            refresh_ns,
            refresh_count: 0,
            source,
            variable_refresh: is_variable.into(),
        };
        ring.write(kind::RESULT, &record, &[]);
    }

    fn read_refresh(&self, source: u32) -> Option<(u64, bool)> {
        let (device, swapchain) = (self.driver.device, self.swapchain);
        if source == source::GOOGLE_TIMING {
            let mut cycle = vk::RefreshCycleDurationGOOGLE::default();
            // SAFETY: the device has the extension.
            let result = unsafe { self.driver.get_google_refresh?(device, swapchain, &mut cycle) };
            return (result == vk::Result::SUCCESS).then_some((cycle.refresh_duration, false));
        }
        let (get, mut properties) = (self.driver.get_properties?, Default::default());
        // SAFETY: the swapchain has the extension's flag, since it gave a result.
        let result = unsafe { get(device, swapchain, &mut properties, ptr::null_mut()) };
        let is_variable = properties.refresh_interval == u64::MAX;
        (result == vk::Result::SUCCESS).then_some((properties.refresh_duration, is_variable))
    }

    /// The id of the swapchain's time domain that is nearest to our own clock.
    fn domain_id(&mut self) -> Option<u64> {
        const MOST: usize = 16;
        const BEST_FIRST: [Domain; 4] = [
            Domain::CLOCK_MONOTONIC,
            Domain::CLOCK_MONOTONIC_RAW,
            ext::SWAPCHAIN_LOCAL,
            ext::STAGE_LOCAL,
        ];
        if self.domain.is_none() {
            let (mut domains, mut ids, mut version) = ([Domain::DEVICE; MOST], [0; MOST], 0);
            let mut list = ext::TimeDomains {
                count: MOST as u32,
                domains: domains.as_mut_ptr(),
                ids: ids.as_mut_ptr(),
                ..Default::default()
            };
            let (get, device) = (self.driver.get_domains?, self.driver.device);
            // SAFETY: both arrays have room for `count` entries.
            let result = unsafe { get(device, self.swapchain, &mut list, &mut version) };
            let listed = domains.get(..list.count as usize);
            let listed = listed.filter(|_| result.as_raw() >= 0)?;
            let position = |wanted| listed.iter().position(|it| *it == wanted);
            self.domain = Some((ids[BEST_FIRST.into_iter().find_map(position)?], version));
        }
        self.domain.map(|(id, _)| id)
    }

    fn clock_offset(&mut self, timing: &ext::PastTiming, stage: u32) -> Option<ClockOffset> {
        let stage = match timing.domain {
            Domain::CLOCK_MONOTONIC => return ClockOffset::of_clock(libc::CLOCK_MONOTONIC),
            Domain::CLOCK_MONOTONIC_RAW => return ClockOffset::of_clock(libc::CLOCK_MONOTONIC_RAW),
            ext::STAGE_LOCAL => stage,
            ext::SWAPCHAIN_LOCAL => 0,
            _ => return None,
        };
        let key = (timing.domain_id, stage);
        if self.offset.is_none_or(|(known, _)| known != key) {
            let clock = ext::SwapchainClock {
                swapchain: self.swapchain,
                stage,
                domain_id: timing.domain_id,
                ..Default::default()
            };
            let info = vk::CalibratedTimestampInfoKHR {
                p_next: ptr::from_ref(&clock).cast(),
                time_domain: timing.domain,
                ..Default::default()
            };
            let (calibrate, device) = (self.driver.calibrate?, self.driver.device);
            let read = || {
                let (mut time, mut error) = (0, 0);
                // SAFETY: the driver has just named this domain, and there is room for one value.
                let result = unsafe { calibrate(device, 1, &info, &mut time, &mut error) };
                (result == vk::Result::SUCCESS).then_some(time)
            };
            self.offset = Some((key, ClockOffset::measure(read)?));
        }
        self.offset.map(|(_, offset)| offset)
    }
}

/// The id by which the game will know the result of its present, if it asks for one.
fn games_id(info: &vk::PresentInfoKHR) -> Option<u64> {
    // SAFETY: the chain and its arrays are valid during the present.
    let id = unsafe {
        let chain = NextChain::new(info.p_next);
        match chain.find::<vk::PresentTimesInfoGOOGLE>() {
            Some(it) => array(it.p_times, it.swapchain_count)
                .first()?
                .present_id
                .into(),
            None => *chain
                .find::<ext::PresentIds>()
                .map(|it| array(it.ids, it.count))?
                .first()?,
        }
    };
    (id != 0).then_some(id)
}
