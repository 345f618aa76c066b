//! Busy loops, which stand in for the work of a game.
//!
//! Both functions are inlined and call nothing in their loops, in a debug build too, so that a
//! profiler finds the time in their caller. Each caller passes its own `factor`, or the compiler
//! would merge the callers into one function.

use std::hint::black_box;
use std::time::{Duration, Instant};

#[inline(always)]
pub fn compute_rounds(rounds: u64, factor: u64) -> u64 {
    let (mut state, mut round) = (factor, 0);
    while round < rounds {
        state = ((state >> 33) ^ (round & 0xffff)) * factor;
        round += 1;
    }
    black_box(state)
}

#[inline(always)]
pub fn compute_for(length: Duration, factor: u64) -> u64 {
    let (started, mut state) = (Instant::now(), 0);
    while started.elapsed() < length {
        state ^= compute_rounds(black_box(20_000), factor);
    }
    state
}
