//! The time and memory of an offline unwind, cold and cached, beside framehop on the same snapshot.

#[path = "../tests/common/mod.rs"]
mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::path::Path;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use common::tracer::Tracee;
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, Unwinder};
use object::{Object, ObjectSection};
use orbit_unwind::snapshot::{self, UnwindSnapshot};
use orbit_unwind::{Arch, MapEntry, StackBytes, StackSample, UnwindMode, UnwindStatus};

const ROUNDS: usize = 31;
const CACHED_UNWINDS: u32 = 2000;

struct Counting;

static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call is passed on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size() as isize, Relaxed);
        // SAFETY: the caller's promises are the ones that `System` asks for.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn cpu_ns() -> f64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` outlives the call.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

/// Reads a snapshot, and returns what unwinds it and counts its frames.
type Loader = fn(&Path) -> Box<dyn FnMut() -> usize>;

fn orbit(folder: &Path) -> Box<dyn FnMut() -> usize> {
    let (mut snapshot, mut frames) = (UnwindSnapshot::read(folder).unwrap(), Vec::new());
    Box::new(move || {
        let stack = [StackBytes {
            start: snapshot.stack[0].0,
            bytes: &snapshot.stack[0].1,
        }];
        let end = snapshot.space.unwind(
            UnwindMode::Dwarf,
            &StackSample::new(&snapshot.registers, &stack),
            &mut frames,
        );
        assert_eq!(end.status, UnwindStatus::Complete);
        frames.len()
    })
}

fn framehop(folder: &Path) -> Box<dyn FnMut() -> usize> {
    let UnwindSnapshot {
        modules,
        registers,
        stack,
        ..
    } = UnwindSnapshot::read(folder).unwrap();
    let mut unwinder = UnwinderX86_64::<Vec<u8>>::new();
    let maps = std::fs::read_to_string(folder.join("maps.txt")).unwrap();
    for (entry, module) in maps.lines().filter_map(MapEntry::parse).zip(&modules) {
        let Ok(image) = &module.image else { continue };
        let cache = object::ReadCache::new(image.file().unwrap());
        let file = object::read::elf::ElfFile64::<object::LittleEndian, _>::parse(&cache).unwrap();
        let section = |name| {
            let section = file.section_by_name(name).unwrap();
            (
                Some(section.address()..section.address() + section.size()),
                Some(section.data().unwrap().to_vec()),
            )
        };
        let ((eh_frame_svma, eh_frame), (eh_frame_hdr_svma, eh_frame_hdr)) =
            (section(".eh_frame"), section(".eh_frame_hdr"));
        let sections = ExplicitModuleSectionInfo {
            eh_frame_svma,
            eh_frame,
            eh_frame_hdr_svma,
            eh_frame_hdr,
            ..Default::default()
        };
        unwinder.add_module(framehop::Module::new(
            String::new(),
            entry.start..entry.end,
            image.load_bias(&entry).unwrap(),
            sections,
        ));
    }
    let fp = registers
        .named()
        .find(|(name, _)| *name == "rbp")
        .unwrap()
        .1;
    let (mut cache, mut frames) = (CacheX86_64::new(), Vec::new());
    Box::new(move || {
        let (start, bytes) = &stack[0];
        let word = |address: u64| {
            Some(u64::from_le_bytes(
                *bytes
                    .get(address.checked_sub(*start)? as usize..)?
                    .first_chunk()?,
            ))
        };
        let mut read = |address| word(address).ok_or(());
        let first = UnwindRegsX86_64::new(registers.pc(), registers.sp(), fp);
        let mut walk = unwinder.iter_frames(registers.pc(), first, &mut cache, &mut read);
        frames.clear();
        frames.extend(std::iter::from_fn(|| walk.next().unwrap()));
        frames.len()
    })
}

/// Microseconds cold, nanoseconds a frame cached, and kibibytes kept.
fn round(load: Loader, folder: &Path, depth: usize) -> [f64; 3] {
    let (before, start) = (LIVE_BYTES.load(Relaxed), cpu_ns());
    let mut unwind = load(folder);
    assert_eq!(unwind(), depth);
    let loaded = cpu_ns();
    (0..CACHED_UNWINDS).for_each(|_| assert_eq!(black_box(unwind()), depth));
    let cached = (cpu_ns() - loaded) / f64::from(CACHED_UNWINDS) / depth as f64;
    [
        (loaded - start) / 1e3,
        cached,
        (LIVE_BYTES.load(Relaxed) - before) as f64 / 1024.0,
    ]
}

fn main() {
    println!(
        "| stack | unwinder | cold, with reading the files | cached, a frame | memory kept |\n|---|---|--:|--:|--:|"
    );
    for (depth, outermost) in [(6, "level10"), (69, "level87")] {
        let folder = tempfile::tempdir().unwrap();
        let program = common::build(
            &format!("gcc -O2 -DOUTERMOST={outermost}"),
            "deep.c",
            &folder.path().join("deep"),
        );
        let tracee = Tracee::start(&program, Arch::X86_64);
        let (start, folder) = (tracee.registers.sp(), folder.path().join("snapshot"));
        let stack = [StackBytes {
            start,
            bytes: &tracee.read(start, 1 << 16),
        }];
        snapshot::write(
            &folder,
            &tracee.space(),
            UnwindMode::Dwarf,
            &StackSample::new(&tracee.registers, &stack),
        )
        .unwrap();

        let rounds = Vec::from_iter(
            (0..ROUNDS)
                .map(|_| [orbit as Loader, framehop].map(|load| round(load, &folder, depth))),
        );
        for (index, name) in ["Orbit", "framehop"].into_iter().enumerate() {
            let [cold, cached, memory] = [0, 1, 2].map(|column| {
                let mut values = Vec::from_iter(rounds.iter().map(|round| round[index][column]));
                values.sort_by(f64::total_cmp);
                values[ROUNDS / 2]
            });
            println!(
                "| {depth} frames | {name} | {cold:.0} µs | {cached:.1} ns | {memory:.0} KiB |"
            );
        }
    }
}
