//! Snapshots: made under qemu for arm64, written and read back for x86-64, and damaged.
#![cfg(target_arch = "x86_64")]

mod common;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use common::tracer::Tracee;
use orbit_symbols::{Access, Search, Symbols};
use orbit_unwind::snapshot::{self, UnwindSnapshot};
use orbit_unwind::{
    Arch, CodeKind, CodeMapping, MapEntry, StackBytes, StackFrame, StackSample, UnwindEnd,
    UnwindMode, UnwindStatus,
};

fn unwind(folder: &Path) -> (Vec<StackFrame>, UnwindEnd) {
    let mut frames = Vec::new();
    let end = UnwindSnapshot::read(folder).unwrap().unwind(&mut frames);
    (frames, end)
}

fn pcs(frames: &[StackFrame]) -> Vec<u64> {
    frames.iter().map(|frame| frame.pc).collect()
}

#[test]
fn arm64_with_pointer_authentication_and_signals() {
    if !common::has(&["aarch64-linux-gnu-gcc", "qemu-aarch64"]) {
        return;
    }
    for flags in [
        "-mbranch-protection=pac-ret+leaf",
        "-mbranch-protection=standard -fomit-frame-pointer",
    ] {
        let folder = tempfile::tempdir().unwrap();
        let program = common::build(
            &format!("aarch64-linux-gnu-gcc -O2 -static {flags}"),
            "sampled.c",
            &folder.path().join("sampled"),
        );
        let mut qemu = Command::new("qemu-aarch64");
        // Signals arrive between translated blocks, so each instruction is made one.
        qemu.envs([("QEMU_SINGLESTEP", "1"), ("QEMU_ONE_INSN_PER_TB", "1")])
            .args(["-cpu", "max,pauth-impdef=on"]);
        assert!(
            qemu.args([&program, folder.path()])
                .status()
                .unwrap()
                .success()
        );

        let symbols = Symbols::load(
            orbit_symbols::Image::open(&program, &Access::own()).unwrap(),
            &Access::own(),
            &Search::default(),
        );
        let name = |frame: &StackFrame| {
            symbols
                .resolve(frame.address)
                .frames
                .pop()
                .unwrap()
                .function
        };
        let (mut places, mut signed) = (BTreeSet::new(), 0);
        for index in (0..)
            .step_by(2)
            .take_while(|index: &usize| folder.path().join(index.to_string()).exists())
        {
            let (frames, end) = unwind(&folder.path().join(index.to_string()));
            let names = Vec::from_iter(frames.iter().map(name)).join(" < ");
            let whole = "c < b < a < main < __libc_start_call_main < __libc_start_main < _start";
            assert!(
                end.status == UnwindStatus::Complete
                    && whole.ends_with(&names)
                    && frames.len() >= 4,
                "{flags}: {names}: {end:?}"
            );
            places.insert(frames[0].pc);

            let (in_handler, end) = unwind(&folder.path().join((index + 1).to_string()));
            assert_eq!(end.status, UnwindStatus::Complete);
            assert!(
                pcs(&in_handler).ends_with(&pcs(&frames))
                    && name(&in_handler[in_handler.len() - frames.len() - 2]) == "on_timer"
            );

            let stack = fs::read(folder.path().join(format!("{index}/stack.data"))).unwrap();
            let is_signed =
                |word: u64| word >> 48 != 0 && pcs(&frames).contains(&(word & 0xffff_ffff_ffff));
            signed += usize::from(
                stack
                    .as_chunks()
                    .0
                    .iter()
                    .any(|word| is_signed(u64::from_le_bytes(*word))),
            );
        }
        assert!(
            places.len() >= 10 && signed > 0,
            "{flags}: {places:x?}, {signed} with signatures"
        );
    }
}

/// Saves the sample of `calls.c` at the first instruction that `is_wanted`, and returns its frames.
fn save(
    folder: &Path,
    is_wanted: impl Fn(&[StackFrame], &[CodeMapping]) -> bool,
) -> Vec<StackFrame> {
    let mut tracee = Tracee::start(
        &common::build("gcc -O2", "calls.c", &folder.join("calls")),
        Arch::X86_64,
    );
    let (mut space, mappings, mut frames) = (tracee.space(), tracee.mappings(), Vec::new());
    loop {
        assert!(tracee.step());
        let starts = [tracee.registers.sp()]
            .into_iter()
            .chain(tracee.interrupted.clone());
        let copies: Vec<_> = starts
            .map(|start| (start, tracee.read(start, 1 << 16)))
            .collect();
        let stack: Vec<_> = copies
            .iter()
            .map(|(start, bytes)| StackBytes {
                start: *start,
                bytes,
            })
            .collect();
        let sample = StackSample {
            code: Some(&tracee.access),
            ..StackSample::new(&tracee.registers, &stack)
        };
        space.unwind(UnwindMode::Dwarf, &sample, &mut frames);
        if is_wanted(&frames, &mappings) {
            snapshot::write(&folder.join("snapshot"), &space, UnwindMode::Dwarf, &sample).unwrap();
            return frames;
        }
    }
}

fn in_jit(frames: &[StackFrame], mappings: &[CodeMapping]) -> usize {
    frames
        .iter()
        .filter(|frame| matches!(mappings[frame.module.unwrap() as usize].code, CodeKind::Jit))
        .count()
}

#[test]
fn what_is_saved_unwinds_the_same() {
    if !common::has(&["gcc"]) {
        return;
    }
    let below_jit = |frames: &[StackFrame], mappings: &[CodeMapping]| {
        in_jit(&frames[2.min(frames.len())..], mappings) == 2
    };
    let in_vdso = |frames: &[StackFrame], mappings: &[CodeMapping]| {
        mappings[frames[0].module.unwrap() as usize].entry.path == Path::new("[vdso]")
    };
    for is_wanted in [
        &below_jit as &dyn Fn(&[StackFrame], &[CodeMapping]) -> bool,
        &in_vdso,
    ] {
        let folder = tempfile::tempdir().unwrap();
        let live = save(folder.path(), is_wanted);
        fs::remove_file(folder.path().join("calls")).unwrap();
        let (saved, end) = unwind(&folder.path().join("snapshot"));
        assert_eq!(
            (pcs(&saved), end.status),
            (pcs(&live), UnwindStatus::Complete)
        );
    }
}

#[test]
fn failures_are_classified_and_keep_their_frames() {
    if !common::has(&["gcc"]) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let truth = save(folder.path(), |frames, _| frames.len() == 12);
    let folder = folder.path().join("snapshot");
    let check = |change: &dyn Fn(&mut UnwindSnapshot),
                 status: UnwindStatus,
                 kept: std::ops::Range<usize>| {
        let (mut snapshot, mut frames) = (UnwindSnapshot::read(&folder).unwrap(), Vec::new());
        change(&mut snapshot);
        let end = snapshot.unwind(&mut frames);
        assert_eq!(end.status, status, "{}", end.reason);
        assert!(
            pcs(&truth).starts_with(&pcs(&frames)) && kept.contains(&frames.len()),
            "{frames:x?}"
        );
    };
    let hook = |snapshot: &mut UnwindSnapshot, start: u64, code| {
        snapshot.space.map(CodeMapping {
            entry: MapEntry {
                start,
                end: start + 1,
                ..MapEntry::default()
            },
            module: 0,
            code,
        });
    };
    let overwrite = |snapshot: &mut UnwindSnapshot, frame: usize| {
        let words = snapshot.stack[0].1.as_chunks_mut().0;
        *words
            .iter_mut()
            .find(|word| **word == truth[frame].pc.to_le_bytes())
            .unwrap() = 0x1234u64.to_le_bytes();
    };
    check(
        &|snapshot| snapshot.stack[0].1.truncate(64),
        UnwindStatus::StackTooSmall,
        2..11,
    );
    check(
        &|snapshot| overwrite(snapshot, 1),
        UnwindStatus::DwarfErrorInInnermost,
        1..2,
    );
    check(
        &|snapshot| overwrite(snapshot, 9),
        UnwindStatus::DwarfError,
        9..10,
    );
    check(
        &|snapshot| hook(snapshot, truth[0].pc, CodeKind::Uprobes),
        UnwindStatus::InUprobe,
        1..2,
    );
    check(
        &|snapshot| hook(snapshot, truth[0].pc, CodeKind::Trampoline),
        UnwindStatus::InUserHook,
        1..2,
    );
    let hijack = |snapshot: &mut UnwindSnapshot| {
        overwrite(snapshot, 9);
        hook(snapshot, 0x1234, CodeKind::Uprobes);
    };
    check(&hijack, UnwindStatus::PatchFailed, 9..10);

    let mut random = fastrand::Rng::with_seed(7);
    let mut snapshot = UnwindSnapshot::read(&folder).unwrap();
    let (stack, registers, mut frames) = (
        snapshot.stack.clone(),
        snapshot.registers.clone(),
        Vec::new(),
    );
    for _ in 0..2000 {
        (snapshot.stack, snapshot.registers) = (stack.clone(), registers.clone());
        let mut value = || match random.u8(..4) {
            0 => random.u64(..),
            1 => u64::MAX - random.u64(..16),
            2 => registers.sp() + random.u64(..512),
            _ => truth[random.usize(..12)].pc + random.u64(..400),
        };
        let (pc, fp, word) = (value(), value(), value());
        snapshot.registers.set_named("rip", pc);
        snapshot
            .registers
            .set_named(["rbp", "rsp", "rbx"][pc as usize % 3], fp);
        snapshot.stack[0].1[(word as usize % 32) * 8..][..8].copy_from_slice(&word.to_le_bytes());
        snapshot.unwind(&mut frames);
        assert_eq!(frames[0].pc, pc);
    }
}

#[test]
fn a_reused_address_takes_the_new_modules_tables() {
    if !common::has(&["gcc"]) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let truth = save(folder.path(), |frames, _| frames.len() == 12);
    let open = |path: &Path| orbit_symbols::Image::open(path, &Access::own()).unwrap();
    let other = open(&common::build(
        "gcc -O0",
        "calls.c",
        &folder.path().join("other"),
    ));
    let maps = fs::read_to_string(folder.path().join("snapshot/maps.txt")).unwrap();
    let entry =
        MapEntry::parse(maps.lines().find(|line| line.ends_with(" calls")).unwrap()).unwrap();

    let (mut snapshot, mut frames) = (
        UnwindSnapshot::read(&folder.path().join("snapshot")).unwrap(),
        Vec::new(),
    );
    snapshot.space.map(CodeMapping {
        entry: entry.clone(),
        module: 70,
        code: CodeKind::Image(other),
    });
    snapshot.unwind(&mut frames);
    assert!(frames[0].module == Some(70) && pcs(&frames) != pcs(&truth));
    snapshot.space.map(CodeMapping {
        entry,
        module: 71,
        code: CodeKind::Image(open(&folder.path().join("calls"))),
    });
    snapshot.unwind(&mut frames);
    assert!(frames[0].module == Some(71) && pcs(&frames) == pcs(&truth));
}
