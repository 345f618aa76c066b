//! One entry of a preset.

use orbit_collector::hooks::Hook;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PresetFunction {
    /// The module's file name. Empty for any module, and for a scope or marker.
    #[serde(default)]
    pub module: String,
    pub name: String,
    #[serde(default = "yes")]
    pub hook: bool,
    #[serde(default)]
    pub frame_track: bool,
}

fn yes() -> bool {
    true
}

impl PresetFunction {
    pub(super) fn hook_request(&self) -> Hook {
        Hook::exact(self.module.trim(), &self.name)
    }
}
