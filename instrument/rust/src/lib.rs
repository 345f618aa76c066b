//! Scopes, async spans and values for the Orbit profiler.
