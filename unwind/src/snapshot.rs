//! Saved samples, in the layout of libunwindstack's offline tests. A snapshot is a folder:
//!
//! | file | holds |
//! |---|---|
//! | `maps.txt` | lines as in `/proc/PID/maps`, with paths relative to the folder |
//! | `regs.txt` | `name: hex` on each line |
//! | `stack.data`, or `stack0.data`, `stack1.data`, … | a start address, little-endian, then the bytes from there |
//! | `jit0.data`, `jit1.data`, … | an address, then an ELF file that a JIT registered with GDB's interface |
//! | the modules | ELF files, or bare instructions for JIT code |

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use orbit_symbols::jit::Object;
use orbit_symbols::{Access, Image};

use crate::{
    AddressSpace, Arch, CodeKind, CodeMapping, CodeReader, MapEntry, Registers, StackBytes,
    StackFrame, StackSample, UnwindEnd, UnwindMode,
};

const LARGEST_TEXT: u64 = 16 << 20;
const LARGEST_STACK: u64 = 256 << 20;
const MOST_STACKS: usize = 8;
const PAGE: u64 = 4096;

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct SnapshotError {
    path: PathBuf,
    problem: String,
}

fn error(path: &Path, problem: impl ToString) -> SnapshotError {
    SnapshotError {
        path: path.to_owned(),
        problem: problem.to_string(),
    }
}

/// A file that `maps.txt` names. [`StackFrame::module`] is its index in [`UnwindSnapshot::modules`].
pub struct SnapshotModule {
    /// As `maps.txt` spells it; empty for anonymous memory.
    pub name: PathBuf,
    /// Where its first byte would be mapped.
    pub base: u64,
    pub image: Result<Arc<Image>, orbit_symbols::SymbolError>,
}

pub struct UnwindSnapshot {
    pub modules: Vec<SnapshotModule>,
    /// What a JIT had registered with GDB's interface.
    pub objects: Vec<Object>,
    pub space: AddressSpace,
    pub registers: Registers,
    /// Each part's start and bytes.
    pub stack: Vec<(u64, Vec<u8>)>,
    bare: BareCode,
}

/// The files of the mappings that are not modules.
#[derive(Default)]
struct BareCode(BTreeMap<u64, (MapEntry, PathBuf)>);

impl CodeReader for BareCode {
    fn read_code(&self, address: u64, buffer: &mut [u8]) -> usize {
        let read = |at: u64, buffer: &mut [u8]| {
            let (_, (entry, path)) = self.0.range(..=at).next_back()?;
            let len = buffer.len().min(entry.end.checked_sub(at)? as usize);
            let file = Access::own().open(path).ok()?;
            file.read_at(
                &mut buffer[..len],
                entry.offset.checked_add(at - entry.start)?,
            )
            .ok()
        };
        let mut count = 0;
        while let Some(more @ 1..) = read(address.wrapping_add(count as u64), &mut buffer[count..])
        {
            count += more;
        }
        count
    }
}

impl UnwindSnapshot {
    pub fn read(folder: &Path) -> Result<Self, SnapshotError> {
        if !folder.is_dir() {
            return Err(error(
                folder,
                "not a folder; a snapshot is a folder with maps.txt, regs.txt and stack.data",
            ));
        }
        let registers = read_registers(&folder.join("regs.txt"))?;
        let stack = read_stack(folder)?;
        let mut snapshot = Self {
            modules: Vec::new(),
            objects: Vec::new(),
            space: AddressSpace::new(),
            registers,
            stack,
            bare: BareCode::default(),
        };
        snapshot.read_maps(folder)?;
        snapshot.read_objects(folder)?;
        Ok(snapshot)
    }

    pub fn unwind(&mut self, frames: &mut Vec<StackFrame>) -> UnwindEnd {
        let stack: Vec<_> = self
            .stack
            .iter()
            .map(|(start, bytes)| StackBytes {
                start: *start,
                bytes,
            })
            .collect();
        let sample = StackSample {
            code: Some(&self.bare),
            ..StackSample::new(&self.registers, &stack)
        };
        self.space.unwind(UnwindMode::Dwarf, &sample, frames)
    }

    fn read_objects(&mut self, folder: &Path) -> Result<(), SnapshotError> {
        for path in (0..)
            .map(|index| folder.join(format!("jit{index}.data")))
            .take_while(|path| path.exists())
        {
            let file = Access::own()
                .open(&path)
                .and_then(|file| Image::from_file(&path, file, 8));
            self.objects
                .extend(Object::all(&file.map_err(|problem| error(&path, problem))?));
        }
        self.space.update_jit(&[], self.objects.clone());
        Ok(())
    }

    fn read_maps(&mut self, folder: &Path) -> Result<(), SnapshotError> {
        let path = folder.join("maps.txt");
        let mut known = BTreeMap::new();
        let mut previous = MapEntry::default();
        for (number, line) in lines(&read_text(&path)?) {
            let expected = || {
                error(
                    &path,
                    format!(
                        "line {number} is not `START-END PERMISSIONS OFFSET DEVICE INODE PATH`"
                    ),
                )
            };
            let mut entry = MapEntry::parse(line).ok_or_else(expected)?;
            let before = std::mem::replace(&mut previous, entry.clone());
            if !entry.executable {
                continue;
            }
            let file = locate(folder, entry.plain_path());
            // Android maps libraries straight out of archives. Their header starts this mapping or the one before.
            let starts = [
                Some(0),
                Some(entry.offset),
                (before.path == entry.path).then_some(before.offset),
            ];
            let start = starts
                .into_iter()
                .flatten()
                .find(|&start| is_elf(&file, start))
                .unwrap_or(0);
            let module = *known.entry((file.clone(), start)).or_insert_with(|| {
                let image = Access::own()
                    .open(&file)
                    .and_then(|opened| Image::from_file(&file, opened, start));
                self.modules.push(SnapshotModule {
                    name: entry.plain_path().to_owned(),
                    base: entry.start.wrapping_sub(entry.offset),
                    image,
                });
                self.modules.len() - 1
            });
            entry.offset = entry.offset.wrapping_sub(start);
            let code = match &self.modules[module].image {
                Ok(image) if image.arch() != self.registers.arch() => {
                    return Err(error(
                        &file,
                        "built for another architecture than the one in regs.txt",
                    ));
                }
                Ok(image) => CodeKind::Image(image.clone()),
                Err(_) if entry.path == Path::new("[uprobes]") => CodeKind::Uprobes,
                Err(_) if entry.path == Path::new(TRAMPOLINES) => CodeKind::Trampoline,
                Err(_) => {
                    self.bare.0.insert(entry.start, (entry.clone(), file));
                    CodeKind::Jit
                }
            };
            self.space.map(CodeMapping {
                entry,
                module: module as u32,
                code,
            });
        }
        Ok(())
    }
}

const TRAMPOLINES: &str = "[trampolines]";

fn locate(folder: &Path, name: &Path) -> PathBuf {
    let whole = folder.join(name.strip_prefix("/").unwrap_or(name));
    name.file_name()
        .filter(|_| !whole.exists())
        .map_or(whole, |name| folder.join(name))
}

fn is_elf(path: &Path, start: u64) -> bool {
    let mut magic = [0; 4];
    Access::own()
        .open(path)
        .is_ok_and(|file| file.read_exact_at(&mut magic, start).is_ok())
        && magic == *b"\x7fELF"
}

fn read_file(path: &Path, limit: u64) -> Result<Vec<u8>, SnapshotError> {
    let file = Access::own()
        .open(path)
        .map_err(|problem| error(path, problem))?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > limit) {
        return Err(error(path, format!("larger than {} MiB", limit >> 20)));
    }
    let mut bytes = Vec::new();
    file.take(limit)
        .read_to_end(&mut bytes)
        .map_err(|problem| error(path, problem))?;
    Ok(bytes)
}

fn read_text(path: &Path) -> Result<String, SnapshotError> {
    let bytes = read_file(path, LARGEST_TEXT)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n"))
}

/// The lines that are not blank, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..)
        .zip(text.split(['\n', '\r']).map(str::trim))
        .filter(|(_, line)| !line.is_empty())
}

fn read_registers(path: &Path) -> Result<Registers, SnapshotError> {
    let text = read_text(path)?.to_lowercase();
    let mut values = BTreeMap::new();
    for (number, line) in lines(&text) {
        let parsed = line.split_once(':').and_then(|(name, value)| {
            Some((
                name.trim(),
                u64::from_str_radix(value.trim().trim_start_matches("0x"), 16).ok()?,
            ))
        });
        let (name, value) = parsed
            .ok_or_else(|| error(path, format!("line {number} is not `NAME: HEXADECIMAL`")))?;
        if values
            .insert(name, value)
            .is_some_and(|earlier| earlier != value)
        {
            return Err(error(
                path,
                format!("line {number} gives a register a second value"),
            ));
        }
    }
    let has = |name| values.contains_key(name);
    let (arch, sp) = match () {
        () if has("rip") => (Arch::X86_64, "rsp"),
        () if has("eip") => (Arch::X86, "esp"),
        () if has("pc") && (has("r0") || has("r7") || has("ip")) => {
            return Err(error(path, "32-bit Arm is not supported"));
        }
        () if has("pc") => (Arch::Arm64, "sp"),
        () => {
            return Err(error(
                path,
                "no program counter: one of rip, eip and pc must be given",
            ));
        }
    };
    if !has(sp) {
        return Err(error(path, format!("no stack pointer: {sp} must be given")));
    }
    let mut registers = Registers::new(arch);
    // Flags and the like may be listed too, and are not needed.
    for (name, value) in values {
        registers.set_named(name, value);
    }
    Ok(registers)
}

fn read_stack(folder: &Path) -> Result<Vec<(u64, Vec<u8>)>, SnapshotError> {
    let single = folder.join("stack.data");
    let numbered = (0..MOST_STACKS).map(|index| folder.join(format!("stack{index}.data")));
    let mut paths: Vec<_> = numbered.filter(|path| path.exists()).collect();
    if paths.is_empty() || single.exists() {
        paths.insert(0, single);
    }
    let read = |path: &PathBuf| {
        let bytes = read_file(path, LARGEST_STACK)?;
        let (start, rest) = bytes
            .split_first_chunk()
            .ok_or_else(|| error(path, "too short to hold its 8-byte start address"))?;
        Ok((u64::from_le_bytes(*start), rest.to_vec()))
    };
    paths.iter().map(read).collect()
}

/// Notes which pages of JIT code a walk reads.
struct CodeReadLogger<'a> {
    reader: Option<&'a dyn CodeReader>,
    pages: RefCell<BTreeSet<u64>>,
}

impl CodeReader for CodeReadLogger<'_> {
    fn read_code(&self, address: u64, buffer: &mut [u8]) -> usize {
        let count = self
            .reader
            .map_or(0, |reader| reader.read_code(address, buffer));
        let pages =
            (address & !(PAGE - 1)..address.saturating_add(count as u64)).step_by(PAGE as usize);
        self.pages.borrow_mut().extend(pages);
        count
    }
}

/// Saves a sample in `folder`, with copies of the modules that its walk passes through.
pub fn write(
    folder: &Path,
    space: &AddressSpace,
    mode: UnwindMode,
    sample: &StackSample<'_>,
) -> io::Result<()> {
    let spy = CodeReadLogger {
        reader: sample.code,
        pages: RefCell::default(),
    };
    let mut frames = Vec::new();
    space.clone().unwind(
        mode,
        &StackSample {
            code: Some(&spy),
            ..*sample
        },
        &mut frames,
    );
    let mut pages = spy.pages.into_inner();
    pages.extend(frames.iter().map(|frame| frame.pc & !(PAGE - 1)));

    fs::create_dir_all(folder)?;
    let mut maps = String::new();
    let mut list = |start: u64, end: u64, offset: u64, name: &str| {
        let _ = writeln!(maps, "{start:x}-{end:x} r-xp {offset:x} 00:00 0 {name}");
    };
    let mut names = BTreeMap::new();
    for region in space.maps.iter() {
        let CodeMapping {
            entry,
            module,
            code,
        } = &region.mapping;
        match code {
            CodeKind::Image(image) => {
                let name = file_name(image, &mut names);
                if frames.iter().any(|frame| frame.module == Some(*module)) {
                    image
                        .copy_to(&mut File::create(folder.join(&name))?)
                        .map_err(io::Error::other)?;
                }
                list(entry.start, entry.end, entry.offset, &name);
            }
            CodeKind::Uprobes => list(entry.start, entry.end, 0, "[uprobes]"),
            CodeKind::Trampoline => list(entry.start, entry.end, 0, TRAMPOLINES),
            CodeKind::Jit => {
                for &page in pages.range(entry.start & !(PAGE - 1)..entry.end) {
                    let (start, end) = (
                        page.max(entry.start),
                        page.saturating_add(PAGE).min(entry.end),
                    );
                    let mut code = vec![0; (end - start) as usize];
                    let count = sample
                        .code
                        .map_or(0, |reader| reader.read_code(start, &mut code));
                    let name = format!("jit-{start:x}.bin");
                    fs::write(folder.join(&name), &code[..count])?;
                    list(start, end, 0, &name);
                }
            }
        }
    }
    fs::write(folder.join("maps.txt"), maps)?;
    let objects = frames
        .iter()
        .filter_map(|frame| space.maps.object_at(frame.address));
    let objects: BTreeMap<_, _> = objects
        .map(|object| (object.code.start, &object.image))
        .collect();
    for (index, image) in objects.into_values().enumerate() {
        let mut file = vec![0; 8];
        image.copy_to(&mut file).map_err(io::Error::other)?;
        fs::write(folder.join(format!("jit{index}.data")), file)?;
    }
    let registers = sample
        .registers
        .named()
        .map(|(name, value)| format!("{name}: {value:x}\n"));
    fs::write(folder.join("regs.txt"), registers.collect::<String>())?;
    write_stack(folder, sample.stack)
}

/// A name that is safe in the folder and in `maps.txt`, and that no other module and none of our own files has.
fn file_name(image: &Arc<Image>, names: &mut BTreeMap<String, *const Image>) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "+-._".contains(c);
    let plain: String = image
        .name()
        .chars()
        .filter(|&c| is_plain(c))
        .take(60)
        .collect();
    let is_usable = plain.starts_with(char::is_alphanumeric)
        && ![".txt", ".data", ".bin"]
            .iter()
            .any(|end| plain.ends_with(end));
    let numbered = format!("{}-{plain}.elf", names.len());
    let mut is_free = |name: &String| {
        *names.entry(name.clone()).or_insert(Arc::as_ptr(image)) == Arc::as_ptr(image)
    };
    if is_usable && is_free(&plain) {
        return plain;
    }
    names.insert(numbered.clone(), Arc::as_ptr(image));
    numbered
}

fn write_stack(folder: &Path, stack: &[StackBytes<'_>]) -> io::Result<()> {
    stack.iter().enumerate().try_for_each(|(index, part)| {
        let name = if stack.len() == 1 {
            "stack.data".to_owned()
        } else {
            format!("stack{index}.data")
        };
        fs::write(
            folder.join(name),
            [&part.start.to_le_bytes(), part.bytes].concat(),
        )
    })
}
