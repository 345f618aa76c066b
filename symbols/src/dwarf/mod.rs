//! Lines and inline chains from DWARF, wherever its parts are kept.

mod cpp_names;
mod reader;

use std::cell::{OnceCell, RefCell};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{DwarfPackage, LittleEndian, SectionId, UnitOffset};
use rustc_hash::FxHashMap;

use self::cpp_names::ParentScopes;
use self::reader::DwarfReader;
use crate::locator::CandidatePath;
use crate::{Access, Image, ResolvedFrame, SymbolError, demangle};

pub(crate) struct Dwarf {
    /// What DWARF adds to the module's addresses: the base of a Windows image.
    base: u64,
    sections: Arc<gimli::Dwarf<DwarfReader>>,
    context: Context<DwarfReader>,
    /// By the unit's address in memory, since split units all have the same offset.
    scopes: RefCell<FxHashMap<usize, Option<ParentScopes>>>,
    split: SplitFiles,
    package: OnceCell<Option<DwarfPackage<DwarfReader>>>,
    warnings: RefCell<Vec<String>>,
}

/// Where `.dwo` and `.dwp` files may be.
pub(crate) struct SplitFiles {
    pub(crate) access: Access,
    pub(crate) module: PathBuf,
    pub(crate) debug_file: PathBuf,
    pub(crate) directories: Vec<PathBuf>,
}

impl Dwarf {
    pub(crate) fn load(
        image: &Image,
        supplement: Option<&Image>,
        split: SplitFiles,
    ) -> Result<Self, SymbolError> {
        let mut dwarf = gimli::Dwarf::load(|id| section(image, id, Some(id.name())))?;
        if let Some(supplement) = supplement {
            dwarf.load_sup(|id| section(supplement, id, Some(id.name())))?;
        }
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        let sections = Arc::new(dwarf);
        let context = Context::from_arc_dwarf(sections.clone())?;
        Ok(Self {
            base: image.windows().map_or(0, |windows| windows.base),
            sections,
            context,
            scopes: RefCell::default(),
            split,
            package: OnceCell::new(),
            warnings: RefCell::default(),
        })
    }

    /// Innermost first. A function that DWARF does not name has an empty name.
    pub(crate) fn frames(&self, address: u64) -> Vec<ResolvedFrame> {
        // addr2line looks up the range from an address to the next.
        self.try_frames(address.saturating_add(self.base).min(u64::MAX - 1))
            .unwrap_or_else(|error| {
                self.warn(format!(
                    "its debug information is damaged ({error}), so some lines are missing"
                ));
                Vec::new()
            })
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        self.warnings.borrow().clone()
    }

    fn try_frames(&self, address: u64) -> Result<Vec<ResolvedFrame>, gimli::Error> {
        let mut found = self.complete(self.context.find_frames(address))?;
        let mut frames = Vec::new();
        while let Some(frame) = found.next()? {
            let name = frame
                .function
                .as_ref()
                .map(|function| function.raw_name())
                .transpose()?;
            let is_plain = name.as_ref().is_some_and(|name| !name.starts_with("_Z"));
            let full_name = frame
                .dw_die_offset
                .filter(|_| is_plain)
                .and_then(|entry| self.cpp_name(address, entry));
            let location = frame.location.as_ref();
            frames.push(ResolvedFrame {
                function: full_name
                    .or_else(|| Some(demangle(&name?).into_owned()))
                    .unwrap_or_default(),
                file: location
                    .and_then(|location| location.file)
                    .map(str::to_owned),
                line: location.and_then(|location| location.line).unwrap_or(0),
                column: location.and_then(|location| location.column).unwrap_or(0),
            });
        }
        Ok(frames)
    }

    fn cpp_name(&self, address: u64, entry: UnitOffset) -> Option<String> {
        let unit = self.complete(self.context.find_dwarf_and_unit(address))?;
        let mut scopes = self.scopes.borrow_mut();
        let scopes = scopes
            .entry(std::ptr::from_ref(unit.unit).addr())
            .or_insert_with(|| ParentScopes::read(unit));
        scopes.as_ref()?.function_name(unit, entry)
    }

    /// The MD5 sums of the source files of the unit that holds `address`. clang and rustc record them in DWARF 5.
    pub(crate) fn source_checksums(&self, address: u64) -> Option<Vec<(PathBuf, [u8; 16])>> {
        let mut unit = self.complete(
            self.context
                .find_dwarf_and_unit(address.wrapping_add(self.base)),
        )?;
        // The lines of a split unit stay with its skeleton.
        let skeleton;
        if let Some(id) = unit.dwo_id {
            let mut headers = self.sections.units();
            let header = std::iter::from_fn(|| headers.next().ok()?)
                .find(|header| header.type_() == gimli::UnitType::Skeleton(id))?;
            skeleton = self.sections.unit(header).ok()?;
            unit = skeleton.unit_ref(&self.sections);
        }
        let header =
            Some(unit.line_program.as_ref()?.header()).filter(|header| header.file_has_md5())?;
        let part = |value: Option<_>| path(&value.and_then(|value| unit.attr_string(value).ok()));
        let checksum = |file: &gimli::FileEntry<DwarfReader>| {
            let folder = part(
                file.directory(header)
                    .filter(|_| file.directory_index() != 0),
            );
            (
                path(&unit.comp_dir)
                    .join(folder)
                    .join(part(Some(file.path_name()))),
                *file.md5(),
            )
        };
        Some(header.file_names().iter().map(checksum).collect())
    }

    /// Finishes a lookup, loading split units as it asks for them.
    fn complete<L: LookupContinuation<Buf = DwarfReader>>(
        &self,
        mut lookup: LookupResult<L>,
    ) -> L::Output {
        loop {
            match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.split_unit(&load).map(Arc::new));
                }
            }
        }
    }

    fn split_unit(&self, load: &SplitDwarfLoad<DwarfReader>) -> Option<gimli::Dwarf<DwarfReader>> {
        let package = self.package.get_or_init(|| self.split.package());
        if let Some(Ok(Some(unit))) = package
            .as_ref()
            .map(|package| package.find_cu(load.dwo_id, &load.parent))
        {
            return Some(unit);
        }

        let recorded = path(&load.comp_dir).join(path(&load.path));
        let unit = self.split.unit(&recorded, load);
        if unit.is_none() {
            self.warn(format!(
                "{} is missing or from another build, so inlined functions are not shown; \
                 add its folder, or that of the .dwp file, as a symbol location",
                recorded.display()
            ));
        }
        unit
    }

    fn warn(&self, warning: String) {
        const MOST: usize = 8;
        let mut warnings = self.warnings.borrow_mut();
        if warnings.len() < MOST && !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
}

impl SplitFiles {
    /// Files called `name` beside the module or its debug file, or in the user's locations.
    fn open_all<'a>(&'a self, name: &'a OsStr) -> impl Iterator<Item = Arc<Image>> + 'a {
        let beside = [&self.module, &self.debug_file]
            .map(|path| CandidatePath::Game(path.with_file_name(name)));
        let user = self.directories.iter().map(move |location| {
            CandidatePath::User(if location.is_file() {
                location.with_file_name(name)
            } else {
                location.join(name)
            })
        });
        beside
            .into_iter()
            .chain(user)
            .filter_map(|place| place.open(&self.access).ok())
    }

    fn package(&self) -> Option<DwarfPackage<DwarfReader>> {
        [&self.module, &self.debug_file]
            .into_iter()
            .find_map(|path| {
                let mut name = path.file_name()?.to_owned();
                name.push(".dwp");
                self.open_all(&name).find_map(|image| {
                    let empty = DwarfReader::new(Arc::default(), LittleEndian);
                    // Its index refers to every section, so none can be left out.
                    DwarfPackage::load(|id| whole_section(&image, id.dwo_name()), empty).ok()
                })
            })
    }

    fn unit(
        &self,
        recorded: &Path,
        load: &SplitDwarfLoad<DwarfReader>,
    ) -> Option<gimli::Dwarf<DwarfReader>> {
        let original = Image::open(recorded, &self.access).ok();
        original
            .into_iter()
            .chain(self.open_all(recorded.file_name()?))
            .find_map(|image| {
                let mut dwarf = gimli::Dwarf::load(|id| section(&image, id, id.dwo_name())).ok()?;
                dwarf.make_dwo(&load.parent);
                let mut units = dwarf.units();
                while let Some(header) = units.next().ok()? {
                    if dwarf.unit(header).ok()?.dwo_id == Some(load.dwo_id) {
                        return Some(dwarf);
                    }
                }
                None
            })
    }
}

fn path(text: &Option<DwarfReader>) -> PathBuf {
    OsStr::from_bytes(text.as_deref().unwrap_or_default()).into()
}

fn section(image: &Image, id: SectionId, name: Option<&str>) -> Result<DwarfReader, SymbolError> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes};
    // Variables, macros and types are much of a debug file, and no concern of a profiler.
    let is_needed = !matches!(
        id,
        DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames | DebugTypes
    );
    whole_section(image, name.filter(|_| is_needed))
}

fn whole_section(image: &Image, name: Option<&str>) -> Result<DwarfReader, SymbolError> {
    let data = name.map(|name| image.section_data(name)).transpose()?;
    Ok(DwarfReader::new(
        data.unwrap_or_default().into(),
        LittleEndian,
    ))
}
