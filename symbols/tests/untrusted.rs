//! Modules that are deleted, replaced, cut short or damaged, and paths that lead where the game may not go.

mod common;

use std::io::ErrorKind;
use std::path::Path;

use common::{Folder, given, has, only};
use orbit_symbols::frames::Scratch;
use orbit_symbols::{Access, Image, Quality, Search, SymbolError, Symbols};

const AS_NOBODY: &str = "setpriv --reuid=65534 --regid=65534 --clear-groups";

fn is_root() -> bool {
    given(rustix::process::geteuid().is_root(), "this test needs root")
}

fn built() -> Option<Folder> {
    has(&["g++"]).then(Folder::new).inspect(|folder| {
        folder
            .sh("chmod 755 .; g++ -O2 -g game.cpp -o game; g++ -O0 -g -DSCALE=4 game.cpp -o other");
    })
}

#[test]
fn the_running_build_is_read_after_it_is_replaced_or_deleted() {
    let Some(folder) = built() else { return };
    let expected = only(&folder.symbols("game", &Search::default()), "main");
    let game = folder.start("./game");
    let before = game.mapping("game");
    for change in ["mv other game", "rm game"] {
        folder.sh(change);
        for mapping in [before.clone(), game.mapping("game")] {
            let symbols = Symbols::load(
                game.access.open_mapped(&mapping).unwrap(),
                &game.access,
                &Search::default(),
            );
            assert_eq!(
                (only(&symbols, "main"), symbols.report().quality),
                (expected.clone(), Quality::Lines)
            );
        }
    }
    let access = game.access.clone();
    drop(game);
    folder.sh("g++ -O1 game.cpp -o new; cp new game");
    let mut gone = before;
    // The file system may hand the deleted file's inode to the new one, which only a build id can tell.
    gone.build_id = Some(orbit_symbols::BuildId::new(&[1; 20]));
    assert!(matches!(
        access.open_mapped(&gone),
        Err(SymbolError::Replaced)
    ));
}

#[test]
fn a_library_that_cannot_be_opened_is_read_from_memory() {
    let Some(folder) = built().filter(|_| has(&["setpriv", "ld.lld"]) && is_root()) else {
        return;
    };
    for linker in ["bfd", "lld"] {
        folder.sh(&format!("g++ -O2 -shared -fPIC -fuse-ld={linker} game.cpp -o libgame.so; g++ -x c /dev/null -L. -lgame -o host"));
        let on_disk = folder.symbols("libgame.so", &Search::default());
        let game = folder.start(&format!("{AS_NOBODY} env LD_LIBRARY_PATH=. ./host"));
        folder.sh("chmod 600 libgame.so; rm libgame.so");
        let image = game
            .access
            .open_mapped(&game.mapping("libgame.so"))
            .unwrap();
        assert!(image.file().is_none());
        assert_eq!(image.build_id(), on_disk.image().unwrap().build_id());
        let function = only(&on_disk, "load_level");
        assert_eq!(
            image.frames().function(function.address + 1),
            Some(function.address..function.address + function.size)
        );
        assert_eq!(
            only(
                &Symbols::load(image, &game.access, &Search::default()),
                "load_level"
            ),
            function
        );
    }
}

#[test]
fn root_opens_the_games_paths_with_the_games_rights() {
    let Some(folder) = built().filter(|_| has(&["setpriv"]) && is_root()) else {
        return;
    };
    folder.sh("echo x > private; chmod 640 private; ln -s private link; mkdir -m 700 closed; cp game closed; mkfifo pipe");
    let game = folder.start(&format!("{AS_NOBODY} ./game"));
    let access = game.access.clone();
    let check = || {
        for name in ["private", "link", "closed/game"] {
            let refusal = access.open(&folder.path(name));
            assert!(
                matches!(&refusal, Err(SymbolError::Io(error)) if error.kind() == ErrorKind::PermissionDenied),
                "{refusal:?}"
            );
        }
        for name in ["pipe", "."] {
            assert!(matches!(
                access.open(&folder.path(name)),
                Err(SymbolError::NotRegular)
            ));
        }
        assert!(access.open(&folder.path("game")).is_ok());
        assert!(
            Access::own().open(&folder.path("private")).is_ok(),
            "our own rights are as they were"
        );
    };
    check();
    drop(game);
    check();
}

#[test]
fn paths_are_resolved_in_the_games_own_mounts_and_cannot_leave_its_root() {
    let Some(folder) = built().filter(|_| has(&["unshare", "chroot"]) && is_root()) else {
        return;
    };
    let expected = only(&folder.symbols("game", &Search::default()), "main");
    folder.sh("mkdir app; cp other app/game; cp other app/game.debug; strip game -o stripped");
    let inside =
        "mount -t tmpfs none app; cp stripped app/game; cp game app/game.debug; exec app/game";
    let game = folder.start(&format!("unshare --mount sh -ec '{inside}'"));
    let symbols = Symbols::load(
        game.access.open_mapped(&game.mapping("app/game")).unwrap(),
        &game.access,
        &Search::default(),
    );
    assert_eq!(
        (only(&symbols, "main"), symbols.report().quality),
        (expected, Quality::Lines)
    );

    folder.sh("mkdir jail; g++ -static game.cpp -o jail/game; ln -s \"$PWD/other\" jail/absolute; ln -s ../other jail/relative");
    let game = folder.start("chroot jail /game");
    assert!(game.access.open(Path::new("/game")).is_ok());
    for way_out in ["/absolute", "/relative", "/../other"] {
        assert!(
            matches!(
                game.access.open(Path::new(way_out)),
                Err(SymbolError::NotFound)
            ),
            "{way_out}"
        );
    }
}

#[test]
fn a_file_that_changes_while_it_is_open_gives_no_names() {
    let Some(folder) = built() else { return };
    for (change, quality) in [
        ("touch -d yesterday copy", Quality::Lines),
        ("truncate -s 2000 copy", Quality::None),
        ("cat other > copy", Quality::None),
    ] {
        folder.sh("cp game copy");
        let image = Image::open(&folder.path("copy"), &Access::own()).unwrap();
        folder.sh(change);
        let report = Symbols::load(image, &Access::own(), &Search::default()).report();
        assert_eq!(report.quality, quality, "{change}");
        assert_eq!(
            report
                .warnings
                .iter()
                .any(|warning| warning.contains("overwritten")),
            quality == Quality::None
        );
    }
}

#[test]
fn the_vdso_has_names_and_tables() {
    let access = Access::of_process(std::process::id()).unwrap();
    let mapping = access
        .maps()
        .unwrap()
        .into_iter()
        .find(|entry| entry.path == Path::new("[vdso]"))
        .unwrap();
    let symbols = Symbols::load(
        access.open_mapped(&mapping).unwrap(),
        &access,
        &Search::default(),
    );
    let function = symbols
        .functions()
        .get(symbols.functions().search("clock_getres")[0] as usize);
    assert!(
        symbols
            .image()
            .unwrap()
            .frames()
            .function(function.address)
            .is_some()
    );
}

#[test]
fn damaged_modules_never_panic() {
    let Some(folder) = built().filter(|_| has(&["x86_64-w64-mingw32-gcc"])) else {
        return;
    };
    folder.sh("x86_64-w64-mingw32-gcc -O2 -g -nostdlib -shared windows.c -o game.dll -e main");
    let mut random = fastrand::Rng::with_seed(4);
    for name in ["game", "game.dll"] {
        let original = std::fs::read(folder.path(name)).unwrap();
        let mut opened = 0;
        for round in 0..400 {
            let mut bytes = original.clone();
            // Headers lie at both ends, and are where most of the arithmetic is.
            let part =
                [0..1024, bytes.len() - 2048..bytes.len(), 0..bytes.len()][round % 3].clone();
            for _ in 0..random.usize(1..24) {
                let at = random.usize(part.start..part.end - 8);
                let len = random.usize(1..=8);
                bytes[at..at + len].fill([0, 0xff, 0x7f, random.u8(..)][random.usize(..4)]);
            }
            bytes.truncate(if round % 10 == 0 {
                random.usize(..bytes.len())
            } else {
                bytes.len()
            });
            let Ok(image) = Image::from_bytes(Path::new(name), bytes) else {
                continue;
            };
            opened += 1;
            let symbols = Symbols::load(image.clone(), &Access::own(), &Search::default());
            for address in (0x1000..0x1400).step_by(37).chain([0, u64::MAX]) {
                assert!(!symbols.resolve(address).frames.is_empty());
                image.frames().row(address, true, &mut Scratch::default());
            }
            symbols.functions().search("a");
        }
        assert!(opened > 200, "{name}: {opened}");
    }
}
