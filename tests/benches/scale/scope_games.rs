//! The benchmark runs itself as these games. Each prints how long it took.

use std::hint::black_box;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Makes frames of 1 ms, each with nested scopes of several names.
pub(crate) fn keep_rate(per_second: usize, seconds: usize) {
    const NAMES: [&str; 4] = ["animate", "step_physics", "think", "build_draw_list"];
    let began = Instant::now();
    for frame in 1..=seconds as u64 * 1000 {
        for group in 0..per_second / 1000 / 5 {
            orbit_api::scope!("entity");
            for name in NAMES {
                orbit_api::scope!(name);
                black_box(group);
            }
        }
        sleep(Duration::from_millis(frame).saturating_sub(began.elapsed()));
    }
    println!("{}", began.elapsed().as_secs_f64());
}

/// Makes 5 million scopes of 200 names, three deep, around work that differs a thousandfold.
pub(crate) fn vary() {
    let names = Vec::from_iter((0..200).map(|number| format!("System{number}::update")));
    let (began, mut rng) = (Instant::now(), fastrand::Rng::with_seed(1));
    for system in (0..20).cycle().take(250_000) {
        orbit_api::scope!(names[system].as_str());
        for _ in 0..rng.u32(1..8) {
            orbit_api::scope!(names[20 + system].as_str());
            for _ in 0..rng.u32(..9) {
                orbit_api::scope!(names[40 + system * 8 + rng.usize(..8)].as_str());
                let steps = (10.0 * 1000_f64.powf(rng.f64())) as u32;
                (0..steps).for_each(|step| _ = black_box(step));
            }
        }
    }
    println!("{}", began.elapsed().as_secs_f64());
}
