//! How to get the names that verdicts lack. Orbit fetches nothing by itself.

use std::collections::BTreeSet;

use orbit_capture::{Capture, Module};

use super::verdict::Cause;

/// Further modules would only repeat the advice.
const MOST_MODULES: usize = 3;

/// One note for each module that has a culprit without a name, the costliest first.
pub(super) fn notes<'a>(capture: &Capture, causes: impl Iterator<Item = &'a Cause>) -> Vec<String> {
    let mut unnamed =
        Vec::from_iter(causes.filter_map(|it| Some((it.excess_ns, it.unnamed_module?))));
    unnamed.sort_by_key(|it| std::cmp::Reverse(*it));
    let mut seen = BTreeSet::new();
    let modules = unnamed
        .into_iter()
        .filter(|(_, module)| seen.insert(*module));
    let with_files =
        (modules.map(|(_, it)| capture.module(it))).filter(|it| it.path.starts_with('/'));
    with_files.take(MOST_MODULES).map(advice).collect()
}

fn advice(module: &Module) -> String {
    const ADD: &str = "`orbit symbols CAPTURE --symbols FOLDER`";
    let path = module.path.to_lowercase();
    let is_from_proton = path.contains("proton")
        && (path.contains("/files/") || path.contains("/dist/"))
        || path.contains("/compatdata/") && path.contains("/drive_c/windows/");
    let is_packaged = ["/usr/", "/lib", "/bin/", "/run/host/"]
        .iter()
        .any(|it| path.starts_with(it))
        && !path.starts_with("/usr/local/");
    let how = if is_from_proton {
        format!(
            "download this build's file from Proton's symbol server, https://proton-archive.steamos.cloud/, and run {ADD}"
        )
    } else if is_packaged {
        "install its debug package (its package's name with -dbgsym on Debian and Ubuntu, -debuginfo on Fedora, \
         -debug on Arch), or set DEBUGINFOD_URLS to your distribution's debuginfod server, and run \
         `orbit symbols CAPTURE --add`"
            .to_owned()
    } else if path.ends_with(".exe") || path.ends_with(".dll") {
        format!("with this build's PDB file from its developer, run {ADD}")
    } else {
        format!("with this build's debug file or unstripped binary from its developer, run {ADD}")
    };
    format!(
        "{} has no symbols, so its functions go by their addresses; to name them, {how}",
        module.name()
    )
}
