//! The macros and the words with which `kinds.rs` lists the types of event and the kinds of track.

/// What a track belongs to, and so what its id means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrackOwner {
    /// The id is the thread's.
    Thread,
    /// A process or, with a pid of 0, the machine. The id and the name tell its tracks apart.
    Process,
}

/// How the viewer's timeline and a Perfetto trace show a kind of track.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Drawing {
    /// As a row of boxes or ticks, each named after the event's first text and listing its fields.
    Default,
    /// By code of their own, or as part of another event, as a wait's stack is.
    Special,
}

/// What a loss affects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossScope {
    Everything,
    AllButFrames,
    /// Presents, calls of the graphics API, and GPU work.
    Graphics,
    /// GPU work alone.
    GpuTimes,
    /// Scopes, hooked calls, and the values that the game reports.
    Instrumentation,
    /// Stacks: of running threads, of waits, of wake-ups and of page faults.
    Samples,
    /// Scheduling, thread states and the GPU driver's jobs.
    Kernel,
    /// Scheduling and thread states alone.
    Scheduling,
    /// The capture does not say, so the loss is counted and shown but changes no figure.
    Unknown,
}

/// Defines `EventKind` and `DynEvent`, and implements `Event`, for `Type = chunk kind,`.
macro_rules! event_types {
    ($($name:ident = $number:literal,)*) => {
        /// The type of an event. Its number is the kind of the chunks that hold it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum EventKind {
            $($name = $number,)*
        }

        /// An event of any type, for code that works on all of them.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum DynEvent {
            $($name($name),)*
        }

        $(impl Event for $name {
            const KIND: EventKind = EventKind::$name;
        })*

        impl EventKind {
            pub(crate) const ALL: [Self; [$($number),*].len()] = [$(Self::$name),*];

            pub(crate) fn columns(self) -> usize {
                match self {
                    $(Self::$name => $name::COLUMNS,)*
                }
            }

            pub fn timing(self) -> Timing {
                match self {
                    $(Self::$name => $name::TIMING,)*
                }
            }

            fn fields(self) -> &'static [FieldInfo] {
                match self {
                    $(Self::$name => $name::FIELDS,)*
                }
            }

            pub(crate) fn read_row(self, depth: u16, next: &mut impl FnMut() -> u64) -> DynEvent {
                match self {
                    $(Self::$name => DynEvent::$name($name::read_row(depth, next)),)*
                }
            }
        }

        impl DynEvent {
            pub fn kind(&self) -> EventKind {
                match self {
                    $(Self::$name(_) => EventKind::$name,)*
                }
            }

            /// Its start, end and depth.
            pub fn place(&self) -> (Time, Time, u16) {
                match self {
                    $(Self::$name(event) => event.place(),)*
                }
            }

            fn cells(&self, row: &mut Vec<Cell<'static>>) {
                match self {
                    $(Self::$name(event) => event.cells(row),)*
                }
            }

            pub(crate) fn write_row(&self, out: &mut impl FnMut(u64)) {
                match self {
                    $(Self::$name(event) => event.write_row(out),)*
                }
            }

            pub(crate) fn translate(&mut self, ids: &mut impl TranslateIds) {
                match self {
                    $(Self::$name(event) => event.translate(ids),)*
                }
            }
        }
    };
}
pub(super) use event_types;

/// Defines `TrackKind`, with a `TrackDeclaration` for each variant. Its doc comment is its meaning.
macro_rules! track_kinds {
    (@chosen $event:ident) => { None };
    (@chosen $event:ident $columns:ident) => {
        Some(($columns.columns, |track, event, row| {
            if let DynEvent::$event(event) = event {
                ($columns.row)(track, event, row);
            }
        }))
    };
    ($($(#[doc = $doc:literal])+ $name:ident {
        events: $event:ident,
        owner: $owner:ident,
        table: $table:literal $(with $columns:ident)?,
        drawing: $drawing:ident,
        lost_with: [$($scope:ident),*],
    })*) => {
        /// What a track holds. Files have its name in kebab case.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum TrackKind {
            $($(#[doc = $doc])+ $name,)*
            /// A kind from a later release, or a definition that was lost.
            #[default]
            #[serde(other)]
            Unknown,
        }

        impl TrackKind {
            /// In the order of the variants.
            pub const DECLARATIONS: &[TrackDeclaration] = &[$(TrackDeclaration {
                kind: Self::$name,
                meaning: concat!($($doc),+).trim_ascii(),
                events: EventKind::$event,
                owner: TrackOwner::$owner,
                table: $table,
                drawing: Drawing::$drawing,
                lost_with: &[$(LossScope::$scope),*],
                chosen: track_kinds!(@chosen $event $($columns)?),
            }),*];
        }
    };
}
pub(super) use track_kinds;
