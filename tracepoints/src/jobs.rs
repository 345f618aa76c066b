//! Matches the three events of each GPU job, and estimates when the hardware started it.

use rustc_hash::FxHashMap;

use crate::TaskIds;
use crate::event::{JobKey, JobQueue};

/// A job's end can be recorded before its start, on another core, so a fence signal that matches no
/// job is kept for this long. Two thirds of all signals never match one.
const SIGNAL_LIFETIME_NS: u64 = 500_000_000;
/// Drivers reset the GPU after a job has run for 2 to 60 s.
const JOB_LIFETIME_NS: u64 = 120_000_000_000;
/// A job that has been on the hardware for this long when events end is reported as stuck.
const STUCK_NS: u64 = 1_000_000_000;
const SWEEP_PERIOD_NS: u64 = 1_000_000_000;
const MAX_PENDING: usize = 1 << 16;
const MAX_TIMELINES: usize = 1024;

/// A job whose three events were all seen. Its times never decrease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct FinishedJob<'a> {
    pub timeline: &'a str,
    pub key: JobKey,
    pub number: Option<u64>,
    pub submitter: TaskIds,
    pub submit: u64,
    pub scheduled: u64,
    /// An estimate: when it was scheduled, or when the job before it finished.
    pub start: u64,
    pub finish: u64,
}

/// A job that went to the hardware and was never seen to finish.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StuckJob {
    pub timeline: String,
    pub submitter: TaskIds,
    pub scheduled: u64,
}

#[derive(Default)]
struct PendingJob {
    submit: Option<(u64, TaskIds)>,
    number: Option<u64>,
    run: Option<u64>,
    done: Option<u64>,
    timeline: Option<usize>,
    /// Another family of events describes this job too, and is the one that counts.
    shadow: bool,
    /// The job was written. The entry stays a while to absorb repeated events.
    retired: bool,
    last_event: u64,
}

#[derive(Default)]
struct JobTimeline {
    name: String,
    device: Option<Vec<u8>>,
    busy_until: u64,
}

#[derive(Default)]
pub(crate) struct JobMatcher {
    pending: FxHashMap<JobKey, PendingJob>,
    timelines: Vec<JobTimeline>,
    /// By the queue's name, or by the address of a name that was not recorded.
    timelines_by_name: FxHashMap<Vec<u8>, Vec<usize>>,
    /// The scheduler's number for the last job that each thread gave to amdgpu.
    last_amdgpu_numbers: FxHashMap<u32, Vec<u64>>,
    /// Events may be missing before this time.
    complete_from: u64,
    next_sweep: u64,
    /// Submitted jobs that lack an event.
    pub incomplete: u64,
    pub stuck: Vec<StuckJob>,
}

impl JobMatcher {
    pub(crate) fn queued(
        &mut self,
        time: u64,
        key: JobKey,
        queue: JobQueue<'_>,
        number: Option<u64>,
        submitter: TaskIds,
    ) -> Option<FinishedJob<'_>> {
        let shadow = number.is_some_and(|number| self.is_repeat(key, number, submitter.tid));
        let timeline = if shadow { None } else { self.timeline(queue) };
        let mut job = self.take(key, time);
        let is_same = |(submit, _)| submit == time;
        if matches!(key, JobKey::Address(_)) && !job.submit.is_some_and(is_same) {
            // The address now belongs to a new job. Only later events can be that job's.
            self.incomplete += u64::from(job.is_waiting());
            let later = |event: Option<u64>| event.filter(|&at| at >= time);
            job = PendingJob {
                run: later(job.run),
                done: later(job.done),
                ..PendingJob::default()
            };
        }
        job.submit.get_or_insert((time, submitter));
        job.number = job.number.or(number);
        job.shadow |= shadow;
        job.set_timeline(timeline, queue);
        self.put(key, job, time)
    }

    pub(crate) fn run(
        &mut self,
        time: u64,
        key: JobKey,
        queue: JobQueue<'_>,
    ) -> Option<FinishedJob<'_>> {
        let mut job = self.take_current(key, time);
        let timeline = if job.shadow {
            None
        } else {
            self.timeline(queue)
        };
        job.run.get_or_insert(time);
        job.set_timeline(timeline, queue);
        self.put(key, job, time)
    }

    pub(crate) fn done(&mut self, time: u64, key: JobKey) -> Option<FinishedJob<'_>> {
        let mut job = self.take_current(key, time);
        job.done.get_or_insert(time);
        self.put(key, job, time)
    }

    /// Events were lost, up to `until`.
    pub(crate) fn gap(&mut self, until: u64) {
        self.complete_from = self.complete_from.max(until);
        // The end of one job and the start of the next at its address may both be in the gap.
        self.expire(None, |key, _| matches!(key, JobKey::Address(_)));
    }

    pub(crate) fn finish(&mut self, time: u64) {
        self.expire(Some(time), |_, _| true);
    }

    /// Before Linux 6.17 the scheduler's events have a key of their own. They follow amdgpu's on
    /// the same thread, with the same number.
    fn is_repeat(&mut self, key: JobKey, number: u64, tid: u32) -> bool {
        /// The most rings that one call can submit to.
        const GANG: usize = 4;
        let numbers = self.last_amdgpu_numbers.entry(tid).or_default();
        if matches!(key, JobKey::Fence { .. }) {
            numbers.insert(0, number);
            numbers.truncate(GANG);
            return false;
        }
        let found = numbers.iter().position(|&other| other == number);
        found.map(|at| numbers.remove(at)).is_some()
    }

    fn take(&mut self, key: JobKey, time: u64) -> PendingJob {
        if time >= self.next_sweep || self.pending.len() >= MAX_PENDING {
            self.sweep(time);
        }
        self.pending.remove(&key).unwrap_or_default()
    }

    /// As `take`, but an address whose job is over starts afresh.
    fn take_current(&mut self, key: JobKey, time: u64) -> PendingJob {
        let job = self.take(key, time);
        match (key, job.done) {
            (JobKey::Address(_), Some(done)) if done < time && job.run.is_some() => {
                PendingJob::default()
            }
            _ => job,
        }
    }

    fn put(&mut self, key: JobKey, mut job: PendingJob, time: u64) -> Option<FinishedJob<'_>> {
        job.last_event = job.last_event.max(time);

        let job = self.pending.entry(key).insert_entry(job).into_mut();
        if job.retired || job.shadow {
            return None;
        }
        let timeline = &mut self.timelines[job.timeline?];
        let (run, done) = job.run.zip(job.done)?;
        let Some((submit, submitter)) = job.submit else {
            // The kernel's own jobs are never submitted, but they occupy the hardware.
            timeline.busy_until = timeline.busy_until.max(done);
            return None;
        };
        job.retired = true;

        // The default clock of ftrace differs a little between CPUs.
        let scheduled = run.max(submit);
        let finish = done.max(scheduled);
        // A job that finishes no later than an earlier one did not wait for it.
        let waited = Some(timeline.busy_until).filter(|&until| until < finish);
        let start = scheduled.max(waited.unwrap_or(0));
        timeline.busy_until = timeline.busy_until.max(finish);
        Some(FinishedJob {
            timeline: &timeline.name,
            key,
            number: job.number,
            submitter,
            submit,
            scheduled,
            start,
            finish,
        })
    }

    /// `None` once there are too many.
    fn timeline(&mut self, queue: JobQueue<'_>) -> Option<usize> {
        let address = queue.name_address.unwrap_or(0).to_le_bytes();
        let key = queue.name.unwrap_or(&address);
        let namesakes = self
            .timelines_by_name
            .get(key)
            .map_or(&[][..], Vec::as_slice);
        for &at in namesakes {
            let known = &mut self.timelines[at].device;
            if known.is_none() {
                *known = queue.device.map(<[u8]>::to_vec);
            }
            if queue.device.is_none() || known.as_deref() == queue.device {
                return Some(at);
            }
        }
        let at = Some(self.timelines.len()).filter(|&at| at < MAX_TIMELINES)?;
        let text = String::from_utf8_lossy;
        let name = match (queue.name, queue.device) {
            (Some(name), Some(device)) if !namesakes.is_empty() => {
                format!("{} ({})", text(name), text(device))
            }
            (Some(name), _) => text(name).into_owned(),
            (None, _) => format!("queue {at}"),
        };
        let device = queue.device.map(<[u8]>::to_vec);
        self.timelines.push(JobTimeline {
            name,
            device,
            ..JobTimeline::default()
        });
        self.timelines_by_name
            .entry(key.to_vec())
            .or_default()
            .push(at);
        Some(at)
    }

    fn sweep(&mut self, now: u64) {
        self.next_sweep = now.saturating_add(SWEEP_PERIOD_NS);
        self.expire(Some(now), |_, job| {
            let lifetime = if job.done.is_some() {
                SIGNAL_LIFETIME_NS
            } else {
                JOB_LIFETIME_NS
            };
            now.saturating_sub(job.last_event) > lifetime
        });
        let is_crowded = |jobs: &Self| jobs.pending.len() > MAX_PENDING / 2;
        if is_crowded(self) {
            self.expire(None, |_, job| job.done.is_some());
        }
        if is_crowded(self) {
            let mut times: Vec<_> = self.pending.values().map(|job| job.last_event).collect();
            let middle = times.len() / 2;
            let median = *times.select_nth_unstable(middle).1;
            self.expire(None, |_, job| job.last_event <= median);
        }
        if self.last_amdgpu_numbers.len() > MAX_PENDING {
            self.last_amdgpu_numbers.clear();
        }
    }

    /// With `now`, a job that has been on the hardware for long is reported as stuck.
    fn expire(&mut self, now: Option<u64>, is_over: impl Fn(&JobKey, &PendingJob) -> bool) {
        const MAX_STUCK: usize = 16;
        for (_, job) in self.pending.extract_if(|key, job| is_over(key, job)) {
            self.incomplete += u64::from(job.is_waiting());
            if let (Some((_, submitter)), Some(scheduled), None) = (job.submit, job.run, job.done)
                && let Some((now, timeline)) = now.zip(job.timeline)
                && scheduled >= self.complete_from
                && now.saturating_sub(scheduled) >= STUCK_NS
                && self.stuck.len() < MAX_STUCK
            {
                let timeline = self.timelines[timeline].name.clone();
                self.stuck.push(StuckJob {
                    timeline,
                    submitter,
                    scheduled,
                });
            }
        }
    }
}

impl PendingJob {
    fn set_timeline(&mut self, timeline: Option<usize>, queue: JobQueue<'_>) {
        // An event that names the device knows better than amdgpu's, which does not.
        if self.timeline.is_none() || queue.device.is_some() {
            self.timeline = timeline;
        }
    }

    fn is_waiting(&self) -> bool {
        self.submit.is_some() && !self.retired && !self.shadow
    }
}
