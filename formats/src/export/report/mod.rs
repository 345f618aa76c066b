//! The reports to attach to a bug: one HTML page, and its short form in Markdown.

mod graphs;
pub(super) mod html;
pub(super) mod markdown;
mod privacy;
mod subject;
