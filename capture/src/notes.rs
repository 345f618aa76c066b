//! The small, rare statements of a capture. They are stored as JSON, so they can gain fields.

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::definitions::{FunctionId, Module, ModuleId, NameId, TrackId};
use crate::loss::Loss;
use crate::track_info::TrackInfo;

/// A process. If a pid is named more than once, the last name counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub pid: u32,
    pub name: String,
    /// Whether it was recorded, rather than only seen on a core or on the GPU.
    pub recorded: bool,
}

/// A thread. If a tid is named more than once, the last name counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    pub name: String,
}

/// How the search for a module's symbols went.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SymbolStatus {
    /// The file that the names came from.
    pub loaded_from: Option<String>,
    /// Each other place that was tried, with the reason why its file could not be used.
    pub tried: Vec<String>,
}

/// What the instructions of a function without a name tell about its purpose.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FunctionClues {
    /// The texts that it refers to, such as log messages.
    pub texts: Vec<String>,
    /// For each text, the address of the first instruction that refers to it.
    pub addresses: Vec<u64>,
    /// The named functions that it calls.
    pub calls: Vec<String>,
}

/// How much a [`Notice`] matters.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    /// A source that would add detail is unavailable, or the like.
    Info,
    /// Something that the user asked for, or would expect, is missing.
    #[default]
    #[serde(other)]
    Warning,
}

/// Something that the user should know about the capture.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Notice {
    pub level: Level,
    /// The part of Orbit that it comes from, such as `sampling`.
    pub source: String,
    /// What happened and, if there is one, the remedy.
    pub message: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Note {
    Track {
        id: TrackId,
        info: TrackInfo,
    },
    TrackName {
        id: TrackId,
        name: NameId,
    },
    Module {
        id: ModuleId,
        module: Module,
    },
    Symbols {
        id: ModuleId,
        status: SymbolStatus,
    },
    Clues {
        id: FunctionId,
        clues: FunctionClues,
    },
    Process(Process),
    Thread(Thread),
    Fact {
        key: String,
        value: String,
    },
    Notice(Notice),
    Loss(Loss),
    FrameTracks(Vec<String>),
    Covers {
        start: Time,
        end: Time,
    },
    Excerpt {
        start: Time,
        end: Time,
    },
}
