//! A game that is slow now and then, for reasons drawn from a seed, and logs each reason.
//!
//! It draws next to nothing, so that the driver's own work does not blur the causes. The kinds
//! `present` and `gpu-memory` need the fault layer.

mod causes;
mod neighbour;
mod plan;
mod renderer;
mod shapes;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use orbit_samples::{TruthLog, VulkanLoader};

use causes::Causes;
use plan::{Kind, Plan};
use renderer::Renderer;
use shapes::{Game, Shape};

/// A Vulkan game with hitches whose causes are known.
#[derive(Parser)]
struct Options {
    #[arg(long, value_enum, default_value_t = Shape::Single)]
    shape: Shape,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many hitches to cause. The kinds take turns
    #[arg(long, value_name = "N", default_value_t = 20)]
    hitches: usize,
    /// The kinds to draw from, separated by commas [default: all]
    #[arg(long, value_enum, value_delimiter = ',')]
    kinds: Vec<Kind>,
    /// The shortest cause, in milliseconds. The longest is 100 or this
    #[arg(long, value_name = "MS", default_value_t = 10)]
    shortest: u64,
    /// Run at least this many frames
    #[arg(long, value_name = "N", default_value_t = 0)]
    frames: usize,
    /// Never sleep, and do this much work in each frame. What exceeds 100 is in `update_physics`
    #[arg(long, value_name = "PERCENT", value_parser = clap::value_parser!(u64).range(100..))]
    work: Option<u64>,
    /// Write each cause to this CSV file
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Be the process that takes the game's core
    #[arg(long, hide = true)]
    neighbour: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if options.neighbour {
        return neighbour::serve();
    }
    let loader = VulkanLoader::open()?;
    let mut renderer = Renderer::create(&loader)?;
    let log = TruthLog::create(options.log.as_deref())?;
    let game = Game {
        plan: Plan::draw(&options),
        causes: Causes::start(renderer.workshop(), log)?,
        work_percent: options.work,
    };
    game.run(options.shape, &mut renderer)?;
    renderer.destroy()
}
