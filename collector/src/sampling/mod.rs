//! Samples call stacks.
