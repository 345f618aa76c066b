//! Recognises other tools' files by their content.

use orbit_capture::Capture;

use crate::{google_orbit, mangohud, presentmon, trace_dat};

/// Reads a whole file, or says why it cannot.
pub type Importer = fn(&[u8]) -> Result<Capture, String>;

/// The importer for a file that begins with these bytes (4 KiB, or all of a shorter file).
pub fn importer(start: &[u8]) -> Option<Importer> {
    if trace_dat::recognizes(start) {
        Some(|file| trace_dat::read(file).map_err(|error| error.to_string()))
    } else if google_orbit::recognizes(start) {
        Some(|file| google_orbit::read(file).map_err(|error| error.to_string()))
    } else if presentmon::recognizes(start) {
        Some(|file| presentmon::read(file).map_err(|error| error.to_string()))
    } else if mangohud::recognizes(start) {
        Some(|file| mangohud::read(file).map_err(|error| error.to_string()))
    } else {
        None
    }
}
