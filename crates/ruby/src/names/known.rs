//! Remembering what was at an address, for as long as the same object is sure to be there.

use std::rc::Rc;

use stackbraid_cache::Cache;
use stackbraid_snapshot::Address;

use super::class::Class;
use super::iseq::Iseq;
use super::method_entry::MethodEntry;
use crate::gc::{Lifetime, Moment};

/// Roughly what a method entry or a class takes, with its name and its frame.
const SMALL_WEIGHT: usize = 256;

pub type ObjectCache<T> = Cache<Address, (Lifetime, Rc<T>)>;

/// The objects of one process that have been read.
#[derive(Clone)]
pub struct Known {
    pub iseqs: ObjectCache<Iseq>,
    pub method_entries: ObjectCache<MethodEntry>,
    pub classes: ObjectCache<Class>,
}

impl Known {
    /// Notes that the object at an address was old at this moment.
    pub fn promote(&self, address: Address, then: Moment) {
        self.iseqs.with(&address, |(lifetime, _)| lifetime.promote(then));
        self.method_entries.with(&address, |(lifetime, _)| lifetime.promote(then));
        self.classes.with(&address, |(lifetime, _)| lifetime.promote(then));
    }
}

impl Default for Known {
    fn default() -> Self {
        Self {
            iseqs: Cache::new("iseqs", |(_, iseq)| iseq.weight()),
            method_entries: Cache::new("method entries", |_| SMALL_WEIGHT),
            classes: Cache::new("classes", |_| SMALL_WEIGHT),
        }
    }
}
