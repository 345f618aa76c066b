//! Panics through two hooked calls, and catches it, on two threads.

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static DROPS: AtomicU32 = AtomicU32::new(0);

struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        DROPS.fetch_add(1, Relaxed);
    }
}

#[inline(never)]
fn h_inner(round: u32) -> u32 {
    let _guard = Guard;
    assert!(round % 2 == 0);
    round
}

#[inline(never)]
fn h_outer(round: u32) -> u32 {
    let _guard = Guard;
    h_inner(black_box(round)) + 1
}

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    let run = || {
        let rounds = (0..100).map(|round| std::panic::catch_unwind(|| h_outer(black_box(round))));
        rounds.flatten().sum::<u32>()
    };
    let result = std::thread::scope(|scope| scope.spawn(run).join().unwrap()) + run();
    println!("call panics::h_outer 0 200\ncall panics::h_inner 1 200");
    println!("result {result} {DROPS:?}");
}
