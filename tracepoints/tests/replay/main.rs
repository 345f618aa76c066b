//! Made-up records, laid out by format files, go in; the events of a capture come out.

mod jobs;
mod kernels;
mod machine;
mod scheduler;
