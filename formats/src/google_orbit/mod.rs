//! Reads the captures of Google's Orbit.
