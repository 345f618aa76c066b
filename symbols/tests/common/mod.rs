//! A folder in which to build and take apart the test programs.
#![allow(dead_code, reason = "each test file uses a part")]

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use orbit_symbols::{Access, Image, MapEntry, Search, Symbols};

/// Returns `met`, after saying that the test is skipped if it is false. Nothing is skipped in CI.
pub(crate) fn given(met: bool, otherwise: &str) -> bool {
    if !met {
        assert!(std::env::var_os("CI").is_none(), "{otherwise}");
        eprintln!("skipped: {otherwise}");
    }
    met
}

pub(crate) fn has(tools: &[&str]) -> bool {
    tools.iter().all(|tool| {
        given(
            Command::new(tool).arg("--version").output().is_ok(),
            &format!("{tool} is not installed"),
        )
    })
}

pub(crate) struct Folder(tempfile::TempDir);

impl Folder {
    /// With a copy of `tests/programs`.
    pub(crate) fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for source in Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/programs")
            .read_dir()
            .unwrap()
        {
            let source = source.unwrap();
            std::fs::copy(source.path(), folder.0.path().join(source.file_name())).unwrap();
        }
        folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs shell commands here, and returns what they print.
    pub(crate) fn sh(&self, script: &str) -> String {
        let output = Command::new("sh")
            .args(["-ec", script])
            .current_dir(&self.0)
            .env_remove("DEBUGINFOD_URLS")
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{script}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    pub(crate) fn symbols(&self, name: &str, search: &Search) -> Symbols {
        Symbols::load(
            Image::open(&self.path(name), &Access::own()).unwrap(),
            &Access::own(),
            search,
        )
    }

    pub(crate) fn search(&self, locations: &[&str]) -> Search {
        let mut search = Search::default();
        search.directories = locations
            .iter()
            .map(|location| self.path(location))
            .collect();
        search
    }

    /// Starts a shell command that prints a line when it is ready, and then waits for its input to end.
    pub(crate) fn start(&self, command: &str) -> RunningProgram {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!("exec {command}")])
            .current_dir(&self.0);
        let mut child = shell
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let mut line = String::new();
        assert_ne!(
            output.read_line(&mut line).unwrap(),
            0,
            "{command} printed nothing"
        );
        RunningProgram {
            access: Access::of_process(child.id()).unwrap(),
            child,
            output,
            line,
        }
    }
}

pub(crate) struct RunningProgram {
    pub(crate) child: Child,
    pub(crate) output: BufReader<std::process::ChildStdout>,
    pub(crate) access: Access,
    /// The first that it printed.
    pub(crate) line: String,
}

impl RunningProgram {
    pub(crate) fn mapping(&self, name: &str) -> MapEntry {
        let maps = self.access.maps().unwrap();
        maps.into_iter()
            .find(|entry| entry.executable && entry.plain_path().ends_with(name))
            .unwrap()
    }
}

impl Drop for RunningProgram {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The one function of this name.
pub(crate) fn only(symbols: &Symbols, name: &str) -> orbit_symbols::FunctionSymbol {
    let found = symbols.functions().find(name);
    assert_eq!(found.len(), 1, "{name}: {found:?}, {:?}", symbols.report());
    found[0].clone()
}

/// The names of all the functions that hold some byte of `function`, inlined ones too.
pub(crate) fn names_within(
    symbols: &Symbols,
    function: &str,
) -> std::collections::BTreeSet<String> {
    let function = only(symbols, function);
    let frames = (function.address..function.address + function.size)
        .flat_map(|at| symbols.resolve(at).frames);
    frames.map(|frame| frame.function).collect()
}

/// Compares every byte of these functions with what `llvm-symbolizer` says of `file`, which counts addresses from `base`.
/// Returns the deepest inline chain.
pub(crate) fn compare_with_llvm(
    folder: &Folder,
    file: &str,
    base: u64,
    symbols: &Symbols,
    functions: &[&str],
) -> usize {
    let functions = functions.iter().map(|name| only(symbols, name));
    let addresses: Vec<u64> = functions
        .flat_map(|function| function.address..function.address + function.size)
        .collect();
    let list: String = addresses
        .iter()
        .map(|address| format!("{:#x}\n", base + address))
        .collect();
    std::fs::write(folder.path("addresses"), list).unwrap();
    let answers = folder.sh(&format!(
        "llvm-symbolizer --no-demangle --obj={file} < addresses"
    ));
    let answers: Vec<&str> = answers.trim_end().split("\n\n").collect();
    assert_eq!(answers.len(), addresses.len());

    let mut deepest = 0;
    for (address, answer) in addresses.into_iter().zip(answers) {
        let (lines, ours) = (
            Vec::from_iter(answer.lines()),
            symbols.resolve(address).frames,
        );
        let context = format!("{address:#x}: {ours:#?}\n{answer}");
        assert_eq!(ours.len() * 2, lines.len(), "{context}");
        for (frame, [name, place]) in ours.iter().zip(lines.as_chunks().0) {
            // Where the compiler gave no linkage name, we add the scope and the parameters.
            let name = orbit_symbols::demangle(name);
            // In a MinGW build, LLVM may prefer a linker's label at the same address.
            assert!(
                frame.function.contains(&*name) || name.starts_with("___crt_"),
                "{context}"
            );
            let [column, line, file] = Vec::from_iter(place.rsplitn(3, ':'))[..] else {
                panic!("{context}")
            };
            assert_eq!(frame.line.to_string(), line, "{context}");
            assert!(
                frame.line == 0
                    || frame.column == 0 && base != 0
                    || frame.column.to_string() == column,
                "{context}"
            );
            assert!(
                frame.line == 0 || frame.file.as_deref().map(Path::new) == Some(Path::new(file)),
                "{context}"
            );
        }
        deepest = deepest.max(ours.len());
    }
    deepest
}
