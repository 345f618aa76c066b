//! Builds the games that run on a JVM, on Mono, on .NET and on Boehm's collector.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use super::build;
use crate::{Driver, Run, Sandbox, has_program};

/// A runtime for C#. All three run what Mono's compiler makes.
#[derive(Clone, Copy, Debug)]
pub enum CSharpRuntime {
    MonoWithSgen,
    MonoWithBoehm,
    DotNet,
}

impl CSharpRuntime {
    fn program(self) -> Option<PathBuf> {
        match self {
            Self::MonoWithSgen => has_program("mono-sgen").then(|| "mono-sgen".into()),
            Self::MonoWithBoehm => has_program("mono-boehm").then(|| "mono-boehm".into()),
            // `scripts/test-tools.sh` sets it.
            Self::DotNet => env::var_os("ORBIT_TEST_DOTNET").map(PathBuf::from),
        }
    }

    pub fn is_installed(self) -> bool {
        self.program().is_some() && has_program("mcs")
    }

    /// Compiles the sources into the sandbox, and returns the command that runs them.
    #[track_caller]
    pub fn build(self, sandbox: &Sandbox, sources: &[PathBuf]) -> Command {
        const DOTNET_SETTINGS: &str = r#"{"runtimeOptions": {
            "framework": {"name": "Microsoft.NETCore.App", "version": "8.0.0"},
            "rollForward": "LatestMajor",
            "configProperties": {"System.Globalization.Invariant": true}}}"#;
        let game = sandbox.path("game.exe");
        Command::new("mcs")
            .args(["-optimize", &format!("-out:{}", game.display())])
            .args(sources)
            .succeeds();
        let settings = sandbox.path("game.runtimeconfig.json");
        fs::write(settings, DOTNET_SETTINGS).expect("write the settings of .NET");
        let mut command = sandbox.command(self.program().expect("ask `is_installed` first"));
        command.arg(game);
        command
    }
}

pub(super) fn can_draw() -> bool {
    has_program("glslangValidator") && Driver::Debian.is_installed()
}

pub(super) fn has_boehm() -> bool {
    can_draw() && Path::new("/usr/include/gc.h").exists()
}

pub(super) fn boehm(sandbox: &Sandbox) -> Command {
    let game = build::vulkan_program(sandbox, "tuning/boehm.c").args(["-lgc"]);
    sandbox.command(game.build(sandbox))
}

fn host_library(sandbox: &Sandbox) -> PathBuf {
    build::vulkan_program(sandbox, "tuning/managed_host.c")
        .args(["-shared", "-fPIC"])
        .name("libmanaged_host.so")
        .build(sandbox)
}

fn write_source(sandbox: &Sandbox, name: &str, text: String) -> PathBuf {
    fs::write(sandbox.path(name), text).expect("write a generated source");
    sandbox.path(name)
}

/// Its script is one method, so large that compiling it is felt.
pub(super) fn c_sharp(sandbox: &Sandbox, runtime: CSharpRuntime) -> Command {
    host_library(sandbox);
    let steps = match runtime {
        CSharpRuntime::DotNet => 20_000,
        _ => 3000,
    };
    let step = |it| format!("if (x % {it} == 1) x = x * 31 + {it}; else x ^= x >> 3;\n");
    let body = String::from_iter((2..steps).map(step));
    let scripts = format!(
        "static class Scripts {{ public static int Dungeon(int x) {{\n{body}return x; }} }}"
    );
    let scripts = write_source(sandbox, "Scripts.cs", scripts);
    runtime.build(sandbox, &[build::source_path("tuning/Managed.cs"), scripts])
}

/// A JVM compiles in the background, so what a first call costs there is the loading of classes.
pub(super) fn java(sandbox: &Sandbox) -> Command {
    let rooms = 0..600;
    let class = |it| {
        format!("static class Room{it} {{ static int enter(int x) {{ return x * 31 + {it}; }} }}\n")
    };
    let classes = String::from_iter(rooms.clone().map(class));
    let body = String::from_iter(rooms.map(|it| format!("x = Room{it}.enter(x);\n")));
    let scripts =
        format!("class Scripts {{\n{classes}static int dungeon(int x) {{\n{body}return x; }} }}");
    Command::new("javac")
        .arg("-d")
        .args([
            sandbox.path("classes"),
            build::source_path("tuning/Managed.java"),
        ])
        .arg(write_source(sandbox, "Scripts.java", scripts))
        .succeeds();
    let mut java = sandbox.command("java");
    java.args(["-cp", "classes", "Managed"])
        .arg(host_library(sandbox));
    java
}
