//! Names, lines and inline chains, against `llvm-symbolizer` and `objdump`.

mod common;

use common::{Folder, compare_with_llvm, has, names_within, only};
use orbit_symbols::{FunctionKind, Quality, Search};

const STEP: &str = "game::World::step(float, int)";
const FUNCTIONS: [&str; 3] = [STEP, "load_level", "main"];

fn agrees_with_llvm(build: &str) {
    let folder = Folder::new();
    folder.sh(build);
    let symbols = folder.symbols("game", &Search::default());
    assert_eq!(
        compare_with_llvm(&folder, "game", 0, &symbols, &FUNCTIONS),
        4,
        "{build}"
    );
    assert_eq!(
        (symbols.report().quality, symbols.report().warnings),
        (Quality::Lines, vec![]),
        "{build}"
    );
}

#[test]
fn dwarf_4_and_5_from_each_compiler_and_linker() {
    if has(&["g++", "clang++", "ld.lld", "mold", "llvm-symbolizer"]) {
        for compiler in [
            "g++ -gdwarf-4",
            "g++ -gdwarf-5 -fuse-ld=mold",
            "clang++ -gdwarf-4 -no-pie",
            "clang++ -gdwarf-5 -fuse-ld=lld",
        ] {
            agrees_with_llvm(&format!("{compiler} -O2 game.cpp -o game"));
        }
    }
}

#[test]
fn compressed_and_shared_dwarf() {
    if !has(&["g++", "objcopy", "dwz", "llvm-symbolizer"]) {
        return;
    }
    let folder = Folder::new();
    folder.sh("g++ -O2 -g game.cpp -o plain");
    let packings = ["zlib", "zlib-gnu", "zstd"]
        .map(|kind| format!("objcopy --compress-debug-sections={kind} plain game"));
    for pack in packings
        .iter()
        .map(String::as_str)
        .chain(["cp plain game; cp plain twin; dwz -m shared.debug game twin"])
    {
        folder.sh(pack);
        assert_eq!(
            compare_with_llvm(
                &folder,
                "plain",
                0,
                &folder.symbols("game", &Search::default()),
                &FUNCTIONS
            ),
            4,
            "{pack}"
        );
    }
    folder.sh("rm shared.debug");
    assert!(
        folder.symbols("game", &Search::default()).report().warnings[0]
            .contains("shared.debug is missing")
    );
}

#[test]
fn split_dwarf_in_dwo_files_in_a_package_and_missing() {
    if !has(&["g++", "clang++", "dwp", "llvm-dwp", "llvm-symbolizer"]) {
        return;
    }
    for (compiler, packer) in [("g++ -gdwarf-4", "dwp"), ("clang++ -gdwarf-5", "llvm-dwp")] {
        let folder = Folder::new();
        folder.sh(&format!("{compiler} -O2 -g -gsplit-dwarf -c game.cpp; g++ game.o -o game; {compiler} -O2 -g game.cpp -o whole"));
        let expected = names_within(&folder.symbols("whole", &Search::default()), STEP);
        let symbols = folder.symbols("game", &Search::default());
        assert_eq!(names_within(&symbols, STEP), expected);
        assert_eq!(
            compare_with_llvm(&folder, "whole", 0, &symbols, &FUNCTIONS),
            4
        );

        folder.sh(&format!(
            "mkdir store; {packer} game.dwo -o store/game.dwp; rm game.dwo"
        ));
        assert_eq!(
            names_within(&folder.symbols("game", &folder.search(&["store"])), STEP),
            expected
        );

        let symbols = folder.symbols("game", &Search::default());
        assert_eq!(Vec::from_iter(names_within(&symbols, STEP)), [STEP]);
        assert!(symbols.report().warnings[0].contains("game.dwo is missing"));
    }
}

#[test]
fn rust_names_in_both_manglings() {
    if has(&["rustc", "llvm-symbolizer"]) {
        for (flags, step) in [
            ("", "game::World<f32>::step"),
            ("-Csymbol-mangling-version=v0", "<game::World<f32>>::step"),
        ] {
            let folder = Folder::new();
            folder.sh(&format!(
                "rustc -g -Copt-level=2 -Cprefer-dynamic {flags} game.rs"
            ));
            let symbols = folder.symbols("game", &Search::default());
            assert!(compare_with_llvm(&folder, "game", 0, &symbols, &[step, "game::main"]) > 3);
        }
    }
}

#[test]
fn inlined_cpp_functions_have_scopes_and_parameters() {
    if has(&["g++"]) {
        let folder = Folder::new();
        folder.sh("g++ -O2 -g game.cpp -o game");
        let expected = [
            "(anonymous namespace)::damp(float, unsigned long, game::Vector const*)",
            "game::Vector::dot(game::Vector const&) const",
            STEP,
            "game::World::step(float, int)::{lambda}::operator()(int) const",
            "game::length_squared<float>(game::Vector const&)",
        ];
        assert_eq!(
            Vec::from_iter(names_within(
                &folder.symbols("game", &Search::default()),
                STEP
            )),
            expected
        );
    }
}

#[test]
fn stubs_are_named_for_what_they_call() {
    if !has(&["g++", "ld.lld", "mold", "objdump"]) {
        return;
    }
    let folder = Folder::new();
    folder.sh("g++ -O2 -fcf-protection -c game.cpp");
    for flags in [
        "",
        "-Wl,-z,now",
        "-Wl,-z,ibtplt",
        "-fuse-ld=lld",
        "-fuse-ld=mold",
    ] {
        folder.sh(&format!(
            "g++ game.o {flags} -o game; strip game -o stripped"
        ));
        let listing = folder.sh("objdump -d game | grep -E 'call.*[@$]plt(got)?>'");
        let symbols = folder.symbols("stripped", &Search::default());
        assert!(listing.lines().count() >= 5);
        for line in listing.lines() {
            let [name, address, ..] = Vec::from_iter(line.split_whitespace().rev())[..] else {
                panic!("{line}")
            };
            let expected = format!("{}@plt", name[1..].split(['@', '$']).next().unwrap());
            assert_eq!(
                symbols
                    .resolve(u64::from_str_radix(address, 16).unwrap() + 2)
                    .frames[0]
                    .function,
                expected,
                "{flags}"
            );
        }
    }
}

#[test]
fn nameless_code_is_grouped_by_its_unwind_entry() {
    if has(&["g++"]) {
        let folder = Folder::new();
        folder.sh("g++ -O2 game.cpp -Wl,--export-dynamic-symbol=load_level -o game; strip game -o stripped");
        let (full, stripped) = (
            folder.symbols("game", &Search::default()),
            folder.symbols("stripped", &Search::default()),
        );
        assert_eq!(
            (full.report().quality, stripped.report().quality),
            (Quality::Names, Quality::Exports)
        );
        assert_eq!(only(&stripped, "load_level"), only(&full, "load_level"));
        for function in [STEP, "main", "load_level.cold"].map(|name| only(&full, name)) {
            let range = function.address..function.address + function.size;
            for address in [range.start, range.end - 1] {
                let resolved = stripped.resolve(address);
                assert_eq!(
                    (resolved.named, &resolved.function),
                    (false, &Some(range.clone()))
                );
                assert_eq!(
                    resolved.frames[0].function,
                    format!("stripped+{:#x}", range.start)
                );
            }
        }
    }
}

#[test]
fn functions_are_found_searched_and_suggested() {
    if has(&["g++"]) {
        let folder = Folder::new();
        folder.sh("g++ -O2 game.cpp -o game");
        let symbols = folder.symbols("game", &Search::default());
        let functions = symbols.functions();
        assert_eq!(only(&symbols, "load_level").kind, FunctionKind::Plain);
        assert_eq!(
            only(&symbols, "load_level.cold").kind,
            FunctionKind::Fragment
        );
        assert_eq!(only(&symbols, "_ZN4game5World4stepEfi").name, STEP);
        assert_eq!(
            only(&symbols, "World::step(float)").name,
            "game::World::step(float)"
        );
        assert_eq!(functions.find("step").len(), 2);
        assert_eq!(functions.find("level"), []);
        assert_eq!(functions.suggest("lod_levle", 1), ["load_level"]);

        let search = |query| {
            Vec::from_iter(
                functions
                    .search(query)
                    .into_iter()
                    .map(|index| functions.get(index as usize).name),
            )
        };
        assert_eq!(search("  INT world "), [STEP]);
        assert_eq!(search("").len(), functions.len());
        assert_eq!(search("nothing").len(), 0);
    }
}
