//! A shader cache that does not work is a finding about the set-up, and the remedy for every compile.

use orbit_capture::{Capture, setup_facts as facts};

use super::table::Remedy;
use crate::explain::verdict::{SetupFinding, SetupKind};

/// What is wrong with the shader cache, if anything is.
pub(in crate::explain) fn problem(capture: &Capture) -> Option<SetupFinding> {
    use {Remedy::*, SetupKind::*};
    let problems = [
        (facts::SHADER_CACHE_OFF, ShaderCacheOff, EnableShaderCache),
        (
            facts::SHADER_CACHE_UNWRITABLE,
            ShaderCacheUnwritable,
            RepairShaderCache,
        ),
        (facts::MESA_CACHE_FULL, ShaderCacheFull, EnlargeMesaCache),
        (
            facts::NVIDIA_CACHE_FULL,
            ShaderCacheFull,
            EnlargeNvidiaCache,
        ),
    ];
    problems.into_iter().find_map(|(key, kind, remedy)| {
        let value = capture.facts().get(key)?;
        let summary = match kind {
            ShaderCacheOff => format!("the shader cache is turned off by {value}"),
            ShaderCacheFull => format!("the shader cache in {value} has reached its limit"),
            _ => format!("the game cannot write to its shader cache in {value}"),
        };
        let remedy = remedy.text(&[("setting", value), ("folder", value)]);
        Some(SetupFinding {
            kind,
            summary,
            remedy,
        })
    })
}
