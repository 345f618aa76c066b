//! `orbit annotate`, against `objdump` and `llvm-symbolizer`.

use std::fs;
use std::path::{Path, PathBuf};

use orbit_tests::{Program, Run, Sandbox, TestCapture, has_program, repository, require};
use serde_json::Value;

/// A sandbox with a copy of the sources in `src`.
fn with_sources() -> Sandbox {
    let sandbox = Sandbox::new();
    let sources = repository().join("tests/programs/symbols");
    sandbox
        .command("cp")
        .arg("-r")
        .arg(sources)
        .arg("src")
        .succeeds();
    sandbox
}

fn build(sandbox: &Sandbox, compiler: &str, flags: &[&str]) -> PathBuf {
    Program::new(sandbox.path("src/heat.c"))
        .compiler(compiler)
        .args(["-DSEED=1"])
        .args(flags)
        .build(sandbox)
}

fn annotate(capture: &TestCapture<'_>, arguments: &[&str]) -> Value {
    serde_json::from_str(
        &capture
            .orbit("annotate")
            .args(arguments)
            .arg("--json")
            .succeeds()
            .stdout,
    )
    .unwrap()
}

fn list<'a>(annotation: &'a Value, key: &str) -> &'a [Value] {
    annotation[key].as_array().unwrap()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// The file and the line that end with the comment `// mark`.
fn marked(file: &Path, mark: &str) -> (String, u64) {
    let line = fs::read_to_string(file)
        .unwrap()
        .lines()
        .position(|line| line.ends_with(&format!("// {mark}")));
    (file.to_str().unwrap().to_owned(), line.unwrap() as u64 + 1)
}

fn hottest(annotation: &Value, count: &str) -> (String, u64) {
    let line = list(annotation, "lines")
        .iter()
        .max_by_key(|line| number(&line[count]))
        .unwrap();
    (
        line["file"].as_str().unwrap().to_owned(),
        number(&line["line"]),
    )
}

/// Two disassemblers spell an operand differently, but agree on the operation and on the registers.
fn gist(text: &str) -> Vec<String> {
    let text = text
        .split(['<', '#'])
        .next()
        .unwrap()
        .replace("movabs", "mov");
    if text.contains("nop") || text.starts_with("xchg") {
        return vec!["nop".to_owned()];
    }
    let words = text
        .split(|c: char| !c.is_alphanumeric())
        .map(str::to_lowercase);
    words
        .filter(|word| {
            !word.is_empty()
                && !word.starts_with("0x")
                && !word.chars().all(|c| c.is_ascii_hexdigit())
                || word == "add"
                || word == "dec"
        })
        .filter(|word| word != "ptr" && !word.ends_with("word") && word != "byte")
        .collect()
}

fn check(sandbox: &Sandbox, program: &Path, outer: &str, inner: &str) {
    let capture = sandbox.record(&[], &sandbox.command(program));
    let annotation = annotate(&capture, &["simulate"]);
    let instructions = list(&annotation, "instructions");

    let dump = sandbox
        .command("objdump")
        .args(["-Mintel", "--no-show-raw-insn", "--disassemble=simulate"])
        .arg(program)
        .succeeds()
        .stdout;
    let dumped = dump
        .lines()
        .filter_map(|line| line.trim().split_once(":\t"));
    let dumped: Vec<_> = dumped
        .map(|(address, text)| (u64::from_str_radix(address, 16).unwrap(), gist(text)))
        .collect();
    let ours: Vec<_> = instructions
        .iter()
        .map(|it| (number(&it["address"]), gist(it["text"].as_str().unwrap())))
        .collect();
    assert_eq!(ours, dumped);

    let addresses = ours.iter().map(|(address, _)| format!("{address:#x}"));
    let answers = sandbox
        .command("llvm-symbolizer")
        .args(["--output-style=JSON", "--obj"])
        .arg(program)
        .args(addresses)
        .succeeds()
        .stdout;
    let answers: Vec<Value> = serde_json::from_str(&answers).unwrap();
    assert_eq!(answers.len(), instructions.len());
    for (instruction, answer) in instructions.iter().zip(&answers) {
        let frames = list(answer, "Symbol");
        assert_eq!(
            (&instruction["file"], &instruction["line"]),
            (&frames[0]["FileName"], &frames[0]["Line"]),
            "{instruction}"
        );
        let calls = list(instruction, "inlined")
            .iter()
            .map(|call| (&call["call_file"], &call["call_line"]));
        assert!(
            calls.eq(frames[1..]
                .iter()
                .map(|frame| (&frame["FileName"], &frame["Line"]))),
            "{instruction}"
        );
    }

    let (outer, inner) = (sandbox.path(outer), sandbox.path(inner));
    assert!(number(&annotation["samples"]) > 50);
    assert_eq!(hottest(&annotation, "samples"), marked(&inner, "hot"));
    assert_eq!(
        hottest(&annotation, "inlined_samples"),
        marked(&outer, "inlined")
    );
    assert_eq!(
        instructions
            .iter()
            .map(|it| number(&it["samples"]))
            .sum::<u64>(),
        number(&annotation["samples"])
    );
    let report = capture.report();
    let reported = list(&report, "functions")
        .iter()
        .find(|function| function["name"] == annotation["function"]);
    assert_eq!(reported.unwrap()["inclusive"], annotation["samples"]);

    // A function that exists only inlined is the instructions that came from it.
    let inlined = annotate(&capture, &["mix"]);
    let from_mix = instructions.iter().filter(|it| {
        list(it, "inlined")
            .iter()
            .any(|call| call["function"] == inlined["function"])
    });
    assert!(
        from_mix
            .map(|it| &it["address"])
            .eq(list(&inlined, "instructions")
                .iter()
                .map(|it| &it["address"]))
    );
    assert_eq!(hottest(&inlined, "samples"), marked(&inner, "hot"));

    // A return address counts for the call before it.
    let main = annotate(
        &capture,
        &[if outer.ends_with("heat.rs") {
            "heat::main"
        } else {
            "main"
        }],
    );
    let call = list(&main, "instructions")
        .iter()
        .find(|it| it["target"] == "simulate")
        .unwrap();
    assert_eq!(
        (&call["samples"], hottest(&main, "samples")),
        (&annotation["samples"], marked(&outer, "call"))
    );
}

#[test]
fn gcc_and_clang_builds() {
    require!(
        ["gcc", "clang", "llvm-symbolizer", "objdump"]
            .into_iter()
            .all(has_program),
        "clang or LLVM is not installed"
    );
    for compiler in ["gcc", "clang"] {
        let sandbox = with_sources();
        check(
            &sandbox,
            &build(&sandbox, compiler, &[]),
            "src/heat.c",
            "src/mix.h",
        );
    }
}

#[test]
fn a_rustc_build() {
    require!(
        ["llvm-symbolizer", "objdump"].into_iter().all(has_program),
        "LLVM is not installed"
    );
    let sandbox = with_sources();
    let mut rustc = std::process::Command::new("rustc");
    rustc
        .args(["--edition=2024", "-g", "-Copt-level=2", "-Cstrip=none"])
        .arg(sandbox.path("src/heat.rs"))
        .arg("-o")
        .arg(sandbox.path("heat"))
        .succeeds();
    check(&sandbox, &sandbox.path("heat"), "src/heat.rs", "src/mix.rs");
}

#[test]
fn the_text_follows_the_selection_and_names_what_it_cannot_find() {
    let sandbox = with_sources();
    let header = sandbox.path("src/mix.h");
    fs::write(
        &header,
        fs::read_to_string(&header)
            .unwrap()
            .replace("// hot", "// \x1b[2J hot"),
    )
    .unwrap();
    let capture = sandbox.record(&[], &sandbox.command(build(&sandbox, "cc", &[])));
    let text = capture.orbit("annotate").arg("simulate").succeeds();
    for part in [
        "Hottest line: ",
        "mix.h:4 < mix at heat.c:12",
        "<puts@plt>",
        "x = mix(x, divisor);",
        "╭",
        "─>",
    ] {
        assert!(
            text.stdout.contains(part),
            "{part} is not in\n{}",
            text.stdout
        );
    }
    assert!(
        !text.stdout.contains('\x1b') && text.stderr.is_empty(),
        "{}",
        text.stderr
    );

    let times = capture.table("samples").ints("time_ns");
    let middle = times[times.len() / 2].to_string();
    let count =
        |limit: &[&str]| number(&annotate(&capture, &[&["simulate"], limit].concat())["samples"]);
    let (early, late) = (count(&["--to", &middle]), count(&["--from", &middle]));
    assert!(early > 0 && late > 0 && early + late == count(&[]));

    let unsampled = annotate(&capture, &["never_called"]);
    assert!(unsampled["samples"] == 0 && !list(&unsampled, "instructions").is_empty());
    let unknown = capture.orbit("annotate").arg("simlate").run();
    assert!(
        unknown.code() == 2 && unknown.stderr.contains("did you mean:\n  simulate"),
        "{}",
        unknown.stderr
    );
}

#[test]
fn sources_that_moved_or_changed_are_told() {
    require!(has_program("clang"), "clang is not installed");
    for (compiler, warning) in [
        ("cc", "is newer than the binary"),
        ("clang", "its checksum differs"),
    ] {
        let sandbox = with_sources();
        let program = build(&sandbox, compiler, &[]);
        let capture = sandbox.record(&[], &sandbox.command(&program));
        fs::rename(sandbox.path("src"), sandbox.path("moved")).unwrap();
        let missing = capture.orbit("annotate").arg("simulate").succeeds();
        assert!(
            missing.stderr.contains("src/mix.h: not found")
                && missing.stderr.contains("--source-map"),
            "{}",
            missing.stderr
        );

        let mapping = format!("--source-map={}=moved", sandbox.path("src").display());
        let mapped = capture
            .orbit("annotate")
            .args(["simulate", &mapping])
            .succeeds();
        assert!(
            mapped.stdout.contains("// hot") && mapped.stderr.is_empty(),
            "{}",
            mapped.stderr
        );

        sandbox
            .command("sh")
            .args(["-c", "echo >> moved/mix.h; touch -d tomorrow moved/mix.h"])
            .succeeds();
        let changed = capture
            .orbit("annotate")
            .args(["simulate", &mapping])
            .succeeds()
            .stderr;
        assert!(
            changed.contains("moved/mix.h")
                && changed.contains(warning)
                && !changed.contains("heat.c"),
            "{changed}"
        );

        // Without the binary, the time of the recording tells; and the page itself says so.
        fs::remove_file(program).unwrap();
        let mut annotate = capture.orbit("annotate");
        let page = annotate.args(["simulate", &mapping]).succeeds().stdout;
        assert!(page.contains("moved/mix.h is newer than"), "{page}");
    }
}

#[test]
fn another_build_is_never_disassembled() {
    for flags in [&[][..], &["-Wl,--build-id=none"]] {
        let sandbox = with_sources();
        let program = build(&sandbox, "cc", flags);
        let capture = sandbox.record(&[], &sandbox.command(&program));
        let expected = annotate(&capture, &["simulate"]);
        fs::create_dir(sandbox.path("kept")).unwrap();
        fs::rename(&program, sandbox.path("kept/heat")).unwrap();
        build(&sandbox, "cc", &[flags, &["-USEED", "-DSEED=2"]].concat());

        let refused = annotate(&capture, &["simulate"]);
        assert!(list(&refused, "instructions").is_empty());
        assert!(
            refused["warnings"][0]
                .as_str()
                .unwrap()
                .contains(&format!("{}: ", program.display()))
        );
        assert_eq!(hottest(&refused, "samples"), hottest(&expected, "samples"));
        assert_eq!(
            annotate(&capture, &["simulate", "--symbols", "kept"])["instructions"],
            expected["instructions"]
        );
    }
}
