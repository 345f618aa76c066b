//! The harness of the end-to-end tests and benchmarks, which use the `orbit` binary as a user does.
//!
//! A test makes a [`Sandbox`], builds a [`Program`] or picks a sample, records it, and reads the
//! [`TestCapture`]'s tables and report. Every failure is a panic that shows what the programs printed.

mod artifacts;
mod capture;
mod cgroups;
mod display;
mod layers;
mod machine;
mod made_up_game;
mod measure;
mod mpv;
mod opengl;
mod process;
mod program;
mod sandbox;
mod service;
mod sshd;
mod stalls;
mod table;
mod weston;

pub use capture::{LAYER_ONLY, TestCapture};
pub use display::Driver;
pub use layers::{FAULT_LAYER, VALIDATION_LAYER, validation_messages};
pub use machine::{fault_rounds, has_program, is_root, report_skip, repository, test_data};
pub use made_up_game::MadeUpGame;
pub use measure::{added, monotonic_ns, percentile, summary_row, thread_cpu_ns};
pub use opengl::OpenGlGame;
pub use process::{Outcome, Run, Running, wait_until};
pub use program::Program;
pub use sandbox::Sandbox;
pub use service::TestService;
pub use sshd::Host;
pub use stalls::{
    CSharpRuntime, Grade, HELD_OUT_PROGRAMS, StallGame, StallPlan, StallProgram, StallRecording,
    StallScore, StallVerdict, SteadyHitch, TUNING_PROGRAMS, capped_game, small_game, steady_game,
    tuning_program,
};
pub use table::{Row, Table};
pub use weston::Weston;
