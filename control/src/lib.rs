//! Internal to Orbit, with no stable API: one way to record, on this machine or through a service.
//!
//! The viewer and `orbit record` know only a [`Machine`] and a [`Recording`]. Wherever the recorder
//! runs, the same chunks reach the same saver, which writes the file and feeds the live view:
//!
//! ```text
//! here:       Recorder ──────────────────────► CaptureSaver ─► file, live view
//! elsewhere:  Recorder ─► service ═► client ─► CaptureSaver
//! ```

mod capture_file;
mod machine;
mod output_relay;
mod recording;
mod remote;
mod request;
mod saver;

pub use capture_file::CapturePath;
pub use machine::Machine;
pub use orbit_collector::{FlightOptions, Options, Unwind, hooks};
pub use recording::Recording;
pub use request::RecordingRequest;
pub use saver::{RecordingOutcome, RecordingStatus};
