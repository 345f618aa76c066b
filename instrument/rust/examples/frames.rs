//! Ten frames with scopes, an async span and values. Record it with `orbit record -- PROGRAM`, or
//! give it `--wait`, and it waits for `orbit record --pid`.

use std::thread;
use std::time::Duration;

use orbit_api::{Color, Label};

fn main() {
    if std::env::args().any(|argument| argument == "--wait") {
        println!("waiting for a recorder");
        while !orbit_api::is_recording() {
            thread::sleep(Duration::from_millis(10));
        }
    }

    orbit_api::start_async("load", 1);
    let loader = thread::spawn(|| {
        orbit_api::async_string("level1.bin", 1);
        thread::sleep(Duration::from_millis(5));
        orbit_api::stop_async(1);
    });
    for frame in 0..10_u32 {
        orbit_api::scope!("frame");
        orbit_api::value("frame number", frame);
        orbit_api::value("health", 1.0 - f64::from(frame) / 4.0);
        for enemy in 1..=3 {
            let name = format!("enemy {enemy}");
            orbit_api::scope!(Label::new(&name).color(Color::RED), group = enemy);
            thread::sleep(Duration::from_micros(300));
        }
    }
    loader.join().expect("the loader does not panic");
}
