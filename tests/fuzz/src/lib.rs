//! Runs a parser on damaged input, and fails on a panic or on too much memory or CPU time.
//!
//! `ORBIT_FUZZ_ROUNDS` replaces each test's number of rounds, and `ORBIT_FUZZ_SEED` is its first
//! round. A round depends on its number alone, so the two repeat a finding.
//!
//! `scripts/fuzz` runs libFuzzer on the same [`parsers`], through `guided.rs`.

mod caps;
mod mutate;
pub mod parsers;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use caps::within_caps;
pub use fastrand::Rng;
pub use mutate::{extreme, mutate, take_varint, varint};

/// The numbers of the rounds to run.
pub fn rounds(quick: u64) -> std::ops::Range<u64> {
    let number = |name| Some(std::env::var(name).ok()?.parse::<u64>().expect(name));
    let first = number("ORBIT_FUZZ_SEED").unwrap_or(0);
    first..first + number("ORBIT_FUZZ_ROUNDS").unwrap_or(quick)
}

/// Runs `work` under the caps, and returns where it panicked if it did.
pub fn try_within_caps<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(|| within_caps(work))).map_err(|_| caps::last_panic())
}

/// Gives `parse` what `make` returns, round after round. `parse` says whether it accepted its input,
/// which some inputs must achieve, or the rounds would test only the first check.
#[track_caller]
pub fn fuzz<Input>(
    quick_rounds: u64,
    mut make: impl FnMut(&mut Rng) -> Input,
    mut parse: impl FnMut(&Input, &mut Rng) -> bool,
) {
    let (mut findings, mut accepted) = (BTreeMap::new(), 0);
    let (rounds, _turn) = (rounds(quick_rounds), caps::take_turn());
    for round in rounds.clone() {
        let mut rng = Rng::with_seed(round);
        let input = make(&mut rng);
        let run = || caps::measure(round, || parse(&input, &mut rng));
        match catch_unwind(AssertUnwindSafe(run)) {
            Ok(was_accepted) => accepted += usize::from(was_accepted),
            Err(_) => _ = findings.entry(caps::last_panic()).or_insert(round),
        }
    }
    assert!(findings.is_empty(), "with the first round: {findings:#?}");
    println!(
        "{accepted} of {} inputs were accepted",
        rounds.clone().count()
    );
    assert!(accepted >= rounds.count() / 50);
}
