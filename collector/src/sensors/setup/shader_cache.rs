//! Finds a shader cache that is off, full or not writable. Only the caches of the driver that the
//! game uses count.

use std::io::Read;
use std::path::{Path, PathBuf};

use orbit_capture::setup_facts;
use orbit_symbols::SymbolError;
use rustix::fs::Access as Rights;

use super::surroundings::{Facts, Surroundings};

/// The limit of both drivers, unless a variable gives another.
const DEFAULT_LIMIT: u64 = 1 << 30;
/// A cache drops entries to stay below its limit, so a full one hovers just under it.
const FULL_SHARE: f64 = 0.95;
/// A disk with less room than this is as good as full.
const LEAST_ROOM: u64 = 4 << 20;
/// NVIDIA keeps a few large files, in a folder for each driver and each GPU.
const NVIDIA_DEPTH: usize = 3;
const MOST_NVIDIA_FILES: usize = 2000;

pub(super) fn problems(game: &Surroundings, device: &str) -> Facts {
    let has_mapped = |start: &str| {
        let mut names = game.mapped.iter().filter_map(|it| it.file_name()?.to_str());
        names.any(|it| it.to_lowercase().starts_with(start))
    };
    // The loader maps every driver that is installed, so the device decides. NVK is part of Mesa.
    let is_nvidias = device.contains("NVIDIA") && !device.contains("NVK");
    let of_driver = match is_nvidias {
        true => nvidia(game),
        false if has_mapped("libvulkan_") || has_mapped("libgallium") || has_mapped("libglapi") => {
            mesa(game)
        }
        false => None,
    };
    let of_vkd3d =
        || turned_off(game, &["VKD3D_SHADER_CACHE_PATH"], &["0"]).filter(|_| has_mapped("d3d12"));
    Vec::from_iter(of_driver.or_else(of_vkd3d))
}

type Fact = (String, String);

fn about(key: &str, folder: &Path) -> Option<Fact> {
    Some((key.to_owned(), folder.display().to_string()))
}

/// The first of some variables that has one of the `values`, in any letter case.
fn turned_off(game: &Surroundings, variables: &[&str], values: &[&str]) -> Option<Fact> {
    variables.iter().find_map(|name| {
        let value = game.variable(name)?;
        let is_off = values.contains(&&*value.to_lowercase());
        is_off.then(|| {
            (
                setup_facts::SHADER_CACHE_OFF.to_owned(),
                format!("{name}={value}"),
            )
        })
    })
}

fn mesa(game: &Surroundings) -> Option<Fact> {
    let switches = ["MESA_SHADER_CACHE_DISABLE", "MESA_GLSL_CACHE_DISABLE"];
    if let Some(off) = turned_off(game, &switches, &["1", "true", "t", "yes", "y"]) {
        return Some(off);
    }
    let named = game.variable("MESA_SHADER_CACHE_DIR").map(PathBuf::from);
    let base = named.or_else(|| game.user_folder("XDG_CACHE_HOME", ".cache"))?;
    let folder = base.join("mesa_shader_cache");
    if is_unwritable(game, &folder) {
        return about(setup_facts::SHADER_CACHE_UNWRITABLE, &folder);
    }
    // The index begins with the size of all entries. Mesa's other kinds of cache have none, and one
    // that is left over from an earlier version is not mapped.
    let index = game
        .mapped
        .iter()
        .find(|it| it.ends_with("mesa_shader_cache/index"))?;
    let mut size = [0; 8];
    game.open(index)?.read_exact(&mut size).ok()?;
    let limit = game
        .variable("MESA_SHADER_CACHE_MAX_SIZE")
        .and_then(mesa_size);
    about(setup_facts::MESA_CACHE_FULL, &folder)
        .filter(|_| is_full(u64::from_ne_bytes(size), limit))
}

/// A number with `K`, `M` or `G` after it, or in gigabytes.
fn mesa_size(text: &str) -> Option<u64> {
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let shift = match text.as_bytes().get(digits) {
        Some(b'K' | b'k') => 10,
        Some(b'M' | b'm') => 20,
        _ => 30,
    };
    text[..digits].parse::<u64>().ok()?.checked_mul(1 << shift)
}

fn nvidia(game: &Surroundings) -> Option<Fact> {
    if let Some(off) = turned_off(game, &["__GL_SHADER_DISK_CACHE"], &["0"]) {
        return Some(off);
    }
    let named = game
        .variable("__GL_SHADER_DISK_CACHE_PATH")
        .map(PathBuf::from);
    let usual = || Some(game.user_folder("XDG_CACHE_HOME", ".cache")?.join("nvidia"));
    let folder = named.or_else(usual)?.join("GLCache");
    if is_unwritable(game, &folder) {
        return about(setup_facts::SHADER_CACHE_UNWRITABLE, &folder);
    }
    if game
        .variable("__GL_SHADER_DISK_CACHE_SKIP_CLEANUP")
        .is_some_and(|it| it != "0")
    {
        return None;
    }
    let mut paths = vec![folder.clone()];
    for _ in 0..NVIDIA_DEPTH {
        paths = paths
            .iter()
            .flat_map(|it| game.list(it))
            .take(MOST_NVIDIA_FILES)
            .collect();
    }
    let sizes = paths
        .iter()
        .filter_map(|it| Some(game.open(it)?.metadata().ok()?.len()));
    let limit = game
        .variable("__GL_SHADER_DISK_CACHE_SIZE")
        .and_then(|it| it.parse().ok());
    about(setup_facts::NVIDIA_CACHE_FULL, &folder)
        .filter(|_| is_full(sizes.fold(0, u64::saturating_add), limit))
}

fn is_full(size: u64, limit: Option<u64>) -> bool {
    size as f64 >= FULL_SHARE * limit.filter(|it| *it > 0).unwrap_or(DEFAULT_LIMIT) as f64
}

/// A driver makes the folder if there is none, so the nearest one that exists decides.
fn is_unwritable(game: &Surroundings, folder: &Path) -> bool {
    use rustix::io::Errno;
    let folder = game.working_folder.join(folder);
    let rights = Rights::WRITE_OK | Rights::EXEC_OK;
    let mut tries = folder
        .ancestors()
        .map(|it| game.access.open_folder(it, rights));
    match tries.find(|it| !matches!(it, Err(SymbolError::NotFound))) {
        Some(Ok(handle)) => rustix::fs::fstatvfs(handle).is_ok_and(|disk| {
            disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_ROOM
        }),
        Some(Err(SymbolError::Io(error))) => {
            matches!(
                Errno::from_io_error(&error),
                Some(Errno::ACCESS | Errno::ROFS)
            )
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::super::super::tests::tree;
    use super::*;

    const INDEX: &str = ".cache/mesa_shader_cache/index";

    fn keys(device: &str, variables: &[(&str, &str)]) -> Vec<String> {
        let folder = tree(&[
            (INDEX, ""),
            (".cache/nvidia/GLCache/1a/2b/game.bin", &"x".repeat(999)),
        ]);
        std::fs::write(folder.path().join(INDEX), (5u64 << 20).to_ne_bytes()).unwrap();
        let game = Surroundings::made_up(folder.path(), variables, &["libvulkan_radeon.so", INDEX]);
        problems(&game, device).into_iter().map(|it| it.0).collect()
    }

    #[test]
    fn only_the_cache_of_the_driver_in_use_is_judged() {
        let (radeon, geforce) = ("AMD Radeon", "NVIDIA GeForce RTX 4060");
        assert!(keys(radeon, &[]).is_empty() && keys(geforce, &[]).is_empty());
        let mesa_off = [("MESA_SHADER_CACHE_DISABLE", "True")];
        assert_eq!(keys(radeon, &mesa_off), [setup_facts::SHADER_CACHE_OFF]);
        assert!(keys(geforce, &mesa_off).is_empty());
        assert!(keys(radeon, &[("MESA_SHADER_CACHE_DISABLE", "false")]).is_empty());
        let small = [
            ("MESA_SHADER_CACHE_MAX_SIZE", "5M"),
            ("__GL_SHADER_DISK_CACHE_SIZE", "1000"),
        ];
        assert_eq!(keys(radeon, &small), [setup_facts::MESA_CACHE_FULL]);
        assert_eq!(keys(geforce, &small), [setup_facts::NVIDIA_CACHE_FULL]);
        assert!(keys(radeon, &[("MESA_SHADER_CACHE_MAX_SIZE", "5")]).is_empty());
    }
}
