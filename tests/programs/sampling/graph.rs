//! `graph.c` in Rust.

use std::hint::black_box;

unsafe extern "C" {
    fn clock_gettime(clock: i32, time: &mut [i64; 2]) -> i32;
}

#[inline(always)]
fn cpu_microseconds() -> i64 {
    const THREAD_CPU_TIME: i32 = 3;
    let mut now = [0; 2];
    // SAFETY: `now` has the layout of a `timespec`.
    unsafe { clock_gettime(THREAD_CPU_TIME, &mut now) };
    now[0] * 1_000_000 + now[1] / 1000
}

#[inline(never)]
fn c(x: u32) -> u32 {
    x.wrapping_mul(2_654_435_761).wrapping_add(1)
}

#[inline(never)]
fn b(x: u32) -> u32 {
    c(x) ^ c(x + 1)
}

#[inline(never)]
fn a(x: u32) -> u32 {
    black_box([b(x), 0, 0, 0])[0] ^ b(x + 2)
}

#[inline(never)]
fn chain() {
    for x in 0..200_000 {
        black_box(a(x));
    }
}

#[inline(never)]
fn leaf() {
    for turn in 0..2_000_000 {
        black_box(turn);
    }
}

#[inline(never)]
fn recurse(depth: u32) {
    match depth {
        0 => leaf(),
        _ => recurse(depth - 1),
    }
    black_box(depth);
}

fn main() {
    let (mut in_chain, mut in_recursion) = (0, 0);
    while in_chain + in_recursion < 400_000 {
        let start = cpu_microseconds();
        if in_chain < 3 * in_recursion {
            chain();
            in_chain += cpu_microseconds() - start;
        } else {
            recurse(9);
            in_recursion += cpu_microseconds() - start;
        }
    }
    println!("{in_chain} {in_recursion}");
}
