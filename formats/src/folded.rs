//! Writes folded stacks.
