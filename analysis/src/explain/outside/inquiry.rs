//! The causes found so far, and how a rule moves time from them to a cause outside the game.

use super::super::activity::{Activity, total_ns};
use super::super::blame::Finding;
use super::super::classify::ActivityClass;
use super::super::machine_state::MachineComparison;
use super::super::thresholds::MOST_OF_EXCESS;
use super::super::verdict::{Cause, CauseKind, Confidence, Evidence, EvidenceTrack};
use super::super::window::Subject;
use super::super::wording;
use crate::frames::Frame;

/// A cause that may turn out to be only an effect.
pub(in crate::explain) struct Suspect<'a> {
    pub(in crate::explain) cause: Cause,
    /// `None` for the time that the critical path does not explain.
    pub(in crate::explain) finding: Option<&'a Finding>,
    /// The short name of the function to blame.
    pub(in crate::explain) code: Option<String>,
}

impl Suspect<'_> {
    pub(super) fn class(&self) -> Option<ActivityClass> {
        Some(self.finding?.excess.class)
    }

    pub(super) fn activities(&self) -> &[Activity] {
        self.finding.map_or(&[], |it| &it.activities)
    }

    /// The share of its time that the chosen activities have.
    pub(super) fn share(&self, is_chosen: impl Fn(&Activity) -> bool) -> f64 {
        self.finding.map_or(0.0, |it| it.share(is_chosen))
    }

    /// For work that good frames do too: how many times as long it took here.
    pub(super) fn stretch(&self) -> Option<f64> {
        let usual = Some(self.finding?.excess.usual_ns).filter(|it| *it > 0.0)?;
        Some(total_ns(self.activities()) / usual)
    }

    /// Whether it is what a lack of cores looks like from inside the game: a wait for a core, or a
    /// usual wait that ended late because the sleeper, or whoever it waited for, had none.
    pub(super) fn may_lack_cores(&self) -> bool {
        match self.cause.kind {
            CauseKind::Preempted | CauseKind::Present | CauseKind::Unknown => true,
            CauseKind::Sleep => self.stretch().is_some(),
            CauseKind::Gpu => self.share(Activity::is_sample) < 0.5,
            _ => false,
        }
    }

    /// Whether it is what a slow GPU looks like.
    pub(super) fn may_be_the_gpu(&self) -> bool {
        matches!(
            self.cause.kind,
            CauseKind::Gpu | CauseKind::Present | CauseKind::Unknown
        )
    }
}

/// What a rule has found.
pub(super) struct OutsideCause {
    pub(super) kind: CauseKind,
    pub(super) confidence: Confidence,
    pub(super) culprit: String,
    pub(super) process: Option<String>,
    pub(super) summary: String,
    pub(super) title: String,
    pub(super) remedy: String,
}

pub(super) struct Inquiry<'a> {
    pub(super) subject: &'a Subject<'a>,
    pub(super) machine: MachineComparison<'a>,
    pub(super) slow: &'a [Frame],
    pub(super) typical_ns: u64,
    pub(super) suspects: Vec<Suspect<'a>>,
    found: Vec<Cause>,
}

impl<'a> Inquiry<'a> {
    pub(super) fn new(
        subject: &'a Subject<'a>,
        machine: MachineComparison<'a>,
        slow: &'a [Frame],
        typical_ns: u64,
        suspects: Vec<Suspect<'a>>,
    ) -> Self {
        let mut inquiry = Self {
            subject,
            machine,
            slow,
            typical_ns,
            suspects,
            found: Vec::new(),
        };
        let rest = inquiry.excess_of(|_| true) - inquiry.time_of(|_| true);
        let (tid, range) = (slow[0].tid, slow[0].range());
        let mut cause = wording::unexplained(tid, rest as u64, "");
        let track = EvidenceTrack::Thread(tid);
        cause.evidence.push(Evidence { track, range });
        let (finding, code) = (None, None);
        inquiry.suspects.push(Suspect {
            cause,
            finding,
            code,
        });
        inquiry
    }

    pub(super) fn fact(&self, key: &str) -> Option<&'a str> {
        self.subject.capture.facts().get(key).map(String::as_str)
    }

    /// The time that the chosen frames took beyond typical ones.
    pub(super) fn excess_of(&self, is_chosen: impl Fn(&Frame) -> bool) -> f64 {
        let frames = self.slow.iter().filter(|it| is_chosen(it));
        frames
            .map(|it| it.duration().saturating_sub(self.typical_ns) as f64)
            .sum()
    }

    /// The time that is still charged to the chosen suspects.
    pub(super) fn time_of(&self, is_chosen: impl Fn(&Suspect<'_>) -> bool) -> f64 {
        let chosen = self.suspects.iter().filter(|it| is_chosen(it));
        chosen.map(|it| it.cause.excess_ns as f64).sum()
    }

    /// Moves time to `outside`: from each suspect the share that `share_of` gives, and `most_ns` in
    /// all. Sensors are coarse, so a cause that is mostly explained is taken over whole.
    pub(super) fn take(
        &mut self,
        outside: OutsideCause,
        mut most_ns: f64,
        share_of: impl Fn(&Suspect<'_>) -> f64,
    ) {
        // A wait for a core is the most direct trace, and so is served first.
        self.suspects
            .sort_by_key(|it| (it.cause.kind != CauseKind::Preempted, it.finding.is_none()));
        let (mut total, mut largest) = (0u64, None::<(u64, Cause)>);
        for suspect in &mut self.suspects {
            let whole = suspect.cause.excess_ns;
            let part = (share_of(suspect).min(1.0) * whole as f64).min(most_ns);
            let taken = if part >= MOST_OF_EXCESS * whole as f64 {
                whole
            } else {
                part as u64
            };
            if taken > largest.as_ref().map_or(0, |it| it.0) {
                largest = Some((taken, suspect.cause.clone()));
            }
            suspect.cause.excess_ns -= taken;
            (total, most_ns) = (total.saturating_add(taken), most_ns - taken as f64);
        }
        let Some((_, effect)) = largest else { return };
        // The chain, the file and the line still say where the game felt it.
        self.found.push(Cause {
            kind: outside.kind,
            excess_ns: total,
            confidence: outside.confidence,
            culprit: Some(outside.culprit),
            process: outside.process,
            library: None,
            summary: outside.summary,
            title: outside.title,
            remedy: outside.remedy,
            ..effect
        });
    }

    /// As [`take`](Self::take), for suspects that are either wholly an effect or not at all.
    pub(super) fn take_all(
        &mut self,
        outside: OutsideCause,
        most_ns: f64,
        is_effect: impl Fn(&Suspect<'_>) -> bool,
    ) {
        self.take(outside, most_ns, |it| f64::from(is_effect(it)));
    }

    pub(super) fn into_causes(self) -> Vec<Cause> {
        let left =
            (self.suspects.into_iter()).filter(|it| it.finding.is_some() && it.cause.excess_ns > 0);
        left.map(|it| it.cause).chain(self.found).collect()
    }
}
