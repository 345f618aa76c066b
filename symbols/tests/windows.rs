//! PE modules, with DWARF, with a PDB file, and with only their exports.

mod common;

use common::{Folder, compare_with_llvm, has, names_within, only};
use orbit_symbols::{Access, Artifact, ExportedFile, Quality, Recorded, Search, Symbols};

const BASE: u64 = 0x1_4000_0000;
const FUNCTIONS: [&str; 2] = ["update_world", "hidden"];

#[test]
fn mingw_builds_have_dwarf_then_symbols_then_exports() {
    if !has(&["x86_64-w64-mingw32-gcc", "llvm-symbolizer"]) {
        return;
    }
    let folder = Folder::new();
    folder.sh(
        "x86_64-w64-mingw32-gcc -O2 -g -nostdlib windows.c -o game.exe -e main
         x86_64-w64-mingw32-strip -g game.exe -o named.exe; x86_64-w64-mingw32-strip game.exe -o bare.exe",
    );
    let [full, named, bare] =
        ["game.exe", "named.exe", "bare.exe"].map(|name| folder.symbols(name, &Search::default()));
    assert_eq!(
        [&full, &named, &bare].map(|symbols| symbols.report().quality),
        [Quality::Lines, Quality::Names, Quality::Exports]
    );
    assert_eq!(
        compare_with_llvm(&folder, "game.exe", BASE, &full, &FUNCTIONS),
        2
    );
    let hidden = only(&named, "hidden");
    assert_eq!(only(&bare, "update_world"), only(&full, "update_world"));
    assert_eq!(
        bare.resolve(hidden.address + 1).frames[0].function,
        format!("bare.exe+{:#x}", hidden.address)
    );
}

#[test]
fn pdb_files_are_found_and_must_match() {
    if !has(&["clang", "lld-link", "llvm-symbolizer"]) {
        return;
    }
    let folder = Folder::new();
    let build = |name: &str, level: &str| {
        folder.sh(&format!(
            "clang --target=x86_64-pc-windows-msvc {level} -g -gcodeview -c windows.c -o game.obj
             lld-link game.obj /entry:main /subsystem:console /debug /pdbaltpath:'C:\\build\\game.pdb' /out:{name}.exe"
        ))
    };
    build("game", "-O2");
    let symbols = folder.symbols("game.exe", &Search::default());
    assert_eq!(symbols.report().file, Some(folder.path("game.pdb")));
    assert_eq!(
        compare_with_llvm(&folder, "game.exe", BASE, &symbols, &FUNCTIONS),
        2
    );
    let expected = names_within(&symbols, "hidden");

    build("other", "-O1");
    let key = folder
        .sh("llvm-pdbutil dump -summary game.pdb | sed -n 's/.*GUID: //p' | tr -d '{}\\n-'")
        + "1";
    folder.sh(&format!(
        "install -D game.pdb store/game.pdb/{key}/game.pdb; cp other.pdb game.pdb"
    ));
    let refused = folder.symbols("game.exe", &Search::default());
    assert_eq!(refused.report().quality, Quality::Exports);
    assert!(
        refused
            .report()
            .tried
            .iter()
            .any(|attempt| attempt.refused && attempt.outcome.starts_with("another build"))
    );
    assert_eq!(
        names_within(
            &folder.symbols("game.exe", &folder.search(&["store"])),
            "hidden"
        ),
        expected
    );

    let build_id = symbols.image().unwrap().build_id().cloned();
    let elsewhere = Recorded {
        path: folder.path("gone/game.exe"),
        build_id,
        code_checksum: None,
    };
    assert_eq!(
        names_within(
            &Symbols::find(&elsewhere, &folder.search(&["store"])),
            "hidden"
        ),
        expected
    );

    folder.sh("head -c 9000 store/game.pdb/*/game.pdb > game.pdb");
    assert!(
        folder
            .symbols("game.exe", &Search::default())
            .report()
            .tried
            .iter()
            .any(|attempt| attempt.outcome.starts_with("damaged"))
    );
}

#[test]
fn a_module_with_both_is_named_and_exported_by_its_pdb_file() {
    if !has(&["clang", "lld-link"]) {
        return;
    }
    let folder = Folder::new();
    folder.sh(
        "clang --target=x86_64-pc-windows-msvc -O2 -g -gcodeview -gdwarf -c windows.c -o game.obj
         lld-link game.obj /entry:main /subsystem:console /debug /out:game.exe",
    );
    let search = Search::default();
    let symbols = folder.symbols("game.exe", &search);
    assert_eq!(symbols.report().tried[0].outcome, "has debug information");
    assert_eq!(symbols.report().file, Some(folder.path("game.pdb")));
    let export = search.export(
        symbols.image().unwrap(),
        &Access::own(),
        Artifact::DebugInfo,
    );
    assert!(matches!(export, Some(ExportedFile::Pdb(_))));
}
