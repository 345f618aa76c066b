//! What to record.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::hook_options;

/// How a sample's callers are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unwind {
    #[default]
    Dwarf,
    FramePointers,
}

/// Keeps detail only around hitches, requests and the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FlightOptions {
    /// How much of the past to keep.
    pub window: Duration,
    /// The bytes of saved windows. Hitches may take three quarters, which leaves room for requests
    /// and for the end.
    pub disk_budget: u64,
}

/// The options of a capture. Settings store them, so a field keeps its name and its meaning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// Samples a second of each running thread; 0 turns sampling off.
    pub frequency: u32,
    pub unwind: Unwind,
    /// Bytes of stack to copy with each sample; `None` suits the way of unwinding.
    pub stack_size: Option<u32>,
    /// A folder for snapshots of the stacks that could not be unwound.
    pub save_failed_unwinds: Option<PathBuf>,
    /// Folders and files to look for symbols in, besides the usual places.
    pub symbols: Vec<PathBuf>,
    pub hooks: hook_options::HookOptions,
    /// The names of the calls and markers whose starts define frames.
    pub frame_tracks: Vec<String>,
    /// GPU markers nested deeper than this are not timed.
    pub marker_depth: Option<u32>,
    pub memory: bool,
    pub memory_period: Duration,
    /// The machine's state: its sensors, its other processes, and the game's set-up.
    pub sensors: bool,
    pub thread_states: bool,
    pub wait_stacks: bool,
    pub page_faults: bool,
    pub flight_recorder: Option<FlightOptions>,
    /// The percentage of a core beyond which sources are thinned; `None` suits the way of recording.
    pub overhead: Option<u32>,
}

impl Options {
    /// From 100 on, nothing is thinned.
    pub(crate) fn overhead_percent(&self) -> u32 {
        let usual = if self.flight_recorder.is_some() { 1 } else { 4 };
        self.overhead.unwrap_or(usual)
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            frequency: 1000,
            unwind: Unwind::Dwarf,
            stack_size: None,
            save_failed_unwinds: None,
            symbols: Vec::new(),
            hooks: hook_options::HookOptions::default(),
            frame_tracks: Vec::new(),
            marker_depth: None,
            memory: false,
            memory_period: Duration::from_millis(10),
            sensors: true,
            thread_states: true,
            wait_stacks: true,
            page_faults: true,
            flight_recorder: None,
            overhead: None,
        }
    }
}
