//! Three ways that engines spread a frame over threads.

use std::sync::Mutex;
use std::sync::mpsc::{channel, sync_channel};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use orbit_samples::compute_rounds;

use crate::causes::{Causes, named};
use crate::plan::{Kind, Plan};
use crate::renderer::{Extras, Renderer};

/// With the default work, a frame computes for about a millisecond in an optimised build.
const ROUNDS_PER_PERCENT: u64 = 6000;
const CPU_BOUND_FACTOR: u64 = 4;
/// Every frame sleeps and computes, and no verdict may blame either.
const PAUSE: Duration = Duration::from_millis(2);
const WORKERS: usize = 3;
const JOBS: usize = 4;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Shape {
    /// One thread, which waits for the GPU in each frame
    Single,
    /// A game thread ahead of a render thread, with two frames in flight
    Pipelined,
    /// The main thread hands jobs to workers, waits for them, and draws
    Jobs,
}

pub(crate) struct Game {
    pub(crate) plan: Plan,
    pub(crate) causes: Causes,
    pub(crate) work_percent: Option<u64>,
}

impl Game {
    pub(crate) fn run(&self, shape: Shape, renderer: &mut Renderer) -> Result<()> {
        match shape {
            Shape::Single => (0..self.plan.frames).try_for_each(|frame| {
                self.simulate(1);
                self.draw(renderer, frame, true)
            }),
            Shape::Pipelined => self.run_pipelined(renderer),
            Shape::Jobs => self.run_jobs(renderer),
        }
    }

    fn run_pipelined(&self, renderer: &mut Renderer) -> Result<()> {
        let (simulated, frames) = sync_channel(1);
        thread::scope(|scope| {
            let render = named("render").spawn_scoped(scope, move || {
                (frames.iter()).try_for_each(|frame| self.draw(renderer, frame, false))
            })?;
            for frame in 0..self.plan.frames {
                self.simulate(1);
                self.suffer(frame, true)?;
                if simulated.send(frame).is_err() {
                    break;
                }
            }
            drop(simulated);
            render.join().expect("the render thread does not panic")
        })
    }

    fn run_jobs(&self, renderer: &mut Renderer) -> Result<()> {
        let ((jobs, waiting), (finished, results)) = (channel(), channel());
        let waiting = Mutex::new(waiting);
        let take = || waiting.lock().expect("no worker panics").recv();
        thread::scope(|scope| {
            for index in 0..WORKERS {
                named(&format!("worker {index}")).spawn_scoped(scope, || {
                    while let Ok((frame, job)) = take() {
                        self.simulate(JOBS as u64);
                        let is_unlucky = job == frame % JOBS;
                        let _ = finished.send(if is_unlucky {
                            self.suffer(frame, true)
                        } else {
                            Ok(())
                        });
                    }
                })?;
            }
            // Owned here, so that the workers end when this closure does.
            let jobs = jobs;
            for frame in 0..self.plan.frames {
                (0..JOBS).try_for_each(|job| jobs.send((frame, job)))?;
                results.iter().take(JOBS).collect::<Result<()>>()?;
                self.draw(renderer, frame, false)?;
            }
            Ok(())
        })
    }

    /// One of `parts` equal parts of a frame's ordinary work.
    #[inline(never)]
    fn simulate(&self, parts: u64) {
        let factor = self.work_percent.map_or(1, |_| CPU_BOUND_FACTOR);
        let rounds = |percent| percent * factor * ROUNDS_PER_PERCENT / parts;
        update_physics(rounds(self.work_percent.unwrap_or(100) - 60));
        update_animation(rounds(35));
        update_ai(rounds(25));
    }

    fn suffer(&self, frame: usize, is_upstream: bool) -> Result<()> {
        let causes = self.plan.causes(frame);
        let mut here =
            causes.filter(|cause| cause.is_upstream == is_upstream && !cause.kind.is_in_renderer());
        here.try_for_each(|cause| self.causes.suffer(cause))
    }

    #[inline(never)]
    fn draw(&self, renderer: &mut Renderer, frame: usize, waits_for_gpu: bool) -> Result<()> {
        if self.work_percent.is_none() {
            thread::sleep(PAUSE);
        }
        self.suffer(frame, false)?;
        let mut extras = Extras::default();
        for cause in self.plan.causes(frame) {
            if cause.kind == Kind::Gpu {
                let pass = usize::from(cause.is_second_way);
                extras.passes[pass] = cause.length;
                self.causes.announce(cause, Renderer::PASSES[pass])?;
            } else if cause.kind == Kind::Present {
                extras.present = Some(cause.length);
                self.causes.announce(cause, "vkQueuePresentKHR")?;
            }
        }
        renderer.draw(&extras, waits_for_gpu)
    }
}

#[inline(never)]
fn update_physics(rounds: u64) {
    compute_rounds(rounds, 0x27d4_eb2f);
}

#[inline(never)]
fn update_animation(rounds: u64) {
    compute_rounds(rounds, 0x1656_67b1);
}

#[inline(never)]
fn update_ai(rounds: u64) {
    compute_rounds(rounds, 0x7feb_352d);
}
