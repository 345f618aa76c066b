//! Internal to Orbit, with no stable API: frames, call trees and statistics.
