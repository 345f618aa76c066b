//! Source and disassembly with sample counts.
