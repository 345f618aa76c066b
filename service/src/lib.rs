//! Internal to Orbit, with no stable API: the service, its client, and the link between them.

pub mod client;
pub mod link;
pub mod server;
