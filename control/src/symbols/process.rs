//! The modules of a process that has not been recorded yet.

use orbit_capture::{Capture, Writer};
use orbit_collector::sampling::module_of;
use orbit_symbols::Access;

/// A capture that holds only the modules that `pid` has mapped: none if it cannot be read.
pub fn of_process(pid: u32) -> Capture {
    let mut writer = Writer::new();
    if let Ok(access) = Access::of_process(pid) {
        let maps = access.maps().unwrap_or_default();
        let code = maps.iter().filter(|map| map.executable && map.inode != 0);
        for image in code.filter_map(|map| access.open_mapped(map).ok()) {
            writer.module(&module_of(&image));
        }
    }
    writer.into_capture()
}
