//! User-space hooks.

pub(crate) fn on_load() {}
