//! Names of generated code from each of the three sources, as the code is replaced.

mod common;

use std::io::{BufRead, Write};

use common::{Folder, RunningProgram, given, has};
use orbit_symbols::jit::Jit;

const SECOND: u64 = 1_000_000_000;

struct JitProcess {
    folder: Folder,
    running: RunningProgram,
    jit: Jit,
}

impl JitProcess {
    fn start(command: &str) -> Option<Self> {
        let folder = has(&["gcc"]).then(Folder::new)?;
        folder.sh("gcc -O1 jit.c -o jit; mkdir tmp");
        let running = folder.start(command);
        let mut game = Self {
            jit: Jit::new(running.access.clone()),
            folder,
            running,
        };
        game.notice_mappings();
        Some(game)
    }

    /// With `tmp` of the folder as its `/tmp`.
    fn contained() -> Option<Self> {
        let can = given(rustix::process::geteuid().is_root(), "this test needs root")
            && has(&["unshare"]);
        can.then(|| Self::start("unshare --mount sh -ec 'mount -c --bind tmp /tmp; exec ./jit'"))?
    }

    fn notice_mappings(&mut self) {
        let access = &self.running.access;
        for entry in access
            .maps()
            .unwrap()
            .iter()
            .filter(|entry| entry.executable)
        {
            self.jit
                .notice(entry, access.open_mapped(entry).ok().as_ref());
        }
    }

    fn order(&mut self, line: &str) {
        writeln!(self.running.child.stdin.as_mut().unwrap(), "{line}").unwrap();
        self.running.output.read_line(&mut String::new()).unwrap();
    }

    fn append(&self, name: &str, bytes: &[u8]) {
        std::fs::File::options()
            .create(true)
            .append(true)
            .open(self.folder.path(name))
            .unwrap()
            .write_all(bytes)
            .unwrap();
    }

    fn map_name(&self) -> String {
        format!("tmp/perf-{}.map", self.running.line.trim())
    }

    fn name(&self, address: u64, time: u64) -> Option<&str> {
        self.jit
            .function(address, time)
            .map(|function| &*function.name)
    }
}

#[test]
fn a_perf_map_is_followed_as_it_grows() {
    let Some(mut game) = JitProcess::contained() else {
        return;
    };
    let map = game.map_name();
    assert!(game.jit.refresh(10).warnings.is_empty());
    game.append(&map, b"\xef\xbb\xbf1000 20 JS:*tick game.js:3\r\n\r\n0x2000\t0X10   _Z4drawv\nnonsense\n3000 10 hal");
    assert!(game.jit.refresh(20).warnings[0].contains("START SIZE NAME"));
    assert_eq!(
        [0x101f, 0x1020, 0x2000, 0x3000].map(|at| game.name(at, 25)),
        [Some("JS:*tick game.js:3"), None, Some("draw()"), None]
    );

    game.jit.refresh(30);
    game.append(&map, b"f\n1010 40 replacement\nmore nonsense\n");
    assert!(game.jit.refresh(40).warnings.is_empty());
    assert_eq!(game.name(0x3000, 25), Some("half"));
    // Between the two looks it could have been either.
    assert_eq!(
        [25, 35, 45].map(|time| game.name(0x1018, time)),
        [Some("JS:*tick game.js:3"), None, Some("replacement")]
    );
}

#[test]
fn the_map_of_an_earlier_process_is_not_believed() {
    let Some(mut game) = JitProcess::contained() else {
        return;
    };
    let map = game.map_name();
    game.append(&map, b"1000 20 stale\n");
    for change in ["touch -d '1 hour ago'", "touch MAP; chown 65534"] {
        game.folder
            .sh(&format!("{change} MAP").replace("MAP", &map));
        game.jit.refresh(10);
        assert_eq!(game.name(0x1000, 20), None);
    }
}

fn record(kind: u32, time: u64, numbers: &[u64], tail: &[u8]) -> Vec<u8> {
    let size = 16 + 8 * numbers.len() + tail.len();
    let words = [u64::from(kind) | (size as u64) << 32, time];
    words
        .iter()
        .chain(numbers)
        .flat_map(|word| word.to_le_bytes())
        .chain(tail.iter().copied())
        .collect()
}

#[test]
fn a_jitdump_gives_exact_times_lines_and_moves() {
    let Some(mut game) = JitProcess::start("./jit") else {
        return;
    };
    let header = [0x4a69_5444u32, 1, 40, 62, 0, 0, 0, 0, 0, 0]
        .map(u32::to_le_bytes)
        .concat();
    let load = |time, name: &[u8]| {
        record(
            0,
            time,
            &[0, 0x1000, 0x1000, 0x20, 0],
            &[name, &[0; 0x21]].concat(),
        )
    };
    let lines = record(2, 99, &[0x1000, 1, 0x1008, 7], b"game.lua\0");
    let records = [
        header,
        lines,
        load(100, b"first"),
        record(4, 150, &[1], &[]),
        load(200, b"second"),
    ]
    .concat();
    let (early, late) = records.split_at(records.len() - 60);
    game.append("jit-1.dump", early);
    game.order("announce jit-1.dump 0");
    game.notice_mappings();
    assert!(game.jit.refresh(250).warnings.is_empty());
    game.append(
        "jit-1.dump",
        &[
            late,
            &record(1, 300, &[0, 0x5000, 0x1000, 0x5000, 0x20, 0], &[]),
        ]
        .concat(),
    );
    assert!(game.jit.refresh(400).warnings.is_empty());

    assert_eq!(
        [99, 100, 199, 200].map(|time| game.name(0x1010, time)),
        [None, Some("first"), Some("first"), Some("second")]
    );
    assert_eq!(
        [
            game.name(0x5010, 299),
            game.name(0x5010, 300),
            game.name(0x1010, 300)
        ],
        [None, Some("second"), None]
    );
    let first = game.jit.function(0x1010, 100).unwrap();
    assert_eq!(
        (first.line(0x1007), first.line(0x1010)),
        (None, Some(("game.lua", 7)))
    );

    game.append("jit-1.dump", &[0; 32]);
    assert!(game.jit.refresh(500).warnings[0].ends_with("jit-1.dump: a record is damaged"));
    assert_eq!(game.name(0x5010, 600), Some("second"));
}

#[test]
fn the_gdb_list_is_followed_even_when_it_loops() {
    let Some(mut game) = JitProcess::start("./jit") else {
        return;
    };
    game.folder.sh("for f in fade blur glow; do echo \"int $f(int n) { return n * n; }\" | gcc -O1 -c -x c - -o $f.o; done");
    game.order("register fade.o 10000");
    game.order("register blur.o 11000");
    let starts: Vec<_> = game
        .jit
        .refresh(SECOND)
        .objects
        .iter()
        .map(|object| object.code.start)
        .collect();
    assert_eq!(starts, [0x10000, 0x11000]);

    game.order("replace glow.o 11000");
    assert_eq!(game.jit.refresh(2 * SECOND).retired[0].start, 0x11000);
    game.order("unregister - 11000");
    game.jit.refresh(3 * SECOND);
    assert_eq!(
        [SECOND / 2, 2 * SECOND, 3 * SECOND].map(|time| game.name(0x11001, time)),
        [Some("blur"), Some("glow"), None]
    );

    game.order("loop - 10000");
    let warnings: Vec<_> = (4..9)
        .flat_map(|time| game.jit.refresh(time * SECOND).warnings)
        .collect();
    assert!(
        warnings.len() == 1 && warnings[0].contains("loops"),
        "{warnings:?}"
    );
    assert_eq!(game.name(0x10001, 9 * SECOND), Some("fade"));
}
