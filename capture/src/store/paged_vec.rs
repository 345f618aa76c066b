//! A vector that is cheap to clone, since clones share its pages until one changes them.

use std::sync::Arc;

const PAGE: usize = 1024;

/// Entry 0 is always the default value, and stands in for any entry that is missing.
#[derive(Clone)]
pub(crate) struct PagedVec<T> {
    pages: Vec<Arc<Vec<T>>>,
    len: usize,
}

impl<T: Default> Default for PagedVec<T> {
    fn default() -> Self {
        Self {
            pages: vec![Arc::new(vec![T::default()])],
            len: 1,
        }
    }
}

impl<T: Clone + Default> PagedVec<T> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> &T {
        let index = if index < self.len { index } else { 0 };
        &self.pages[index / PAGE][index % PAGE]
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.pages.iter().flat_map(|page| page.iter())
    }

    /// Entries that are skipped get the default value.
    pub(crate) fn set(&mut self, index: usize, value: T) {
        if index == 0 {
            return;
        }
        while self.len <= index {
            if self.len.is_multiple_of(PAGE) {
                self.pages.push(Arc::new(Vec::with_capacity(PAGE)));
            }
            Arc::make_mut(&mut self.pages[self.len / PAGE]).push(T::default());
            self.len += 1;
        }
        Arc::make_mut(&mut self.pages[index / PAGE])[index % PAGE] = value;
    }
}
