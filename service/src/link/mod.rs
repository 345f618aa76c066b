//! One connection between a client and a service, as `docs/protocol.md` specifies it.

mod frames;
pub mod fuzzing;
mod hello;
mod machine_info;
mod messages;
mod outbox;
mod socket;
mod spool;
#[cfg(test)]
mod tests;
mod token;

pub use self::frames::{LinkError, LinkFrame, LinkFrameKind, LinkInbox};
pub use self::hello::DEFAULT_PORT;
pub(crate) use self::hello::{Hello, READY, VERSION};
pub use self::machine_info::MachineInfo;
pub use self::messages::*;
pub(crate) use self::outbox::FileFrames;
pub use self::outbox::LinkOutbox;
pub(crate) use self::socket::Socket;
pub use self::spool::OutputSpool;
pub(crate) use self::token::Token;
