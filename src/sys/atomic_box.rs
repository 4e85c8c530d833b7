//! A place for one box, which any thread may take without a lock.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

/// It is either empty, or owns the box that its pointer came from.
pub(crate) struct AtomicBox<T> {
    pointer: AtomicPtr<T>,
    owns: PhantomData<Box<T>>,
}

// SAFETY: a shared reference only moves the box in and out, and never lends it, so `T` need not be `Sync`.
unsafe impl<T: Send> Sync for AtomicBox<T> {}

impl<T> AtomicBox<T> {
    pub(crate) fn empty() -> Self {
        Self { pointer: AtomicPtr::new(ptr::null_mut()), owns: PhantomData }
    }

    /// Leaves the place empty.
    pub(crate) fn take(&self) -> Option<Box<T>> {
        // Acquire pairs with the Release in `put`, so that we see what was written into the box.
        let pointer = self.pointer.swap(ptr::null_mut(), Acquire);
        // SAFETY: a pointer that is not null came from `Box::into_raw` in `put`, and the swap gave it to us alone.
        (!pointer.is_null()).then(|| unsafe { Box::from_raw(pointer) })
    }

    /// The place must be empty, or else the box that it holds is leaked.
    pub(crate) fn put(&self, value: Box<T>) {
        debug_assert!(self.pointer.load(Acquire).is_null(), "two threads filled one place at once");
        self.pointer.store(Box::into_raw(value), Release);
    }
}

impl<T> Drop for AtomicBox<T> {
    fn drop(&mut self) {
        drop(self.take());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_box_is_taken_once_or_else_dropped_with_its_place() {
        let counted = Arc::new(());
        let place = AtomicBox::empty();
        place.put(Box::new(counted.clone()));
        let taken = place.take().unwrap();
        assert!(place.take().is_none());
        place.put(taken);
        drop(place);
        assert_eq!(Arc::strong_count(&counted), 1);
    }
}
