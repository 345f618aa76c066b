//! What `prev_state` in `sched_switch` means, which has changed several times.

use orbit_capture::State;

use crate::TracepointFormat;

/// The flags of Linux 4.20 and later, for a format that does not list its own.
const MODERN_FLAGS: [(u64, &str); 8] = [
    (1, "S"),
    (2, "D"),
    (4, "T"),
    (8, "t"),
    (16, "X"),
    (32, "Z"),
    (64, "P"),
    (128, "I"),
];

/// Two series of kernel versions wrote something other than the flags that their format lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum PrevStateDefect {
    None,
    /// The number of the flag, from 1, in place of the flag.
    Index,
    /// Each flag one place too high.
    Shifted,
}

/// Translates one kernel's `prev_state`.
#[derive(Clone, Debug)]
pub(crate) struct StateTable {
    /// The bit of each state. If several are set, the first in this list applies.
    flags: Vec<(u64, State)>,
    /// Every listed bit. The preemption mark lies above them.
    mask: u64,
    defect: PrevStateDefect,
}

impl StateTable {
    /// `release` is the kernel's, as `uname -r` prints it, or empty if it is not known.
    pub(crate) fn new(sched_switch: &TracepointFormat, release: &str) -> Self {
        let mut letters = listed_flags(&sched_switch.print_format);
        if letters.is_empty() {
            letters = MODERN_FLAGS.to_vec();
        }
        // Before 4.14 flags combine: an idle kernel thread is "D|N", and a stopped one "T|K".
        let by_precedence = [
            ("N", State::Idle),
            ("I", State::Idle),
            ("P", State::Parked),
            ("X", State::Dead),
            ("x", State::Dead),
            ("Z", State::Dead),
            ("t", State::Traced),
            ("T", State::Stopped),
            ("D", State::Uninterruptible),
            ("S", State::Sleeping),
        ];
        let flags = by_precedence.into_iter().filter_map(|(letter, state)| {
            letters
                .iter()
                .find(|flag| flag.1 == letter)
                .map(|&(bit, _)| (bit, state))
        });
        Self {
            flags: flags.collect(),
            mask: letters.iter().fold(0, |mask, flag| mask | flag.0),
            defect: defect_of(release),
        }
    }

    /// The state in which a thread left its core.
    #[inline]
    pub(crate) fn decode(&self, prev_state: u64) -> State {
        let bits = match (self.defect, prev_state) {
            (PrevStateDefect::Index, 1..=8) => 1 << (prev_state - 1),
            (PrevStateDefect::Index, _) => 0,
            (PrevStateDefect::Shifted, _) => (prev_state & self.mask) >> 1,
            (PrevStateDefect::None, _) => prev_state,
        };
        let flag = self.flags.iter().find(|(bit, _)| bits & bit != 0);
        flag.map_or(State::Runnable, |&(_, state)| state)
    }
}

/// The pairs `{ 0x01, "S" }` in a print format.
fn listed_flags(print_format: &str) -> Vec<(u64, &str)> {
    fn pair(text: &str) -> Option<(u64, &str)> {
        let (number, letter) = text.split_once('}')?.0.split_once(',')?;
        let bit = match number.trim().strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => number.trim().parse(),
        };
        Some((bit.ok()?, letter.trim().trim_matches('"')))
    }
    print_format.split('{').skip(1).filter_map(pair).collect()
}

fn defect_of(release: &str) -> PrevStateDefect {
    let mut numbers = release
        .split(|c: char| !c.is_ascii_digit())
        .map(|n| n.parse().unwrap_or(0));
    match [(); 3].map(|()| numbers.next().unwrap_or(0u32)) {
        [4, 14, ..=63] => PrevStateDefect::Index,
        [4, 14, 64..=101] | [4, 15..=18, _] | [4, 19, 1..=8] => PrevStateDefect::Shifted,
        // Debian calls all of its 4.19 kernels 4.19.0, and released none that has the defect.
        [4, 19, 0] if !release.starts_with("4.19.0-") => PrevStateDefect::Shifted,
        _ => PrevStateDefect::None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(release: &str) -> StateTable {
        StateTable::new(
            &TracepointFormat::parse("name: sched_switch\nID: 1\n").unwrap(),
            release,
        )
    }

    #[test]
    fn undoes_the_defects_of_4_14_to_4_19() {
        for (release, sleeping, disk, preempted) in [
            ("4.14.20", 1, 2, 4096),
            ("4.14.80-generic", 2, 4, 256),
            ("4.18.0", 2, 4, 256),
            ("4.19.9", 1, 2, 256),
            ("", 1, 2, 256),
        ] {
            let states = [sleeping, disk, preempted, 0].map(|bits| table(release).decode(bits));
            let expected = [
                State::Sleeping,
                State::Uninterruptible,
                State::Runnable,
                State::Runnable,
            ];
            assert_eq!(states, expected, "{release}");
        }
        assert_eq!(table("4.14.20").decode(3), State::Stopped);
    }
}
