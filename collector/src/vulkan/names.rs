//! The capture's ids for the game's labels, which repeat every frame.

use orbit_capture::{NameId, Writer};
use rustc_hash::FxHashMap;

/// A game that numbers its labels never repeats them, so the cache starts afresh at this size.
const MAX_CACHED: usize = 1 << 16;
const NO_COLOR: [u8; 4] = [0; 4];

#[derive(Default)]
pub(crate) struct LabelNames {
    /// By colour and text.
    ids: FxHashMap<Box<[u8]>, NameId>,
    key: Vec<u8>,
}

impl LabelNames {
    /// `fallback` stands in for an empty text.
    pub(crate) fn plain(&mut self, text: &[u8], fallback: &str, writer: &mut Writer) -> NameId {
        self.colored(
            NO_COLOR,
            if text.is_empty() {
                fallback.as_bytes()
            } else {
                text
            },
            writer,
        )
    }

    /// In Vulkan, a colour of all zeros means none.
    pub(super) fn colored(&mut self, color: [u8; 4], text: &[u8], writer: &mut Writer) -> NameId {
        self.key.clear();
        self.key.extend_from_slice(&color);
        self.key.extend_from_slice(text);
        if let Some(&id) = self.ids.get(&self.key[..]) {
            return id;
        }
        if self.ids.len() == MAX_CACHED {
            self.ids.clear();
        }
        let text = String::from_utf8_lossy(if text.is_empty() { b"(unnamed)" } else { text });
        let id = writer.colored_name(&text, (color != NO_COLOR).then_some(color));
        self.ids.insert(self.key[..].into(), id);
        id
    }
}
