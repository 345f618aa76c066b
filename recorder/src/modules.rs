//! The modules of a process that has not been recorded yet.

use std::sync::Arc;

use orbit_symbols::{Access, Image};
use orbit_user::{Error, Result};

/// The files whose code `pid` has mapped, and the view of the file system that they are in.
pub fn mapped_by(pid: u32) -> Result<(Access, Vec<Arc<Image>>)> {
    let unreadable = |error| Error::failed(&format!("look at process {pid}"), &error);
    let access = Access::of_process(pid).map_err(unreadable)?;
    let maps = access.maps().map_err(unreadable)?;
    let code = maps.iter().filter(|map| map.executable && map.inode != 0);
    let images = code
        .filter_map(|map| access.open_mapped(map).ok())
        .collect();
    Ok((access, images))
}
