//! The programs that the analysis must not be tuned to.

use super::game::StallProgram;

pub static HELD_OUT_PROGRAMS: &[StallProgram] = &[];
