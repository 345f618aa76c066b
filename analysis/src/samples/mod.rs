//! Reports and call trees of sampled stacks.
