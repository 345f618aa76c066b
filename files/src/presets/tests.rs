use super::*;

const VERSION_1: &str = include_str!("fixtures/version-1.orbitpreset");
const GOOGLE: &str = r#"# ORBIT preset file
modules {
  key: "/opt/game/game"
  value {
    function_names: "World::tick(float)"
    function_names: "caf\303\251" '_au_lait'
    frame_track_function_names: "World::tick(float)"
  }
}
modules: < value { function_names: ["solve"] unknown: 7 }, key: "/lib/libphysics.so.2" >
"#;

fn function(module: &str, name: &str, hook: bool, frame_track: bool) -> PresetFunction {
    PresetFunction {
        module: module.into(),
        name: name.into(),
        hook,
        frame_track,
    }
}

fn parse(text: &str) -> Preset {
    Preset::parse(text.as_bytes()).unwrap()
}

#[test]
fn version_1_loads_and_is_what_we_save() {
    let preset = parse(VERSION_1);
    assert_eq!(
        preset.hooks(),
        [
            Hook::exact("game", "World::tick(float)"),
            Hook::exact("libphysics.so.2", "solve")
        ]
    );
    assert_eq!(preset.frame_tracks(), ["World::tick(float)", "Shadow pass"]);

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/a.orbitpreset");
    preset.save(&path).unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), VERSION_1);
}

#[test]
fn googles_text_format_loads() {
    let expected = [
        function("game", "World::tick(float)", true, true),
        function("game", "café_au_lait", true, false),
        function("libphysics.so.2", "solve", true, false),
    ];
    assert_eq!(parse(GOOGLE).functions, expected);
}

#[test]
fn an_editors_way_of_saving_changes_nothing() {
    for text in [VERSION_1, GOOGLE] {
        let windows = format!("\u{feff}\r\n{}\r\n", text.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(parse(&windows), parse(text));
        assert_eq!(Preset::parse(&utf16).unwrap(), parse(text));
    }
}

#[test]
fn merging_keeps_each_function_once_with_all_its_roles() {
    let mut preset = Preset {
        functions: vec![function("/old/libphysics.so.2", "solve", false, true)],
    };
    preset.merge(parse(VERSION_1));
    assert_eq!(preset.functions.len(), 3);
    assert_eq!(
        preset.functions[0],
        function("libphysics.so.2", "solve", true, true)
    );
}

#[test]
fn a_partial_fit_lists_the_rest() {
    let preset = parse(GOOGLE);
    let fit = preset.fit(|module, _| module == "game");
    assert_eq!(
        (fit.applies, fit.found.functions.len()),
        (Applies::Partly, 2)
    );
    assert_eq!(
        fit.missing,
        [function("libphysics.so.2", "solve", true, false)]
    );
    assert_eq!(preset.fit(|_, _| true).applies, Applies::Fully);
    assert_eq!(preset.fit(|_, _| false).applies, Applies::NotAtAll);
}

#[test]
fn a_malformed_file_is_refused_with_its_cause() {
    let deep = format!("modules {}", "{ a ".repeat(100_000));
    for (text, cause) in [
        (" \n", "it is empty"),
        ("\x7fELF", "neither one of ours"),
        (
            r#"{"format": "orbit-preset", "version": 2, "hooks": 1}"#,
            "update Orbit",
        ),
        (
            r#"{"format": "orbit-preset", "version": 1, "functions": [{}]}"#,
            "missing field `name`",
        ),
        (
            r#"{"format": "orbit-preset", "version": 1, "functions": [{"name": ""}]}"#,
            "no name",
        ),
        (
            "modules {\n key: \"game\n}",
            "line 2: a string has no closing quote",
        ),
        (
            "modules { value { function_names: tick } }",
            "must be in quotes",
        ),
        (
            "modules { value { function_hashes: 12 } }",
            "old Google Orbit",
        ),
        ("modules { key: 'game'", "ends inside a block"),
        (&deep, "too deep"),
    ] {
        let error = Preset::parse(text.as_bytes()).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    let endless = Preset::load(Path::new("/dev/zero")).unwrap_err();
    assert!(endless.to_string().contains("larger than 16 MiB"));
}

#[test]
fn damage_never_panics() {
    let mut random = fastrand::Rng::with_seed(6);
    let mut refused = 0;
    for round in 0..4000 {
        let mut bytes = [VERSION_1, GOOGLE][round % 2].as_bytes().to_vec();
        let at = random.usize(..bytes.len());
        match random.bool() {
            true => bytes.truncate(at),
            false => bytes[at] = random.choice(b"{}[]<>\"'\\#:,\n\xff0x").copied().unwrap(),
        }
        refused += usize::from(Preset::parse(&bytes).is_err());
    }
    assert!(refused > 2000);
}

#[test]
fn a_folder_lists_good_and_bad_presets() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("b.OPR", GOOGLE), ("a.orbitpreset", "{"), ("notes.txt", "")] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let usable: Vec<bool> = list(folder.path())
        .iter()
        .map(|(_, preset)| preset.is_ok())
        .collect();
    assert_eq!(usable, [false, true]);
}
