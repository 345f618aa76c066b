//! Opens the `.orbit` captures of Google's Orbit.
//!
//! The file is a header, a run of protobuf events that each follow their length, and an optional
//! list of further sections. It is read twice: first for what events refer to, then for the events.

mod calls;
mod definitions;
mod events;
mod gpu;
mod messages;
mod names;
#[cfg(test)]
mod tests;

use orbit_capture::{Capture, Writer, limits};
use prost::Message;
use thiserror::Error;

use definitions::ImportedDefinitions;
use events::EventImporter;
use messages::{CaptureEvent, Envelope, UserData};

const SOURCE: &str = "import";
const MAGIC: &[u8] = b"ORBT";
const HEADER_BYTES: usize = 24;
const USER_DATA_SECTION: u64 = 1;
/// Orbit itself reads no message above 1 MiB.
const MAX_MESSAGE_BYTES: usize = 4 << 20;

#[derive(Debug, Error, PartialEq, Eq)]
pub enum GoogleOrbitError {
    #[error(
        "this capture has the older format of Google's Orbit (version {0}, without an ORBT header), \
         which cannot be opened; only Orbit 1.64 and before can read it"
    )]
    OlderFormat(String),
    #[error("this capture of Google's Orbit has format version {0}, and only version 1 is known")]
    Version(u32),
    #[error(
        "this capture of Google's Orbit is cut short or damaged before its first event; copy it again"
    )]
    Damaged,
}

/// Also true of the older format, so that it is refused by name.
pub fn recognizes(start: &[u8]) -> bool {
    start.starts_with(MAGIC) || older_version(start).is_some()
}

/// A file that was cut short gives a torn capture of the events that are whole.
pub fn read(file: &[u8]) -> Result<Capture, GoogleOrbitError> {
    if let Some(version) = older_version(file) {
        return Err(GoogleOrbitError::OlderFormat(version.to_owned()));
    }
    let header = file
        .first_chunk::<HEADER_BYTES>()
        .ok_or(GoogleOrbitError::Damaged)?;
    match u32::from_le_bytes([header[4], header[5], header[6], header[7]]) {
        1 => {}
        version => return Err(GoogleOrbitError::Version(version)),
    }
    let section = from_offset_at(file, header, 8).unwrap_or_default();
    let Some(CaptureEvent::Started(started)) = events(section).next() else {
        return Err(GoogleOrbitError::Damaged);
    };

    let mut out = Writer::new();
    let mut definitions = ImportedDefinitions::new(started, &mut out);
    events(section).for_each(|event| definitions.learn(event, &mut out));
    let frame_tracks = user_data(file, header).and_then(|data| data.frame_tracks);
    let functions = frame_tracks.iter().flat_map(|tracks| &tracks.functions);
    out.frame_tracks(
        functions
            .filter_map(|id| definitions.functions.get(id).cloned())
            // One more than is kept, so that the writer says so.
            .take(limits::FRAME_TRACKS + 1)
            .collect(),
    );

    let mut importer = EventImporter::new(definitions, out);
    events(section).for_each(|event| importer.add(event));
    Ok(importer.finish())
}

/// The older format begins with a 32-bit length, and a message whose one field is a version.
fn older_version(start: &[u8]) -> Option<&str> {
    let [length @ 5..=16, 0, 0, 0, 0x0a, text_length, rest @ ..] = start else {
        return None;
    };
    let text = rest
        .get(..usize::from(*text_length))
        .filter(|_| *text_length == length - 2)?;
    let is_version = text.starts_with(b"1.") && text[2..].iter().all(u8::is_ascii_digit);
    str::from_utf8(text).ok().filter(|_| is_version)
}

fn u64_at(bytes: &[u8], at: usize) -> Option<u64> {
    bytes
        .get(at..)?
        .first_chunk()
        .copied()
        .map(u64::from_le_bytes)
}

/// The file from the offset that is stored at `at` in `table`.
fn from_offset_at<'a>(file: &'a [u8], table: &[u8], at: usize) -> Option<&'a [u8]> {
    let offset = usize::try_from(u64_at(table, at)?).ok()?;
    file.get(offset..).filter(|_| offset >= HEADER_BYTES)
}

fn next_message<M: Message + Default>(from: &mut &[u8]) -> Option<M> {
    let length = prost::decode_length_delimiter(&mut *from).ok()?;
    M::decode(
        from.split_off(..length)
            .filter(|_| length <= MAX_MESSAGE_BYTES)?,
    )
    .ok()
}

/// The known events, up to the last one or to the first that is not whole.
fn events(mut section: &[u8]) -> impl Iterator<Item = CaptureEvent> {
    let envelopes = std::iter::from_fn(move || {
        let envelope: Envelope = next_message(&mut section)?;
        if matches!(envelope.event, Some(CaptureEvent::Finished(_))) {
            section = &[];
        }
        Some(envelope.event)
    });
    envelopes.flatten()
}

fn user_data(file: &[u8], header: &[u8]) -> Option<UserData> {
    let list = from_offset_at(file, header, 16)?;
    // Each entry is a type, an offset and a size.
    let mut entries = list
        .get(8..)?
        .chunks_exact(24)
        .take(u64_at(list, 0)? as usize);
    let entry = entries.find(|entry| u64_at(entry, 0) == Some(USER_DATA_SECTION))?;
    next_message(&mut from_offset_at(file, entry, 8)?)
}

/// Any number of events may refer to a text, and each may copy it.
fn text(bytes: &[u8]) -> String {
    limits::cut(&String::from_utf8_lossy(bytes)).to_owned()
}
