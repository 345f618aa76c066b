//! Loading and searching a library of a million C++ functions.

#[path = "../tests/common/mod.rs"]
mod common;

use std::fmt::Write;

use orbit_symbols::Search;
use rustix::time::{ClockId, clock_gettime};

const COUNT: usize = 1_000_000;
const WORDS: [&str; 10] = [
    "Render", "Physics", "Audio", "Mesh", "Shadow", "Actor", "Stream", "Script", "Network",
    "Terrain",
];

/// The processor time of all threads, in milliseconds, and the result.
fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let now = || {
        let time = clock_gettime(ClockId::ProcessCPUTime);
        time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 / 1e6
    };
    let (start, result) = (now(), work());
    (now() - start, result)
}

fn main() {
    let folder = common::Folder::new();
    let mut assembly = String::new();
    for index in 0..COUNT {
        let class = format!(
            "{}{}System{}",
            WORDS[index % 10],
            WORDS[index / 10 % 10],
            index / 100 % 100
        );
        let method = format!("update{}", index / 10_000);
        let name = format!(
            "_ZN6engine{}{class}{}{method}ERKNS_7ContextEfi",
            class.len(),
            method.len()
        );
        writeln!(
            assembly,
            ".type {name},@function; {name}: ret; .size {name},1"
        )
        .unwrap();
    }
    std::fs::write(folder.path("many.s"), assembly).unwrap();
    folder.sh("gcc -shared -nostdlib many.s -o libmany.so");

    println!("| step | processor time | functions |\n|---|--:|--:|");
    let (load, symbols) = timed(|| folder.symbols("libmany.so", &Search::default()));
    let functions = symbols.functions();
    println!("| load | {load:.0} ms | {} |", functions.len());
    let (find, found) = timed(|| functions.find("MeshAudioSystem42::update77"));
    println!(
        "| find by name, before indexing | {find:.0} ms | {} |",
        found.len()
    );
    println!(
        "| index for search, once | {:.0} ms | |",
        timed(|| functions.prepare_search()).0
    );
    for query in ["e", "shadow", "terrainmesh update42", "absent"] {
        let mut runs = Vec::from_iter((0..9).map(|_| timed(|| functions.search(query).len())));
        runs.sort_by(|a, b| a.0.total_cmp(&b.0));
        println!("| search `{query}` | {:.1} ms | {} |", runs[4].0, runs[4].1);
    }
}
