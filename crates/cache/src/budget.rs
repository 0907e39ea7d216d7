//! The bytes that a thread's caches may hold together, and the counters of each kind of cache.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

/// A cache, as the budget sees it.
pub trait Evict {
    /// Adds when each of its entries was last used.
    fn list_uses(&self, uses: &mut Vec<u64>);
    /// Drops the entries that have not been used since then.
    fn evict_up_to(&self, used_at: u64);
    fn is_lasting(&self) -> bool;
}

#[derive(Default)]
pub struct Budget {
    pub limit: Cell<usize>,
    used: Cell<usize>,
    /// Counts uses of entries, so that those of different caches can be compared.
    clock: Cell<u64>,
    pub expiries: Cell<u64>,
    /// The clock at the last of them.
    expired_at: Cell<Option<u64>>,
    caches: RefCell<Vec<Weak<dyn Evict>>>,
    accounts: RefCell<Vec<(&'static str, Weak<Account>)>>,
}

impl Budget {
    pub fn new(limit: usize) -> Rc<Self> {
        Rc::new(Self { limit: limit.into(), ..Self::default() })
    }

    #[inline]
    pub fn tick(&self) -> u64 {
        self.clock.replace(self.clock.get() + 1)
    }

    pub fn register(&self, cache: Weak<dyn Evict>) {
        let mut caches = self.caches.borrow_mut();
        if caches.len() == caches.capacity() {
            caches.retain(|cache| cache.strong_count() > 0);
        }
        caches.push(cache);
    }

    pub fn account(self: &Rc<Self>, name: &'static str) -> Rc<Account> {
        let mut accounts = self.accounts.borrow_mut();
        accounts.retain(|(_, account)| account.strong_count() > 0);
        let known = accounts.iter().find(|(known, _)| *known == name);
        known.and_then(|(_, account)| account.upgrade()).unwrap_or_else(|| {
            let account =
                Rc::new(Account { name, budget: Rc::clone(self), counters: RefCell::default() });
            accounts.push((name, Rc::downgrade(&account)));
            account
        })
    }

    fn caches(&self) -> Vec<Rc<dyn Evict>> {
        self.caches.borrow().iter().filter_map(Weak::upgrade).collect()
    }

    pub fn expire(&self) {
        if let Some(used_at) = self.expired_at.replace(Some(self.tick())) {
            let expiring = self.caches().into_iter().filter(|cache| !cache.is_lasting());
            expiring.for_each(|cache| cache.evict_up_to(used_at));
        }
        self.expiries.update(|count| count + 1);
    }

    /// If the budget is exceeded, evicts the least recently used entries of all caches. It frees an
    /// eighth, since visiting every entry for each new one would be slow.
    pub fn enforce(&self) {
        if self.used.get() <= self.limit.get() {
            return;
        }
        let (caches, mut uses) = (self.caches(), Vec::new());
        caches.iter().for_each(|cache| cache.list_uses(&mut uses));
        uses.sort_unstable();
        for oldest in uses.chunks(uses.len().div_ceil(16).max(1)) {
            if self.used.get() <= self.limit.get() / 8 * 7 {
                break;
            }
            caches.iter().for_each(|cache| cache.evict_up_to(oldest[oldest.len() - 1]));
        }
    }
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Counters {
    pub hits: u64,
    pub misses: u64,
    pub evictions: u64,
    pub bytes: usize,
    pub peak_bytes: usize,
}

/// What all the caches of one name have used.
pub struct Account {
    name: &'static str,
    pub budget: Rc<Budget>,
    pub counters: RefCell<Counters>,
}

impl Drop for Account {
    fn drop(&mut self) {
        let Counters { hits, misses, evictions, peak_bytes, .. } = *self.counters.get_mut();
        tracing::debug!(hits, misses, evictions, peak_bytes, "cache of {}", self.name);
    }
}

/// Bytes that count against the budget until this is dropped.
pub struct Charge(Rc<Account>, usize);

impl Charge {
    pub fn new(account: &Rc<Account>, bytes: usize) -> Self {
        account.budget.used.update(|used| used + bytes);
        let mut counters = account.counters.borrow_mut();
        counters.bytes += bytes;
        counters.peak_bytes = counters.peak_bytes.max(counters.bytes);
        Self(Rc::clone(account), bytes)
    }
}

impl Clone for Charge {
    fn clone(&self) -> Self {
        Self::new(&self.0, self.1)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.budget.used.update(|used| used - self.1);
        self.0.counters.borrow_mut().bytes -= self.1;
    }
}
