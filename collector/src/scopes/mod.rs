//! Connects programs that use `Orbit.h`, and turns their records into scopes, async spans and values.

mod async_spans;
mod color;
mod connect;
mod decoder;
mod marks;

pub(crate) use connect::ModuleConnector;
pub use connect::prepare_launch;
pub(crate) use decoder::decoder;
