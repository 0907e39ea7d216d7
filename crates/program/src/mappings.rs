//! Which load of which file lies behind each of a process's executable mappings.

use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use stackbraid_process::{Process, Root, is_newer_than_mapping};
use stackbraid_runtime::Unsupported;
use stackbraid_snapshot::{Address, Loaded};
use stackbraid_unwind::{Binary, Object};

use crate::loader::Loader;

/// The executable mappings that have been taken in.
#[derive(Default, Clone)]
pub struct Mappings {
    /// Sorted and disjoint.
    loaded: Vec<Arc<Loaded>>,
    /// Each file that has been opened for them, by its inode and path.
    files: FxHashMap<(u64, PathBuf), Weak<Binary>>,
}

impl Mappings {
    fn indices(&self, range: &Range<Address>) -> Range<usize> {
        let first = self.loaded.partition_point(|known| known.mapping.range.end <= range.start);
        first..self.loaded.partition_point(|known| known.mapping.range.start < range.end).max(first)
    }

    pub fn overlapping(&self, range: &Range<Address>) -> &[Arc<Loaded>] {
        &self.loaded[self.indices(range)]
    }

    pub fn insert(&mut self, loaded: &Arc<Loaded>) {
        self.loaded.splice(self.indices(&loaded.mapping.range), [Arc::clone(loaded)]);
    }

    fn binary(
        &mut self,
        process: Process,
        loaded: &Loaded,
        loader: &mut Loader,
    ) -> io::Result<Rc<Binary>> {
        let (mapping, key) = (&loaded.mapping, (loaded.mapping.inode, loaded.mapping.path.clone()));
        // While we have a file open, no other gets its inode. So one that is loaded again needs no
        // path, and is known even after its process has exited.
        let known = self.files.get(&key).and_then(Weak::upgrade);
        let root = || known.as_ref().map_or_else(|| Root::of(process), |known| known.origin().root);
        let open = || {
            let file = match &known {
                Some(known) => known.file().try_clone()?,
                None => process.open_mapped(mapping)?,
            };
            if is_newer_than_mapping(&file, mapping, loaded.seen_ns)? {
                return Err(io::ErrorKind::InvalidData.into());
            }
            Ok(file)
        };
        let binary = loader.load(mapping, root, open)?;
        if known.is_none() && binary.file().metadata()?.ino() == mapping.inode {
            self.files.retain(|_, file| file.strong_count() > 0);
            self.files.insert(key, Rc::downgrade(&binary));
        }
        Ok(binary)
    }

    /// The library that was loaded. `None` if there is none, or its file can no longer be had.
    pub fn open(
        &mut self,
        process: Process,
        loaded: &Loaded,
        loader: &mut Loader,
    ) -> Result<Option<Object>, Unsupported> {
        let mapping = &loaded.mapping;
        if !mapping.has_file() && !mapping.is_vdso() {
            return Ok(None);
        }
        match self.binary(process, loaded, loader) {
            Ok(binary) => {
                Ok(Object::mapped_at(binary, mapping).filter(|object| has_head_of(object, loaded)))
            }
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                Err(Unsupported::OtherCpu(mapping.path.clone(), error.to_string()))
            }
            Err(error) => {
                // A file that is deleted or no ELF file holds generated code.
                if error.kind() != io::ErrorKind::InvalidData
                    && !mapping.deleted
                    && process.has_mapping(mapping)
                {
                    let path = mapping.path.display();
                    loader.warn(format!("can't read {path}: {error}; its frames are missing"));
                }
                Ok(None)
            }
        }
    }
}

/// Whether a file begins as the one that was loaded did.
pub fn has_head_of(object: &Object, loaded: &Loaded) -> bool {
    let mut head = vec![0; loaded.head.len()];
    object.binary.file().read_at(&mut head, Loaded::HEAD.start).is_ok() && head == loaded.head
}
