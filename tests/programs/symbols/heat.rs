//! Spends its time on one line of another file, inlined into `simulate`.

use std::hint::black_box;

mod mix;

#[inline(never)]
#[unsafe(no_mangle)]
fn simulate(mut x: u64) -> u64 {
    for _ in 0..500 {
        x = mix::mix(x, black_box(3) | 1); // inlined
    }
    x
}

fn main() {
    let mut x = 1;
    for _ in 0..600 {
        x = black_box(simulate(x)); // call
    }
}
