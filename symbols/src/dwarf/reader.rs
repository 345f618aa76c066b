//! The bytes from which gimli reads DWARF.

use std::sync::Arc;

use gimli::{EndianReader, LittleEndian};

/// It shares its section, so that parsed units can be kept without borrowing from the file.
pub(super) type DwarfReader = EndianReader<LittleEndian, Arc<[u8]>>;
