//! Which tracepoints to record on this kernel.

use orbit_tracepoints::TracepointDecoder;

use super::tracefs::{Tracefs, TracefsError};
use super::unavailable::SourceUnavailable;
use crate::perf::{self, PerfEvent, PerfEventKind};

/// Names a system to take every GPU event from, such as a group of uprobes that stand in for them.
const GPU_SYSTEM_VARIABLE: &str = "ORBIT_GPU_TRACEPOINTS";

/// A system and an event.
type SystemAndEvent = (&'static str, &'static str);

const SWITCHES: &[SystemAndEvent] = &[("sched", "sched_switch")];
const WAKEUPS: &[SystemAndEvent] = &[("sched", "sched_waking"), ("sched", "sched_wakeup_new")];
const TIMERS: &[SystemAndEvent] = &[
    ("timer", "hrtimer_expire_entry"),
    ("timer", "hrtimer_expire_exit"),
];
const VBLANKS: &[SystemAndEvent] = &[("drm", "drm_vblank_event")];

/// The three events of a job, from each source that has them.
const JOB_FAMILIES: [[SystemAndEvent; 3]; 3] = [
    [
        ("amdgpu", "amdgpu_cs_ioctl"),
        ("amdgpu", "amdgpu_sched_run_job"),
        ("dma_fence", "dma_fence_signaled"),
    ],
    [
        ("gpu_scheduler", "drm_sched_job_queue"),
        ("gpu_scheduler", "drm_sched_job_run"),
        ("gpu_scheduler", "drm_sched_job_done"),
    ],
    [
        ("gpu_scheduler", "drm_sched_job"),
        ("gpu_scheduler", "drm_run_job"),
        ("gpu_scheduler", "drm_sched_process_job"),
    ],
];

/// The events to open, and a decoder that knows them.
pub(super) struct TracepointCatalog {
    pub decoder: TracepointDecoder,
    pub scheduler: Vec<PerfEvent>,
    pub gpu: Vec<PerfEvent>,
}

impl TracepointCatalog {
    pub(super) fn scheduler(tracefs: &Tracefs, thread_states: bool) -> Result<Self, TracefsError> {
        let mut decoder =
            TracepointDecoder::new(&rustix::system::uname().release().to_string_lossy());
        let mut scheduler = find(tracefs, &mut decoder, SWITCHES, None)?;
        if thread_states {
            scheduler.extend(find(tracefs, &mut decoder, WAKEUPS, None)?);
            // Without these, a timer's wake-up is one more interrupt's.
            scheduler.extend(find(tracefs, &mut decoder, TIMERS, None).unwrap_or_default());
        }
        Ok(Self {
            decoder,
            scheduler,
            gpu: Vec::new(),
        })
    }

    /// Returns the systems that describe jobs.
    pub(super) fn add_gpu(
        &mut self,
        tracefs: &Tracefs,
    ) -> Result<Vec<&'static str>, SourceUnavailable> {
        let system = std::env::var(GPU_SYSTEM_VARIABLE)
            .ok()
            .filter(|name| !name.is_empty());
        let mut add = |events: &[SystemAndEvent]| {
            let found = find(tracefs, &mut self.decoder, events, system.as_deref());
            found.map(|events| self.gpu.extend(events))
        };
        // A machine without a display has none, and loses nothing.
        _ = add(VBLANKS);
        let (mut systems, mut problem) = (Vec::new(), None);
        for family in &JOB_FAMILIES {
            match add(family) {
                Ok(()) => systems.push(family[0].0),
                Err(TracefsError::NoSuchEvent(name)) if name.ends_with(family[0].1) => {}
                Err(error) => problem = Some(error.into()),
            }
        }
        if systems.is_empty() {
            return Err(problem.unwrap_or_else(|| {
                let why = "no loaded driver has amdgpu or gpu_scheduler tracepoints; they take \
                           amdgpu, xe or nouveau, and the layer times the GPU without them";
                SourceUnavailable(why.to_owned())
            }));
        }
        Ok(systems)
    }

    /// Whether perf would open these events.
    pub(super) fn check(&self) -> Result<(), SourceUnavailable> {
        Ok(self.scheduler.iter().take(1).try_for_each(perf::check)?)
    }
}

/// All of `tracepoints`, or none.
fn find(
    tracefs: &Tracefs,
    decoder: &mut TracepointDecoder,
    tracepoints: &[SystemAndEvent],
    instead: Option<&str>,
) -> Result<Vec<PerfEvent>, TracefsError> {
    let event = |&(system, name): &SystemAndEvent| {
        let format = tracefs.format(instead.unwrap_or(system), name)?;
        decoder.add(&format)?;
        Ok(PerfEvent::new(PerfEventKind::Tracepoint(format.id.into())))
    };
    tracepoints.iter().map(event).collect()
}
