//! Internal to Orbit, with no stable API: the ring between a game and the collector.
