//! The same work ran slower, because a clock dropped or a quota ran out.

use orbit_capture::{Sensor, setup_facts};

use super::super::classify::ActivityClass;
use super::super::machine_state::Change;
use super::super::remedies::Remedy;
use super::super::thresholds::*;
use super::super::verdict::{CauseKind, Confidence};
use super::inquiry::{Inquiry, OutsideCause, Suspect};

/// A throttled thread is ready to run and gets no core. The kernel adds up for how long.
pub(super) fn blame_quota(inquiry: &mut Inquiry<'_>) {
    let machine = &inquiry.machine;
    let Some(throttled_ms) = machine.amount(Sensor::CpuQuotaThrottling) else {
        return;
    };
    let throttled = throttled_ms.now * 1e6;
    if throttled < OUTSIDE_SHARE * inquiry.time_of(|it| it.may_lack_cores()) {
        return;
    }
    let cores = machine.level(Sensor::CpuQuota).map(|it| it.now);
    let size = cores.map_or(String::new(), |it| {
        format!(" of {:.0}% of a core", it * 100.0)
    });
    let cgroup = inquiry
        .fact(setup_facts::CPU_QUOTA_CGROUP)
        .unwrap_or("that the game is in");
    let outside = OutsideCause {
        kind: CauseKind::Throttled,
        confidence: Confidence::Measured,
        culprit: "the cgroup's CPU quota".to_owned(),
        process: None,
        summary: format!("was throttled, because its cgroup's CPU quota{size} ran out"),
        title: "the CPU quota ran out".to_owned(),
        remedy: Remedy::RaiseCpuQuota.text(&[("cgroup", cgroup)]),
    };
    // Throttling comes in bursts, so the frames of an episode had more than their share of the mean.
    let most = if inquiry.slow.len() == 1 {
        throttled
    } else {
        f64::MAX
    };
    inquiry.take_all(outside, most, |it| it.may_lack_cores());
}

/// Why a clock dropped.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Limit {
    Battery,
    Heat,
    Power,
    Setting,
}

/// A clock that dropped when the frames slowed down.
struct ClockDrop {
    processor: &'static str,
    megahertz: Change,
}

impl ClockDrop {
    fn of(inquiry: &Inquiry<'_>, processor: &'static str, sensor: Sensor) -> Option<Self> {
        let megahertz = inquiry.machine.level(sensor)?;
        (megahertz.now > 0.0 && has_dropped(megahertz)).then_some(Self {
            processor,
            megahertz,
        })
    }

    /// By what share the same work takes longer.
    fn slowdown(&self) -> f64 {
        self.megahertz.usual / self.megahertz.now - 1.0
    }

    /// The share that the drop explains of the growth of work that took `stretch` times as long.
    fn share_of(&self, stretch: f64) -> f64 {
        self.slowdown() / (stretch - 1.0).max(f64::EPSILON)
    }

    /// The same for time whose usual length is not known. At most it was the whole of each frame.
    fn share_of_unmeasured(&self, inquiry: &Inquiry<'_>) -> f64 {
        let usual = inquiry.typical_ns as f64 * inquiry.slow.len() as f64;
        self.share_of(1.0 + inquiry.excess_of(|_| true) / usual.max(1.0))
    }

    fn cause(&self, limit: Option<Limit>) -> OutsideCause {
        let (processor, Change { now, usual }) = (self.processor, self.megahertz);
        let (why, remedy) = match limit {
            Some(Limit::Battery) => (", on battery", Remedy::PlugIn),
            Some(Limit::Heat) => (", throttled by heat", Remedy::CoolDown),
            Some(Limit::Power) => (", throttled by its power limit", Remedy::RaiseGpuPower),
            Some(Limit::Setting) => (", as its limit was lowered", Remedy::PerformanceProfile),
            None => ("", Remedy::PerformanceProfile),
        };
        OutsideCause {
            kind: CauseKind::Throttled,
            confidence: Confidence::Inferred,
            culprit: format!("the {processor}'s clock"),
            process: None,
            summary: format!(
                "the same work ran slower: the {processor}'s clock fell from {usual:.0} to {now:.0} MHz{why}"
            ),
            title: format!("the {processor}'s clock dropped{why}"),
            remedy: remedy.text(&[("processor", processor)]),
        }
    }
}

fn has_dropped(clock: Change) -> bool {
    clock.now <= (1.0 - CLOCK_DROP) * clock.usual
}

fn was_unplugged(inquiry: &Inquiry<'_>) -> bool {
    inquiry
        .machine
        .level(Sensor::OnBattery)
        .is_some_and(|it| it.now > it.usual)
}

/// An idle processor lowers its clock too, so a drop is never blamed for a wait, nor for new work.
pub(super) fn blame_cpu_clock(inquiry: &mut Inquiry<'_>) {
    let Some(clock) = ClockDrop::of(inquiry, "CPU", Sensor::CpuClock) else {
        return;
    };
    let machine = &inquiry.machine;
    let limits = [
        (Limit::Battery, was_unplugged(inquiry)),
        (
            Limit::Heat,
            machine
                .amount(Sensor::CpuHeatThrottling)
                .is_some_and(|it| it.now > it.usual),
        ),
        (
            Limit::Setting,
            machine
                .level(Sensor::CpuClockLimit)
                .is_some_and(has_dropped),
        ),
    ];
    let limit = limits.into_iter().find(|it| it.1).map(|it| it.0);
    let of_usual_work = |it: &Suspect<'_>| {
        let is_work = matches!(
            it.class(),
            Some(ActivityClass::Running | ActivityClass::Unsampled)
        );
        it.stretch()
            .filter(|_| is_work)
            .map_or(0.0, |it| clock.share_of(it))
    };
    // Work that is slower throughout is mostly too little in each function to be found there.
    let is_felt =
        limit.is_some() || inquiry.time_of(|it| of_usual_work(it) >= MOST_OF_EXCESS) > 0.0;
    let of_the_rest = if is_felt {
        clock.share_of_unmeasured(inquiry)
    } else {
        0.0
    };
    inquiry.take(clock.cause(limit), f64::MAX, |it| match it.finding {
        Some(_) => of_usual_work(it),
        None => of_the_rest,
    });
}

/// A GPU with too little to do lowers its clock too, and one that is busy is nearly always at its
/// power limit. So it takes a drop, while the GPU stayed busy or a new limit set in.
pub(super) fn blame_gpu_clock(inquiry: &mut Inquiry<'_>) {
    let Some(clock) = ClockDrop::of(inquiry, "GPU", Sensor::GpuClock) else {
        return;
    };
    let machine = &inquiry.machine;
    let throttling = [
        (Limit::Heat, Sensor::GpuHeatThrottling),
        (Limit::Power, Sensor::GpuPowerThrottling),
    ];
    let limit_where = |applies: fn(Change) -> bool| {
        let mut limits = throttling
            .iter()
            .filter(|it| machine.level(it.1).is_some_and(applies));
        limits.next().map(|it| it.0)
    };
    let new_limit = limit_where(|it| it.now - it.usual >= THROTTLED_PERCENT);
    let any_limit = limit_where(|it| it.now >= THROTTLED_PERCENT);
    let load = machine.level(Sensor::GpuLoad);
    let is_busy = load.map_or(any_limit.is_some(), |it| it.now >= 100.0 * SATURATED_SHARE);
    if !is_busy && new_limit.is_none() {
        return;
    }
    let limit = was_unplugged(inquiry)
        .then_some(Limit::Battery)
        .or(new_limit)
        .or(any_limit);
    let of_unmeasured = clock.share_of_unmeasured(inquiry);
    inquiry.take(clock.cause(limit), f64::MAX, |it| {
        match it.finding.and_then(|it| it.growth.as_ref()) {
            Some(growth) if growth.usual == 0 => 0.0,
            Some(growth) => clock.share_of(growth.took as f64 / growth.usual as f64),
            None if it.may_be_the_gpu() => of_unmeasured,
            None => 0.0,
        }
    });
}
