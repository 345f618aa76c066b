//! The threads `physics`, `audio` and `streamer`. They end with the process.

use std::hint::black_box;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, thread};

use crate::hitch::decompress_sector;
use crate::world::{Body, Simulation};

const AUDIO_PERIOD: Duration = Duration::from_millis(10);
const SAMPLES_PER_PERIOD: usize = 480;

type Sectors = Arc<Mutex<u64>>;

pub(crate) struct WorkerThreads {
    bodies: Receiver<Vec<Body>>,
    sectors: Sectors,
    /// Carries the channel on which the streamer says that it has taken the lock.
    sector_requests: SyncSender<SyncSender<()>>,
}

impl WorkerThreads {
    pub(crate) fn start(world: Simulation) -> io::Result<Self> {
        let named = |name: &str| thread::Builder::new().name(name.into());
        // With no room in the channel, physics stays exactly one frame ahead.
        let (finished, bodies) = sync_channel(0);
        let (sector_requests, requests) = sync_channel(0);
        let sectors = Sectors::default();
        let streamed = sectors.clone();
        named("physics").spawn(move || run_physics(world, &finished))?;
        named("audio").spawn(run_audio)?;
        named("streamer").spawn(move || run_streamer(&requests, &streamed))?;
        Ok(Self {
            bodies,
            sectors,
            sector_requests,
        })
    }

    #[inline(never)]
    pub(crate) fn take_bodies(&self) -> Vec<Body> {
        self.bodies.recv().expect("physics runs to the end")
    }

    /// Returns once the streamer holds the lock that [`WorkerThreads::visit_sectors`] needs.
    #[inline(never)]
    pub(crate) fn request_sector(&self) {
        let (answer, has_lock) = sync_channel(1);
        let sent = self.sector_requests.send(answer);
        sent.expect("the streamer runs to the end");
        has_lock.recv().expect("the streamer answers");
    }

    #[inline(never)]
    pub(crate) fn visit_sectors(&self) {
        black_box(*self.sectors.lock().expect("the streamer does not panic"));
    }
}

#[inline(never)]
fn run_physics(mut world: Simulation, finished: &SyncSender<Vec<Body>>) {
    while finished.send(world.bodies()).is_ok() {
        world.step();
    }
}

#[inline(never)]
fn run_streamer(requests: &Receiver<SyncSender<()>>, sectors: &Sectors) {
    for answer in requests {
        let mut sectors = sectors.lock().expect("the main thread does not panic");
        let _ = answer.send(());
        *sectors ^= decompress_sector();
    }
}

#[inline(never)]
fn run_audio() {
    let mut block = [0.0; SAMPLES_PER_PERIOD];
    loop {
        mix_engine_hum(&mut block);
        black_box(&block);
        thread::sleep(AUDIO_PERIOD);
    }
}

#[inline(never)]
fn mix_engine_hum(block: &mut [f32]) {
    for (index, sample) in block.iter_mut().enumerate() {
        let phase = std::f32::consts::TAU * index as f32 / SAMPLES_PER_PERIOD as f32;
        let harmonics = (1..=8u8).map(f32::from);
        *sample = harmonics.map(|order| (order * phase).sin() / order).sum();
    }
}
