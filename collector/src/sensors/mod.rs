//! Records the machine's state while the game shows frames. `docs/machine.md` says what that is.
//!
//! | thread | reads |
//! |---|---|
//! | `hardware` | the `gpu`, the `cpu`, and once the game's `setup` |
//! | `contention` | `pressure`, other `processes`, and `stops` of the game |
//!
//! Reading sensors is itself a known cause of stutter, so `polling` times each reading and backs off.

mod contention;
mod cpu;
mod game;
mod gpu;
mod hardware;
mod polling;
mod pressure;
mod processes;
mod setup;
mod stops;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use self::game::GameState;
use crate::{Context, StartError, Worker};

pub(crate) fn start(context: &Context) -> Result<Vec<Worker>, StartError> {
    if !context.options.sensors {
        return Ok(Vec::new());
    }
    let state = Arc::new(GameState::new());
    let spawn = |name, run: fn(&Context, &GameState, &crate::Stop)| {
        let state = state.clone();
        Worker::spawn(context, name, move |context, stop| {
            run(context, &state, stop)
        })
    };
    Ok(vec![
        spawn("sensors", hardware::run)?,
        spawn("processes", contention::run)?,
    ])
}
