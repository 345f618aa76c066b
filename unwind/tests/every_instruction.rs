//! Unwinds real programs at every instruction, and compares with the calls that were really made.
#![cfg(target_arch = "x86_64")]

mod common;

use std::path::Path;

use common::tracer::Tracee;
use orbit_unwind::{
    AddressSpace, Arch, Registers, StackBytes, StackFrame, StackSample, UnwindEnd, UnwindMode,
    UnwindStatus,
};

const WHOLE: usize = 1 << 16;
const SHORT: usize = 256;

/// Of the instructions traced, how many gave a whole stack.
#[derive(Debug, Default)]
struct UnwindCounts {
    steps: usize,
    dwarf: usize,
    /// Those before the program first calls another module.
    own_steps: usize,
    own_frame_pointers: usize,
    without_registers: usize,
    deepest: usize,
}

struct Checker {
    tracee: Tracee,
    space: AddressSpace,
    /// The return addresses outside `main`.
    outer: Vec<u64>,
}

impl Checker {
    fn unwind(
        &mut self,
        mode: UnwindMode,
        copied: usize,
        chain: &[u64],
    ) -> (Vec<StackFrame>, UnwindEnd) {
        let Tracee {
            registers,
            access,
            interrupted,
            ..
        } = &self.tracee;
        let others = interrupted.iter().filter(|_| copied == WHOLE);
        let copies: Vec<_> = [&registers.sp()]
            .into_iter()
            .chain(others)
            .map(|&sp| (sp, self.tracee.read(sp, copied)))
            .collect();
        let stack: Vec<_> = copies
            .iter()
            .map(|(start, bytes)| StackBytes {
                start: *start,
                bytes,
            })
            .collect();
        let stack_is_cut = stack[0].bytes.len() == copied;
        let sample = StackSample {
            stack_is_cut,
            chain,
            code: Some(access),
            ..StackSample::new(registers, &stack)
        };
        let mut frames = Vec::new();
        let end = self.space.unwind(mode, &sample, &mut frames);
        (frames, end)
    }

    /// As for a sleeping thread, of which `/proc` tells only the program counter and the stack pointer.
    fn check_with_two_registers(&mut self) -> UnwindStatus {
        let all = self.tracee.registers.clone();
        self.tracee.registers = Registers::from_perf(all.arch(), 0b11 << 7, &[all.sp(), all.pc()]);
        let end = self.check(UnwindMode::Dwarf, WHOLE, &[]);
        self.tracee.registers = all;
        end.status
    }

    /// Every frame found must be true, and a walk that claims to be whole must be.
    fn check(&mut self, mode: UnwindMode, copied: usize, chain: &[u64]) -> UnwindEnd {
        let (frames, end) = self.unwind(mode, copied, chain);
        let inner = [self.tracee.registers.pc()]
            .into_iter()
            .chain(self.tracee.returns.iter().rev().copied());
        let truth: Vec<u64> = inner.chain(self.outer.iter().copied()).collect();
        let found: Vec<u64> = frames.iter().map(|frame| frame.pc).collect();
        // A frame-pointer walk ends in the function that called `main`.
        let least = if mode == UnwindMode::Dwarf {
            truth.len()
        } else {
            truth.len() - self.outer.len() + 1
        };
        let is_right = truth.starts_with(&found)
            && (end.status != UnwindStatus::Complete || found.len() >= least);
        assert!(
            is_right,
            "{mode:?} with {copied} bytes: {end:x?} after {frames:x?}, but the stack is {truth:x?}"
        );

        end
    }
}

fn trace(command: &str, source: &str, arch: Arch) -> UnwindCounts {
    let folder = tempfile::tempdir().unwrap();
    trace_built(
        &common::build(command, source, &folder.path().join("program")),
        command,
        arch,
    )
}

fn trace_built(program: &Path, command: &str, arch: Arch) -> UnwindCounts {
    let tracee = Tracee::start(program, arch);
    let mut checker = Checker {
        space: tracee.space(),
        tracee,
        outer: Vec::new(),
    };
    let (frames, end) = checker.unwind(UnwindMode::Dwarf, WHOLE, &[]);
    assert_eq!(
        end.status,
        UnwindStatus::Complete,
        "{command}: {end:x?} after {frames:x?}"
    );
    assert_eq!(
        frames[0].module,
        frames.last().unwrap().module,
        "the root is the program's own _start"
    );
    checker.outer = frames[1..].iter().map(|frame| frame.pc).collect();

    let mut tally = UnwindCounts::default();
    while checker.tracee.step() {
        let chain = checker.tracee.chain();
        let dwarf = checker.check(UnwindMode::Dwarf, WHOLE, &[]).status;
        let frame_pointers = checker
            .check(UnwindMode::FramePointers, SHORT, &chain)
            .status;
        let short = checker.check(UnwindMode::Dwarf, SHORT, &[]);
        if dwarf == UnwindStatus::Complete && checker.tracee.interrupted.is_empty() {
            assert!(
                matches!(
                    short.status,
                    UnwindStatus::Complete | UnwindStatus::StackTooSmall
                ),
                "{short:x?}"
            );
        }
        assert!(matches!(
            frame_pointers,
            UnwindStatus::Complete | UnwindStatus::FramePointerError
        ));

        if dwarf == UnwindStatus::Complete {
            tally.without_registers +=
                usize::from(checker.check_with_two_registers() == UnwindStatus::Complete);
        }

        let is_own = checker.space.locate(checker.tracee.registers.pc()).module == frames[0].module;
        if is_own && tally.own_steps == tally.steps {
            tally.own_steps += 1;
            tally.own_frame_pointers += usize::from(frame_pointers == UnwindStatus::Complete);
        }
        tally.steps += 1;
        tally.dwarf += usize::from(dwarf == UnwindStatus::Complete);
        tally.deepest = tally.deepest.max(checker.tracee.returns.len());
    }
    eprintln!("{command}: {tally:?}");
    assert!(
        tally.steps > 100 && tally.deepest >= 3,
        "{command}: {tally:?}"
    );
    tally
}

fn whole_everywhere(command: &str) -> UnwindCounts {
    let tally = trace(command, "calls.c", Arch::X86_64);
    assert_eq!(tally.dwarf, tally.steps, "{command}");
    tally
}

#[test]
fn gcc_and_clang_without_frame_pointers() {
    if common::has(&["gcc", "clang"]) {
        for compiler in [
            "gcc -O2",
            "clang -O2",
            "gcc -O2 -static",
            "gcc -O2 -no-pie -fcf-protection -Wl,-z,ibtplt",
        ] {
            let tally = whole_everywhere(&format!("{compiler} -fomit-frame-pointer"));
            assert!(
                tally.own_frame_pointers < tally.own_steps,
                "there is no chain to follow"
            );
        }
    }
}

#[test]
fn gcc_and_clang_with_frame_pointers() {
    if common::has(&["gcc", "clang"]) {
        for compiler in ["gcc -O2", "clang -O2", "gcc -O0"] {
            let tally = whole_everywhere(&format!("{compiler} -fno-omit-frame-pointer"));
            assert!(
                tally.own_steps > 400 && tally.without_registers * 2 > tally.steps,
                "{tally:?}"
            );
            assert_eq!(tally.own_frame_pointers, tally.own_steps, "{compiler}");
        }
    }
}

#[test]
fn lld_and_mold_layouts() {
    if common::has(&["clang", "ld.lld", "mold"]) {
        whole_everywhere("clang -O2 -fuse-ld=lld");
        whole_everywhere("clang -O2 -fuse-ld=mold");
    }
}

#[test]
fn debug_frame_in_place_of_eh_frame() {
    if common::has(&["gcc"]) {
        whole_everywhere("gcc -O2 -g -gz -fno-asynchronous-unwind-tables");
    }
}

#[test]
fn code_without_any_tables() {
    if common::has(&["gcc", "clang"]) {
        whole_everywhere("clang -O2 -fno-asynchronous-unwind-tables -fno-unwind-tables");
        let tally = trace(
            "gcc -O2 -fno-asynchronous-unwind-tables",
            "calls.c",
            Arch::X86_64,
        );
        assert!(tally.dwarf * 10 > tally.steps * 9, "{tally:?}");
    }
}

#[test]
fn rustc_with_and_without_frame_pointers() {
    if common::has(&["rustc"]) {
        for choice in ["yes", "no"] {
            let tally = trace(
                &format!("rustc -Copt-level=2 -Cforce-frame-pointers={choice}"),
                "calls.rs",
                Arch::X86_64,
            );
            assert_eq!(tally.dwarf, tally.steps);
        }
    }
}

#[test]
fn windows_code_from_mingw_and_clang() {
    if !common::has(&["gcc", "x86_64-w64-mingw32-gcc", "clang", "lld-link"]) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let loader = common::build("gcc -O2", "load_pe.c", &folder.path().join("game"));
    let clang =
        "clang --target=x86_64-pc-windows-msvc -fuse-ld=lld -Wl,/entry:start,/subsystem:console";
    for compiler in ["x86_64-w64-mingw32-gcc -e start", clang] {
        for level in ["-O0", "-O2"] {
            let command = format!("{compiler} {level} -nostdlib -mno-stack-arg-probe");
            common::build(&command, "windows_calls.c", &folder.path().join("game.exe"));
            let tally = trace_built(&loader, &command, Arch::X86_64);
            assert_eq!(tally.dwarf, tally.steps, "{command}");
        }
    }
}

#[test]
fn thirty_two_bit_programs() {
    if common::has(&["gcc"]) {
        let trace = |flags| {
            trace(
                &format!("gcc -O2 -m32 -nostdlib -static -fno-pie {flags}"),
                "calls32.c",
                Arch::X86,
            )
        };
        let tally = trace("-fomit-frame-pointer");
        assert_eq!(tally.dwarf, tally.steps);
        let tally = trace("-fno-omit-frame-pointer");
        assert_eq!(
            (tally.dwarf, tally.own_frame_pointers),
            (tally.steps, tally.steps)
        );
        let tally = trace("-fno-omit-frame-pointer -fno-asynchronous-unwind-tables");
        assert!(tally.dwarf * 10 > tally.steps * 9, "{tally:?}");
    }
}
