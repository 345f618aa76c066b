//! Reads what a client sends during its recording, on a thread of its own, and acts on it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use orbit_launch::{LaunchedProgram, SignalScope};
use orbit_process::ProcessDir;
use orbit_recorder::RecorderCommand;
use orbit_user::{Error, Result, spawn};
use rustix::process::{Pid, Signal};

use crate::link::{
    ClientMessage, FunctionListPart, LinkError, LinkInbox, LinkOutbox, ServiceReply,
};

/// Function lists that the service did not ask for are never taken from their channel. If it stays
/// full for this long, the client counts as broken and the recording ends.
const UNREAD_ANSWER_TIME: Duration = Duration::from_secs(20);

/// Lets other threads stop a recording, and signal the program that it launched.
pub(super) struct RecordingHandle {
    commands: Sender<RecorderCommand>,
    is_stopping: AtomicBool,
    pub(super) program: OnceLock<LaunchedProgram>,
}

impl RecordingHandle {
    pub(super) fn stop(&self) {
        self.is_stopping.store(true, Ordering::SeqCst);
        let _ = self.commands.send(RecorderCommand::Stop);
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::SeqCst)
    }

    fn signal(&self, number: i32, to_group: bool) -> Option<()> {
        let program = self.program.get()?;
        if !to_group {
            program.signal(number, SignalScope::Program);
            return Some(());
        }
        // It leads a process group of its own, which can outlive it. Once both have gone, an unrelated
        // process could get their id.
        let is_ours = !program.has_exited() || !ProcessDir::new(program.pid()).exists();
        let group = Pid::from_raw(program.pid() as i32).filter(|_| is_ours)?;
        rustix::process::kill_process_group(group, Signal::from_named_raw(number)?).ok()
    }

    fn handle_messages(
        &self,
        inbox: &mut LinkInbox,
        function_lists: &Sender<FunctionListPart>,
    ) -> LinkError {
        loop {
            match inbox.message() {
                Ok(ClientMessage::Stop) => self.stop(),
                Ok(ClientMessage::SaveWindow) => {
                    _ = self.commands.send(RecorderCommand::SaveWindow)
                }
                Ok(ClientMessage::Signal { number, group }) => _ = self.signal(number, group),
                Ok(ClientMessage::Functions(table)) => {
                    match function_lists.send_timeout(table, UNREAD_ANSWER_TIME) {
                        Ok(()) => {}
                        Err(_) => return LinkError::Junk,
                    }
                }
                Ok(ClientMessage::Unknown) => {}
                Err(broken) => return broken,
            }
        }
    }
}

pub(super) struct ClientReader {
    pub(super) handle: Arc<RecordingHandle>,
    pub(super) commands: Receiver<RecorderCommand>,
    pub(super) function_lists: Receiver<FunctionListPart>,
    /// Nothing is ever sent on this. It disconnects when the client does.
    pub(super) gone: Receiver<()>,
}

impl ClientReader {
    pub(super) fn start(mut inbox: LinkInbox, outbox: &Arc<LinkOutbox>) -> Result<Self> {
        let (command, commands) = crossbeam_channel::unbounded();
        let (answers, function_lists) = crossbeam_channel::bounded(16);
        let (is_there, gone) = crossbeam_channel::bounded(0);
        let handle = Arc::new(RecordingHandle {
            commands: command,
            is_stopping: AtomicBool::new(false),
            program: OnceLock::new(),
        });
        let (ours, outbox) = (handle.clone(), Arc::downgrade(outbox));
        spawn("orbit listen", move || {
            let _is_there = is_there;
            let broken = ours.handle_messages(&mut inbox, &answers);
            ours.stop();
            match (outbox.upgrade(), broken) {
                (Some(outbox), LinkError::Closed | LinkError::Silent) => outbox.cut(),
                (Some(outbox), broken) => outbox.send(&ServiceReply::Refused {
                    message: Error::new(broken),
                }),
                (None, _) => {}
            }
        })?;
        Ok(Self {
            handle,
            commands,
            function_lists,
            gone,
        })
    }
}
