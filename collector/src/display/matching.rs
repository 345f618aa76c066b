//! Finds the present that each of X11's completions belongs to.
//!
//! A completion has only the driver's serial, which goes up by one with each present of a swapchain.
//! So one pair of a serial and a present, the *anchor*, decides all the others. It is, best first:
//!
//! 1. The first serial and the first present, if we listened from before that present.
//! 2. Serial 1 and the first present, as Mesa counts, if we saw the swapchain being made.
//! 3. The latest presents that the completions can belong to, since none comes before its present.
//!    That is right if the queue of frames was ever empty, and otherwise understates the latency.

use std::collections::VecDeque;

use orbit_capture::{DisplayResult, DisplaySource, Time};

/// A completion waits this long for the record of its present, which is written when the call returns,
/// and for the completions that help to choose an anchor.
const HOLD_NS: u64 = 500_000_000;
/// More presents than any game makes during that time.
const MOST_KEPT: usize = 1 << 14;
/// A skipped picture completes at once, and so before up to this many earlier ones that are waiting.
const MOST_OVERTAKEN: usize = 8;
/// With vsync, a completion usually arrives within this time of the refresh that it names.
const PROMPT_NS: u64 = 2_000_000;
/// After a picture that came between two refreshes, later ones are taken to do so for this long.
const TEARING_NS: u64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Completion {
    pub(super) serial: u32,
    /// The time of the latest refresh, or `None` if the picture was skipped. Without vsync, that
    /// refresh came before the picture did.
    pub(super) displayed: Option<Time>,
    pub(super) received: Time,
    pub(super) refresh: Option<u64>,
    pub(super) refresh_count: Option<u64>,
}

#[derive(Clone, Copy)]
struct SeenPresent {
    time: Time,
    /// Counts the window's swapchains.
    swapchain: u32,
    /// Counts the presents of that swapchain from 0, including those whose records were lost.
    index: u32,
    /// Whether 0 is the swapchain's very first present.
    is_counted_from_birth: bool,
}

#[derive(Clone, Copy)]
struct Anchor {
    swapchain: u32,
    /// The serial of its present with the index 0.
    first_serial: u32,
    is_certain: bool,
    /// Whether a picture's time can be relied on to be later than its present.
    has_vsync: bool,
}

impl Completion {
    /// Its present began no later than this.
    fn bound(&self, has_vsync: bool) -> Time {
        (self.displayed.filter(|_| has_vsync)).unwrap_or(self.received)
    }

    fn is_prompt(&self) -> bool {
        (self.displayed).is_none_or(|time| self.received.saturating_sub(time) < PROMPT_NS)
    }
}

#[derive(Default)]
pub(super) struct PresentMatcher {
    listening_since: Option<Time>,
    /// When a swapchain was made that has not presented yet.
    created: Option<Time>,
    /// With the number in its record.
    latest: Option<(SeenPresent, u32)>,
    /// Those without a completion, in order.
    presents: VecDeque<SeenPresent>,
    completions: VecDeque<Completion>,
    anchor: Option<Anchor>,
    tearing_until: Time,
}

impl PresentMatcher {
    pub(super) fn listening_since(&mut self, time: Time) {
        self.listening_since = Some(time);
    }

    /// A time of 0 says that the swapchain is older than the recording.
    pub(super) fn swapchain_created(&mut self, time: Time) {
        self.created = (time != 0).then_some(time);
    }

    pub(super) fn presented(&mut self, number: u32, time: Time) {
        let is_first = self.created.take_if(|created| *created <= time).is_some();
        let present = match self.latest {
            Some((latest, latest_number)) if !is_first && number > latest_number => SeenPresent {
                time,
                index: latest.index.wrapping_add(number - latest_number),
                ..latest
            },
            latest => SeenPresent {
                time,
                swapchain: latest.map_or(0, |(it, _)| it.swapchain.wrapping_add(1)),
                index: 0,
                is_counted_from_birth: is_first,
            },
        };
        self.latest = Some((present, number));
        if self.presents.len() == MOST_KEPT {
            self.presents.pop_front();
        }
        self.presents.push_back(present);
    }

    pub(super) fn completed(&mut self, completion: Completion) {
        if self.completions.len() < MOST_KEPT {
            self.completions.push_back(completion);
        }
    }

    /// Adds the results of the completions that have waited long enough.
    pub(super) fn settle(&mut self, now: Time, results: &mut Vec<DisplayResult>) {
        while let Some(&completion) = self.completions.front()
            && now.saturating_sub(completion.received) > HOLD_NS
        {
            if self.is_call_unfinished(completion, now) {
                return;
            }
            results.extend(self.result_of(completion));
            self.completions.pop_front();
        }
    }

    /// Whether the completion is that of the next present, whose call may still be blocked.
    fn is_call_unfinished(&self, completion: Completion, now: Time) -> bool {
        let is_next = |(anchor, (latest, _)): (Anchor, (SeenPresent, u32))| {
            let index = completion.serial.wrapping_sub(anchor.first_serial);
            (anchor.swapchain, index) == (latest.swapchain, latest.index.wrapping_add(1))
        };
        now != Time::MAX && self.anchor.zip(self.latest).is_some_and(is_next)
    }

    fn result_of(&mut self, completion: Completion) -> Option<DisplayResult> {
        let located = |anchor: Anchor| Some((anchor, self.locate(anchor, completion)?));
        let (anchor, at) = (self.anchor.and_then(located))
            .or_else(|| self.certain_anchor(completion).and_then(located))
            .or_else(|| self.latest_possible_anchor(completion).and_then(located))?;
        self.anchor = Some(anchor);
        let time = self.presents.remove(at)?.time;
        // What is further back can no longer complete.
        self.presents.drain(..at.saturating_sub(MOST_OVERTAKEN));

        if completion.displayed.is_some_and(|refresh| refresh < time) {
            self.tearing_until = time + TEARING_NS;
        }
        let at_refresh = completion.displayed.filter(|_| time >= self.tearing_until);
        let on_arrival = completion.displayed.map(|_| completion.received);
        Some(DisplayResult {
            time,
            displayed: at_refresh.or(on_arrival).unwrap_or(0),
            source: DisplaySource::X11,
            refresh: completion.refresh,
            variable_refresh: false,
            refresh_count: at_refresh.and(completion.refresh_count),
            latest_possible: !anchor.is_certain,
        })
    }

    /// The place in `presents` of the one that the anchor gives the completion, if that can be true.
    fn locate(&self, anchor: Anchor, completion: Completion) -> Option<usize> {
        let index = completion.serial.wrapping_sub(anchor.first_serial);
        let key = |it: &SeenPresent| (it.swapchain, it.index);
        let at = (self.presents).binary_search_by_key(&(anchor.swapchain, index), key);
        at.ok()
            .filter(|&at| self.presents[at].time <= completion.bound(anchor.has_vsync))
    }

    fn latest_before(&self, time: Time) -> Option<&SeenPresent> {
        let after = (self.presents).partition_point(|it| it.time <= time);
        self.presents.get(after.checked_sub(1)?)
    }

    /// For the first completion of a swapchain that we saw being made.
    fn certain_anchor(&self, completion: Completion) -> Option<Anchor> {
        let swapchain = self.latest_before(completion.received)?.swapchain;
        let is_new = self.anchor.is_none_or(|it| it.swapchain != swapchain);
        let first = self.presents.iter().find(|it| it.swapchain == swapchain);
        let first = first.filter(|it| is_new && it.is_counted_from_birth && it.index == 0)?;
        let next = self.completions.iter().take(MOST_OVERTAKEN);
        let overtaken = next.map(|it| completion.serial.wrapping_sub(it.serial));
        let overtaken = overtaken
            .filter(|&by| by as usize <= MOST_OVERTAKEN)
            .max()?;
        let lowest = completion.serial.wrapping_sub(overtaken);
        let heard_all = self.listening_since? <= first.time;
        Some(Anchor {
            swapchain,
            first_serial: if heard_all { lowest } else { lowest.min(1) },
            is_certain: true,
            has_vsync: false,
        })
    }

    fn latest_possible_anchor(&self, completion: Completion) -> Option<Anchor> {
        let swapchain = self.latest_before(completion.received)?.swapchain;
        let prompt = self.completions.iter().filter(|it| it.is_prompt());
        let has_vsync = 4 * prompt.count() >= 3 * self.completions.len();
        // For each waiting completion, the highest index that it leaves possible for this one.
        let highest = self.completions.iter().map_while(|other| {
            let present = (self.latest_before(other.bound(has_vsync)))
                .filter(|it| it.swapchain == swapchain)?;
            let ahead = other.serial.wrapping_sub(completion.serial) as i32;
            Some(i64::from(present.index) - i64::from(ahead))
        });
        let index = u32::try_from(highest.min()?).ok()?;
        // A certain anchor gives way only to a new swapchain: a stray completion must not move it.
        let is_settled = |it: Anchor| it.is_certain && it.swapchain == swapchain;
        (!self.anchor.is_some_and(is_settled)).then_some(Anchor {
            swapchain,
            first_serial: completion.serial.wrapping_sub(index),
            is_certain: false,
            has_vsync,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// Presents 10 ms apart, each shown `latency_ms(index)` later, if it has one.
    fn play(
        matcher: &mut PresentMatcher,
        (start_ms, first_serial): (u64, u32),
        latency_ms: impl Fn(u32) -> Option<u64>,
    ) {
        let mut completions = Vec::new();
        for index in 0..20 {
            let time = (start_ms + 10 * u64::from(index)) * MS;
            matcher.presented(index, time);
            let displayed = latency_ms(index).map(|ms| time + ms * MS);
            completions.push(Completion {
                serial: first_serial.wrapping_add(index),
                displayed,
                received: displayed.unwrap_or(time + 11 * MS),
                ..Completion::default()
            });
        }
        completions.sort_by_key(|it| it.received);
        completions.retain(|it| Some(it.received) >= matcher.listening_since);
        completions.into_iter().for_each(|it| matcher.completed(it));
    }

    /// Each result's latency in milliseconds, and whether it is only the least possible.
    fn latencies(matcher: &mut PresentMatcher) -> Vec<(Option<u64>, bool)> {
        let mut results = Vec::new();
        matcher.settle(Time::MAX, &mut results);
        results.sort_by_key(|it| it.time);
        let latency = |it: &DisplayResult| it.displayed.checked_sub(it.time).map(|ns| ns / MS);
        Vec::from_iter(results.iter().map(|it| (latency(it), it.latest_possible)))
    }

    fn listening_from(ms: u64) -> PresentMatcher {
        let mut matcher = PresentMatcher::default();
        matcher.listening_since(ms * MS);
        matcher
    }

    #[test]
    fn a_full_queue_and_skips_that_overtake_are_matched_whatever_the_first_serial() {
        let latency = |index| (index % 4 != 1).then_some(35);
        let mut matcher = listening_from(1);
        for (start_ms, first_serial) in [(100, 1), (1000, 1), (2000, 21), (3000, u32::MAX - 3)] {
            matcher.swapchain_created((start_ms - 5) * MS);
            play(&mut matcher, (start_ms, first_serial), latency);
        }
        let expected = Vec::from_iter((0..80).map(|index| (latency(index), false)));
        assert_eq!(latencies(&mut matcher), expected);
    }

    #[test]
    fn a_listener_that_is_late_for_a_new_swapchain_counts_as_mesa_does() {
        let mut matcher = listening_from(160);
        matcher.swapchain_created(95 * MS);
        play(&mut matcher, (100, 1), |_| Some(35));
        assert_eq!(latencies(&mut matcher), [(Some(35), false); 17]);
    }

    #[test]
    fn for_an_older_swapchain_one_moment_with_an_empty_queue_decides() {
        let latency = |index: u32| Some(5 + 2 * u64::from(index.abs_diff(10)));
        let mut matcher = listening_from(1);
        play(&mut matcher, (100, 7000), latency);
        let expected = Vec::from_iter((0..20).map(|index| (latency(index), true)));
        assert_eq!(latencies(&mut matcher), expected);
    }

    #[test]
    fn without_vsync_a_picture_shows_when_its_completion_arrives() {
        let mut matcher = listening_from(1);
        play(&mut matcher, (100, 50), |_| Some(1));
        for completion in &mut matcher.completions {
            completion.displayed = Some(completion.received / (25 * MS) * (25 * MS) - MS);
        }
        assert_eq!(latencies(&mut matcher), [(Some(1), true); 20]);
    }

    #[test]
    fn a_lost_record_of_a_present_does_not_shift_the_later_ones() {
        let mut matcher = listening_from(1);
        matcher.swapchain_created(95 * MS);
        play(&mut matcher, (100, 1), |_| Some(25));
        matcher.presents.remove(12);
        assert_eq!(latencies(&mut matcher), [(Some(25), false); 19]);
    }
}
