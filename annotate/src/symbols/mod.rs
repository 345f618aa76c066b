//! Symbols for a capture that already exists.

mod snapshot;

use orbit_capture::{Capture, LocationId, Module, ModuleId, Writer};
use orbit_collector::sampling::{write_resolved, write_status};
use orbit_symbols::{Attempt, BuildId, Quality, Recorded, Resolved, Symbols};
pub use orbit_symbols::{FunctionKind, FunctionSymbol, Functions, Search};
use serde::Serialize;
pub use snapshot::{Unwound, UnwoundFrame, unwind_snapshot};

/// No file of a module's build was found.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there are no symbols for {module}; add the folder that has them as a symbol location")]
pub struct MissingSymbols {
    pub module: String,
    /// Each place, with what was there.
    pub tried: Vec<String>,
}

/// How many of a module's locations became better known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AddedSymbols {
    pub module: ModuleId,
    pub locations: usize,
    /// Files that were found and not believed, each with the reason.
    pub refused: Vec<String>,
}

/// Whether a file somewhere could describe the module. None does for `[kernel]` or `[jit]`.
pub fn has_file(module: &Module) -> bool {
    !module.build_id.is_empty() || module.path.starts_with('/')
}

/// What identifies a module's files, for a search.
pub fn recorded(module: &Module) -> Recorded {
    Recorded {
        path: module.path.clone().into(),
        build_id: BuildId::from_hex(&module.build_id),
        code_checksum: module.code_checksum,
    }
}

/// Looks for every module's symbols again, and writes what they add to the capture. Nothing known is ever replaced by
/// less, so it is safe to run on a machine that lacks the game.
pub fn add(capture: &Capture, search: &Search, writer: &mut Writer) -> Vec<AddedSymbols> {
    let by_module = locations_by_module(capture);
    let mut added = Vec::new();
    for (module, info) in capture
        .modules()
        .filter(|(id, info)| has_file(info) && !by_module[id.index()].is_empty())
    {
        let symbols = Symbols::find(&recorded(info), search);
        let mut locations = 0;
        for &id in &by_module[module.index()] {
            let resolved = symbols.resolve(capture.location(id).address);
            if says_more(&resolved, capture, id) {
                write_resolved(writer, id, module, &resolved);
                locations += 1;
            }
        }
        let report = symbols.report();
        let had_none = capture
            .symbol_status(module)
            .is_none_or(|status| status.loaded_from.is_none());
        if locations > 0 || (had_none && report.quality == Quality::None) {
            write_status(writer, module, &symbols);
        }
        let refused = report
            .tried
            .iter()
            .filter(|attempt| attempt.refused)
            .map(Attempt::to_string);
        added.push(AddedSymbols {
            module,
            locations,
            refused: refused.collect(),
        });
    }
    added
}

/// How well a capture knows one module's code.
#[derive(Clone, Debug, Serialize)]
pub struct Coverage {
    #[serde(skip)]
    pub id: ModuleId,
    pub name: String,
    pub path: String,
    pub build_id: String,
    /// The distinct places of this module in the capture's stacks.
    pub locations: usize,
    pub named: usize,
    pub with_lines: usize,
    pub loaded_from: Option<String>,
    pub tried: Vec<String>,
}

/// The modules that appear in stacks, the most used first.
pub fn coverage(capture: &Capture) -> Vec<Coverage> {
    let by_module = locations_by_module(capture);
    let cover = |(id, module): (ModuleId, &Module)| {
        let locations = &by_module[id.index()];
        let status = capture.symbol_status(id).cloned().unwrap_or_default();
        Coverage {
            id,
            name: module.name().to_owned(),
            path: module.path.clone(),
            build_id: module.build_id.clone(),
            locations: locations.len(),
            named: locations
                .iter()
                .filter(|&&id| is_named(capture, id))
                .count(),
            with_lines: locations
                .iter()
                .filter(|&&id| has_lines(capture, id))
                .count(),
            loaded_from: status.loaded_from,
            tried: status.tried,
        }
    };
    let modules = capture.modules().map(cover);
    let mut modules: Vec<_> = modules.filter(|module| module.locations > 0).collect();
    modules.sort_by_key(|module| std::cmp::Reverse(module.locations));
    modules
}

/// Indexed by module.
fn locations_by_module(capture: &Capture) -> Vec<Vec<LocationId>> {
    let mut by_module = vec![
        Vec::new();
        capture
            .modules()
            .map(|(id, _)| id.index() + 1)
            .max()
            .unwrap_or(0)
    ];
    for id in (1..capture.location_count() as u32).map(LocationId) {
        if let Some(locations) = by_module.get_mut(capture.location(id).module.index()) {
            locations.push(id);
        }
    }
    by_module
}

fn has_lines(capture: &Capture, id: LocationId) -> bool {
    capture
        .source_frames(id)
        .iter()
        .any(|frame| frame.line != 0)
}

/// Whether the capture has a real name for a location, not `module+0x…`.
fn is_named(capture: &Capture, id: LocationId) -> bool {
    let module = capture.module(capture.location(id).module).name();
    let is_offset = |name: &str| {
        name.strip_prefix(module)
            .is_some_and(|rest| rest.starts_with("+0x"))
    };
    capture
        .source_frames(id)
        .last()
        .is_some_and(|outer| !is_offset(capture.function_name(outer.function)))
}

fn says_more(resolved: &Resolved, capture: &Capture, id: LocationId) -> bool {
    let known = capture.source_frames(id);
    let old = (is_named(capture, id), has_lines(capture, id), known.len());
    let new = (
        resolved.named,
        resolved.frames.iter().any(|frame| frame.line != 0),
        resolved.frames.len(),
    );
    new > old && (resolved.named || resolved.function.is_some())
}
