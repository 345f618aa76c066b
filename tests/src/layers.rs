//! Other Vulkan layers. The loader puts explicit ones between Orbit's and the driver.

use std::collections::BTreeSet;
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};

use crate::{Driver, Outcome, Sandbox};

pub const VALIDATION_LAYER: &str = "VK_LAYER_KHRONOS_validation";
/// The layer of `tests/fault-layer/`.
pub const FAULT_LAYER: &str = "VK_LAYER_ORBIT_faults";

const FAKED_EXTENSIONS: [&str; 3] = [
    "VK_EXT_present_timing",
    "VK_KHR_present_id2",
    "VK_GOOGLE_display_timing",
];

impl Sandbox {
    /// Lets `command` find both layers, with synchronization validation on and with these faults.
    /// The caller enables the layers that it wants.
    pub fn offer_layers(&self, command: &mut Command, faults: &str) {
        let manifest = json!({
            "file_format_version": "1.2.0",
            "layer": {
                "name": FAULT_LAYER,
                "type": "GLOBAL",
                "library_path": self.built("orbit-fault-layer", "liborbit_fault_layer.so"),
                "api_version": "1.4.0",
                "implementation_version": "1",
                "description": "Fakes what a software driver lacks",
                // The loader lets a program enable only what the driver or a manifest lists.
                "device_extensions": FAKED_EXTENSIONS.map(|name| json!({ "name": name, "spec_version": "1" })),
            },
        });
        let own = self.path("layers");
        fs::create_dir_all(&own).expect("create a folder for manifests");
        fs::write(own.join("faults.json"), manifest.to_string()).expect("write a manifest");

        let driver = self.driver.expect("a sandbox with a driver");
        let folders = driver.explicit_layers().into_iter().chain([own]);
        command.env(
            "VK_LAYER_PATH",
            env::join_paths(folders).expect("paths without a colon"),
        );
        command.env("ORBIT_FAULTS", faults);
        match driver {
            Driver::Debian | Driver::I386 => command.env(
                "VK_LAYER_ENABLES",
                "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT:\
                 VALIDATION_CHECK_ENABLE_SYNCHRONIZATION_VALIDATION_QUEUE_SUBMIT",
            ),
            Driver::New => command.env("VK_LAYER_VALIDATE_SYNC", "1"),
        };
    }

    /// Makes validation an implicit layer, in the folder that the loader looks in first.
    pub fn validate_above_orbit(&self) {
        const MANIFEST: &str = "VkLayer_khronos_validation.json";
        let driver = self.driver.expect("a sandbox with a driver");
        let mut folders = driver.explicit_layers().into_iter();
        let folder = folders.find(|it| it.join(MANIFEST).exists());
        let folder = folder.expect("a validation layer");
        let text = fs::read(folder.join(MANIFEST)).expect("read its manifest");
        let mut manifest: Value = serde_json::from_slice(&text).expect("JSON");
        let layer = &mut manifest["layer"];
        if let Some(path) = layer["library_path"].as_str().filter(|it| it.contains('/')) {
            layer["library_path"] = json!(folder.join(path));
        }
        layer["disable_environment"] = json!({ "DISABLE_VALIDATION": "1" });
        let implicit = self.home().join(".config/vulkan/implicit_layer.d");
        fs::create_dir_all(&implicit).expect("create a folder for manifests");
        fs::write(implicit.join(MANIFEST), manifest.to_string()).expect("write a manifest");
    }
}

/// The kinds of message that the validation layer printed, such as `VUID-vkCmdDraw-None-02700`.
pub fn validation_messages(outcome: &Outcome) -> BTreeSet<String> {
    let lines = outcome.stdout.lines().chain(outcome.stderr.lines());
    let kinds = lines.filter_map(|line| {
        // vkcube prints them in a form of its own.
        if let Some((_, kind)) = line.split_once("| Message Id Name: ") {
            return Some(kind.to_owned());
        }
        let (_, rest) = line.split_once("Validation ")?.1.split_once(": [ ")?;
        Some(rest.split_once(" ]")?.0.to_owned())
    });
    // Debian's validation layer follows queues on a thread of its own. When that thread is late, it
    // prints this, and says itself that the fault is its own.
    (kinds.filter(|kind| kind != "UNASSIGNED-VkSemaphore-state-timeout")).collect()
}
