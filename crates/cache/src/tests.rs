use super::*;
use crate::budget::Counters;

const MB: usize = 1 << 20;

/// Each value is its own weight. A test has its own thread, and so its own budget.
fn cache(name: &'static str) -> Cache<u32, usize> {
    Cache::new(name, |&weight| weight)
}

fn counters(cache: &Cache<u32, usize>) -> Counters {
    *cache.store.account.counters.borrow()
}

#[test]
fn the_least_recently_used_entry_goes_first_whichever_cache_has_it() {
    let (idle, busy) = (cache("idle"), cache("busy"));
    busy.insert(1, 18 * MB);
    idle.insert(1, 18 * MB);
    idle.insert(2, 18 * MB);
    busy.get(&1);
    busy.insert(2, 18 * MB);
    let kept = [idle.get(&1), idle.get(&2), busy.get(&1), busy.get(&2)].map(|hit| hit.is_some());
    assert_eq!(kept, [false, true, true, true]);
    let Counters { hits, misses, evictions, .. } = counters(&idle);
    assert_eq!((hits, misses, evictions), (1, 1, 1));
}

#[test]
fn endless_insertions_stay_within_the_budget() {
    let cache = cache("endless");
    for key in 0..10_000 {
        cache.insert(key, 100_000);
        assert!(counters(&cache).bytes <= BUDGET_BYTES);
    }
    assert!(counters(&cache).bytes > BUDGET_BYTES / 2, "it was flushed whole");
}

#[test]
fn a_value_larger_than_the_budget_stays_until_the_next() {
    let cache = cache("large");
    cache.insert(1, 2 * BUDGET_BYTES);
    assert!(cache.get(&1).is_some());
    cache.insert(2, 1);
    assert_eq!((cache.get(&1), cache.get(&2)), (None, Some(1)));
}

#[test]
fn forks_pay_once_for_what_they_share_and_the_last_one_frees_it() {
    let parent = cache("forked");
    parent.insert(1, 40 * MB);
    let child = parent.clone();
    drop(parent);
    assert_eq!((child.get(&1), counters(&child).bytes / MB), (Some(40 * MB), 40));
    child.clear();
    assert_eq!(counters(&child).bytes, 0);
}

#[test]
fn an_evicted_value_may_own_a_cache() {
    let outer = Cache::new("outer", |_: &Cache<u32, usize>| 0);
    for key in 0..10 {
        let inner = cache("inner");
        inner.insert(0, 20 * MB);
        outer.insert(key, inner);
    }
    assert!(outer.remove(&0).is_none());
    assert!(counters(&outer.remove(&9).unwrap()).bytes <= BUDGET_BYTES);
}

#[test]
fn an_entry_expires_once_it_has_gone_unused_from_one_expiry_to_the_next() {
    let cache = cache("expiring");
    (1..=2).for_each(|key| cache.insert(key, 1));
    expire();
    cache.get(&2);
    cache.insert(3, 1);
    expire();
    assert_eq!([1, 2, 3].map(|key| cache.get(&key).is_some()), [false, true, true]);
}
