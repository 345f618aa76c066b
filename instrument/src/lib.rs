//! Internal to Orbit, with no stable API: the in-game back end of Orbit.h and of user-space hooks.

#![allow(non_snake_case, reason = "the crate is named after its library file")]
