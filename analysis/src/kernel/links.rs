//! Finds the `vkQueueSubmit` that each GPU job came from.
//!
//! No id passes from one to the other. Usually the job is queued inside the call. A driver that
//! submits from a thread of its own leaves only times to go by, and a job that they do not settle
//! stays unlinked.

use orbit_capture::{
    ALL_TIME, Call, Capture, GpuJob, GpuSpan, Precision, Time, TimeRange, Track, TrackId, TrackKind,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::vulkan::Purpose;

/// How long after a submit a driver's thread is taken to be still working on it.
const LONGEST_DELAY_NS: u64 = 100_000_000;
/// How far a driver's thread may fall behind before its order says nothing any more.
const LONGEST_BACKLOG: usize = 16;

/// Why a job is taken to come from a submit, surest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkEvidence {
    /// The submitting thread queued it during the call.
    SameThread,
    /// The submit's command buffers ran while it executed.
    GpuTime,
    /// It follows the submit, and no other submit of the process is left to account for it.
    Order,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobLink {
    pub submit_track: TrackId,
    pub submit: Call,
    pub job_track: TrackId,
    pub job: GpuJob,
    pub evidence: LinkEvidence,
}

/// The links of a capture, or of a part of it.
#[derive(Debug, Default)]
pub struct Links {
    /// By submit, then by time.
    links: Vec<JobLink>,
    of_job: FxHashMap<JobId, usize>,
}

type JobId = (TrackId, Time, u64, u64);
type SubmitOnTrack = (TrackId, Call);
type JobOnTrack = (TrackId, GpuJob);

fn id_of(track: TrackId, job: &GpuJob) -> JobId {
    (track, job.start, job.context, job.seqno)
}

impl Links {
    pub fn new(capture: &Capture) -> Self {
        Self::within(capture, &ALL_TIME)
    }

    /// The links of the submits and jobs that start near `time`, which is quick enough for a click.
    pub fn around(capture: &Capture, time: Time) -> Self {
        const REACH_NS: u64 = 2_000_000_000;
        Self::within(
            capture,
            &(time.saturating_sub(REACH_NS)..time.saturating_add(REACH_NS)),
        )
    }

    fn within(capture: &Capture, range: &TimeRange) -> Self {
        let mut jobs_by_process: FxHashMap<u32, Vec<JobOnTrack>> = FxHashMap::default();
        for track in capture.tracks_of(TrackKind::GpuJobs) {
            for job in track.events::<GpuJob>(range) {
                if let Some(pid) = job.pid.filter(|_| job.submitted.is_some()) {
                    jobs_by_process
                        .entry(pid)
                        .or_default()
                        .push((track.id(), job));
                }
            }
        }
        let mut links = Vec::new();
        for (pid, mut jobs) in jobs_by_process {
            jobs.sort_by_key(|(_, job)| job.start);
            link_process(capture, range, pid, &jobs, &mut links);
        }
        links.sort_by_key(|link| (link.submit.link, link.job.start));
        let ids = links.iter().map(|link| id_of(link.job_track, &link.job));
        Self {
            of_job: ids.zip(0..).collect(),
            links,
        }
    }

    pub fn all(&self) -> &[JobLink] {
        &self.links
    }

    /// The jobs of a submit, by its [`Call::link`] or a [`GpuSpan::submit`].
    pub fn jobs_of(&self, submit: u64) -> &[JobLink] {
        let first = self
            .links
            .partition_point(|link| link.submit.link < submit.max(1));
        let rest = &self.links[first..];
        &rest[..rest.partition_point(|link| link.submit.link == submit)]
    }

    pub fn submit_of(&self, track: TrackId, job: &GpuJob) -> Option<&JobLink> {
        self.of_job
            .get(&id_of(track, job))
            .map(|&at| &self.links[at])
    }
}

fn link(
    (submit_track, submit): SubmitOnTrack,
    (job_track, job): JobOnTrack,
    evidence: LinkEvidence,
) -> JobLink {
    JobLink {
        submit_track,
        submit,
        job_track,
        job,
        evidence,
    }
}

fn link_process(
    capture: &Capture,
    range: &TimeRange,
    pid: u32,
    jobs: &[JobOnTrack],
    links: &mut Vec<JobLink>,
) {
    let of_process = |kind| {
        capture
            .tracks_of(kind)
            .filter(|track| track.info().pid == pid)
    };
    let mut submits_by_thread: FxHashMap<u32, Vec<SubmitOnTrack>> = FxHashMap::default();
    for track in of_process(TrackKind::Calls) {
        let calls = track.events::<Call>(range);
        for call in calls.filter(|call| Purpose::of(capture, call) == Some(Purpose::Submit)) {
            submits_by_thread
                .entry(track.info().id as u32)
                .or_default()
                .push((track.id(), call));
        }
    }

    let mut served = FxHashSet::default();
    let mut from_driver = Vec::new();
    for &(track, job) in jobs {
        // A thread that submits is the game's. Its other jobs are those of presents and uploads.
        let Some(submits) = job.tid.and_then(|tid| submits_by_thread.get(&tid)) else {
            from_driver
                .extend(Some((track, job)).filter(|_| !is_inside_vulkan_call(capture, &job)));
            continue;
        };
        let begun = &submits[..submits.partition_point(|(_, call)| call.start <= job.start)];
        if let Some(&submit) = begun.last().filter(|(_, call)| job.start <= call.end) {
            served.insert((submit.0, submit.1.start));
            links.push(link(submit, (track, job), LinkEvidence::SameThread));
        }
    }

    let mut unserved: Vec<SubmitOnTrack> = submits_by_thread.into_values().flatten().collect();
    unserved.retain(|(track, call)| !served.contains(&(*track, call.start)));
    unserved.sort_by_key(|(_, call)| call.start);
    let by_id: FxHashMap<u64, SubmitOnTrack> = unserved.iter().map(|it| (it.1.link, *it)).collect();
    let queues: Vec<&Track> = of_process(TrackKind::GpuCommandBuffers).collect();
    for (&job, by_order) in from_driver.iter().zip(by_order(&unserved, &from_driver)) {
        let by_time = by_gpu_time(&queues, &by_id, &job.1);
        let found = by_time.map(|submit| (submit, LinkEvidence::GpuTime));
        let found = found.or(by_order.map(|submit| (submit, LinkEvidence::Order)));
        links.extend(found.map(|(submit, evidence)| link(submit, job, evidence)));
    }
}

/// As the job of a present is, on a thread that does nothing else.
fn is_inside_vulkan_call(capture: &Capture, job: &GpuJob) -> bool {
    let moment = job.start..job.start.saturating_add(1);
    let calls = job
        .tid
        .and_then(|tid| capture.thread_track(TrackKind::Calls, tid));
    calls.is_some_and(|calls| {
        calls
            .events_touching::<Call>(&moment)
            .any(|it| it.source.is_graphics())
    })
}

/// The submit whose command buffer best fits the job's time on the hardware.
fn by_gpu_time(
    queues: &[&Track],
    submits: &FxHashMap<u64, SubmitOnTrack>,
    job: &GpuJob,
) -> Option<SubmitOnTrack> {
    let execution = job.started?..job.finished?;
    let spans = queues
        .iter()
        .flat_map(|queue| queue.events_touching::<GpuSpan>(&execution));
    let fits = spans.filter_map(|span| {
        let submit = submits
            .get(&span.submit)
            .filter(|(_, call)| call.start <= job.start)?;
        let shared = span
            .end
            .min(execution.end)
            .checked_sub(span.start.max(execution.start))?;
        let either = span.end.max(execution.end) - span.start.min(execution.start);
        let shorter = (span.end - span.start).min(execution.end.saturating_sub(execution.start));
        let is_fit =
            span.submit != 0 && span.precision == Precision::Exact && shared >= shorter / 2;
        is_fit.then(|| (shared as f64 / either.max(1) as f64, *submit))
    });
    fits.max_by(|one, other| one.0.total_cmp(&other.0))
        .map(|(_, submit)| submit)
}

/// For each job, its submit as far as their order shows. A driver's thread keeps the order, so
/// when it has caught up, one submit owns all the jobs since, or as many submits own one each.
fn by_order(submits: &[SubmitOnTrack], jobs: &[JobOnTrack]) -> Vec<Option<SubmitOnTrack>> {
    let mut owners = vec![None; jobs.len()];
    let begun_by = |time| submits.partition_point(|(_, call)| call.start <= time);
    let (mut first_submit, mut first_job) = (0, 0);
    for (last_job, (_, job)) in jobs.iter().enumerate() {
        let begun = begun_by(job.start);
        if jobs
            .get(last_job + 1)
            .is_some_and(|(_, next)| begun_by(next.start) == begun)
        {
            continue;
        }
        let too_early = jobs[first_job].1.start.saturating_sub(LONGEST_DELAY_NS);
        let waiting = &submits[first_submit..begun];
        let waiting = &waiting[waiting.partition_point(|(_, call)| call.end < too_early)..];
        let sent = first_job..last_job + 1;
        if sent.len() < waiting.len() && waiting.len() <= LONGEST_BACKLOG {
            continue;
        }
        for (turn, at) in sent.clone().enumerate() {
            let owner = match waiting {
                [only] => Some(only),
                _ => waiting.get(turn).filter(|_| waiting.len() == sent.len()),
            };
            let delay = |call: &Call| jobs[at].1.start.saturating_sub(call.end);
            let is_timely =
                |call: &Call| call.start <= jobs[at].1.start && delay(call) <= LONGEST_DELAY_NS;
            owners[at] = owner.copied().filter(|(_, call)| is_timely(call));
        }
        (first_submit, first_job) = (begun, sent.end);
    }
    owners
}
