//! Internal to Orbit, with no stable API: what a user does: install, launch, attach, open.
