//! Turns the records of `Orbit.h` into scopes, async spans and values.
