//! Names locations as they turn up. Reading or downloading symbols can take seconds.

use std::sync::Arc;

use crossbeam_channel::Receiver;
use orbit_capture::{
    FunctionClues, LocationId, Module, ModuleId, Sample, SourceFrame, StackStatus, SymbolStatus,
    TrackKind, Writer,
};
use orbit_symbols::{
    Access, Clues, Image, Resolved, ResolvedFrame, RuntimeWork, Search, Symbols, hotspot,
};
use rustc_hash::FxHashMap;

use super::SOURCE;
use super::kernel_entry::{KernelEntry, KernelNames};
use crate::Context;
use crate::runtimes::{PauseFinder, SampledStack};

/// DWARF takes about twice its file's size in memory, and several times that if it is compressed. A
/// flight recorder, which runs for hours, reads that of larger files only when it ends.
const LARGEST_DEBUG_FILE_IN_FLIGHT: u64 = 2 << 20;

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
    /// Comes after its locations, whose names tell whether a garbage collector is at work in it.
    Stack(SampledStack),
}

impl SymbolizerRequest {
    pub(super) fn stack(
        (pid, tid): (u32, u32),
        track: TrackKind,
        sample: &Sample,
        locations: &[LocationId],
    ) -> Self {
        Self::Stack(SampledStack {
            pid,
            tid,
            time: sample.time,
            cpu_ns: if track == TrackKind::Samples {
                sample.weight
            } else {
                0
            },
            is_complete: sample.status == StackStatus::Complete,
            locations: locations.to_vec(),
        })
    }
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
    /// For each function without a name whose clues are written, by its start: its runtime's work.
    unnamed: FxHashMap<(ModuleId, u64), Option<RuntimeWork>>,
    pauses: PauseFinder,
    search: Search,
    /// The modules whose lines wait for the end of the recording, with their locations so far.
    without_lines: FxHashMap<ModuleId, (Access, Vec<(LocationId, u64)>)>,
}

impl<'a> LiveSymbolizer<'a> {
    pub(super) fn new(context: &'a Context) -> Self {
        let mut search = context.search.clone();
        search.largest_debug_file =
            (context.options.flight_recorder).map(|_| LARGEST_DEBUG_FILE_IN_FLIGHT);
        Self {
            context,
            modules: FxHashMap::default(),
            kernel: KernelNames::default(),
            unnamed: FxHashMap::default(),
            pauses: PauseFinder::new(context.writer.clone()),
            search,
            without_lines: FxHashMap::default(),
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
                    self.pauses.add_location(location, false);
                }
                SymbolizerRequest::Stack(stack) => self.pauses.add_stack(&stack),
            }
        }
        self.finish();
        self.add_missing_lines();
    }

    /// Reads the DWARF that was too large to hold while the game ran, one module at a time.
    fn add_missing_lines(&mut self) {
        let image_of = |(id, names)| match names {
            ModuleNames::Symbols(symbols) => Some((id, Symbols::image(&symbols)?.clone())),
            _ => None,
        };
        let images = Vec::from_iter(self.modules.drain().filter_map(image_of));
        let writer = &self.context.writer;
        for (module, image) in images {
            let Some((access, locations)) = self.without_lines.remove(&module) else {
                continue;
            };
            let symbols = Symbols::load(image, &access, &self.context.search);
            for (location, address) in locations {
                let resolved = symbols.resolve(address);
                write_resolved(&mut writer.lock(), location, module, &resolved);
            }
            write_status(&mut writer.lock(), module, &symbols);
        }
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
                let symbols = Symbols::load(image, &access, &self.search);
                if symbols.has_unread_lines() {
                    self.without_lines.insert(id, (access, Vec::new()));
                }
                write_status(&mut self.context.writer.lock(), id, &symbols);
                ModuleNames::Symbols(Box::new(symbols))
            }
            SymbolSource::Unreadable(reason) => {
                let tried = format!("{}: {reason}", module.path);
                let mut writer = self.context.writer.lock();
                // .NET's precompiled libraries never have either, and their stacks are whole even so.
                if !reason.contains(orbit_symbols::PRECOMPILED_DOTNET) {
                    writer.warn(SOURCE, &format!("no names or unwind tables for {tried}"));
                }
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

    fn name(&mut self, location: LocationId, module: ModuleId, address: u64) {
        let writer = &self.context.writer;
        if let Some((_, locations)) = self.without_lines.get_mut(&module) {
            locations.push((location, address));
        }
        let mut work = None;
        match self.modules.get(&module) {
            Some(ModuleNames::Symbols(symbols)) => {
                let resolved = symbols.resolve(address);
                write_resolved(&mut writer.lock(), location, module, &resolved);
                let file = symbols.image().map_or("", |image| image.name());
                let mut names = resolved.frames.iter().map(|frame| &frame.function);
                work = match resolved.function.clone().filter(|_| !resolved.named) {
                    Some(code) => *self.unnamed.entry((module, code.start)).or_insert_with(|| {
                        let name = names.next_back().map_or("", String::as_str);
                        let clues = symbols.clues(code);
                        let work = RuntimeWork::of(file, name, &clues.texts);
                        write_clues(&mut writer.lock(), module, name, clues);
                        work
                    }),
                    None => names.find_map(|name| RuntimeWork::of(file, name, &[])),
                };
                // The JVM times its pauses itself.
                work = work.filter(|_| file != hotspot::LIBRARY);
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
        (self.pauses).add_location(location, work == Some(RuntimeWork::Collection));
    }
}

fn write_clues(writer: &mut Writer, module: ModuleId, function: &str, clues: Clues) {
    if clues != Clues::default() {
        let function = writer.function(module, function);
        let clues = FunctionClues {
            texts: clues.texts,
            addresses: clues.addresses,
            calls: clues.calls,
        };
        writer.function_clues(function, clues);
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
    write_frames(writer, location, module, &names.frames);
}

pub(super) fn write_frames(
    writer: &mut Writer,
    location: LocationId,
    module: ModuleId,
    frames: &[ResolvedFrame],
) {
    let frames = frames.iter().map(|frame| SourceFrame {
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
