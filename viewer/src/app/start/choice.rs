//! What the parts of the connection window can ask for.

use std::path::PathBuf;

use orbit_service::client::ServiceLocation;

use crate::app::target::{CaptureTarget, TypedLaunch};

/// What the user chose.
pub(in crate::app) enum StartChoice {
    Connect(ServiceLocation),
    Disconnect,
    Pick(CaptureTarget),
    Record(CaptureTarget),
    Launch(TypedLaunch),
    Open(PathBuf),
    Rename(PathBuf),
    Browse,
    Install,
}
