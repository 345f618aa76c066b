//! Dense ids for the values that a writer defines.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::file::DefinitionRun;

/// Gives equal values the same dense id. Id 0 is the default value.
pub(crate) struct Interner<T> {
    pub(crate) ids: FxHashMap<T, u32>,
    pub(crate) next: u32,
}

impl<T: Default + Eq + Hash> Default for Interner<T> {
    fn default() -> Self {
        Self {
            ids: FxHashMap::from_iter([(T::default(), 0)]),
            next: 1,
        }
    }
}

impl<T: Clone + Eq + Hash> Interner<T> {
    pub(crate) fn resume(values: impl Iterator<Item = T>) -> Self {
        let mut interner = Self {
            ids: FxHashMap::default(),
            next: 0,
        };
        for value in values {
            interner.ids.entry(value).or_insert(interner.next);
            interner.next += 1;
        }
        interner
    }

    pub(crate) fn intern(&mut self, value: &T, define: impl FnOnce(u32)) -> u32 {
        if let Some(id) = self.ids.get(value) {
            return *id;
        }
        let id = self.next;
        self.next += 1;
        self.ids.insert(value.clone(), id);
        define(id);
        id
    }

    /// Frees its memory for other values. One that comes again gets a new id.
    pub(crate) fn forget(&mut self) {
        self.ids.retain(|_, id| *id == 0);
        self.ids.shrink_to_fit();
    }

    pub(crate) fn intern_into(&mut self, value: &T, run: &mut DefinitionRun<T>) -> u32 {
        self.intern(value, |id| run.push(id, value.clone()))
    }
}
