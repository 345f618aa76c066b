//! The thread that empties every ring.

use std::ops::RangeInclusive;
use std::time::Duration;

use crossbeam_channel::Receiver;
use orbit_capture::{Level, Time};
use orbit_shared_mem::{RingKind, now_ns};
use rustc_hash::FxHashSet;

use super::find::FoundRing;
use super::gpu_timing_cost::GpuTimingCost;
use super::handover::Handover;
use super::kinds;
use super::source::AttachedRing;
use crate::calls::CallNester;
use crate::ring_decoder::{CycleClock, DecoderOutput};
use crate::sightings::SightedBy;
use crate::thinning::{ThinnedSource, Thinning};
use crate::{Context, Stop, Target, Worker, wake_promptly};

/// Each ring takes a thread, a descriptor and address space.
const MAX_RINGS: usize = 512;
/// The layer reports some calls only when they return. Scopes and hooked calls are held back this
/// long, so that a Vulkan call around them arrives first and they get the right depth.
const WAIT_FOR_VULKAN_NS: u64 = 50_000_000;
/// Calls are held back at most this long for the reader of the kernel's probes to catch up.
const WAIT_FOR_FEEDS_NS: u64 = 10_000_000_000;
/// No event that reaches us is older than the recording by more than this.
const MAX_AGE_NS: u64 = 60_000_000_000;
/// While frames come steadily, a round waits until the next is due, but no longer than this.
const LONGEST_PAUSE_NS: u64 = 40_000_000;

pub(super) struct RingDrain {
    context: Context,
    handover: Option<Handover>,
    sources: Vec<AttachedRing>,
    /// The inodes of rings whose process has run another program. Each is read once more and then
    /// closed.
    replaced: FxHashSet<u64>,
    /// The inodes of all rings so far. A ring that was handed over is also found by the scanner,
    /// and must not be attached twice.
    inodes: FxHashSet<u64>,
    kinds: FxHashSet<RingKind>,
    clock: CycleClock,
    calls: CallNester,
    gpu_timing: Thinning,
    gpu_timing_cost: GpuTimingCost,
    began: Time,
    last_round: Time,
}

impl RingDrain {
    pub(super) fn new(context: &Context, handover: Option<Handover>) -> Self {
        Self {
            context: context.clone(),
            handover,
            sources: Vec::new(),
            replaced: FxHashSet::default(),
            inodes: FxHashSet::default(),
            kinds: FxHashSet::default(),
            clock: CycleClock::new(),
            calls: CallNester::default(),
            gpu_timing: Thinning::new(context, ThinnedSource::GpuTimes),
            gpu_timing_cost: GpuTimingCost::default(),
            began: now_ns(),
            last_round: now_ns(),
        }
    }

    /// Whether any of the rings so far has been one that carries the frames of a window.
    pub(super) fn has_seen_game(&self) -> bool {
        self.kinds.iter().copied().any(kinds::marks_game)
    }

    /// The error is a message for the user.
    pub(super) fn attach(&mut self, found: FoundRing) -> Result<(), String> {
        if !self.inodes.insert(found.inode) {
            return Ok(());
        }
        if self.sources.len() >= MAX_RINGS {
            return Err(format!(
                "more than {MAX_RINGS} rings are in use at once, so further processes are left \
                 out; record the game's own process with --pid"
            ));
        }
        let source = AttachedRing::attach(&found, &self.context)?;
        let earlier = self
            .sources
            .iter()
            .filter(|old| old.was_replaced_by(&source));
        self.replaced.extend(earlier.map(|old| old.inode));
        // A process may run another program and exit, and its earlier ring be closed, before the
        // ring of that program gets here.
        if self.sources.iter().all(|it| it.pid != source.pid) {
            self.calls.abandon_process(source.pid);
        }
        self.context.process_sighted(found.pid, SightedBy::Ring);
        self.kinds.insert(source.reader.kind());
        self.sources.push(source);
        Ok(())
    }

    pub(super) fn run(mut self, stop: &Stop, arrivals: Receiver<FoundRing>, mut scanner: Worker) {
        // The other sources learn from this thread that a frame is overdue.
        wake_promptly();
        let mut pause = Duration::from_millis(2);
        while !stop.sleep(pause) {
            self.admit(&arrivals);
            pause = self.round(false);
        }
        scanner.request_stop();
        while self.admit(&arrivals) {
            self.round(false);
        }
        drop(arrivals);
        self.round(true);
        self.gpu_timing.report(now_ns());
        if matches!(self.context.target, Target::Held(_)) && !self.has_seen_game() {
            let message = "the Vulkan layer never loaded and no OpenGL context was seen, so there are no \
                           frames or GPU times; if the program draws with either, a sandbox hid \
                           Orbit's libraries from it, a wrapper replaced LD_PRELOAD, or it is a \
                           32-bit program: see `orbit doctor`";
            self.context.notice(Level::Info, "layer", message);
        }
        let plausible = self.plausible_times();
        self.calls
            .finish(plausible, &mut self.context.writer.lock());
    }

    /// Attaches what has been handed over or found. Returns whether there was anything.
    fn admit(&mut self, arrivals: &Receiver<FoundRing>) -> bool {
        let mut rings = self
            .handover
            .as_mut()
            .map(Handover::collect)
            .unwrap_or_default();
        rings.extend(arrivals.try_iter());
        let any = !rings.is_empty();
        for found in rings {
            if let Err(message) = self.attach(found) {
                self.context.notice(Level::Warning, "layer", &message);
            }
        }
        any
    }

    /// Empties every ring, and returns how long the next round can wait.
    fn round(&mut self, is_last: bool) -> Duration {
        self.clock.calibrate();
        let watermark = now_ns();
        let mut fullest = 0_f32;
        self.sources.retain_mut(|source| {
            // Asked first, so that this round finds everything that a dead process wrote.
            let has_exited = source.has_exited();
            let was_replaced = self.replaced.remove(&source.inode);
            let writer = &mut *self.context.writer.lock();
            let clock = source.reader.ticks_are_cycles().then_some(&self.clock);
            let mut out = DecoderOutput {
                writer,
                calls: &mut self.calls,
                watermark,
                clock,
                pace: Some(&self.context.pace),
            };
            fullest = fullest.max(source.drain(&mut out));
            if was_replaced {
                out.calls.abandon_process(source.pid);
            } else if !has_exited {
                source.last_alive = watermark;
            }
            if has_exited || is_last {
                out.calls
                    .process_ended(source.pid, source.last_alive, now_ns());
            }
            let is_over = has_exited || was_replaced || is_last;
            if is_over {
                out.watermark = source.last_alive;
                source.finish(&mut out);
            }
            !is_over
        });

        let next_due = self.context.pace.check(watermark);
        let elapsed = watermark - std::mem::replace(&mut self.last_round, watermark);
        self.steer(watermark, elapsed);

        let fed_until = self.context.feeds.deliver(&mut self.calls);
        let own_wait = if self.has_seen_game() {
            WAIT_FOR_VULKAN_NS
        } else {
            0
        };
        let until = fed_until.max(watermark.saturating_sub(WAIT_FOR_FEEDS_NS));
        let until = until.min(watermark.saturating_sub(own_wait));
        let plausible = self.plausible_times();
        self.calls
            .advance(until, plausible, &mut self.context.writer.lock());

        Duration::from_nanos(self.pause(fullest, elapsed, next_due))
    }

    fn steer(&mut self, now: Time, elapsed: u64) {
        if let Some((_, frame_ns)) = self.context.pace.typical_frame() {
            let cost = (self.gpu_timing_cost).during(elapsed, frame_ns, self.gpu_timing.is_on());
            self.gpu_timing.spend(cost);
        }
        self.gpu_timing.decide(now);
        let times_gpu = self.gpu_timing.is_on();
        self.sources.iter_mut().for_each(|it| it.steer(times_gpu));
    }

    /// How long to wait after a round in which the fullest lane had filled so far in `elapsed`.
    fn pause(&self, fullest: f32, elapsed: u64, next_due: Option<Time>) -> u64 {
        const MS: u64 = 1_000_000;
        /// A lane should fill no further than this between two rounds, so that a burst fits too.
        const USUAL_FILL: f32 = 0.02;

        let until_due = next_due.map(|due| due.saturating_sub(now_ns()));
        let longest = match until_due {
            // A container's thread can be identified only while it lives.
            _ if self.sources.iter().any(AttachedRing::is_contained) => 2 * MS,
            _ if self.context.pace.overdue().is_some() => 2 * MS,
            // Scopes and hooked calls can begin to pour in at any moment.
            Some(_) if !self.kinds.contains(&RingKind::Instrument) => LONGEST_PAUSE_NS,
            _ if fullest > 0.002 => 2 * MS,
            _ => 5 * MS,
        };
        let until_filled = match fullest {
            0.05.. => 0,
            _ => ((elapsed as f32 * USUAL_FILL / fullest) as u64).max(2 * MS),
        };
        longest.min(until_filled).min(until_due.unwrap_or(u64::MAX))
    }

    fn plausible_times(&self) -> RangeInclusive<Time> {
        // The margin covers the error in converting a cycle count from a moment ago.
        self.began.saturating_sub(MAX_AGE_NS)..=now_ns() + 100_000
    }
}

#[cfg(test)]
mod tests {
    use orbit_capture::{ALL_TIME, Call, CallSource, TrackKind, Writer};
    use orbit_shared_mem::Ring;

    use super::*;
    use crate::Options;
    use crate::calls::{CallInfo, GameThread};

    #[test]
    fn a_ring_that_arrives_after_its_process_has_exited_inherits_no_open_call() {
        let pid = std::process::id();
        let context = Context::new(Target::Held(pid), Options::default(), &[]);
        let (mut drain, mut writer) = (RingDrain::new(&context, None), Writer::new());
        let mut begin = |drain: &mut RingDrain, name| {
            let scope = CallInfo::new(CallSource::Scope, writer.name(name));
            (drain.calls).begin(GameThread { pid, tid: pid }, scope, now_ns());
        };
        begin(&mut drain, "before exec");
        drain.calls.process_ended(pid, now_ns(), now_ns());

        let ring = Ring::create(RingKind::Instrument).unwrap();
        let file = ring.fd().try_clone_to_owned().unwrap();
        let found = FoundRing::new(pid, file.into()).unwrap();
        drain.attach(found).unwrap();
        begin(&mut drain, "after exec");

        drain.calls.finish(0..=now_ns(), &mut writer);
        let capture = writer.into_capture();
        let calls = capture.thread_track(TrackKind::Calls, pid).unwrap();
        let depths = calls.events::<Call>(&ALL_TIME).map(|it| it.depth);
        assert_eq!(Vec::from_iter(depths), [0, 0]);
    }
}
