//! Which frames are slow, why, and for how long.

use std::collections::HashMap;
use std::time::Duration;

use clap::ValueEnum;
use serde::Serialize;

use crate::Options;
use crate::shapes::Shape;

const QUIET_START_FRAMES: usize = 60;
const FRAMES_BETWEEN: std::ops::Range<usize> = 16..30;
const LONGEST_MS: u64 = 100;
const SHARE_WITH_TWO_CAUSES: f32 = 0.25;

/// Spelled as `orbit explain` spells them.
#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    Cpu,
    Lock,
    Sleep,
    Io,
    PageFaults,
    Preempted,
    Pipeline,
    GpuMemory,
    Gpu,
    Present,
}

impl Kind {
    /// Whether the time is lost while the frame is drawn, rather than while it is simulated.
    pub(crate) fn is_in_renderer(self) -> bool {
        matches!(self, Self::Gpu | Self::Present)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Cause {
    pub(crate) hitch: usize,
    pub(crate) kind: Kind,
    pub(crate) length: Duration,
    /// Most kinds can come about in two ways.
    pub(crate) is_second_way: bool,
    /// On the game thread or a worker, which the presenting thread then waits for.
    pub(crate) is_upstream: bool,
}

pub(crate) struct Plan {
    pub(crate) frames: usize,
    /// By frame, the longer cause first.
    causes: HashMap<usize, Vec<Cause>>,
}

impl Plan {
    pub(crate) fn draw(options: &Options) -> Self {
        let mut random = fastrand::Rng::with_seed(options.seed);
        let mut kinds = match &options.kinds[..] {
            [] => Kind::value_variants().to_vec(),
            chosen => chosen.to_vec(),
        };
        let (mut causes, mut frame) = (HashMap::new(), QUIET_START_FRAMES);
        for hitch in 0..options.hitches {
            if hitch % kinds.len() == 0 {
                random.shuffle(&mut kinds);
            }
            let kind = kinds[hitch % kinds.len()];
            // Another thread's computing is a wait to the presenting thread, and so a `lock`.
            let can_be_upstream = |kind: Kind| kind != Kind::Cpu && !kind.is_in_renderer();
            let milliseconds = random.u64(options.shortest..=LONGEST_MS.max(options.shortest));
            let first = Cause {
                hitch,
                kind,
                length: Duration::from_millis(milliseconds),
                is_second_way: random.bool(),
                is_upstream: options.shape != Shape::Single
                    && can_be_upstream(kind)
                    && random.u8(..3) > 0,
            };

            // Both causes are on one thread, so that they add up within one frame.
            let companions = kinds.iter().filter(|&&other| {
                other != kind
                    && !other.is_in_renderer()
                    && (can_be_upstream(other) || !first.is_upstream)
            });
            let companion = random.choice(companions.collect::<Vec<_>>());
            let has_room = !kind.is_in_renderer() && milliseconds >= 3 * options.shortest;
            let second = companion.filter(|_| has_room && random.f32() < SHARE_WITH_TWO_CAUSES);
            let second = second.map(|&kind| Cause {
                kind,
                length: first.length.mul_f32(0.35 + 0.25 * random.f32()),
                ..first
            });
            causes.insert(frame, [first].into_iter().chain(second).collect());
            frame += random.usize(FRAMES_BETWEEN);
        }
        Self {
            frames: frame.max(options.frames),
            causes,
        }
    }

    pub(crate) fn causes(&self, frame: usize) -> impl Iterator<Item = Cause> {
        self.causes.get(&frame).into_iter().flatten().copied()
    }
}
