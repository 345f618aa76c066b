//! The ways to reach a service.

mod askpass;
mod connection;
mod deploy;
mod helper_process;
mod location;
mod prompter;
mod root;
mod ssh;

pub use self::askpass::relay_if_run_by_ssh;
pub use self::connection::{ServiceClient, receive_file};
pub use self::location::ServiceLocation;
pub use self::prompter::Prompter;
