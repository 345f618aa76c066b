//! Compiles the C and C++ programs of `tests/programs/`.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Run, Sandbox, repository};

/// A compiler's command line: `-O2 -g -pthread`, the folder of `Orbit.h`, and what is added.
pub struct Program {
    sources: Vec<PathBuf>,
    arguments: Vec<OsString>,
    compiler: OsString,
    name: OsString,
}

impl Program {
    /// A program named after its first source, a path below `tests/programs/` or an absolute one.
    pub fn new(source: impl AsRef<Path>) -> Self {
        let source = source.as_ref();
        let is_c = source.extension().is_some_and(|ending| ending == "c");
        let program = Self {
            sources: Vec::new(),
            arguments: Vec::new(),
            compiler: if is_c { "cc" } else { "c++" }.into(),
            name: source.file_stem().expect("a source file's name").into(),
        };
        program.source(source)
    }

    /// Adds a source file.
    pub fn source(mut self, source: impl AsRef<Path>) -> Self {
        let programs = repository().join("tests/programs");
        self.sources.push(programs.join(source));
        self
    }

    /// Adds arguments. They come last, so they override the defaults and can name libraries.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let arguments = arguments.into_iter().map(|word| word.as_ref().to_owned());
        self.arguments.extend(arguments);
        self
    }

    /// Replaces `cc` or `c++`.
    pub fn compiler(mut self, compiler: impl AsRef<OsStr>) -> Self {
        self.compiler = compiler.as_ref().to_owned();
        self
    }

    /// Names the output file.
    pub fn name(mut self, name: impl AsRef<OsStr>) -> Self {
        self.name = name.as_ref().to_owned();
        self
    }

    /// Compiles into the sandbox, and returns the output's path.
    #[track_caller]
    pub fn build(&self, sandbox: &Sandbox) -> PathBuf {
        let output = sandbox.path(&self.name);
        Command::new(&self.compiler)
            .current_dir(sandbox.path(""))
            .args(["-O2", "-g", "-pthread", "-I"])
            .arg(repository().join("instrument/include"))
            .arg("-o")
            .arg(&output)
            .args(&self.sources)
            .args(&self.arguments)
            .succeeds();
        output
    }
}
