//! Events that are missing from a capture, and which tracks they are missing from.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::events::{LossScope, TrackKind};
use crate::{Time, TimeRange};

/// Events that happened and are not in the capture.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Loss {
    pub source: LossSource,
    /// Why, as in "N events lost: the ring was full".
    pub cause: String,
    pub count: u64,
    /// They happened between these times, both included.
    pub start: Time,
    pub end: Time,
    /// The thread that they belonged to, if it was one.
    pub tid: Option<u32>,
    /// They were left out on purpose, as by a flight recorder, and do not count as lost.
    pub omitted: bool,
}

impl Loss {
    pub(crate) const TOO_MANY_TRACKS: &str = "there were too many tracks";

    /// Older recorders gave refused tracks a source that stands for lost presents too.
    pub(crate) fn reclassified(mut self) -> Self {
        if self.source == LossSource::Capture && self.cause == Self::TOO_MANY_TRACKS {
            self.source = LossSource::TrackLimit;
        }
        self
    }

    /// Whether some of the events may have happened in `range`.
    pub fn touches(&self, range: &TimeRange) -> bool {
        self.start < range.end && self.end >= range.start
    }

    /// Whether events may be missing from tracks of this kind.
    pub fn affects(&self, kind: TrackKind) -> bool {
        match self.source.scope() {
            LossScope::Everything => true,
            LossScope::AllButFrames => kind != TrackKind::Presents,
            // Sampling leaves out only the stacks of waits on purpose, never CPU samples.
            LossScope::Samples if self.omitted && self.source == LossSource::Sampling => {
                matches!(kind, TrackKind::WaitStacks | TrackKind::WakeStacks)
            }
            scope => kind
                .declaration()
                .is_some_and(|it| it.lost_with.contains(&scope)),
        }
    }
}

macro_rules! loss_sources {
    ($($(#[$doc:meta])* $variant:ident = $label:literal loses $scope:ident,)*) => {
        /// The part of Orbit that lost events. Files and reports hold its label.
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(from = "String", into = "String")]
        pub enum LossSource {
            $($(#[$doc])* $variant,)*
            /// A source of a later release.
            Other(String),
        }

        impl LossSource {
            pub fn label(&self) -> &str {
                match self {
                    $(Self::$variant => $label,)*
                    Self::Other(label) => label,
                }
            }

            pub fn scope(&self) -> LossScope {
                match self {
                    $(Self::$variant => LossScope::$scope,)*
                    Self::Other(_) => LossScope::Unknown,
                }
            }
        }

        impl From<&str> for LossSource {
            fn from(label: &str) -> Self {
                match label {
                    $($label => Self::$variant,)*
                    _ => Self::Other(label.to_owned()),
                }
            }
        }
    };
}

loss_sources! {
    /// Part of the file is damaged.
    File = "file" loses Everything,
    /// The capture was so far past one of its limits that even presents had no room.
    Capture = "capture" loses Everything,
    /// More events waited to be written than the recorder holds.
    Limit = "limit" loses AllButFrames,
    /// Further tracks were refused. Those that the capture has are whole.
    TrackLimit = "track limit" loses AllButFrames,
    /// The time between a flight recorder's windows.
    FlightRecorder = "flight recorder" loses AllButFrames,
    /// The connection to a service was too slow.
    Link = "link" loses AllButFrames,
    /// The time before and after a range that was exported.
    Excerpt = "excerpt" loses AllButFrames,
    /// The Vulkan layer.
    Layer = "layer" loses Graphics,
    /// The library that is preloaded for OpenGL.
    OpenGl = "opengl" loses Graphics,
    /// The ring of `Orbit.h` and of user-space hooks.
    Instrumentation = "instrumentation" loses Instrumentation,
    Hooks = "hooks" loses Instrumentation,
    /// The pairing of calls' starts with their ends.
    Calls = "calls" loses Instrumentation,
    Sampling = "sampling" loses Samples,
    Kernel = "kernel" loses Kernel,
    /// Orbit left these out of ordinary frames, to keep its cost down.
    ThinnedScheduling = "thinned scheduling" loses Scheduling,
    ThinnedSamples = "thinned samples" loses Samples,
    ThinnedGpuTimes = "thinned GPU times" loses GpuTimes,
    TraceDat = "trace.dat" loses Kernel,
    /// Another profiler's file, which does not say what kind of events it lost.
    Import = "import" loses Unknown,
}

impl Default for LossSource {
    fn default() -> Self {
        Self::Other(String::new())
    }
}

impl From<String> for LossSource {
    fn from(label: String) -> Self {
        label.as_str().into()
    }
}

impl From<LossSource> for String {
    fn from(source: LossSource) -> Self {
        source.label().to_owned()
    }
}

impl fmt::Display for LossSource {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.label())
    }
}
