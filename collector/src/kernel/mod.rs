//! Records the scheduler and the GPU driver's tracepoints.
