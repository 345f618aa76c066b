//! A module's unwind tables. They tell where a caller's registers are, and where nameless functions begin and end.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EndianSlice, FrameDescriptionEntry,
    LittleEndian, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Vendor,
};

use crate::pe::unwind::Pdata;
pub use crate::unwind_row::{Cfa, Recovery, UnwindRow};
use crate::{Arch, ObjectFile, SymbolError};

type CfiBytes<'a> = EndianSlice<'a, LittleEndian>;
type Fde<'a> = FrameDescriptionEntry<CfiBytes<'a>>;

/// Working memory for [`Frames::row`], worth keeping between calls.
#[derive(Default)]
pub struct Scratch(UnwindContext<usize>);

/// The unwind tables of one module.
#[derive(Clone, Copy)]
pub struct Frames<'a> {
    pub(crate) image: &'a ObjectFile,
    pub(crate) table: &'a FrameTable,
}

pub(crate) struct FrameTable {
    tables: Vec<CfiSection>,
    pdata: Option<Pdata>,
}

struct CfiSection {
    arch: Arch,
    is_eh_frame: bool,
    data: Vec<u8>,
    /// The linker's sorted index, `.eh_frame_hdr`.
    header: Vec<u8>,
    bases: BaseAddresses,
    /// Our own index of (start, offset), made when the linker's is absent or lacks an address.
    index: OnceLock<Vec<(u64, usize)>>,
}

/// Evaluates `$body` with `$section` as the table's section, whichever of gimli's two types that is.
macro_rules! with_section {
    ($table:expr, $section:ident => $body:expr) => {{
        let vendor = if $table.arch == Arch::Arm64 {
            Vendor::AArch64
        } else {
            Vendor::Default
        };
        if $table.is_eh_frame {
            let mut $section = EhFrame::new(&$table.data, LittleEndian);
            $section.set_address_size($table.arch.word() as u8);
            $section.set_vendor(vendor);
            $body
        } else {
            let mut $section = DebugFrame::new(&$table.data, LittleEndian);
            $section.set_address_size($table.arch.word() as u8);
            $section.set_vendor(vendor);
            $body
        }
    }};
}

impl FrameTable {
    pub(crate) fn read(image: &ObjectFile) -> Self {
        // MiniDebugInfo is slow to unpack, so its table is read only if the module's own `.eh_frame` is
        // missing or too small to cover its code.
        const TRIVIAL: u64 = 4096;
        let sparse = image
            .section(".eh_frame")
            .is_none_or(|section| section.size < TRIVIAL);
        let mini = sparse.then(|| image.mini_debug_info().ok()?).flatten();
        let places = [
            (Some(image), ".eh_frame"),
            (Some(image), ".debug_frame"),
            (mini, ".debug_frame"),
        ];
        let windows = image.windows().filter(|_| image.arch() == Arch::X86_64);
        Self {
            pdata: windows.map(|windows| Pdata::read(image, windows)),
            tables: places
                .into_iter()
                .filter_map(|(image, name)| CfiSection::read(image?, name))
                .collect(),
        }
    }

    fn entry(&self, address: u64) -> Option<(&CfiSection, Fde<'_>)> {
        self.tables
            .iter()
            .find_map(|table| Some((table, table.entry(address)?)))
    }
}

impl Frames<'_> {
    /// The addresses of the function that holds `address`.
    pub fn function(self, address: u64) -> Option<Range<u64>> {
        if let Some(pdata) = &self.table.pdata {
            return pdata.function(address);
        }
        let (_, entry) = self.table.entry(address)?;
        Some(entry.initial_address()..entry.end_address())
    }

    /// Where the function at `address` ends at the latest. Windows has no entry for a function that
    /// does not touch the stack, so such a one is taken to end where the next begins.
    pub(crate) fn limit(self, address: u64) -> Option<u64> {
        self.function(address)
            .map(|function| function.end)
            .or_else(|| self.table.pdata.as_ref()?.next_function(address))
    }

    /// `None` if no table covers `address`; an error if the entry that does is damaged. If it was not `interrupted`,
    /// `address` is the last byte of a call.
    pub fn row(
        self,
        address: u64,
        interrupted: bool,
        scratch: &mut Scratch,
    ) -> Option<Result<UnwindRow, SymbolError>> {
        if let Some(pdata) = &self.table.pdata {
            return pdata.row(self.image, address, interrupted);
        }
        let (table, entry) = self.table.entry(address)?;
        Some(
            with_section!(table, section => row(&section, &table.bases, &entry, address, scratch))
                .map_err(SymbolError::from),
        )
    }
}

impl CfiSection {
    fn read(image: &ObjectFile, name: &str) -> Option<Self> {
        // A JIT's file gives the address of its code, but not the code.
        let named = |name| {
            image
                .headers
                .sections
                .iter()
                .find(|section| section.name == name)
        };
        let address = |name| named(name).map_or(0, |section| section.address);
        let is_eh_frame = name == ".eh_frame";
        Some(Self {
            arch: image.arch(),
            is_eh_frame,
            data: image
                .section_data(name)
                .ok()
                .filter(|data| !data.is_empty())?,
            header: if is_eh_frame {
                image.section_data(".eh_frame_hdr").unwrap_or_default()
            } else {
                Vec::new()
            },
            bases: BaseAddresses::default()
                .set_eh_frame(address(".eh_frame"))
                .set_eh_frame_hdr(address(".eh_frame_hdr"))
                .set_text(address(".text"))
                .set_got(address(".got")),
            index: OnceLock::new(),
        })
    }

    fn entry(&self, address: u64) -> Option<Fde<'_>> {
        let covering = |offset: usize| {
            let entry = with_section!(self, section => entry_at(&section, &self.bases, offset));
            entry.filter(|entry| entry.contains(address))
        };
        self.offset_from_header(address)
            .and_then(covering)
            .or_else(|| {
                let index = self
                    .index
                    .get_or_init(|| with_section!(self, section => index(&section, &self.bases)));
                let after = index.partition_point(|&(start, _)| start <= address);
                covering(index[after.checked_sub(1)?].1)
            })
    }

    /// Searches the linker's index, if it has the one layout that linkers write.
    fn offset_from_header(&self, address: u64) -> Option<usize> {
        let entries = self
            .header
            .strip_prefix(&[1, 0x1b, 0x03, 0x3b])?
            .get(8..)?
            .as_chunks::<4>()
            .0
            .as_chunks::<2>()
            .0;
        let base = self.bases.eh_frame_hdr.section?;
        let pointer = |bytes: [u8; 4]| base.wrapping_add_signed(i32::from_le_bytes(bytes).into());
        let after = entries.partition_point(|[start, _]| pointer(*start) <= address);
        let [_, entry] = entries[after.checked_sub(1)?];
        usize::try_from(pointer(entry).checked_sub(self.bases.eh_frame.section?)?).ok()
    }
}

fn entry_at<'a, S: UnwindSection<CfiBytes<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    offset: usize,
) -> Option<Fde<'a>> {
    section
        .fde_from_offset(bases, offset.into(), S::cie_from_offset)
        .ok()
}

fn index<'a, S: UnwindSection<CfiBytes<'a>>>(
    section: &S,
    bases: &BaseAddresses,
) -> Vec<(u64, usize)> {
    let mut index = Vec::new();
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        // The linker leaves the entries of discarded functions at address 0.
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(S::cie_from_offset)
            && entry.initial_address() != 0
            && entry.len() != 0
        {
            index.push((entry.initial_address(), entry.offset()));
        }
    }
    index.sort_unstable();
    index
}

fn row<'a, S: UnwindSection<CfiBytes<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    entry: &Fde<'a>,
    address: u64,
    scratch: &mut Scratch,
) -> Result<UnwindRow, gimli::Error> {
    let row = entry.unwind_info_for_address(section, bases, &mut scratch.0, address)?;
    let code = |expression: &UnwindExpression<usize>| {
        expression.get(section).map(|code| code.0.slice().into())
    };
    let cfa = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => Cfa::Register {
            register: register.0,
            offset: *offset,
        },
        CfaRule::Expression(expression) => Cfa::Expression(code(expression)?),
    };
    let mut registers = Vec::new();
    for (register, rule) in row.registers() {
        let recovery = match rule {
            RegisterRule::Undefined => Recovery::Undefined,
            RegisterRule::Offset(offset) => Recovery::SavedAt(*offset),
            RegisterRule::ValOffset(offset) => Recovery::Is(*offset),
            RegisterRule::Register(other) => Recovery::InRegister(other.0),
            RegisterRule::Expression(expression) => Recovery::SavedAtExpression(code(expression)?),
            RegisterRule::ValExpression(expression) => Recovery::IsExpression(code(expression)?),
            _ => continue,
        };
        registers.push((register.0, recovery));
    }
    let return_register = entry.cie().return_address_register().0;
    Ok(UnwindRow {
        cfa,
        registers,
        return_register,
        is_signal_frame: entry.is_signal_trampoline(),
    })
}
