//! Where debug files are found, and which are refused.

mod common;

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use common::{Folder, has, names_within, only};
use orbit_symbols::{Quality, Recorded, Search, SymbolReport, Symbols};

/// `game.bin` is stripped, `right` is its debug file, and `wrong` that of another build.
fn split(flags: &str) -> Option<Folder> {
    has(&["g++", "objcopy"]).then(Folder::new).inspect(|folder| {
        folder.sh(&format!(
            "g++ -O2 -g {flags} game.cpp -o whole; g++ -O2 -g {flags} -DSCALE=4 game.cpp -o other
             objcopy --only-keep-debug whole right; objcopy --only-keep-debug other wrong; strip whole -o game.bin"
        ));
    })
}

fn build_id(folder: &Folder) -> String {
    folder
        .sh("readelf -n game.bin | sed -n 's/.*Build ID: //p'")
        .trim()
        .to_owned()
}

fn outcome<'a>(report: &'a SymbolReport, place: &str) -> &'a str {
    let attempt = report
        .tried
        .iter()
        .find(|attempt| attempt.place.ends_with(place));
    &attempt
        .unwrap_or_else(|| panic!("{place} is not in {report:#?}"))
        .outcome
}

#[test]
fn every_place_is_searched() {
    let Some(folder) = split("") else { return };
    folder
        .sh("cp right linked.dbg; objcopy --add-gnu-debuglink=linked.dbg game.bin; rm linked.dbg");
    let id = build_id(&folder);
    let mut search = folder.search(&["store", "single-file"]);
    search.caches = vec![folder.path("cache")];
    let report = folder.symbols("game.bin", &search).report();
    assert!(report.quality < Quality::Names && !report.tried.iter().any(|attempt| attempt.refused));
    assert_eq!(
        outcome(
            &report,
            &format!("/usr/lib/debug/.build-id/{}/{}.debug", &id[..2], &id[2..])
        ),
        "not found"
    );

    let (by_id, cached) = (
        format!("store/.build-id/{}/{}.debug", &id[..2], &id[2..]),
        format!("cache/{id}/debuginfo"),
    );
    let named = [
        "linked.dbg",
        ".debug/linked.dbg",
        "game.debug",
        "store/game.debug",
        "store/game.bin.debug",
        "store/game.bin",
    ];
    for place in named
        .into_iter()
        .chain(["store/linked.dbg", &by_id, &cached, "single-file"])
    {
        folder.sh(&format!("install -D right {place}"));
        let symbols = folder.symbols("game.bin", &search);
        assert_eq!(
            (symbols.report().quality, symbols.report().file),
            (Quality::Lines, Some(folder.path(place)))
        );
        assert_eq!(names_within(&symbols, "step(float, int)").len(), 5);
        folder.sh(&format!("rm {place}"));
    }
}

#[test]
fn a_stripped_namesake_and_another_build_are_passed_over() {
    let Some(folder) = split("") else { return };
    folder.sh("mkdir a b c d e; cp game.bin a; cp wrong b/game.debug; echo text > c/game.debug; mkfifo d/game.debug; cp right e/game.debug");
    let report = folder
        .symbols("game.bin", &folder.search(&["a", "b", "c", "d", "e"]))
        .report();
    assert_eq!(report.file, Some(folder.path("e/game.debug")));
    assert_eq!(outcome(&report, "a/game.bin"), "stripped");
    assert!(outcome(&report, "b/game.debug").ends_with(&format!(", not {}", build_id(&folder))));
    assert_eq!(outcome(&report, "c/game.debug"), "not an ELF or PE file");
    assert_eq!(outcome(&report, "d/game.debug"), "not a regular file");
    assert_eq!(
        folder
            .symbols("game.bin", &folder.search(&["a", "b"]))
            .functions()
            .find("main"),
        []
    );
}

#[test]
fn without_a_build_id_the_checksum_or_the_code_must_match() {
    let Some(folder) = split("-Wl,--build-id=none") else {
        return;
    };
    let quality = |script| {
        folder.sh(script);
        folder
            .symbols("game.bin", &Search::default())
            .report()
            .quality
    };
    assert_eq!(quality("cp whole game.debug"), Quality::Lines);
    assert!(quality("cp other game.debug") < Quality::Names);
    assert!(quality("cp right game.debug") < Quality::Names);
    assert_eq!(
        quality("objcopy --add-gnu-debuglink=game.debug game.bin"),
        Quality::Lines
    );
    assert!(quality("cp wrong game.debug") < Quality::Names);

    let code_checksum = folder
        .symbols("game.bin", &Search::default())
        .image()
        .unwrap()
        .code_checksum();
    let find = |name| {
        Search::default().find_binary(&Recorded {
            path: folder.path(name),
            build_id: None,
            code_checksum,
        })
    };
    assert!(find("whole").is_ok() && find("other").is_err());
}

#[test]
fn a_debug_file_is_enough_on_a_machine_without_the_game() {
    let Some(folder) = split("") else { return };
    folder.sh("mkdir store; cp right store/game.debug");
    let build_id = orbit_symbols::BuildId::from_hex(&build_id(&folder));
    let recorded = Recorded {
        path: folder.path("gone/game.bin"),
        build_id,
        code_checksum: None,
    };
    let symbols = Symbols::find(&recorded, &folder.search(&["store"]));
    assert!(symbols.image().is_none());
    assert_eq!(names_within(&symbols, "step(float, int)").len(), 5);
}

#[test]
fn mini_debug_info_gives_names() {
    let Some(folder) = split("").filter(|_| has(&["xz"])) else {
        return;
    };
    folder.sh("objcopy --strip-debug right mini; xz mini; objcopy --add-section .gnu_debugdata=mini.xz game.bin packed");
    let symbols = folder.symbols("packed", &Search::default());
    assert_eq!(symbols.report().quality, Quality::Names);
    assert_eq!(
        only(&symbols, "main"),
        only(&folder.symbols("whole", &Search::default()), "main")
    );

    folder
        .sh("head -c 200 mini.xz > cut; objcopy --add-section .gnu_debugdata=cut game.bin packed");
    assert!(
        folder
            .symbols("packed", &Search::default())
            .report()
            .warnings[0]
            .contains("MiniDebugInfo")
    );
}

/// Answers `/NAME/buildid/…` with the file `NAME` of the folder, and `/cut/…` with half of `right`.
fn serve(mut stream: TcpStream, folder: &Folder, asked: &Mutex<Vec<String>>) -> bool {
    let head = BufReader::new(&stream)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty());
    let Some(request) = Vec::from_iter(head).into_iter().next() else {
        return false;
    };
    let path = request.split(' ').nth(1).unwrap();
    asked.lock().unwrap().push(path.to_owned());
    let name = path.split('/').nth(1).unwrap();
    let (status, body) =
        match std::fs::read(folder.path(if name == "cut" { "right" } else { name })) {
            Ok(body) => (200, body),
            Err(_) => (404, Vec::new()),
        };
    write!(
        stream,
        "HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    )
    .unwrap();
    stream
        .write_all(
            &body[..if name == "cut" {
                body.len() / 2
            } else {
                body.len()
            }],
        )
        .unwrap();
    true
}

#[test]
fn debuginfod_downloads_are_checked_and_cached() {
    let Some(folder) = split("").map(Arc::new) else {
        return;
    };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, asked) = (
        listener.local_addr().unwrap(),
        Arc::new(Mutex::new(Vec::new())),
    );
    let server = std::thread::spawn({
        let (folder, asked) = (folder.clone(), asked.clone());
        move || while serve(listener.accept().unwrap().0, &folder, &asked) {}
    });
    let search = |names: &[&str]| {
        let urls = names
            .iter()
            .map(|name| format!("http://me:secret@{address}/{name}/ "));
        let mut search = Search::default().with_servers(&String::from_iter(urls));
        search.caches = vec![folder.path("cache")];
        search
    };
    let id = build_id(&folder);
    let url = |name| format!("http://{address}/{name}/buildid/{id}/debuginfo");

    let report = folder
        .symbols("game.bin", &search(&["absent", "wrong", "cut", "game.cpp"]))
        .report();
    assert!(report.quality < Quality::Names);
    assert_eq!(outcome(&report, &url("absent")), "not found");
    assert!(outcome(&report, &url("wrong")).starts_with("another build"));
    assert!(outcome(&report, &url("cut")).starts_with("cannot download"));
    assert_eq!(outcome(&report, &url("game.cpp")), "not an ELF or PE file");
    assert_eq!(folder.sh("find cache -type f"), "");

    for _ in 0..2 {
        let report = folder.symbols("game.bin", &search(&["right"])).report();
        assert_eq!(
            (report.quality, report.file),
            (
                Quality::Lines,
                Some(folder.path(&format!("cache/{id}/debuginfo")))
            )
        );
    }
    assert_eq!(
        asked.lock().unwrap()[4..],
        [format!("/right/buildid/{id}/debuginfo")]
    );
    drop(TcpStream::connect(address).unwrap());
    server.join().unwrap();
}
