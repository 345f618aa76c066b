//! How many debug labels have reached the layer.

use std::sync::atomic::AtomicU64;

#[derive(Default)]
pub(crate) struct LabelCounts {
    pub(crate) begins: AtomicU64,
    pub(crate) ends: AtomicU64,
    pub(crate) inserts: AtomicU64,
}

impl LabelCounts {
    pub(crate) fn print(&self) {
        let [begins, ends, inserts] = [&self.begins, &self.ends, &self.inserts];
        eprintln!("fault layer saw labels: {begins:?} begun, {ends:?} ended, {inserts:?} inserted");
    }
}
