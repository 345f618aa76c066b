//! The executables and libraries in which functions are looked for.

use std::cell::{OnceCell, RefCell};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use object::read::elf::{Dyn, ElfFile64};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, ReadCache, SectionKind, elf};
use orbit_symbols::{Access, Arch, FunctionSymbol, Functions, Image, MapEntry, Search, Symbols};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Hook;
use super::libraries::is_library;

/// The device and inode of a module's file.
pub(super) type FileId = (u64, u64);

pub(super) struct HookableModule {
    pub id: FileId,
    pub image: Arc<Image>,
    pub linkage: Linkage,
    /// It belongs to the distribution, not to the game.
    pub is_system: bool,
    access: Access,
    search: Search,
    functions: OnceCell<Arc<Functions>>,
    /// The results of earlier searches. A game waits at the gate while we search, each time that it
    /// loads a library, so none is repeated.
    pub looked_up: RefCell<FxHashMap<Hook, Option<NameMatches>>>,
}

/// How well a name fits, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NameFit {
    /// In full, with or without the parameter list; or by wildcards.
    Exact,
    /// Without its namespace, or as the compiler's specialised copy.
    Unqualified,
    /// Some part of the name.
    Part,
}

/// How well a name fits, and the functions that it fits so.
type NameMatches = (NameFit, Vec<FunctionSymbol>);

/// What a module says about itself to the dynamic loader.
#[derive(Default)]
pub(super) struct Linkage {
    pub needed: Vec<String>,
    pub run_path: String,
    /// Each imported name, and whether it comes from glibc.
    pub imports: FxHashMap<String, bool>,
    /// The functions that a program linked today can import from it.
    pub exports: FxHashSet<String>,
    pub code: Vec<Range<u64>>,
    pub plt: Vec<Range<u64>>,
    /// Where its string literals are.
    pub constants: Range<u64>,
    pub is_go: bool,
}

impl Linkage {
    fn read(file: &File) -> Option<Self> {
        let data = ReadCache::new(file);
        let elf = ElfFile64::<Endianness, _>::parse(&data).ok()?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let mut linkage = Self::default();
        for section in elf.sections() {
            let range = section.address()..section.address().saturating_add(section.size());
            match section.name().unwrap_or_default() {
                ".gopclntab" | ".go.buildinfo" => linkage.is_go = true,
                ".rodata" => linkage.constants = range,
                name if name.starts_with(".plt") => linkage.plt.push(range),
                _ if section.kind() == SectionKind::Text => linkage.code.push(range),
                _ => {}
            }
        }
        let (endian, sections) = (elf.endian(), elf.elf_section_table());
        let versions = sections.versions(endian, &data).ok().flatten();
        for symbol in elf.dynamic_symbols() {
            let Ok(name) = symbol.name_bytes() else {
                continue;
            };
            let version = versions
                .as_ref()
                .map(|table| (table, table.version_index(endian, symbol.index())));
            if symbol.is_undefined() {
                let version =
                    version.and_then(|(table, index)| table.version(index.index()).ok()?);
                let is_glibc = version.is_some_and(|version| version.name().starts_with(b"GLIBC_"));
                linkage.imports.insert(text(name), is_glibc);
            } else if !version.is_some_and(|(_, index)| index.is_hidden()) {
                linkage.exports.insert(text(name));
            }
        }
        if let Ok(Some((entries, strings))) = sections.dynamic(endian, &data) {
            let strings = sections.strings(endian, &data, strings).ok()?;
            for entry in entries {
                let value = || entry.string(endian, strings).map(text).unwrap_or_default();
                match entry.tag(endian) {
                    elf::DT_NEEDED => linkage.needed.push(value()),
                    elf::DT_RPATH | elf::DT_RUNPATH => linkage.run_path = value(),
                    _ => {}
                }
            }
        }
        Some(linkage)
    }
}

impl HookableModule {
    pub(super) fn name(&self) -> &str {
        self.image.name()
    }

    /// Read on first use.
    pub(super) fn functions(&self) -> &Functions {
        self.functions.get_or_init(|| {
            Symbols::load(self.image.clone(), &self.access, &self.search)
                .functions()
                .clone()
        })
    }

    pub(super) fn function_at(&self, address: u64) -> Option<FunctionSymbol> {
        Some(self.functions().get(self.functions().containing(address)?))
    }

    /// The addresses of the function that holds `address`, whether or not it has a name.
    pub(super) fn extent(&self, address: u64) -> Option<Range<u64>> {
        let named = self
            .function_at(address)
            .map(|function| extent_of(&function));
        named.or_else(|| self.image.frames().function(address))
    }

    /// Empty where the file holds nothing.
    pub(super) fn read(&self, range: Range<u64>) -> Vec<u8> {
        self.image
            .read(range.start, range.end.saturating_sub(range.start))
            .unwrap_or_default()
    }

    /// Whether one of its C strings is `text`, or ends so: linkers merge the two.
    pub(super) fn has_literal(&self, text: &str) -> bool {
        let constants = self.read(self.linkage.constants.clone());
        memchr::memmem::find(&constants, &[text.as_bytes(), &[0]].concat()).is_some()
    }

    pub(super) fn imports_any(&self, names: &[&str]) -> bool {
        names
            .iter()
            .any(|&name| self.linkage.imports.contains_key(name))
    }

    pub(super) fn loads_libraries(&self) -> bool {
        self.imports_any(&["dlopen", "dlmopen"])
    }

    pub(super) fn is_glibc(&self) -> bool {
        ["libc", "libpthread", "libdl", "ld"]
            .iter()
            .any(|stem| is_library(self.name(), stem))
    }
}

pub(super) fn extent_of(function: &FunctionSymbol) -> Range<u64> {
    function.address..function.address.saturating_add(function.size)
}

/// A module in a process. Before `exec`, its bias is 0.
#[derive(Clone)]
pub(super) struct ModuleInProcess {
    pub module: Rc<HookableModule>,
    /// From a file address to the process's.
    pub bias: u64,
}

impl PartialEq for ModuleInProcess {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.module, &other.module) && self.bias == other.bias
    }
}

/// Opens each file once, however many processes map it.
pub(super) struct HookableModules {
    search: Search,
    /// The time of the last change tells a library that was rebuilt in place from its predecessor.
    opened: FxHashMap<(FileId, i64, i64), Rc<HookableModule>>,
}

impl HookableModules {
    pub(super) fn new(search: Search) -> Self {
        Self {
            search,
            opened: FxHashMap::default(),
        }
    }

    pub(super) fn open(
        &mut self,
        path: &Path,
        access: &Access,
        is_program: bool,
    ) -> Option<Rc<HookableModule>> {
        self.adopt(Image::open(path, access).ok()?, access, is_program)
    }

    pub(super) fn open_mapped(
        &mut self,
        mapping: &MapEntry,
        access: &Access,
        is_program: bool,
    ) -> Option<ModuleInProcess> {
        let module = self.adopt(access.open_mapped(mapping).ok()?, access, is_program)?;
        Some(ModuleInProcess {
            bias: module.image.load_bias(mapping)?,
            module,
        })
    }

    fn adopt(
        &mut self,
        image: Arc<Image>,
        access: &Access,
        is_program: bool,
    ) -> Option<Rc<HookableModule>> {
        let file = image.file().filter(|_| image.arch() == Arch::X86_64)?;
        let status = file.metadata().ok()?;
        let id = (status.dev(), status.ino());
        let key = (id, status.mtime(), status.mtime_nsec());
        if let Some(module) = self.opened.get(&key) {
            return Some(module.clone());
        }
        let system_folders = [
            "/lib",
            "/lib64",
            "/usr/lib",
            "/usr/lib64",
            "/run/host",
            "/nix/store",
        ];
        let is_system = !is_program
            && system_folders
                .iter()
                .any(|folder| image.path().starts_with(folder));
        let module = Rc::new(HookableModule {
            id,
            linkage: Linkage::read(file)?,
            image,
            is_system,
            access: access.clone(),
            // The game may be waiting for us, so nothing is downloaded.
            search: self.search.clone().with_servers(""),
            functions: OnceCell::new(),
            looked_up: RefCell::default(),
        });
        self.opened.insert(key, module.clone());
        Some(module)
    }
}
