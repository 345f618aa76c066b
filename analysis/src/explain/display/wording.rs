//! Puts a finding about the screen into words, with its remedy.

use crate::explain::remedies::Remedy;
use crate::explain::verdict::{Confidence, DisplayFinding, DisplayFindingKind as Kind};
use crate::units::{counted, duration};

/// What is gathered about the frames of one finding.
#[derive(Default)]
pub(super) struct Particulars {
    frames: Vec<usize>,
    /// The sum of their delays.
    total_ns: u64,
    /// The longest delay, and its frame.
    worst: (u64, usize),
    /// How many lost more time on the GPU than before their present.
    pub(super) gpu_was_last: usize,
    /// How often the screen can change, and the game's own steady pace.
    pub(super) cycle_ns: f64,
    pub(super) frame_ns: Option<f64>,
}

impl Particulars {
    pub(super) fn add(&mut self, frame: usize, delay_ns: u64) {
        self.frames.push(frame);
        self.total_ns = self.total_ns.saturating_add(delay_ns);
        self.worst = self.worst.max((delay_ns, frame));
    }

    pub(super) fn into_finding(self, kind: Kind, confidence: Confidence) -> DisplayFinding {
        let hedge = match confidence {
            Confidence::Measured => "",
            Confidence::Inferred => " (inferred)",
        };
        DisplayFinding {
            kind,
            summary: self.summary(kind) + hedge,
            lost_ns: match kind {
                Kind::FrameQueue => 0,
                _ => self.total_ns,
            },
            frames: self.frames,
            remedy: remedy(kind).text(&[]),
            confidence,
        }
    }

    fn summary(&self, kind: Kind) -> String {
        let frames = counted(self.frames.len() as u64, "frame");
        let worst = format!("frame {} by {}", self.worst.1, duration(self.worst.0));
        match kind {
            Kind::MissedRefresh => {
                let why = match 2 * self.gpu_was_last > self.frames.len() {
                    true => "the GPU finished",
                    false => "the game presented",
                };
                format!("{frames} missed a refresh because {why} too late, the worst being {worst}")
            }
            Kind::LateCompositor => format!(
                "the compositor or display held back {frames} that the game had ready in time, \
                 the worst being {worst}"
            ),
            Kind::LimiterBeat => format!(
                "a steady {:.2} FPS, as from a frame limiter, beats against a screen that changes \
                 at {:.2} Hz, so {frames} came out of step",
                1e9 / self.frame_ns.unwrap_or(self.cycle_ns),
                1e9 / self.cycle_ns,
            ),
            Kind::FrameQueue => format!(
                "{frames} queued behind at least two others, which adds {} of latency",
                duration(self.total_ns / self.frames.len() as u64)
            ),
        }
    }
}

fn remedy(kind: Kind) -> Remedy {
    match kind {
        Kind::MissedRefresh => Remedy::LeaveRoomInRefresh,
        Kind::LimiterBeat => Remedy::MatchLimiter,
        Kind::LateCompositor => Remedy::BypassCompositor,
        Kind::FrameQueue => Remedy::ShortenFrameQueue,
    }
}
