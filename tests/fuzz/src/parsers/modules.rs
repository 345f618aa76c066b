//! What describes a game's code: ELF and PE files, a JIT's maps and dumps, and stack snapshots.

use std::fs;
use std::path::Path;
use std::process::Command;

use orbit_annotate::symbols::unwind_snapshot;
use orbit_symbols::frames::Scratch;
use orbit_symbols::jit::{Jit, Object};
use orbit_symbols::{Access, Image, MapEntry, Search, Symbols};
use orbit_tests::{has_program, repository};
use zerocopy::IntoBytes;

use super::parts::{join, split};

const SNAPSHOT_FILES: [&str; 4] = ["maps.txt", "regs.txt", "stack.data", "sampled"];

/// Builds one of the programs of the symbols' tests. `None` without the compiler.
fn compiled(command: &str) -> Option<Vec<u8>> {
    let mut words = command.split(' ');
    let compiler = words.next().filter(|name| has_program(name))?;
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("module.out");
    let mut compile = Command::new(compiler);
    compile.current_dir(repository().join("symbols/tests/programs"));
    let status = compile.args(words).arg("-o").arg(&output).status();
    assert!(status.unwrap().success(), "{command}");
    Some(fs::read(output).unwrap())
}

pub(super) fn parse_module(input: &[u8]) -> bool {
    let Ok(image) = Image::from_bytes(Path::new("module"), input.to_vec()) else {
        return false;
    };
    let symbols = Symbols::load(image.clone(), &Access::own(), &Search::default());
    let functions = symbols.functions();
    let starts = (0..functions.len().min(20)).map(|index| functions.get(index).address);
    let within = starts.flat_map(|start| [0, 5, 40].map(|offset| start.wrapping_add(offset)));
    for address in within.chain([0, image.entry(), u64::MAX]) {
        assert!(!symbols.resolve(address).frames.is_empty());
        symbols.slot_target(address);
        image.frames().function(address);
        image.frames().row(address, true, &mut Scratch::default());
        image.file_offset(address);
        _ = image.read(address, 64);
    }
    functions.search("a");
    image.code_checksum();
    Object::all(&image).count();
    true
}

pub(super) fn elf_seeds() -> Vec<Vec<u8>> {
    let commands = [
        "g++ -O2 -g -Wl,-z,noseparate-code game.cpp",
        "g++ -O2 -gdwarf-4 -gz -shared -fPIC -Wl,-z,noseparate-code game.cpp",
        "g++ -O2 -s -Wl,-z,noseparate-code game.cpp",
    ];
    commands.into_iter().filter_map(compiled).collect()
}

pub(super) fn pe_seeds() -> Vec<Vec<u8>> {
    let command =
        |debug| format!("x86_64-w64-mingw32-gcc -O2 {debug} -nostdlib -shared windows.c -e main");
    let commands = ["-g", "-s"].map(command);
    commands.iter().filter_map(|it| compiled(it)).collect()
}

/// The two parts are a perf map and a jitdump file. Each is read when half written, and again whole.
pub(super) fn parse_jit(input: &[u8]) -> bool {
    let pid = std::process::id();
    let folder = tempfile::tempdir().unwrap();
    let map = tempfile::TempPath::try_from_path(format!("/tmp/perf-{pid}.map")).unwrap();
    let dump = MapEntry {
        path: folder.path().join("jit-1.dump"),
        ..MapEntry::default()
    };
    let mut jit = Jit::new(Access::of_process(pid).unwrap());
    jit.notice(&dump, None);
    for halves in 1..=2 {
        for (path, bytes) in [&*map, &dump.path].into_iter().zip(split(input)) {
            fs::write(path, &bytes[..bytes.len() * halves / 2]).unwrap();
        }
        jit.refresh(1000 * halves as u64);
    }
    let places = (0..0x400).step_by(0x10);
    let queries = places.flat_map(|address| [500, 1500, 3000].map(|time| (address, time)));
    let found =
        queries.filter_map(|(address, time)| Some(jit.function(address, time)?.line(address)));
    found.count() > 0
}

pub(super) fn jit_seeds() -> Vec<Vec<u8>> {
    let record = |kind: u32, words: &[u64], text: &[u8]| {
        let size = (16 + 8 * words.len() + text.len()) as u32;
        [[kind, size, 100, 0].as_bytes(), words.as_bytes(), text].concat()
    };
    let dump = [
        [0x4a69_5444_u32, 1, 40, 62, 0, 1, 0, 0, 0, 0]
            .as_bytes()
            .to_vec(),
        record(2, &[0x100, 1, 0x110, 7], b"game.js\0"),
        record(0, &[0, 0x100, 0x100, 0x40, 1], b"update\0"),
        record(1, &[0, 0x200, 0x100, 0x200, 0x40, 1], b""),
    ];
    let map = b"300 40 draw\n0x320 0x40 JS:*draw game.js:1\n380 10 step\n";
    vec![join([map.to_vec(), dump.concat()])]
}

/// The parts are the snapshot's files.
pub(super) fn parse_snapshot(input: &[u8]) -> bool {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in SNAPSHOT_FILES.iter().zip(split(input)) {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    unwind_snapshot(folder.path(), &Search::default()).is_ok()
}

pub(super) fn snapshot_seeds() -> Vec<Vec<u8>> {
    let fixture = repository().join("tests/fixtures/arm64-snapshot");
    let arm64 = join(SNAPSHOT_FILES.map(|name| fs::read(fixture.join(name)).unwrap()));
    // Without unwind tables, the unwinder reads the instructions.
    let x86_64 = [
        "-fasynchronous-unwind-tables",
        "-fno-asynchronous-unwind-tables",
    ]
    .map(|tables| {
        let flags = "-O1 -nostdlib -static -Wl,-z,noseparate-code -D__declspec(x)= -e main";
        let program = compiled(&format!("gcc {tables} {flags} windows.c"))?;
        let entry = Image::from_bytes(Path::new("program"), program.clone())
            .ok()?
            .entry();
        let registers = format!("rip: {:x}\nrsp: 7000\nrbp: 7020\n", entry - 20);
        let stack = [0x7000].into_iter().chain(entry..entry + 30);
        let stack = stack.flat_map(u64::to_le_bytes).collect();
        let maps = "400000-401000 r-xp 0 00:00 0 sampled\n";
        Some(join([maps.into(), registers.into(), stack, program]))
    });
    x86_64.into_iter().flatten().chain([arm64]).collect()
}
