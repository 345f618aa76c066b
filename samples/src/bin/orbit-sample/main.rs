//! A small game to profile: a ringed planet, drawn in labelled passes, with worker threads.

mod hitch;
mod passes;
mod renderer;
mod workers;
mod world;

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result};
use ash::vk;
use clap::Parser;
use orbit_samples::{TruthLog, VulkanLoader, monotonic_ns, thread_id};
use serde::Serialize;

use hitch::PlannedHitch;
use renderer::PlanetRenderer;
use workers::WorkerThreads;

/// A small Vulkan game that can log what it really did. Escape ends it.
#[derive(Parser)]
#[command(version)]
struct SampleArgs {
    /// Exit after presenting this many times
    #[arg(long, value_name = "N")]
    frames: Option<u64>,
    /// The window's size
    #[arg(long, value_name = "WxH", default_value = "640x360", value_parser = parse_size)]
    size: (u16, u16),
    /// Limit the frame rate; 0 runs as fast as possible
    #[arg(long, default_value_t = 60)]
    fps: u32,
    /// How many asteroids make up the ring
    #[arg(long, value_name = "N", default_value_t = 700)]
    asteroids: u16,
    /// Make every Nth frame slow, for a different reason each time
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    hitch_every: Option<u64>,
    /// Resize the window and recreate the swapchain before present N (repeatable)
    #[arg(long, value_name = "N")]
    recreate_at: Vec<u64>,
    /// Emit no debug labels or object names, as most shipped games do
    #[arg(long)]
    no_labels: bool,
    /// Exit right after the last present, without waiting or destroying anything
    #[arg(long)]
    no_cleanup: bool,
    /// Write every present, hitch and swapchain recreation to this CSV file
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Write the last frame's pixels to this PPM file
    #[arg(long, value_name = "FILE", requires = "frames")]
    dump: Option<PathBuf>,
}

fn parse_size(text: &str) -> Result<(u16, u16), &'static str> {
    let side = |side: &str| side.parse().ok().filter(|side| (16..=8192).contains(side));
    text.split_once(['x', 'X'])
        .and_then(|(width, height)| side(width).zip(side(height)))
        .ok_or("give a width and a height of 16 to 8192, such as 640x360")
}

/// A row of the log. `present` counts from 0, and is the one that follows the event.
#[derive(Serialize)]
struct TruthRow {
    event: &'static str,
    detail: &'static str,
    present: u64,
    tid: i32,
    start_ns: u64,
    duration_ns: u64,
}

struct PlanetGame {
    options: SampleArgs,
    log: TruthLog,
    renderer: PlanetRenderer,
    workers: WorkerThreads,
    presents: u64,
}

impl PlanetGame {
    #[inline(never)]
    fn run(&mut self) -> Result<()> {
        let mut due = Instant::now();
        while Some(self.presents) != self.options.frames && !self.renderer.should_close()? {
            if self.options.fps != 0 {
                due = wait_for_turn(due, Duration::from_secs(1) / self.options.fps);
            }
            self.run_frame()?;
            self.presents += 1;
        }
        Ok(())
    }

    #[inline(never)]
    fn run_frame(&mut self) -> Result<()> {
        let number = self.presents;
        if self.options.recreate_at.contains(&number) {
            let start_ns = monotonic_ns();
            self.renderer.grow_window()?;
            self.note("recreate", "", start_ns, monotonic_ns())?;
        }

        let hitch = PlannedHitch::at(number, self.options.hitch_every);
        let start_ns = monotonic_ns();
        let bodies = self.update(hitch);
        if let Some(hitch) = hitch {
            self.note("hitch", hitch.kind(), start_ns, monotonic_ns())?;
        }

        let is_last = Some(number + 1) == self.options.frames;
        let dump = self.options.dump.as_ref().filter(|_| is_last);
        let scene = passes::FrameContents {
            bodies: &bodies,
            time: number as f32 * world::STEP_SECONDS,
            shadow_repeats: if hitch == Some(PlannedHitch::Gpu) {
                60
            } else {
                1
            },
        };
        let presented = self.renderer.draw(&scene, dump.is_some())?;
        if let Some(path) = dump {
            let picture = self.renderer.picture()?;
            fs::write(path, picture).with_context(|| format!("cannot write {path:?}"))?;
        }
        self.note("present", "", presented.entry_ns, presented.return_ns)
    }

    #[inline(never)]
    fn update(&mut self, hitch: Option<PlannedHitch>) -> Vec<world::Body> {
        match hitch {
            Some(PlannedHitch::Cpu) => hitch::plan_route(),
            Some(PlannedHitch::Lock) => self.workers.request_sector(),
            Some(PlannedHitch::Sleep) => hitch::wait_for_autosave(),
            Some(PlannedHitch::Gpu) | None => {}
        }
        self.workers.visit_sectors();
        self.workers.take_bodies()
    }

    fn note(&self, event: &'static str, detail: &'static str, start: u64, end: u64) -> Result<()> {
        self.log.write(TruthRow {
            event,
            detail,
            present: self.presents,
            tid: thread_id(),
            start_ns: start,
            duration_ns: end - start,
        })
    }
}

/// Sleeps until `due`, and returns when the next frame is due. Lost time is not made up.
#[inline(never)]
fn wait_for_turn(due: Instant, period: Duration) -> Instant {
    let now = Instant::now();
    thread::sleep(due.saturating_duration_since(now));
    due.max(now) + period
}

fn main() -> Result<()> {
    let options = SampleArgs::parse();
    let loader = VulkanLoader::open()?;
    let size = vk::Extent2D {
        width: options.size.0.into(),
        height: options.size.1.into(),
    };
    let world = world::Simulation::new(options.asteroids);
    let mut game = PlanetGame {
        log: TruthLog::create(options.log.as_deref())?,
        renderer: PlanetRenderer::create(&loader, size, world.bodies().len(), !options.no_labels)?,
        workers: WorkerThreads::start(world)?,
        presents: 0,
        options,
    };
    game.run()?;
    if game.options.no_cleanup {
        std::process::exit(0);
    }
    game.renderer.destroy()
}
