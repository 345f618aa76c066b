//! The modules that a client may ask for: those of the processes that it listed or recorded.
//!
//! A client never names a file. It names a module that the service has told it of, and that module is
//! opened again in its process's root, with that process's rights.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use orbit_capture::Module;
use orbit_collector::sampling::module_of;
use orbit_symbols::{Access, Image};
use orbit_user::{Error, Result};
use parking_lot::Mutex;

/// How many processes' modules are remembered. Each keeps a few descriptors open, so the oldest is
/// forgotten first.
const MOST_PROCESSES: usize = 64;
const MOST_MODULES_EACH: usize = 4096;

struct ProcessModules {
    access: Access,
    modules: Vec<(Module, PathBuf)>,
}

#[derive(Default)]
pub(super) struct KnownModules(Mutex<VecDeque<ProcessModules>>);

fn is_same_build(a: &Module, b: &Module) -> bool {
    match a.build_id.is_empty() {
        true => {
            b.build_id.is_empty() && a.code_checksum.is_some() && a.code_checksum == b.code_checksum
        }
        false => a.build_id == b.build_id,
    }
}

impl KnownModules {
    pub(super) fn add(&self, image: &Image, access: &Access) -> Module {
        let entry = (module_of(image), image.path().to_owned());
        let mut all = self.0.lock();
        let known = all.iter().position(|seen| seen.access.is_same(access));
        let mut seen = known
            .and_then(|at| all.remove(at))
            .unwrap_or_else(|| ProcessModules {
                access: access.clone(),
                modules: Vec::new(),
            });
        if seen.modules.len() < MOST_MODULES_EACH && !seen.modules.contains(&entry) {
            seen.modules.push(entry.clone());
        }
        all.truncate(MOST_PROCESSES - 1);
        all.push_front(seen);
        entry.0
    }

    pub(super) fn open(&self, wanted: &Module) -> Result<(Arc<Image>, Access)> {
        let all = self.0.lock();
        let places = Vec::from_iter(all.iter().flat_map(|seen| {
            let same = seen
                .modules
                .iter()
                .filter(|(module, _)| is_same_build(module, wanted));
            same.map(|(_, path)| (path.clone(), seen.access.clone()))
        }));
        drop(all);
        let reason = match places.is_empty() {
            true => "it is not a module of a process that this service has recorded",
            false => "it has been replaced or removed there",
        };
        let reopen = |(path, access): (PathBuf, Access)| {
            let is_wanted = |image: &Arc<Image>| is_same_build(&module_of(image), wanted);
            // If the file has been deleted or replaced, a process that is still running has the
            // original mapped.
            let mapped = || {
                let mut maps = access.maps().ok()?.into_iter();
                let mapping = maps.find(|it| it.executable && it.plain_path() == path)?;
                access.open_mapped(&mapping).ok().filter(is_wanted)
            };
            let image = Image::open(&path, &access)
                .ok()
                .filter(is_wanted)
                .or_else(mapped)?;
            Some((image, access))
        };
        places
            .into_iter()
            .find_map(reopen)
            .ok_or_else(|| Error::new(reason))
    }
}
