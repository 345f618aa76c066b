//! Times every call of the functions that the user picks, by uprobes or by trampolines.

mod code;
mod driver;
mod error;
mod gate;
mod heat;
pub(crate) mod inject;
mod launch;
mod libraries;
mod methods;
mod module;
mod names;
mod nesting;
mod order;
mod requests;
mod uprobes;
mod user_space;

use orbit_process::machine;

pub use crate::hook_options::{Hook, HookOptions, Method};
pub use error::HookError;
pub use launch::prepare_launch;
pub(crate) use launch::{linked_images, preload, preload_first};
pub(crate) use user_space::decoder;

use crate::{Context, StartError, Worker};
use driver::HookDriver;

/// The name on our notices and losses.
const SOURCE: &str = "hooks";
const TOO_DEEP: &str = "hooked calls nested too deep";

/// Returns once the hooks of a running process are in, or a held one can be released.
pub(crate) fn start(context: &Context) -> Result<Option<Worker>, StartError> {
    if context.options.hooks.functions.is_empty() {
        return Ok(None);
    }
    let (report, outcome) = crossbeam_channel::bounded(1);
    let worker = Worker::spawn(
        context,
        SOURCE,
        move |context, stop| match HookDriver::start(context) {
            Ok(driver) => {
                let _ = report.send(Ok(()));
                driver.run(stop);
            }
            Err(error)
                if context.options.hooks.may_all_be_scopes()
                    && !matches!(error, HookError::Name(_)) =>
            {
                let message = format!("only scopes and markers can be frame tracks here: {error}");
                context.notice(orbit_capture::Level::Info, SOURCE, &message);
            }
            Err(error) => drop(report.send(Err(StartError::new(error)))),
        },
    )?;
    // If the worker has given up with a notice, the recording goes on without hooks.
    outcome.recv().unwrap_or(Ok(())).map(|()| Some(worker))
}

/// Which methods of hooking work here, for `orbit doctor`.
pub fn check() -> Result<String, String> {
    let scope = machine::sysctl::<u8>("kernel.yama.ptrace_scope").unwrap_or(0);
    let is_root = rustix::process::geteuid().is_root();
    let user_space = match (scope, is_root) {
        (3, _) | (2, false) => None,
        (1, false) => Some("user-space hooks in programs that orbit starts"),
        _ => Some("user-space hooks"),
    };
    match (uprobes::check(), user_space) {
        (Ok(()), Some(user_space)) => Ok(format!("{user_space} and uprobes")),
        (Ok(()), None) => Ok("uprobes".into()),
        (Err(_), Some(user_space)) if !is_root => Ok(format!("{user_space}; sudo adds uprobes")),
        (Err(_), Some(user_space)) => Ok(user_space.into()),
        (Err(_), None) => Err(format!(
            "kernel.yama.ptrace_scope is {scope}, which forbids user-space hooks; collect as root (--sudo), for uprobes"
        )),
    }
}
