//! The messages of the protocol. Programs rely on their JSON, so fields and types are only added.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use orbit_capture::Module;
use orbit_collector::Options;
use orbit_launch::{Inheritance, Launch};
use orbit_recorder::processes::ProcessList;
use orbit_recorder::{EndReason, RecordingProgress, RecordingSubject};
use orbit_symbols::peer::Symbol;
use orbit_symbols::{Artifact, FunctionKind};
use orbit_user::{Error, Result};
use serde::{Deserialize, Serialize};

use super::outbox::LinkOutbox;
use crate::link::MachineInfo;

/// The first message of a connection. Each connection carries one request.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum ServiceRequest {
    Processes {
        /// Only those that `record --name` would take.
        #[serde(default)]
        name: Option<String>,
    },
    Modules {
        pid: u32,
    },
    Functions {
        module: Module,
    },
    File {
        module: Module,
        part: ModulePart,
    },
    Install,
    Record(Box<RecordParameters>),
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RecordParameters {
    pub pid: Option<u32>,
    pub launch: Option<WireLaunch>,
    /// They may hold no path, since a client's paths mean nothing on the service's machine.
    pub options: Options,
    pub duration_ms: Option<u64>,
    /// Whether to send small chunks often, for a live view.
    pub live: bool,
    /// The client may know the functions of a module that has no symbols here.
    pub has_symbols: bool,
    pub send_failed_unwinds: bool,
}

impl RecordParameters {
    pub fn subject(&self) -> Option<RecordingSubject> {
        match (self.pid, &self.launch) {
            (Some(pid), None) => Some(RecordingSubject::Attach(pid)),
            (None, Some(command)) => Some(RecordingSubject::Launch(command.clone().into())),
            _ => None,
        }
    }

    pub fn duration(&self) -> Option<Duration> {
        self.duration_ms.map(Duration::from_millis)
    }
}

/// Refuses options that `orbit record` would refuse, and any that name a path.
pub(crate) fn check_options(options: &Options) -> Result<()> {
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

/// What a client says during a recording.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum ClientMessage {
    Stop,
    SaveWindow,
    /// Sends a signal to the program that was launched.
    Signal {
        number: i32,
        /// To its children too, as a terminal would.
        #[serde(default)]
        group: bool,
    },
    /// The answer to [`ServiceReply::WantFunctions`].
    Functions(FunctionListPart),
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum ServiceReply {
    Welcome(MachineInfo),
    Refused {
        message: Error,
    },
    Done,
    Processes(ProcessList),
    Modules {
        modules: Vec<Module>,
    },
    Functions(FunctionListPart),
    /// Announces a file, whose bytes follow in `File` frames.
    File {
        size: u64,
        /// Seconds since 1970.
        modified: Option<i64>,
        /// For a file of a failed unwind: its path within the folder of failed unwinds.
        name: Option<String>,
    },
    Started {
        pid: u32,
    },
    WantFunctions {
        module: Module,
    },
    Progress(RecordingProgress),
    /// The launched program has ended. The status is as `waitpid` gives it.
    Exited {
        status: Option<i32>,
    },
    Ended {
        end: EndReason,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ModulePart {
    Executable,
    Debuginfo,
}

impl From<Artifact> for ModulePart {
    fn from(artifact: Artifact) -> Self {
        match artifact {
            Artifact::Executable => Self::Executable,
            Artifact::DebugInfo => Self::Debuginfo,
        }
    }
}

impl From<ModulePart> for Artifact {
    fn from(part: ModulePart) -> Self {
        match part {
            ModulePart::Executable => Self::Executable,
            ModulePart::Debuginfo => Self::DebugInfo,
        }
    }
}

/// A string, or its bytes if they are not UTF-8.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum WireString {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<OsString> for WireString {
    fn from(word: OsString) -> Self {
        (word.into_string()).map_or_else(|bytes| Self::Bytes(bytes.into_vec()), Self::Text)
    }
}

impl From<WireString> for OsString {
    fn from(word: WireString) -> Self {
        match word {
            WireString::Text(text) => text.into(),
            WireString::Bytes(bytes) => Self::from_vec(bytes),
        }
    }
}

/// A [`Launch`], on the wire.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WireLaunch {
    program: WireString,
    #[serde(default)]
    arguments: Vec<WireString>,
    #[serde(default)]
    directory: Option<WireString>,
    #[serde(default)]
    environment: Vec<(WireString, WireString)>,
    #[serde(default)]
    whole_environment: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    inheritance: Option<Inheritance>,
}

impl From<Launch> for WireLaunch {
    fn from(launch: Launch) -> Self {
        let variables = launch.environment.into_iter();
        Self {
            program: launch.program.into(),
            whole_environment: launch.whole_environment,
            inheritance: launch.inheritance,
            arguments: launch.arguments.into_iter().map(WireString::from).collect(),
            directory: launch.directory.map(|path| path.into_os_string().into()),
            environment: variables
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        }
    }
}

impl From<WireLaunch> for Launch {
    fn from(command: WireLaunch) -> Self {
        let variables = command.environment.into_iter();
        Self {
            program: command.program.into(),
            whole_environment: command.whole_environment,
            inheritance: command.inheritance,
            arguments: command.arguments.into_iter().map(Into::into).collect(),
            directory: command.directory.map(|path| OsString::from(path).into()),
            environment: variables
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(remote = "FunctionKind", rename_all = "kebab-case")]
enum KindName {
    Plain,
    Fragment,
    Indirect,
    Stub,
}

/// Address, size, kind and linkage name.
#[derive(Debug, Serialize, Deserialize)]
struct FunctionRow(u64, u64, #[serde(with = "KindName")] FunctionKind, String);

/// A part of a module's functions.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FunctionListPart {
    functions: Vec<FunctionRow>,
    more: bool,
}

impl FunctionListPart {
    /// About how many bytes a row takes, besides its name.
    const OVERHEAD: usize = 48;
    /// The size at which a part is sent.
    const BYTES: usize = 256 << 10;
    /// The most that all parts of a list may take. Later rows are passed over.
    const MOST_BYTES: usize = 512 << 20;

    /// Sends every symbol, in as many messages as that takes.
    pub fn send<M: Serialize>(
        symbols: impl Iterator<Item = Symbol>,
        message: fn(Self) -> M,
        outbox: &LinkOutbox,
    ) {
        let (mut part, mut bytes) = (Self::default(), 0);
        for symbol in symbols.filter(|it| it.name.len() < Self::BYTES) {
            bytes += symbol.name.len() + Self::OVERHEAD;
            (part.functions).push(FunctionRow(
                symbol.address,
                symbol.size,
                symbol.kind,
                symbol.name,
            ));
            if bytes >= Self::BYTES {
                (part.more, bytes) = (true, 0);
                outbox.send(&message(std::mem::take(&mut part)));
                if !outbox.wait_for_room() {
                    return;
                }
            }
        }
        outbox.send(&message(part));
    }

    /// Joins the parts that `next` gives, up to the last.
    pub fn gather<E>(mut next: impl FnMut() -> Result<Self, E>) -> Result<Vec<Symbol>, E> {
        let (mut symbols, mut bytes) = (Vec::new(), 0);
        loop {
            let part = next()?;
            for FunctionRow(address, size, kind, name) in part.functions {
                bytes += name.len() + Self::OVERHEAD;
                if bytes <= Self::MOST_BYTES {
                    symbols.push(Symbol {
                        address,
                        size,
                        kind,
                        name,
                    });
                }
            }
            if !part.more {
                return Ok(symbols);
            }
        }
    }
}
