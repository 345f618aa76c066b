//! A capture in memory: immutable blocks that snapshots share.

mod block;
mod builder;
mod capture;
mod lane;
mod load;
mod paged_vec;
mod pending;
mod summary;
mod track;
mod wine_gaps;

pub use builder::Builder;
pub use capture::Capture;
pub use lane::Lane;
pub use load::{LoadProgress, read, read_in_steps};
pub use summary::Bucket;
pub use track::Track;
