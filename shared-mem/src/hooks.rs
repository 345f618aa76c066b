//! The records that user-space hooks write: kinds `0x100..0x200` of the instrument ring.
