//! The one cache type. All the caches of a thread share one budget of bytes, and the entry that was
//! used least recently goes first, whichever cache and whichever process it belongs to.
//!
//! Any insertion may evict from any other cache, so a cache holds only what can be read again.

#![forbid(unsafe_code)]

mod budget;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::hash::Hash;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::budget::{Account, Budget, Charge, Evict};

const BUDGET_BYTES: usize = 64 << 20;
/// The table's spare room, and the allocator's headers.
const ENTRY_OVERHEAD: usize = 80;

thread_local! {
    static BUDGET: Rc<Budget> = Budget::new(BUDGET_BYTES);
}

/// Raises this thread's budget to at least this size, for values that would not fit in it.
pub fn raise_budget(bytes: usize) {
    BUDGET.with(|budget| budget.limit.update(|limit| limit.max(bytes)));
}

/// Drops the entries of this thread's caches that have not been used since the last call, so that a
/// process which runs for days keeps only what it still needs.
pub fn expire() {
    BUDGET.with(|budget| budget.expire());
}

/// How often [`expire`] has been called.
pub fn expiries() -> u64 {
    BUDGET.with(|budget| budget.expiries.get())
}

#[derive(Clone)]
struct Entry<V> {
    value: V,
    used_at: u64,
    _entry: Charge,
    /// A clone of the cache shares what the value points at, so that is charged once.
    _contents: Rc<Charge>,
}

type Entries<K, V> = FxHashMap<K, Entry<V>>;

struct Store<K, V> {
    entries: RefCell<Entries<K, V>>,
    account: Rc<Account>,
    is_lasting: Cell<bool>,
}

impl<K: Hash + Eq, V> Evict for Store<K, V> {
    fn list_uses(&self, uses: &mut Vec<u64>) {
        uses.extend(self.entries.borrow().values().map(|entry| entry.used_at));
    }

    fn evict_up_to(&self, used_at: u64) {
        let mut entries = self.entries.borrow_mut();
        let evicted: Vec<_> = entries.extract_if(|_, entry| entry.used_at <= used_at).collect();
        entries.shrink_to_fit();
        drop(entries);
        self.account.counters.borrow_mut().evictions += evicted.len() as u64;
    }

    fn is_lasting(&self) -> bool {
        self.is_lasting.get()
    }
}

/// A map that forgets. Values are handed out as clones, so large ones belong in an `Rc`.
pub struct Cache<K, V> {
    store: Rc<Store<K, V>>,
    weigh: fn(&V) -> usize,
}

impl<K: Hash + Eq + 'static, V: 'static> Cache<K, V> {
    /// `weigh` estimates the bytes that a value points at. Caches of one `name` share their
    /// counters, which are logged when the last of them is dropped.
    pub fn new(name: &'static str, weigh: fn(&V) -> usize) -> Self {
        Self::holding(Entries::default(), BUDGET.with(|budget| budget.account(name)), weigh)
    }

    /// The same cache, which does not [`expire`], since what it holds can't be read again.
    pub fn lasting(self) -> Self {
        self.store.is_lasting.set(true);
        self
    }

    fn holding(entries: Entries<K, V>, account: Rc<Account>, weigh: fn(&V) -> usize) -> Self {
        let store = Rc::new(Store { entries: entries.into(), account, is_lasting: false.into() });
        store.account.budget.register(Rc::<Store<K, V>>::downgrade(&store));
        Self { store, weigh }
    }

    fn count(&self, is_hit: bool) {
        let mut counters = self.store.account.counters.borrow_mut();
        if is_hit { counters.hits += 1 } else { counters.misses += 1 }
    }

    /// Lends a value to `use_it`, which must not use any cache.
    #[inline]
    pub fn with<R>(&self, key: &K, use_it: impl FnOnce(&mut V) -> R) -> Option<R> {
        let mut entries = self.store.entries.borrow_mut();
        let entry = entries.get_mut(key);
        self.count(entry.is_some());
        let entry = entry?;
        entry.used_at = self.store.account.budget.tick();
        Some(use_it(&mut entry.value))
    }

    /// Adds or replaces a value. It stays at least until the next insertion into any cache.
    pub fn insert(&self, key: K, value: V) {
        let account = &self.store.account;
        let entry = Entry {
            _entry: Charge::new(account, size_of::<(K, Entry<V>)>() + ENTRY_OVERHEAD),
            _contents: Rc::new(Charge::new(account, (self.weigh)(&value))),
            used_at: account.budget.tick(),
            value,
        };
        account.budget.enforce();
        self.store.entries.borrow_mut().insert(key, entry);
    }

    /// Takes a value out.
    pub fn remove(&self, key: &K) -> Option<V> {
        let entry = self.store.entries.borrow_mut().remove(key);
        self.count(entry.is_some());
        Some(entry?.value)
    }

    /// Forgets all values.
    pub fn clear(&self) {
        self.store.entries.take();
    }
}

impl<K: Hash + Eq + 'static, V: Clone + 'static> Cache<K, V> {
    /// A value, if it is still there.
    #[inline]
    pub fn get(&self, key: &K) -> Option<V> {
        self.with(key, |value| value.clone())
    }

    /// A value, made if it is not there. `make` may use any cache.
    pub fn get_or_insert_with(&self, key: K, make: impl FnOnce() -> V) -> V {
        self.get(&key).unwrap_or_else(|| {
            let value = make();
            self.insert(key, value.clone());
            value
        })
    }
}

/// The cache of a forked process.
impl<K: Hash + Eq + Clone + 'static, V: Clone + 'static> Clone for Cache<K, V> {
    fn clone(&self) -> Self {
        let Store { entries, account, is_lasting } = &*self.store;
        let clone = Self::holding(entries.borrow().clone(), Rc::clone(account), self.weigh);
        clone.store.is_lasting.set(is_lasting.get());
        account.budget.enforce();
        clone
    }
}
