//! The steps of a filter, in a list whose memory serves one request after another.

use std::cell::RefCell;
use std::mem;
use std::ops::Deref;

use super::Reason;
use crate::bidder::campaigns::index::Set;

/// Each step takes a value of the request that some campaign names.
const USUAL_STEPS: usize = 16;
const MAX_KEPT_STEPS: usize = 256;
const MAX_SPARE_LISTS: usize = 1024;

thread_local! {
    /// All are empty, so their lifetime means nothing.
    static SPARE_LISTS: RefCell<Vec<Vec<Step<'static>>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    /// These campaigns want one of the request's values.
    Match(&'a Set),
    /// These campaigns drop out, unless they are in a `Match` since the last `Require`.
    Require(&'a Set, Reason),
    /// These campaigns drop out.
    Exclude(&'a Set, Reason),
}

/// It takes a spare list with its first step, and gives that back when it is dropped.
#[derive(Default)]
pub(super) struct Steps<'a>(Vec<Step<'a>>);

impl<'a> Steps<'a> {
    #[inline]
    pub fn push(&mut self, step: Step<'a>) {
        if self.0.capacity() == 0 {
            self.0 = spare_list();
        }
        self.0.push(step);
    }
}

fn spare_list() -> Vec<Step<'static>> {
    let spare = SPARE_LISTS.try_with(|lists| lists.borrow_mut().pop());
    spare.ok().flatten().unwrap_or_else(|| Vec::with_capacity(USUAL_STEPS))
}

impl Clone for Steps<'_> {
    fn clone(&self) -> Self {
        let mut copy = Self::default();
        for step in self.iter() {
            copy.push(*step);
        }
        copy
    }
}

impl<'a> Deref for Steps<'a> {
    type Target = [Step<'a>];

    fn deref(&self) -> &[Step<'a>] {
        &self.0
    }
}

impl Drop for Steps<'_> {
    #[inline]
    fn drop(&mut self) {
        if (1..=MAX_KEPT_STEPS).contains(&self.0.capacity()) {
            keep(mem::take(&mut self.0));
        }
    }
}

fn keep(mut list: Vec<Step>) {
    list.clear();
    // Collecting a vector's own items reuses its memory, and here changes only the lifetime in its type.
    let list = list.into_iter().map(|_| unreachable!("the list is empty")).collect();
    let _ = SPARE_LISTS.try_with(|lists| {
        let mut lists = lists.borrow_mut();
        if lists.len() < MAX_SPARE_LISTS {
            lists.push(list);
        }
    });
}
