//! A saved stack snapshot, unwound and named.

use std::path::Path;

use orbit_symbols::{Access, Search, Symbols};
use orbit_unwind::UnwindStatus;
use orbit_unwind::snapshot::UnwindSnapshot;
use orbit_user::{Error, Result};
use rustc_hash::FxHashMap;
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Unwound {
    /// Innermost first.
    pub frames: Vec<UnwoundFrame>,
    pub complete: bool,
    /// `complete`, or the class of the error.
    pub status: &'static str,
    /// Why the walk stopped at the last frame, if that is not the root.
    pub reason: Option<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct UnwoundFrame {
    pub module: String,
    pub function: String,
    pub pc: u64,
    /// In the module's own terms. For a caller it lies within the call.
    pub address: u64,
    /// Functions that were inlined into this one at that address, innermost first.
    pub inlined: Vec<String>,
    /// Of the instruction itself, so in the first inlined function if there is one.
    pub file: Option<String>,
    pub line: Option<u32>,
}

pub fn unwind_snapshot(folder: &Path, search: &Search) -> Result<Unwound> {
    let mut snapshot = UnwindSnapshot::read(folder)
        .map_err(|error| Error::new(format!("cannot read the snapshot: {error}")))?;
    let mut found = Vec::new();
    let end = snapshot.unwind(&mut found);

    let mut warnings = Vec::new();
    let mut loaded = FxHashMap::default();
    let mut frames = Vec::new();
    for frame in found {
        let module = frame.module.map(|index| &snapshot.modules[index as usize]);
        let name = module
            .map(|module| module.name.to_string_lossy())
            .filter(|name| !name.is_empty());
        let name = name.unwrap_or("[unknown]".into()).into_owned();
        let object = snapshot.objects.iter().position(|object| {
            object.code.contains(&frame.address)
                && module.is_some_and(|module| module.image.is_err())
        });
        let symbols = loaded.entry((frame.module, object)).or_insert_with(|| {
            match object.map_or(module?.image.as_ref(), |index| {
                Ok(&snapshot.objects[index].image)
            }) {
                Ok(image) => Some(Symbols::load(image.clone(), &Access::own(), search)),
                Err(error) => {
                    let is_file = !["[", "jit-", "anonymous:"]
                        .iter()
                        .any(|start| name.starts_with(start));
                    warnings.extend(
                        is_file.then(|| format!("no names or unwind tables for {name}: {error}")),
                    );
                    None
                }
            }
        });
        let mut chain = symbols
            .as_ref()
            .map(|symbols| symbols.resolve(frame.address).frames)
            .unwrap_or_default();
        let (file, line) = chain
            .first()
            .map(|inner| (inner.file.clone(), inner.line))
            .unwrap_or_default();
        let address = match (&symbols, module) {
            (None, Some(module)) => frame.address.wrapping_sub(module.base),
            _ => frame.address,
        };
        let unnamed = || {
            format!(
                "{}+{address:#x}",
                name.rsplit('/').next().unwrap_or_default()
            )
        };
        frames.push(UnwoundFrame {
            function: chain.pop().map_or_else(unnamed, |outer| outer.function),
            module: name,
            pc: frame.pc,
            address,
            inlined: chain.into_iter().map(|inlined| inlined.function).collect(),
            file,
            line: (line != 0).then_some(line),
        });
    }
    let complete = end.status == UnwindStatus::Complete;
    Ok(Unwound {
        frames,
        complete,
        status: end.status.name(),
        reason: (!complete).then(|| end.reason.to_string()),
        warnings,
    })
}
