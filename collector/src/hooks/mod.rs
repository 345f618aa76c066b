//! Times every call of the functions that the user picks.

mod options;

pub use options::{Hook, Method, Options};

pub(crate) fn decoder(_: &crate::Context, _pid: u32) -> Box<dyn crate::rings::Decoder> {
    use crate::rings::{Decoder, Malformed, Output, Record, Thread};
    struct NoRecords;
    impl Decoder for NoRecords {
        fn record(&mut self, _: Thread, _: Record<'_>, _: &mut Output) -> Result<(), Malformed> {
            Err(Malformed)
        }
    }
    Box::new(NoRecords)
}
