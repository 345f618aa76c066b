//! Hears the client of a recording out, on a thread of its own.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use rustix::process::{Pid, Signal};

use crate::error::spawn;
use crate::link::{Broken, Inbox, Outbox, Remark, Reply, Table};
use crate::recording::Order;
use crate::{Error, Program, Result};

/// Parts of a table that nobody asked for fill their channel, and end the recording after this long.
const UNASKED: Duration = Duration::from_secs(20);

/// What the client's remarks act on.
pub(super) struct Heard {
    orders: Sender<Order>,
    is_stopping: AtomicBool,
    pub(super) program: OnceLock<Program>,
}

impl Heard {
    pub(super) fn stop(&self) {
        self.is_stopping.store(true, Ordering::SeqCst);
        let _ = self.orders.send(Order::Stop);
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::SeqCst)
    }

    fn signal(&self, number: i32, to_group: bool) -> Option<()> {
        let program = self.program.get()?;
        if !to_group {
            program.signal(number);
            return Some(());
        }
        // It leads a group, which can outlive it. Once it has gone, a stranger could get its id.
        let is_ours =
            !program.has_exited() || !Path::new(&format!("/proc/{}", program.pid())).exists();
        let group = Pid::from_raw(program.pid() as i32).filter(|_| is_ours)?;
        rustix::process::kill_process_group(group, Signal::from_named_raw(number)?).ok()
    }

    fn obey(&self, inbox: &mut Inbox, tables: &Sender<Table>) -> Broken {
        loop {
            match inbox.message() {
                Ok(Remark::Stop) => self.stop(),
                Ok(Remark::SaveWindow) => _ = self.orders.send(Order::SaveWindow),
                Ok(Remark::Signal { number, group }) => _ = self.signal(number, group),
                Ok(Remark::Functions(table)) => match tables.send_timeout(table, UNASKED) {
                    Ok(()) => {}
                    Err(_) => return Broken::Junk,
                },
                Ok(Remark::Unknown) => {}
                Err(broken) => return broken,
            }
        }
    }
}

pub(super) struct Listener {
    pub(super) heard: Arc<Heard>,
    pub(super) orders: Receiver<Order>,
    pub(super) tables: Receiver<Table>,
    /// It hangs up when the client has.
    pub(super) gone: Receiver<()>,
}

impl Listener {
    pub(super) fn start(mut inbox: Inbox, outbox: &Arc<Outbox>) -> Result<Self> {
        let (order, orders) = crossbeam_channel::unbounded();
        let (answers, tables) = crossbeam_channel::bounded(16);
        let (is_there, gone) = crossbeam_channel::bounded(0);
        let heard = Arc::new(Heard {
            orders: order,
            is_stopping: AtomicBool::new(false),
            program: OnceLock::new(),
        });
        let (ours, outbox) = (heard.clone(), Arc::downgrade(outbox));
        spawn("orbit listen", move || {
            let _is_there = is_there;
            let broken = ours.obey(&mut inbox, &answers);
            ours.stop();
            match (outbox.upgrade(), broken) {
                (Some(outbox), Broken::Closed | Broken::Silent) => outbox.cut(),
                (Some(outbox), broken) => outbox.send(&Reply::Refused {
                    message: Error::new(broken),
                }),
                (None, _) => {}
            }
        })?;
        Ok(Self {
            heard,
            orders,
            tables,
            gone,
        })
    }
}
