//! The messages of the protocol. Programs rely on their JSON, so fields and types are only added.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use orbit_capture::Module;
use orbit_symbols::peer::Symbol;
use orbit_symbols::{Artifact, FunctionKind};
use serde::{Deserialize, Serialize};

use super::Outbox;
use crate::processes::Listing;
use crate::recording::Tally;
use crate::{About, End, Error, Launch, Options, Subject};

/// The first message of a connection, and its only purpose.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub(crate) enum Request {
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
        part: Part,
    },
    Install,
    Record(Box<Record>),
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    pub(crate) pid: Option<u32>,
    pub(crate) launch: Option<Command>,
    /// Without the paths, which mean nothing here.
    pub(crate) options: Options,
    pub(crate) duration_ms: Option<u64>,
    /// Chunks come often, not large.
    pub(crate) live: bool,
    /// The client may know the functions of a module that has no symbols here.
    pub(crate) has_symbols: bool,
    pub(crate) send_failed_unwinds: bool,
}

impl Record {
    pub(crate) fn subject(&self) -> Option<Subject> {
        match (self.pid, &self.launch) {
            (Some(pid), None) => Some(Subject::Attach(pid)),
            (None, Some(command)) => Some(Subject::Launch(command.clone().into())),
            _ => None,
        }
    }

    pub(crate) fn duration(&self) -> Option<Duration> {
        self.duration_ms.map(Duration::from_millis)
    }
}

/// What a client says during a recording.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub(crate) enum Remark {
    Stop,
    SaveWindow,
    /// For the program that was launched.
    Signal {
        number: i32,
        /// To its children too, as a terminal would.
        #[serde(default)]
        group: bool,
    },
    /// The answer to [`Reply::WantFunctions`].
    Functions(Table),
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub(crate) enum Reply {
    Welcome(About),
    Refused {
        message: Error,
    },
    Done,
    Processes(Listing),
    Modules {
        modules: Vec<Module>,
    },
    Functions(Table),
    /// Its bytes follow.
    File {
        size: u64,
        /// Seconds since 1970.
        modified: Option<i64>,
        /// Of a failed unwind's file, within the folder of them all.
        name: Option<String>,
    },
    Started {
        pid: u32,
    },
    WantFunctions {
        module: Module,
    },
    Progress(Tally),
    /// As `waitpid` gives it.
    Exited {
        status: Option<i32>,
    },
    Ended {
        end: End,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Part {
    Executable,
    Debuginfo,
}

impl From<Artifact> for Part {
    fn from(artifact: Artifact) -> Self {
        match artifact {
            Artifact::Executable => Self::Executable,
            Artifact::DebugInfo => Self::Debuginfo,
        }
    }
}

impl From<Part> for Artifact {
    fn from(part: Part) -> Self {
        match part {
            Part::Executable => Self::Executable,
            Part::Debuginfo => Self::DebugInfo,
        }
    }
}

/// A string, or its bytes if they are not UTF-8.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Word {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<OsString> for Word {
    fn from(word: OsString) -> Self {
        (word.into_string()).map_or_else(|bytes| Self::Bytes(bytes.into_vec()), Self::Text)
    }
}

impl From<Word> for OsString {
    fn from(word: Word) -> Self {
        match word {
            Word::Text(text) => text.into(),
            Word::Bytes(bytes) => Self::from_vec(bytes),
        }
    }
}

/// A [`Launch`], on the wire.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Command {
    program: Word,
    #[serde(default)]
    arguments: Vec<Word>,
    #[serde(default)]
    directory: Option<Word>,
    #[serde(default)]
    environment: Vec<(Word, Word)>,
    #[serde(default)]
    whole_environment: bool,
}

impl From<Launch> for Command {
    fn from(launch: Launch) -> Self {
        let variables = launch.environment.into_iter();
        Self {
            program: launch.program.into(),
            whole_environment: launch.whole_environment,
            arguments: launch.arguments.into_iter().map(Word::from).collect(),
            directory: launch.directory.map(|path| path.into_os_string().into()),
            environment: variables
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        }
    }
}

impl From<Command> for Launch {
    fn from(command: Command) -> Self {
        let variables = command.environment.into_iter();
        Self {
            program: command.program.into(),
            whole_environment: command.whole_environment,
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
struct Row(u64, u64, #[serde(with = "KindName")] FunctionKind, String);

/// A part of a module's functions.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Table {
    functions: Vec<Row>,
    more: bool,
}

impl Table {
    /// What a row takes, besides its name.
    const OVERHEAD: usize = 48;
    /// Of one part.
    const BYTES: usize = 256 << 10;
    /// Of all parts. Later rows are passed over.
    const MOST_BYTES: usize = 512 << 20;

    /// Sends every symbol, in as many messages as that takes.
    pub(crate) fn send<M: Serialize>(
        symbols: impl Iterator<Item = Symbol>,
        message: fn(Self) -> M,
        outbox: &Outbox,
    ) {
        let (mut part, mut bytes) = (Self::default(), 0);
        for symbol in symbols.filter(|it| it.name.len() < Self::BYTES) {
            bytes += symbol.name.len() + Self::OVERHEAD;
            (part.functions).push(Row(symbol.address, symbol.size, symbol.kind, symbol.name));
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
    pub(crate) fn gather<E>(mut next: impl FnMut() -> Result<Self, E>) -> Result<Vec<Symbol>, E> {
        let (mut symbols, mut bytes) = (Vec::new(), 0);
        loop {
            let part = next()?;
            for Row(address, size, kind, name) in part.functions {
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
