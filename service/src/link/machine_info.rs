//! What a service tells each client about its machine.

use orbit_process::machine;
use orbit_user::User;
use serde::{Deserialize, Serialize};

/// Describes the machine and the user that a recording runs on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MachineInfo {
    /// Orbit's version.
    pub release: String,
    pub host: String,
    /// The user that launched programs run as.
    pub user: String,
    pub home: String,
    pub is_root: bool,
    /// The boot id and the mount namespace. It is equal for two programs that see the same
    /// processes and files.
    pub system: String,
}

impl MachineInfo {
    pub fn this_machine() -> Self {
        let boot: String = machine::sysctl("kernel.random.boot_id").unwrap_or_default();
        let mounts = machine::own_namespace("mnt").unwrap_or(0);
        Self {
            release: env!("CARGO_PKG_VERSION").into(),
            host: rustix::system::uname().nodename().to_string_lossy().into(),
            user: User::acting_name(),
            home: User::acting_home()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            is_root: orbit_user::is_root(),
            system: format!("{boot}:{mounts}"),
        }
    }
}
