//! What all the connections of a service share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use orbit_user::Dirs;

use super::claims::ActiveRecordings;
use super::known_modules::KnownModules;
use crate::link::{MachineInfo, Token};

pub(super) struct ServiceState {
    pub(super) token: Token,
    pub(super) about: MachineInfo,
    pub(super) dirs: Dirs,
    pub(super) modules: Arc<KnownModules>,
    pub(super) recordings: ActiveRecordings,
    pub(super) is_closing: AtomicBool,
    pub(super) log: Box<dyn Fn(&str) + Send + Sync>,
}

impl ServiceState {
    pub(super) fn is_closing(&self) -> bool {
        self.is_closing.load(Ordering::SeqCst)
    }
}
