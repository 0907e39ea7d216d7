//! Debug information. The recorder tells it once for each address, so it is kept for good. It
//! grows with the machine code that has been sampled, and not with time.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;
use stackbraid_profile::{CodeAddress, Module, Source, Spot};

/// Past this, a library's further addresses go without lines and inlined frames.
const MAX_PER_MODULE: usize = 100_000;

type Table = FxHashMap<Module, FxHashMap<(u64, Spot), Source>>;

/// Its clones share one table.
#[derive(Clone, Default)]
pub struct Sources(Arc<Mutex<Table>>);

impl Sources {
    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn insert(&self, at: &CodeAddress, source: Source) {
        let mut table = self.table();
        let known = table.entry((*at.module).clone()).or_default();
        if known.len() < MAX_PER_MODULE {
            known.insert((at.offset, at.spot), source);
        }
    }

    pub fn get(&self, at: &CodeAddress) -> Option<Source> {
        self.table().get(&*at.module)?.get(&(at.offset, at.spot)).cloned()
    }
}
