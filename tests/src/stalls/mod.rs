//! Programs that stall on purpose and log why, and the score of `orbit explain` against their logs.
//!
//! The programs are in `tests/programs/stalls`. Those of the held-out half measure the analysis on
//! code that it was not tuned to, so whoever changes it should read neither them nor its verdicts
//! on them.

mod build;
mod dxvk;
mod game;
mod held_out;
mod managed;
mod opengl;
mod score;
mod tuning;

pub use build::{capped_game, small_game, steady_game};
pub use game::{StallGame, StallPlan, StallProgram};
pub use held_out::HELD_OUT_PROGRAMS;
pub use managed::CSharpRuntime;
pub use score::{Grade, StallRecording, StallScore, StallVerdict, SteadyHitch};
pub use tuning::{TUNING_PROGRAMS, tuning_program};
