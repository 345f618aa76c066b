//! What the tests of the sensors share.

use std::fs;

use orbit_capture::Sensor;
use tempfile::TempDir;

use super::polling::{Reading, Readings, SensorGroup};

/// A folder with these files, each of which ends in a line break as the kernel's do.
pub(super) fn tree(files: &[(&str, &str)]) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }
    root
}

pub(super) fn read(mut group: impl SensorGroup) -> Vec<(Sensor, Reading)> {
    let mut readings = Readings::default();
    group.read(&mut readings);
    readings.0
}
