//! Hears the client of a recording out, on a thread of its own.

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

/// Parts of a table that nobody asked for fill their channel, and end the recording after this long.
const UNASKED: Duration = Duration::from_secs(20);

/// What the client's remarks act on.
pub(super) struct RecordingHandle {
    orders: Sender<RecorderCommand>,
    is_stopping: AtomicBool,
    pub(super) program: OnceLock<LaunchedProgram>,
}

impl RecordingHandle {
    pub(super) fn stop(&self) {
        self.is_stopping.store(true, Ordering::SeqCst);
        let _ = self.orders.send(RecorderCommand::Stop);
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

    fn obey(&self, inbox: &mut LinkInbox, tables: &Sender<FunctionListPart>) -> LinkError {
        loop {
            match inbox.message() {
                Ok(ClientMessage::Stop) => self.stop(),
                Ok(ClientMessage::SaveWindow) => _ = self.orders.send(RecorderCommand::SaveWindow),
                Ok(ClientMessage::Signal { number, group }) => _ = self.signal(number, group),
                Ok(ClientMessage::Functions(table)) => match tables.send_timeout(table, UNASKED) {
                    Ok(()) => {}
                    Err(_) => return LinkError::Junk,
                },
                Ok(ClientMessage::Unknown) => {}
                Err(broken) => return broken,
            }
        }
    }
}

pub(super) struct ClientReader {
    pub(super) handle: Arc<RecordingHandle>,
    pub(super) orders: Receiver<RecorderCommand>,
    pub(super) tables: Receiver<FunctionListPart>,
    /// It hangs up when the client has.
    pub(super) gone: Receiver<()>,
}

impl ClientReader {
    pub(super) fn start(mut inbox: LinkInbox, outbox: &Arc<LinkOutbox>) -> Result<Self> {
        let (order, orders) = crossbeam_channel::unbounded();
        let (answers, tables) = crossbeam_channel::bounded(16);
        let (is_there, gone) = crossbeam_channel::bounded(0);
        let handle = Arc::new(RecordingHandle {
            orders: order,
            is_stopping: AtomicBool::new(false),
            program: OnceLock::new(),
        });
        let (ours, outbox) = (handle.clone(), Arc::downgrade(outbox));
        spawn("orbit listen", move || {
            let _is_there = is_there;
            let broken = ours.obey(&mut inbox, &answers);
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
            orders,
            tables,
            gone,
        })
    }
}
