//! Reads perf event buffers in time order.
