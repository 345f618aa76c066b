//! The records that `Orbit.h` writes: kinds `1..0x100` of the instrument ring.
//!
//! Times are [`Ring::ticks`](crate::Ring::ticks). A name travels as the tail of every record that
//! uses it, because a game may build names at run time and free them at once. Where there is a
//! colour, it is the record's tag: RGBA, or 0 for automatic.

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Kinds below this one belong to `Orbit.h`.
pub const KIND_LIMIT: u16 = 0x100;
/// Longer names and strings are cut to this many bytes.
pub const MAX_NAME: usize = 4096;

/// A scope opens. Body: the time.
pub const START: u16 = 1;
/// A scope with a group id opens. Body: [`TimedId`].
pub const START_IN_GROUP: u16 = 2;
/// The thread's innermost scope closes. Body: the time.
pub const STOP: u16 = 3;
/// Body: [`ScopeGap`].
pub const GAP: u16 = 4;
/// Body: [`TimedId`].
pub const START_ASYNC: u16 = 5;
/// Body: [`TimedId`]. No name.
pub const STOP_ASYNC: u16 = 6;
/// Text for the async span with that id. Body: [`TimedId`].
pub const ASYNC_STRING: u16 = 7;
/// Body: [`TimedId`], whose `id` holds the bits of an `i64`.
pub const VALUE_SIGNED: u16 = 8;
/// Body: [`TimedId`], whose `id` holds a `u64`.
pub const VALUE_UNSIGNED: u16 = 9;
/// Body: [`TimedId`], whose `id` holds the bits of an `f64`.
pub const VALUE_REAL: u16 = 10;

#[derive(Clone, Copy, Debug, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct TimedId {
    pub ticks: u64,
    pub id: u64,
}

/// What dropped starts and stops did to the thread's nesting, so that later stops still meet their
/// own starts: first `closed` scopes ended, then `opened` began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct ScopeGap {
    pub closed: u32,
    pub opened: u32,
}

/// Names the back end for the constructor in `Orbit.h` to load.
pub const LIBRARY_VARIABLE: &str = "ORBIT_INSTRUMENT_LIBRARY";

/// Lists the modules of a launched program that were built with Google's header. Each entry is a
/// [`google_table_prefix`] and the file address of the function that returns the module's table.
pub const GOOGLE_TABLES_VARIABLE: &str = "ORBIT_GOOGLE_TABLES";

/// Identifies one version of one file.
pub fn google_table_prefix(file: &impl std::os::unix::fs::MetadataExt) -> String {
    format!(
        "{}.{}.{}.{}@",
        file.ino(),
        file.size(),
        file.mtime(),
        file.mtime_nsec()
    )
}
