//! Internal to Orbit, with no stable API: other tools' files, in and out.
