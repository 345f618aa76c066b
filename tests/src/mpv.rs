//! The video player mpv, as a Vulkan program that someone else wrote.

use crate::{Run, Sandbox};

impl Sandbox {
    /// The options with which mpv plays quietly through the sandbox's lavapipe.
    #[track_caller]
    pub fn mpv_options(&self) -> Vec<String> {
        // mpv takes a software device only by its exact name.
        let mut mpv = self.command("mpv");
        let devices = mpv.args(["--no-config", "--vulkan-device=help"]).run();
        let mut quoted = devices.stdout.split('\'');
        let device = quoted.find(|name| name.starts_with("llvmpipe"));
        let device = device.unwrap_or_else(|| panic!("{devices}"));
        let options = [
            "--no-config",
            "--quiet",
            "--ao=null",
            "--vo=gpu-next",
            "--gpu-api=vulkan",
            "--gpu-context=x11vk",
            &format!("--vulkan-device={device}"),
        ];
        options.map(String::from).into()
    }
}
