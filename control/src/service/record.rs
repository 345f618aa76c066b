//! A recording for a client. It ends, with its hooks removed, when the client does.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError};
use orbit_symbols::peer::{Client, Symbol};
use orbit_symbols::{Access, Image, Quality};

use super::listener::Listener;
use super::requests::FileFrames;
use super::shelf::Shelf;
use super::streams::Streams;
use super::{State, launched};
use crate::link::{Inbox, Kind, Outbox, Record, Reply, Table};
use crate::recording::{Collection, Setting, Sink, Tally};
use crate::{End, Error, Options, Program, Result, Subject};

/// Events are left out while chunks wait this long, or take this much.
const BEHIND: (Duration, usize) = (Duration::from_secs(3), 64 << 20);
/// Definitions cannot be left out, so a link that cannot even carry those ends the recording.
const HOPELESS: usize = 512 << 20;
/// Chunks share a frame up to this size.
const FRAME_BYTES: usize = 64 << 10;
const POLL: Duration = Duration::from_millis(20);

/// Refuses what the command line would, and every path.
pub(crate) fn check(options: &Options) -> Result<()> {
    let periods = Duration::from_millis(1)..=Duration::from_secs(365 * 24 * 3600);
    let flight = options.flight_recorder;
    let problem = if !options.symbols.is_empty() || options.save_failed_unwinds.is_some() {
        "options may name no path; use `has_symbols` and `send_failed_unwinds`"
    } else if options.frequency > 100_000 {
        "the frequency must be at most 100,000"
    } else if options
        .stack_size
        .is_some_and(|size| !(64..=65_536).contains(&size))
    {
        "the stack size must be from 64 to 65,536"
    } else if !periods.contains(&options.memory_period)
        || flight.is_some_and(|it| !periods.contains(&it.window))
    {
        "a period must be from a millisecond to a year"
    } else {
        return Ok(());
    };
    Err(Error::new(problem))
}

pub(super) fn serve(
    request: &Record,
    inbox: Inbox,
    outbox: &Arc<Outbox>,
    state: &State,
) -> Result<()> {
    let mut subject = request
        .subject()
        .ok_or_else(|| Error::new("give either `pid` or `launch`"))?;
    check(&request.options)?;
    let listener = Listener::start(inbox, outbox)?;
    let claim = state.recordings.claim(request.pid, &listener.heard)?;

    let mut options = request.options.clone();
    let failed_unwinds = request
        .send_failed_unwinds
        .then(private_folder)
        .transpose()?;
    options.save_failed_unwinds = failed_unwinds
        .as_ref()
        .map(|folder| folder.path().to_owned());
    let mut setting = Setting {
        client: Some(Arc::new(Adviser {
            shelf: state.shelf.clone(),
            client: request
                .has_symbols
                .then(|| (outbox.clone(), Mutex::new(listener.tables.clone()))),
        })),
        streams: None,
    };
    let mut streams = None;
    if let Subject::Launch(launch) = &mut subject {
        launched::complete(launch)?;
        (streams, setting.streams) = Some(Streams::new()?).unzip();
    }
    let collection = Collection::start(&subject, options, setting, &state.dirs)?;
    let program = collection
        .program()
        .map(|it| listener.heard.program.get_or_init(|| it.clone()).clone());
    let pid = program
        .as_ref()
        .map(Program::pid)
        .or(request.pid)
        .unwrap_or(0);
    claim.hold(Some(pid));
    outbox.send(&Reply::Started { pid });
    (state.log)(&format!("recording process {pid}"));

    let mut uplink = Uplink {
        outbox,
        launched: program.zip(streams),
    };
    let mut end = collection.run(
        &mut uplink,
        request.live,
        request.duration(),
        &listener.orders,
    );
    claim.hold(None);
    (state.log)(&format!("finished recording process {pid}"));
    if state.is_closing() {
        end = End::Failed(Error::new("the service was stopped"));
    }
    if let Some(folder) = &failed_unwinds {
        let sent = send_folder(folder.path(), &crate::library::local_time(), outbox);
        sent.map_err(|error| Error::failed("send the failed unwinds", &error))?;
    }
    uplink.flush_output();
    outbox.send(&Reply::Ended { end });
    // The client may want to end the program, and to know its status.
    while !state.is_closing() && uplink.flush_output() {
        if listener.gone.recv_timeout(POLL) != Err(RecvTimeoutError::Timeout) {
            break;
        }
    }
    outbox.finish();
    let _ = listener
        .gone
        .recv_timeout(Duration::from_secs(if state.is_closing() { 2 } else { 20 }));
    Ok(())
}

fn private_folder() -> Result<tempfile::TempDir> {
    let made = tempfile::Builder::new()
        .prefix("orbit-unwinds-")
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .tempdir();
    made.map_err(|error| Error::failed("make a folder for failed unwinds", &error))
}

/// Sends the files below `folder`, each with its path from there, after `name`.
fn send_folder(folder: &Path, name: &str, outbox: &Outbox) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = format!("{name}/{}", entry.file_name().display());
        let metadata = entry.metadata()?;
        if metadata.is_dir() {
            send_folder(&entry.path(), &name, outbox)?;
        } else if metadata.is_file() {
            let (size, modified, name) = (metadata.len(), None, Some(name));
            outbox.send(&Reply::File {
                size,
                modified,
                name,
            });
            io::copy(&mut File::open(entry.path())?, &mut FileFrames(outbox))?;
        }
    }
    Ok(())
}

/// Notes the modules that the recording meets, and asks the client about those without names.
struct Adviser {
    shelf: Arc<Shelf>,
    /// The lock keeps one question open at a time.
    client: Option<(Arc<Outbox>, Mutex<Receiver<Table>>)>,
}

impl Client for Adviser {
    fn consult(&self, image: &Image, access: &Access, known: Quality) -> Vec<Symbol> {
        let module = self.shelf.add(image, access);
        let Some((outbox, tables)) = self.client.as_ref().filter(|_| known < Quality::Names) else {
            return Vec::new();
        };
        let tables = tables.lock().unwrap_or_else(PoisonError::into_inner);
        // What is left of an answer belongs to another module.
        tables.try_iter().for_each(drop);
        outbox.send(&Reply::WantFunctions { module });
        Table::gather(|| tables.recv()).unwrap_or_default()
    }
}

struct Uplink<'a> {
    outbox: &'a Outbox,
    launched: Option<(Program, Streams)>,
}

impl Uplink<'_> {
    /// True while the end of a launched program has yet to be sent.
    fn flush_output(&mut self) -> bool {
        let launched = self.launched.as_mut();
        launched.is_some_and(|(program, streams)| streams.flush(program, self.outbox))
    }
}

impl Sink for Uplink<'_> {
    fn is_behind(&self) -> bool {
        let (age, bytes) = self.outbox.backlog();
        age > BEHIND.0 || bytes > BEHIND.1
    }

    fn deliver(&mut self, chunks: &[u8], tally: Tally) -> Result<()> {
        let (age, bytes) = self.outbox.backlog();
        if bytes > HOPELESS {
            return Err(Error::new(
                "the connection is too slow even for the capture's names and frames",
            ));
        }
        let mut frame = Vec::new();
        for chunk in orbit_capture::chunks(chunks) {
            frame.extend_from_slice(chunk.bytes());
            if frame.len() >= FRAME_BYTES {
                self.outbox
                    .send_bytes(Kind::Chunks, &std::mem::take(&mut frame));
            }
        }
        if !frame.is_empty() {
            self.outbox.send_bytes(Kind::Chunks, &frame);
        }
        self.outbox.send(&Reply::Progress(tally));
        // The capture comes first.
        if let Some((_, streams)) = self.launched.as_ref().filter(|_| age < BEHIND.0 / 4) {
            streams.forward(self.outbox);
        }
        Ok(())
    }
}
