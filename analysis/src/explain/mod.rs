//! Finds the frames that took too long, and says why. `docs/internals/explain.md` has the method.
//!
//! A verdict passes through these modules, in order:
//!
//! | module | does |
//! |---|---|
//! | `detect` | picks the slow frames and episodes, by their durations |
//! | `window`, `timeline`, `spans`, `waits`, `bursts`, `thinned` | read what each thread did around them |
//! | `critical_path`, `habits` | follow each wait to the thread that ended it |
//! | `activity`, `classify` | say what the thread at the end of the chain was doing |
//! | `excess`, `gpu`, `gpu_waits`, `blame` | compare that with typical frames, and divide the time lost |
//! | `cause`, `culprit`, `files` | decide each part's kind, culprit and confidence |
//! | `runtimes`, `pipelines`, `unnamed` | add what is known of a collection, a compile, or code without symbols |
//! | `machine_state`, `outside` | ask whether the machine, or code that is not the game's, was the reason |
//! | `wording`, `code_wording`, `remedies` | put it into words, and say what to change |
//! | `setup`, `symbol_advice` | add what is wrong with the set-up as a whole |
//!
//! Every number that they judge by is in `thresholds`. Stutter that shows only on screen has no slow
//! frame to start from, and is found by `display`.

mod activity;
mod awaited;
mod blame;
mod bound;
mod bursts;
mod cause;
mod causes;
mod classify;
mod code_wording;
mod critical_path;
mod culprit;
mod detect;
mod display;
mod episodes;
mod excess;
mod files;
mod gpu;
mod gpu_waits;
mod groups;
mod habits;
mod machine_state;
mod marker;
mod notes;
mod outside;
mod picks;
mod pipelines;
mod remedies;
mod runtimes;
mod setup;
mod spans;
mod symbol_advice;
#[cfg(test)]
mod tests;
mod thinned;
mod thresholds;
mod timeline;
mod unnamed;
mod verdict;
mod waits;
mod window;
mod wording;

use std::ops::Range;

use orbit_capture::Capture;
use rayon::prelude::*;

pub use self::awaited::AwaitedCompiles;
pub use self::detect::SlowFrames;
pub use self::thresholds::FEWEST_FRAMES;
use self::thresholds::SAMPLED_FRAMES;
pub use self::verdict::*;
use self::window::Subject;
use crate::frames::{Frame, FrameTrack};
use crate::game_thread::spread_over_time;

/// Explains the frames of one track.
pub struct Explainer<'a> {
    subject: Subject<'a>,
    slow_frames: SlowFrames,
}

impl<'a> Explainer<'a> {
    /// The slow frames are those that stand out from their neighbours, or those over `budget` if
    /// there is one.
    pub fn new(capture: &'a Capture, track: &'a FrameTrack, budget: Option<u64>) -> Self {
        let subject = Subject::new(capture, track);
        let is_same_scene =
            |good: &[Frame], slow: &[Frame]| episodes::is_same_scene(&subject, good, slow);
        let mut slow_frames =
            SlowFrames::find_with_slowdowns(&track.frames, budget, &is_same_scene);
        if budget.is_none() {
            let is_relayed = |frame: &Frame| subject.frame_threads.feeder_of(frame.tid).is_some();
            slow_frames.drop_relay_jitter(&track.frames, is_relayed);
        }
        Self {
            subject,
            slow_frames,
        }
    }

    /// The numbers of the hitches, in order.
    pub fn hitch_frames(&self) -> &[usize] {
        &self.slow_frames.hitches
    }

    /// Explains the hitches among the frames `numbers`, and the episodes that reach into them.
    pub fn explain(&self, numbers: Range<usize>) -> Explanation {
        let (subject, slow_frames) = (&self.subject, &self.slow_frames);
        let frames = &subject.track.frames;
        let reaches_in = |it: &Range<usize>| it.start < numbers.end && it.end > numbers.start;
        let wanted = Vec::from_iter(
            (0..slow_frames.episodes.len())
                .filter(|it| reaches_in(&slow_frames.episodes[*it].frames)),
        );
        let is_needed = |it: &&usize| {
            numbers.contains(it)
                || slow_frames
                    .episode_of(**it)
                    .is_some_and(|it| wanted.contains(&it))
        };
        let needed = Vec::from_iter(slow_frames.hitches.iter().filter(is_needed));
        let mut hitches: Vec<Hitch> = needed
            .into_par_iter()
            .map(|it| self.compare_with_typical(*it))
            .collect();

        let explain_episode =
            |index: &usize| episodes::explain(subject, slow_frames, *index, &hitches);
        let mut episodes: Vec<Episode> = wanted.par_iter().map(explain_episode).collect();
        episodes.sort_by_key(|episode| episode.first_frame);
        hitches.retain(|hitch| numbers.contains(&hitch.frame));
        for hitch in &mut hitches {
            hitch.episode = episodes.iter().position(|it| it.worst_frame == hitch.frame);
        }
        if !numbers.is_empty() && numbers.end == frames.len() {
            episodes.extend(episodes::freeze(subject, slow_frames));
        }

        let lone = hitches
            .iter()
            .filter(|it| !slow_frames.is_in_episode(it.frame));
        let of_episodes = episodes.iter().flat_map(|it| &it.causes);
        let causes = Vec::from_iter(lone.clone().flat_map(|it| &it.causes).chain(of_episodes));
        let lost_ns = lone
            .map(Hitch::excess)
            .chain(episodes.iter().map(|it| it.lost_ns))
            .fold(0, u64::saturating_add);
        let (bound, headroom) = bound::of(subject, &self.ordinary_frames(numbers.clone()));
        let of_hitches = hitches.iter().flat_map(|it| it.causes.first());
        let largest = of_hitches.chain(episodes.iter().flat_map(|it| it.causes.first()));
        let advice = symbol_advice::notes(subject.capture, largest);
        Explanation {
            track: subject.track.name.clone(),
            frames: numbers.len(),
            groups: groups::of(&hitches),
            best_remedy: remedies::best(causes.iter().copied()),
            findings: setup::findings(subject, &causes),
            hitches,
            episodes,
            lost_ns,
            bound,
            headroom,
            display: display::findings(subject, slow_frames, bound, &numbers),
            notes: [
                notes::marked_stutters(subject, &slow_frames.hitches),
                notes::missing_evidence(subject),
                advice,
            ]
            .concat(),
        }
    }

    /// Tells which compiles the frames waited for.
    pub fn awaited_compiles(&self) -> AwaitedCompiles<'_> {
        let hitches = self.slow_frames.hitches.par_iter();
        AwaitedCompiles {
            subject: &self.subject,
            hitches: hitches.map(|it| self.compare_with_typical(*it)).collect(),
            paths: Default::default(),
        }
    }

    /// Compares any frame, slow or not, with typical ones, and breaks the whole of it down too.
    pub fn explain_frame(&self, number: usize) -> Hitch {
        let hitch = self.compare_with_typical(number);
        let frame = self.subject.track.frames[number];
        Hitch {
            breakdown: causes::breakdown(
                &self.subject,
                frame,
                &hitch.typical_frames,
                hitch.typical_ns,
            ),
            ..hitch
        }
    }

    fn compare_with_typical(&self, number: usize) -> Hitch {
        let (subject, frame) = (&self.subject, self.subject.track.frames[number]);
        let (typical_ns, near) = self.slow_frames.typical(number);
        let typical_frames = causes::typical_frames(subject, near, typical_ns);
        let found = causes::of_frames(subject, &[frame], &typical_frames, typical_ns);
        let mut caveats = notes::caveats(subject.capture, &frame);
        caveats.extend(outside::caveat(subject, &frame, typical_ns));
        Hitch {
            frame: number,
            start_ns: frame.start,
            duration_ns: frame.duration(),
            typical_ns,
            causes: causes::summed_up(
                subject,
                &frame,
                found,
                frame.duration().saturating_sub(typical_ns),
            ),
            episode: None,
            caveats,
            breakdown: Vec::new(),
            typical_frames,
        }
    }

    /// A sample of the frames among `numbers` that are not slow. If there are none, those of the
    /// whole track stand in, and if the whole track is slow, any frames do.
    fn ordinary_frames(&self, numbers: Range<usize>) -> Vec<Frame> {
        let frames = &self.subject.track.frames;
        let choices = [
            (numbers.clone(), false),
            (0..frames.len(), false),
            (numbers, true),
        ];
        let mut candidates = choices.into_iter().map(|(numbers, may_be_slow)| {
            let fitting = numbers.filter(|it| may_be_slow || self.slow_frames.is_ordinary(*it));
            let recorded = |frame: &Frame| !self.subject.left_out.touch(&frame.range());
            Vec::from_iter(fitting.map(|it| frames[it]).filter(recorded))
        });
        let chosen = candidates.find(|frames| !frames.is_empty());
        spread_over_time(&chosen.unwrap_or_default(), SAMPLED_FRAMES)
    }
}
