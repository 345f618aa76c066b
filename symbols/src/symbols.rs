//! Everything known about one module's code.

use std::cell::OnceCell;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::clues::{Clues, Reference};
use crate::dwarf::{Dwarf, SplitFiles};
use crate::elf::{self, Import, SymbolTableKind};
use crate::functions::{Binding, RawSymbol};
use crate::locator::{DebugInfo, FileLocator, describe};
use crate::pe::pdb::Pdb;
use crate::wanted::WantedBuild;
use crate::{
    Access, Attempt, FunctionKind, Functions, Image, ObjectFile, Quality, Recorded, ResolvedFrame,
    Search, SymbolError, SymbolReport, pe, plt,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resolved {
    /// The addresses of the function that really holds the instruction.
    pub function: Option<Range<u64>>,
    /// False if that function goes by `module+0x…`.
    pub named: bool,
    /// Innermost first, and never empty. All but the last are inlined.
    pub frames: Vec<ResolvedFrame>,
}

pub struct Symbols {
    name: String,
    image: Option<Arc<Image>>,
    functions: Arc<Functions>,
    imports: OnceCell<FxHashMap<u64, Import>>,
    dwarf: Option<Dwarf>,
    has_unread_lines: bool,
    pdb: Option<Pdb>,
    report: SymbolReport,
}

impl Symbols {
    /// Loads the best symbols there are for a module. This reads much and may download, so it takes a while.
    pub fn load(image: Arc<Image>, access: &Access, search: &Search) -> Self {
        Self::assemble(
            WantedBuild::of(&image),
            Some(image.clone()),
            Vec::new(),
            access,
            search,
        )
    }

    /// Loads the symbols of a module that a capture names. Its debug file is enough; the module need not be here.
    pub fn find(module: &Recorded, search: &Search) -> Self {
        let (image, tried) = match search.find_binary(module) {
            Ok(image) => (Some(image), Vec::new()),
            Err(tried) => (None, tried),
        };
        let wanted = WantedBuild::recorded(module, image.as_deref());
        Self::assemble(wanted, image.clone(), tried, &Access::own(), search)
    }

    fn assemble(
        wanted: WantedBuild<'_>,
        image: Option<Arc<Image>>,
        tried: Vec<Attempt>,
        access: &Access,
        search: &Search,
    ) -> Self {
        let mut locator = FileLocator::new(search, access, wanted);
        locator.tried = tried;
        if let Some(image) = &image {
            locator.note(image.path().display(), describe(image), false);
        }
        let DebugInfo {
            pdb,
            file: debug_file,
        } = locator.debug_info(image.as_ref());

        let mut report = SymbolReport {
            quality: Quality::None,
            file: None,
            tried: Vec::new(),
            warnings: Vec::new(),
        };
        for attempt in locator.tried {
            if !report.tried.contains(&attempt) {
                report.tried.push(attempt);
            }
        }
        let mut functions = Functions::default();
        for (address, size, name) in pdb.iter().flat_map(|pdb| &pdb.procedures) {
            functions.push(RawSymbol {
                name: name.as_bytes(),
                address: *address,
                size: *size,
                kind: FunctionKind::Plain,
                binding: Binding::Described,
            });
        }
        read_functions(
            image.as_deref(),
            debug_file.as_deref(),
            &mut functions,
            &mut report,
        );
        let debug_file = debug_file.filter(|file| file.has_dwarf());
        let is_too_large = |file: &Arc<Image>| {
            search
                .largest_debug_file
                .is_some_and(|most| file.size() > most)
        };
        let has_unread_lines = debug_file.as_ref().is_some_and(is_too_large);
        let debug_file = debug_file.filter(|_| !has_unread_lines);
        let dwarf =
            debug_file.and_then(|file| read_dwarf(wanted.path, &file, access, search, &mut report));
        let pdb = pdb.map(|pdb| {
            (report.quality, report.file) = (Quality::Lines, Some(pdb.place.path().into()));
            pdb.reader
        });
        if let (Some(client), Some(image)) = (&search.client, &image) {
            let symbols = client.consult(image, access, report.quality);
            if !symbols.is_empty() {
                functions.extend(symbols);
                (report.quality, report.file) = (Quality::Names, Some("the client".into()));
            }
        }
        Self {
            name: crate::object_file::file_name(wanted.path),
            image,
            functions: Arc::new(functions),
            pdb,
            imports: OnceCell::new(),
            dwarf,
            has_unread_lines,
            report,
        }
    }

    /// Whether it has DWARF that [`Search::largest_debug_file`] kept from being read.
    pub fn has_unread_lines(&self) -> bool {
        self.has_unread_lines
    }

    /// The module itself, if it was at hand.
    pub fn image(&self) -> Option<&Arc<Image>> {
        self.image.as_ref()
    }

    pub fn functions(&self) -> &Arc<Functions> {
        &self.functions
    }

    /// Warnings can grow with each [`Self::resolve`], since split DWARF is opened when it is needed.
    pub fn report(&self) -> SymbolReport {
        let mut report = self.report.clone();
        report
            .warnings
            .extend(self.dwarf.iter().flat_map(Dwarf::warnings));
        for warning in &mut report.warnings {
            warning.insert_str(0, &format!("{}: ", self.name));
        }
        report
    }

    /// The MD5 sums that the compiler recorded for the source files of the code around `address`, if it did.
    pub fn source_checksums(&self, address: u64) -> Vec<(PathBuf, [u8; 16])> {
        self.dwarf
            .as_ref()
            .and_then(|dwarf| dwarf.source_checksums(address))
            .unwrap_or_default()
    }

    /// The function that is called through the global offset table's slot at `address`.
    pub fn slot_target(&self, address: u64) -> Option<String> {
        let imports = self.imports.get_or_init(|| {
            self.image
                .as_ref()
                .and_then(|image| elf::imports(image).ok())
                .unwrap_or_default()
        });
        Some(crate::demangle(&import_name(imports.get(&address)?, &self.functions)?).into_owned())
    }

    /// What the instructions of the function at these addresses tell about it.
    pub fn clues(&self, function: Range<u64>) -> Clues {
        let callee = |call| match call {
            Reference::Call(target) => {
                let symbol = self.functions.get(self.functions.containing(target)?);
                Some(symbol.name.trim_end_matches("@plt").to_owned())
            }
            Reference::CallThrough(slot) => self.slot_target(slot),
            Reference::Data(_) => None,
        };
        let read = |image: &Image| Clues::read(image, function, callee);
        self.image.as_deref().map(read).unwrap_or_default()
    }

    /// Describes the instruction at `address`. For a return address, pass the address before it.
    pub fn resolve(&self, address: u64) -> Resolved {
        let described = self.pdb.as_ref().map(|pdb| pdb.frames(address));
        let mut frames = (described.filter(|frames| !frames.is_empty()))
            .or_else(|| Some(self.dwarf.as_ref()?.frames(address)))
            .unwrap_or_default();
        let mut outer = frames.pop().unwrap_or_default();
        frames.retain(|frame| !frame.function.is_empty());
        let function = match self
            .functions
            .containing(address)
            .map(|index| self.functions.get(index))
        {
            // The symbol's name wins, as it is the one to hook and the one that other tools show.
            Some(symbol) => {
                outer.function = symbol.name;
                Some(symbol.address..symbol.address.saturating_add(symbol.size))
            }
            None => self
                .image
                .as_ref()
                .and_then(|image| image.frames().function(address)),
        };
        let named = !outer.function.is_empty();
        if !named {
            let start = function.as_ref().map_or(address, |function| function.start);
            outer.function = format!("{}+{start:#x}", self.name);
        }
        frames.push(outer);
        Resolved {
            function,
            named,
            frames,
        }
    }
}

fn read_functions(
    image: Option<&Image>,
    debug_file: Option<&Image>,
    functions: &mut Functions,
    report: &mut SymbolReport,
) {
    let module = image.map(Deref::deref);
    let mut files = [debug_file.map(Deref::deref), module].into_iter().flatten();
    let full = files.find(|file| file.has_symbols());
    let full = full.or_else(|| {
        let mini = image?.mini_debug_info();
        mini.inspect_err(|error| {
            report
                .warnings
                .push(format!("its MiniDebugInfo is unusable: {error}"))
        })
        .ok()?
    });
    for (file, table, quality) in [
        (module, SymbolTableKind::Dynamic, Quality::Exports),
        (full, SymbolTableKind::Full, Quality::Names),
    ] {
        let Some(file) = file else { continue };
        let before = functions.len();
        match read_table(file, table, &mut |symbol| functions.push(symbol)) {
            Ok(()) if functions.len() > before => {
                (report.quality, report.file) = (quality, Some(file.path().to_owned()))
            }
            Ok(()) => {}
            Err(error) => report.warnings.push(format!(
                "cannot read the symbols of {}: {error}",
                file.path().display()
            )),
        }
    }
    let limit = |address| {
        let unwound = image.and_then(|image| image.frames().limit(address));
        unwound
            .or_else(|| Some(full.or(module)?.code_around(address)?.end))
            .unwrap_or(address)
    };
    functions.finish(limit);

    let stubs = image
        .and_then(|image| plt::stubs(image).ok())
        .unwrap_or_default();
    let named = stubs
        .into_iter()
        .filter_map(|(range, import)| Some((range, import_name(&import, functions)? + "@plt")));
    for (range, name) in named.collect::<Vec<_>>() {
        let (address, size) = (range.start, range.end - range.start);
        functions.push(RawSymbol {
            name: name.as_bytes(),
            address,
            size,
            kind: FunctionKind::Stub,
            binding: Binding::Global,
        });
    }
    functions.finish(limit);
}

/// Passes on every symbol of a table that names code.
fn read_table(
    file: &ObjectFile,
    table: SymbolTableKind,
    visit: &mut dyn FnMut(RawSymbol<'_>),
) -> Result<(), SymbolError> {
    match (file.windows(), table) {
        (Some(windows), SymbolTableKind::Dynamic) => pe::exports(file, windows, visit),
        (Some(windows), SymbolTableKind::Full) => pe::symbols(file, windows, visit),
        (None, _) => elf::symbols(file, table, visit),
    }
}

fn import_name(import: &Import, functions: &Functions) -> Option<String> {
    match import {
        Import::Named(name) => Some(String::from_utf8_lossy(name).into_owned()),
        Import::Own(address) => Some(functions.get(functions.containing(*address)?).linkage_name),
    }
}

fn read_dwarf(
    module: &Path,
    file: &Image,
    access: &Access,
    search: &Search,
    report: &mut SymbolReport,
) -> Option<Dwarf> {
    let supplement = FileLocator::supplement_of(file, search, access).and_then(|found| {
        let note_missing = |(link, mut tried): (PathBuf, _)| {
            report.tried.append(&mut tried);
            report.warnings.push(format!(
                "{} is missing, so some inlined functions are not shown",
                link.display()
            ));
        };
        found.map_err(note_missing).ok()
    });
    let split = SplitFiles {
        access: access.clone(),
        module: module.to_owned(),
        debug_file: file.path().to_owned(),
        directories: search.directories.clone(),
    };
    match Dwarf::load(file, supplement.as_deref(), split) {
        Ok(dwarf) => {
            (report.quality, report.file) = (Quality::Lines, Some(file.path().to_owned()));
            Some(dwarf)
        }
        Err(error) => {
            report.warnings.push(format!(
                "cannot read the debug information of {}: {error}",
                file.path().display()
            ));
            None
        }
    }
}
