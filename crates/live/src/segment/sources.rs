//! Debug information and the checksums of source files. The recorder sends each once, so they are
//! never dropped. They grow with the code that has been sampled, and not with time.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;
use stackbraid_profile::{CodeAddress, Module, Source, SourceFile, Spot};

/// Past this, a library's further addresses go without lines and inlined frames.
const MAX_PER_MODULE: usize = 100_000;
/// Past this, further files go without source text.
const MAX_FILES: usize = 50_000;
/// Two are enough to show that several versions ran.
const MAX_VERSIONS: usize = 2;

#[derive(Default)]
struct Table {
    code: FxHashMap<Module, FxHashMap<(u64, Spot), Source>>,
    files: FxHashMap<String, Vec<SourceFile>>,
}

/// Its clones share one table.
#[derive(Clone, Default)]
pub struct Sources(Arc<Mutex<Table>>);

impl Sources {
    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn insert(&self, at: &CodeAddress, source: Source) {
        let mut table = self.table();
        let known = table.code.entry((*at.module).clone()).or_default();
        if known.len() < MAX_PER_MODULE {
            known.insert((at.offset, at.spot), source);
        }
    }

    pub fn get(&self, at: &CodeAddress) -> Option<Source> {
        self.table().code.get(&*at.module)?.get(&(at.offset, at.spot)).cloned()
    }

    pub fn insert_file(&self, file: SourceFile) {
        let files = &mut self.table().files;
        if files.len() < MAX_FILES || files.contains_key(&file.path) {
            let versions = files.entry(file.path.clone()).or_default();
            let is_new = versions.iter().all(|known| known.checksum != file.checksum);
            if is_new && versions.len() < MAX_VERSIONS {
                versions.reserve_exact(1);
                versions.push(file);
            }
        }
    }

    pub fn versions_of(&self, path: &str) -> Vec<SourceFile> {
        self.table().files.get(path).cloned().unwrap_or_default()
    }
}
