//! Internal to Orbit, with no stable API: small games that log their own ground truth.
