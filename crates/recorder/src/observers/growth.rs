//! Finding the stacks that make a process grow.
//!
//! Memory becomes resident when it is first touched, and the sampler sees every such touch of some
//! pages. A page that is touched anew must have been given back in between, so the stack that touched
//! it before no longer holds it. A stack's weight is the most that it has held at once: one that
//! keeps taking and freeing a buffer gets the size of the buffer, and not that many times over.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use rustc_hash::FxHasher;
use stackbraid_cache::Cache;
use stackbraid_profile::Frame;
use stackbraid_snapshot::Address;

/// The bytes that one stack holds now, and the most that it has held.
#[derive(Default, Clone, Copy)]
struct Held {
    now: u64,
    most: u64,
}

pub struct Growth {
    /// The stack that last touched each sampled page, and the bytes that the page stands for.
    pages: Cache<Address, (u64, u64)>,
    stacks: Cache<u64, Held>,
}

impl Default for Growth {
    fn default() -> Self {
        Self {
            pages: Cache::new("touched pages", |_| 0).lasting(),
            stacks: Cache::new("growing stacks", |_| 0).lasting(),
        }
    }
}

/// What tells stacks apart. Native frames count only where there are no methods, since one line of
/// Ruby touches memory from many places in malloc and libc.
fn identity(stack: &[Rc<Frame>]) -> u64 {
    let has_methods = stack.iter().any(|frame| frame.kind.is_method());
    let mut hasher = FxHasher::default();
    for frame in stack.iter().filter(|frame| frame.kind.is_method() || !has_methods) {
        (&frame.name, frame.line).hash(&mut hasher);
    }
    hasher.finish()
}

impl Growth {
    /// Takes a touch of a page that stands for `bytes`. Returns by how much the stack's weight grows.
    pub fn touched(&mut self, page: Address, bytes: u64, stack: &[Rc<Frame>]) -> u64 {
        if let Some((earlier, bytes)) = self.pages.get(&page) {
            self.stacks.with(&earlier, |held| held.now = held.now.saturating_sub(bytes));
        }
        let stack = identity(stack);
        let before = self.stacks.get(&stack).unwrap_or_default();
        let now = before.now + bytes;
        self.pages.insert(page, (stack, bytes));
        self.stacks.insert(stack, Held { now, most: before.most.max(now) });
        now.saturating_sub(before.most)
    }
}

#[cfg(test)]
mod tests {
    use stackbraid_profile::Kind;

    use super::*;

    #[test]
    fn a_stack_weighs_the_most_that_it_held_at_once() {
        let mut growth = Growth::default();
        let mut touch = |name: &str, pages: std::ops::Range<u64>| -> u64 {
            let stack = [Rc::new(Frame::new(Kind::Ruby, name))];
            pages.map(|page| growth.touched(Address(page), 1, &stack)).sum()
        };
        assert_eq!([touch("churn", 0..10), touch("churn", 0..10)], [10, 0]);
        assert_eq!(touch("keep", 0..6), 6);
        assert_eq!([touch("churn", 6..16), touch("churn", 6..18)], [0, 2]);
    }
}
