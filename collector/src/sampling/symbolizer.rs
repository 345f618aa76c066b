//! Names locations as they turn up. Reading or downloading symbols can take seconds.

use std::sync::Arc;

use crossbeam_channel::Receiver;
use orbit_capture::{LocationId, Module, ModuleId, SourceFrame, SymbolStatus, Writer};
use orbit_symbols::{Access, Image, Resolved, Symbols};
use rustc_hash::FxHashMap;

use super::SOURCE;
use super::kernel_entry::{KernelEntry, KernelNames};
use crate::Context;

/// Where a module's code came from.
pub(super) enum SymbolSource {
    Image(Arc<Image>, Access),
    /// Its file could not be read, for this reason.
    Unreadable(Arc<str>),
    Generated,
}

pub(super) enum SymbolizerRequest {
    /// Comes before the module's first location.
    Module(ModuleId, Module, SymbolSource),
    Location(LocationId, ModuleId, u64),
    Kernel(LocationId, ModuleId, KernelEntry),
}

enum ModuleNames {
    Symbols(Box<Symbols>),
    /// Each place is named by its offset in this file.
    Offsets(String),
    /// One name for all of it.
    Single(String),
}

pub(super) struct LiveSymbolizer<'a> {
    context: &'a Context,
    modules: FxHashMap<ModuleId, ModuleNames>,
    kernel: KernelNames,
}

impl<'a> LiveSymbolizer<'a> {
    pub(super) fn new(context: &'a Context) -> Self {
        Self {
            context,
            modules: FxHashMap::default(),
            kernel: KernelNames::default(),
        }
    }

    pub(super) fn serve(&mut self, requests: &Receiver<Vec<SymbolizerRequest>>) {
        for request in requests.iter().flatten() {
            match request {
                SymbolizerRequest::Module(id, module, origin) => self.load(id, &module, origin),
                SymbolizerRequest::Location(location, module, address) => {
                    self.name(location, module, address)
                }
                SymbolizerRequest::Kernel(location, module, entry) => {
                    let name = self.kernel.name(entry);
                    write_name(&mut self.context.writer.lock(), location, module, &name);
                }
            }
        }
        self.finish();
    }

    /// Split DWARF is opened as it is needed, so only now is it known which parts were missing.
    fn finish(&self) {
        for (id, names) in &self.modules {
            if let ModuleNames::Symbols(symbols) = names
                && !symbols.report().warnings.is_empty()
            {
                write_status(&mut self.context.writer.lock(), *id, symbols);
            }
        }
    }

    fn load(&mut self, id: ModuleId, module: &Module, origin: SymbolSource) {
        let names = match origin {
            SymbolSource::Image(image, access) => {
                let symbols = Symbols::load(image, &access, &self.context.search);
                write_status(&mut self.context.writer.lock(), id, &symbols);
                ModuleNames::Symbols(Box::new(symbols))
            }
            SymbolSource::Unreadable(reason) => {
                let tried = format!("{}: {reason}", module.path);
                let mut writer = self.context.writer.lock();
                writer.warn(SOURCE, &format!("no names or unwind tables for {tried}"));
                let status = SymbolStatus {
                    tried: vec![tried],
                    ..SymbolStatus::default()
                };
                writer.symbol_status(id, status);
                ModuleNames::Offsets(module.name().into())
            }
            SymbolSource::Generated => ModuleNames::Single(module.name().into()),
        };
        self.modules.insert(id, names);
    }

    fn name(&self, location: LocationId, module: ModuleId, address: u64) {
        let writer = &self.context.writer;
        match self.modules.get(&module) {
            Some(ModuleNames::Symbols(symbols)) => {
                let resolved = symbols.resolve(address);
                write_resolved(&mut writer.lock(), location, module, &resolved);
            }
            Some(ModuleNames::Offsets(file)) => {
                write_name(
                    &mut writer.lock(),
                    location,
                    module,
                    &format!("{file}+{address:#x}"),
                );
            }
            Some(ModuleNames::Single(name)) => {
                write_name(&mut writer.lock(), location, module, name)
            }
            None => {}
        }
    }
}

pub(super) fn write_name(writer: &mut Writer, location: LocationId, module: ModuleId, name: &str) {
    let frame = SourceFrame {
        function: writer.function(module, name),
        ..SourceFrame::default()
    };
    writer.symbolize(location, &[frame]);
}

/// States a location's inline chain.
pub fn write_resolved(
    writer: &mut Writer,
    location: LocationId,
    module: ModuleId,
    names: &Resolved,
) {
    let frames = names.frames.iter().map(|frame| SourceFrame {
        function: writer.function(module, &frame.function),
        file: writer.name(frame.file.as_deref().unwrap_or_default()),
        line: frame.line,
        column: frame.column,
    });
    let frames: Vec<_> = frames.collect();
    writer.symbolize(location, &frames);
}

/// States where a module's symbols were found, and warns of what was wrong on the way.
pub fn write_status(writer: &mut Writer, module: ModuleId, symbols: &Symbols) {
    let report = symbols.report();
    for warning in &report.warnings {
        writer.warn("symbols", warning);
    }
    let mut tried = Vec::new();
    for attempt in &report.tried {
        let line = tried.push_mut(format!("{}: {}", attempt.place, attempt.outcome));
        if attempt.refused {
            writer.warn("symbols", line);
        }
    }
    let loaded_from = report.file.map(|file| file.to_string_lossy().into_owned());
    writer.symbol_status(module, SymbolStatus { loaded_from, tried });
}
