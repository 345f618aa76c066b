//! Finds the libraries that were put into the game from outside: preloaded ones, and Vulkan layers.
//! That goes by how they were loaded, so it needs neither a known name nor any symbols.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use orbit_capture::setup_facts;
use orbit_process::own_descriptor_path;
use serde::Deserialize;

use super::surroundings::{Facts, Surroundings};

const MOST_MANIFESTS: usize = 512;

/// Each names folders of manifests, or manifests.
const LAYER_PATH_VARIABLES: [&str; 4] = [
    "VK_LAYER_PATH",
    "VK_ADD_LAYER_PATH",
    "VK_IMPLICIT_LAYER_PATH",
    "VK_ADD_IMPLICIT_LAYER_PATH",
];

#[derive(Deserialize)]
struct Manifest {
    layer: Option<Layer>,
    #[serde(default)]
    layers: Vec<Layer>,
}

#[derive(Deserialize)]
struct Layer {
    name: String,
    /// A layer that only lists other layers has none.
    library_path: Option<PathBuf>,
}

pub(super) fn injected(game: &Surroundings) -> Facts {
    let for_all = game
        .read(Path::new("/etc/ld.so.preload"))
        .unwrap_or_default();
    let for_all = String::from_utf8_lossy(&for_all);
    let lists = [game.variable("LD_PRELOAD").unwrap_or_default(), &for_all];
    let preloaded = lists
        .into_iter()
        .flat_map(|it| it.split([':', ' ', '\t', '\n']));
    let preloaded = preloaded.map(|it| (PathBuf::from(it), setup_facts::PRELOADED.to_owned()));
    let layers = manifests(game)
        .take(MOST_MANIFESTS)
        .flat_map(|it| layers_in(game, &it));
    let facts = preloaded.chain(layers).flat_map(|(library, how)| {
        let key = |path: &PathBuf| format!("{}{}", setup_facts::INJECTED_LIBRARY, path.display());
        Vec::from_iter(mapped_as(game, &library).map(|path| (key(path), how.clone())))
    });
    facts.collect()
}

/// The mapped files that a library's path leads to. The path may hold `$LIB` or be a bare name, and
/// is often a link: `libfoo.so.1` is mapped as `libfoo.so.1.2`.
fn mapped_as<'a>(game: &'a Surroundings, library: &Path) -> impl Iterator<Item = &'a PathBuf> {
    let name = library
        .file_name()
        .and_then(OsStr::to_str)
        .map(str::to_owned);
    let behind_links = game
        .open(library)
        .and_then(|it| std::fs::read_link(own_descriptor_path(&it)).ok());
    game.mapped.iter().filter(move |path| {
        let mapped = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
        let rest = name.as_ref().and_then(|name| mapped.strip_prefix(&**name));
        rest.is_some_and(|it| it.is_empty() || it.starts_with('.'))
            || behind_links
                .as_ref()
                .is_some_and(|it| it.file_name() == path.file_name())
    })
}

/// Every file in which the Vulkan loader may have found a layer.
fn manifests(game: &Surroundings) -> impl Iterator<Item = PathBuf> {
    let listed = |variable, default| game.variable(variable).unwrap_or(default).split(':');
    let of_system = (listed("XDG_CONFIG_DIRS", "/etc/xdg").chain(["/etc"]))
        .chain(listed("XDG_DATA_DIRS", "/usr/local/share:/usr/share"));
    let of_user = [
        ("XDG_CONFIG_HOME", ".config"),
        ("XDG_DATA_HOME", ".local/share"),
    ];
    let of_user = of_user
        .into_iter()
        .filter_map(|(variable, default)| game.user_folder(variable, default));
    let usual = of_user
        .chain(of_system.map(PathBuf::from))
        .flat_map(|base| {
            ["vulkan/implicit_layer.d", "vulkan/explicit_layer.d"].map(|it| base.join(it))
        });
    let named = LAYER_PATH_VARIABLES
        .into_iter()
        .flat_map(move |it| listed(it, ""));
    let named = named.filter(|it| !it.is_empty()).map(PathBuf::from);
    let places = named.chain(usual).take(MOST_MANIFESTS);
    let files = places.flat_map(|place| game.list(&place).into_iter().chain([place]));
    files.filter(|it| it.extension() == Some(OsStr::new("json")))
}

/// The library and the name of each layer of a manifest.
fn layers_in(game: &Surroundings, path: &Path) -> Vec<(PathBuf, String)> {
    let bytes = game.read(path).unwrap_or_default();
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes);
    let Ok(Manifest { layer, layers }) = serde_json::from_slice(bytes) else {
        return Vec::new();
    };
    let of_layer = |mut layer: Layer| {
        // A remedy has the name in a setting, which the user may paste into a shell.
        layer
            .name
            .retain(|it| it.is_ascii_alphanumeric() || "_-.".contains(it));
        Some((
            path.with_file_name("").join(layer.library_path?),
            layer.name,
        ))
    };
    layer
        .into_iter()
        .chain(layers)
        .filter_map(of_layer)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::super::super::tests::tree;
    use super::*;

    #[test]
    fn a_library_is_known_by_how_it_was_loaded() {
        let manifest = |name, library| {
            format!(r#"{{"layer": {{"name": "{name}", "library_path": "{library}"}}}}"#)
        };
        let folder = tree(&[
            (
                ".local/share/vulkan/implicit_layer.d/a.json",
                &manifest("VK_LAYER_a; x", "/usr/$LIB/liba.so"),
            ),
            ("layers/b.json", &manifest("VK_LAYER_b", "./libb.so")),
            ("layers/off.json", &manifest("VK_LAYER_off", "liboff.so")),
            ("layers/damaged.json", "{"),
            ("real.so", ""),
        ]);
        std::os::unix::fs::symlink("real.so", folder.path().join("link.so")).unwrap();
        let variables = [
            ("VK_LAYER_PATH", "layers"),
            ("LD_PRELOAD", ":./link.so libp.so.1"),
        ];
        let mapped = [
            "liba.so",
            "libb.so",
            "real.so",
            "libp.so.1.2",
            "libp.so.12",
            "libengine.so",
        ];
        let facts = injected(&Surroundings::made_up(folder.path(), &variables, &mapped));
        let found = facts
            .iter()
            .map(|(key, how)| (key.rsplit('/').next().unwrap(), &**how));
        let expected = [
            ("real.so", "preloaded"),
            ("libp.so.1.2", "preloaded"),
            ("libb.so", "VK_LAYER_b"),
            ("liba.so", "VK_LAYER_ax"),
        ];
        assert_eq!(Vec::from_iter(found), expected);
    }
}
