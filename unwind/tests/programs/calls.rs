use std::hint::black_box;

#[inline(never)]
fn c(n: u64) -> u64 {
    black_box(n) * 3
}

#[inline(never)]
fn b(n: u64) -> Vec<u64> {
    (0..n).map(c).collect()
}

#[inline(never)]
fn a(n: u64) -> usize {
    let mut numbers = b(n);
    numbers.sort_by_key(|n| c(*n) % 5);
    let large = std::mem::MaybeUninit::<[u8; 20_000]>::uninit();
    black_box(&large);
    format!("{}", numbers[0]).len()
}

fn main() {
    // SAFETY: the tracer takes the trap, and the program carries on.
    let trap = || unsafe { std::arch::asm!(".byte 0xcd, 3") };
    trap();
    black_box(c(1));
    black_box(a(black_box(4)));
    trap();
}
