//! A map from handles to the layer's state that takes no lock.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

const VACANT: u64 = 0;
const CLAIMED: u64 = u64::MAX;

/// Buckets of linked nodes. A node is reused but never unlinked, so a look-up can walk a bucket
/// without a lock. Values need no lock either, because Vulkan forbids destroying an object while
/// another call uses it.
pub(crate) struct HandleMap<T, const BUCKETS: usize> {
    buckets: [AtomicPtr<HandleNode<T>>; BUCKETS],
}

#[repr(C)]
struct HandleNode<T> {
    key: AtomicU64,
    next: *mut HandleNode<T>,
    /// Initialised unless the key is vacant or claimed.
    value: UnsafeCell<MaybeUninit<T>>,
}

impl<T, const BUCKETS: usize> HandleMap<T, BUCKETS> {
    pub(crate) const fn new() -> Self {
        Self {
            buckets: [const { AtomicPtr::new(ptr::null_mut()) }; BUCKETS],
        }
    }

    #[inline]
    fn bucket(&self, key: u64) -> &AtomicPtr<HandleNode<T>> {
        &self.buckets[(key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % BUCKETS]
    }

    #[inline]
    fn nodes(&self, key: u64) -> impl Iterator<Item = &HandleNode<T>> {
        let mut next = self.bucket(key).load(Acquire);
        std::iter::from_fn(move || {
            // SAFETY: a linked node lives as long as the table.
            let node = unsafe { next.as_ref() }?;
            next = node.next;
            Some(node)
        })
    }

    #[inline]
    fn find(&self, key: u64) -> Option<&HandleNode<T>> {
        let found = self.nodes(key).find(|node| node.key.load(Acquire) == key);
        found.filter(|_| key != VACANT && key != CLAIMED)
    }

    /// The value stays at this address until it is removed.
    #[inline]
    pub(crate) fn get(&self, key: u64) -> Option<NonNull<T>> {
        Some(self.find(key)?.value())
    }

    /// A driver may give identical objects one handle; each insertion then needs its own removal.
    pub(crate) fn insert(&self, key: u64, value: T) -> NonNull<T> {
        let vacant = self.nodes(key).find(|node| node.claim(VACANT));
        let node = vacant.unwrap_or_else(|| self.add_claimed_node(key));
        // SAFETY: the node is claimed, so nobody else reads or writes its value.
        unsafe { node.value().write(value) };
        node.key.store(key, Release);
        node.value()
    }

    fn add_claimed_node(&self, key: u64) -> &HandleNode<T> {
        let node = Box::into_raw(Box::new(HandleNode {
            key: AtomicU64::new(CLAIMED),
            next: ptr::null_mut(),
            value: UnsafeCell::new(MaybeUninit::uninit()),
        }));
        self.bucket(key).update(Release, Acquire, |head| {
            // SAFETY: nobody else can reach the node until this exchange succeeds.
            unsafe { (*node).next = head };
            node
        });
        // SAFETY: a linked node lives as long as the table.
        unsafe { &*node }
    }

    /// # Safety
    /// Nothing may still use the address that `get` gave for this key.
    pub(crate) unsafe fn remove(&self, key: u64) -> Option<T> {
        let node = self.find(key).filter(|node| node.claim(key))?;
        // SAFETY: the node was occupied, and claiming it made its value ours.
        let value = unsafe { node.value().read() };
        node.key.store(VACANT, Release);
        Some(value)
    }
}

impl<T> HandleNode<T> {
    #[inline]
    fn value(&self) -> NonNull<T> {
        NonNull::from(&self.value).cast()
    }

    fn claim(&self, key: u64) -> bool {
        let exchanged = self.key.compare_exchange(key, CLAIMED, Acquire, Relaxed);
        exchanged.is_ok()
    }
}

impl<T, const BUCKETS: usize> Drop for HandleMap<T, BUCKETS> {
    fn drop(&mut self) {
        for bucket in &mut self.buckets {
            let mut next = *bucket.get_mut();
            while !next.is_null() {
                // SAFETY: each node came from a box and is linked once.
                let node = unsafe { Box::from_raw(next) };
                next = node.next;
                if node.key.load(Relaxed) != VACANT {
                    // SAFETY: an occupied node holds a value.
                    unsafe { node.value().drop_in_place() };
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_share_buckets_find_their_own_values_and_reuse_nodes() {
        let table = HandleMap::<u64, 2>::new();
        std::thread::scope(|scope| {
            for thread in 0..4 {
                let table = &table;
                scope.spawn(move || {
                    for key in (1..20_000).map(|round| round * 4 + thread) {
                        table.insert(key, !key);
                        // SAFETY: only this thread uses the key.
                        assert_eq!(unsafe { *table.get(key).unwrap().as_ref() }, !key);
                        // SAFETY: likewise.
                        assert_eq!(unsafe { table.remove(key) }, Some(!key));
                        assert!(table.get(key).is_none());
                    }
                });
            }
        });
        assert!(table.get(VACANT).is_none());
        assert!(table.nodes(1).count() < 100);
    }
}
