//! Which load of which file lies behind each of a process's executable mappings.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use stackbraid_process::{Process, Root, is_newer_than_mapping};
use stackbraid_runtime::Unsupported;
use stackbraid_snapshot::{Address, Loaded};
use stackbraid_unwind::Object;

use crate::loader::Loader;

/// The executable mappings that have been taken in. Sorted and disjoint.
#[derive(Default, Clone)]
pub struct Mappings(Vec<Arc<Loaded>>);

impl Mappings {
    fn indices(&self, range: &Range<Address>) -> Range<usize> {
        let first = self.0.partition_point(|known| known.mapping.range.end <= range.start);
        first..self.0.partition_point(|known| known.mapping.range.start < range.end).max(first)
    }

    pub fn overlapping(&self, range: &Range<Address>) -> &[Arc<Loaded>] {
        &self.0[self.indices(range)]
    }

    pub fn insert(&mut self, loaded: &Arc<Loaded>) {
        self.0.splice(self.indices(&loaded.mapping.range), [Arc::clone(loaded)]);
    }
}

/// Whether a file begins as the one that was loaded did.
pub fn has_head_of(object: &Object, loaded: &Loaded) -> bool {
    use std::os::unix::fs::FileExt;
    let mut head = vec![0; loaded.head.len()];
    object.binary.file().read_at(&mut head, Loaded::HEAD.start).is_ok() && head == loaded.head
}

/// The library that was loaded. `None` if there is none, or its file can no longer be had.
pub fn open(
    process: Process,
    loaded: &Loaded,
    loader: &mut Loader,
) -> Result<Option<Object>, Unsupported> {
    let mapping = &loaded.mapping;
    if !mapping.has_file() && !mapping.is_vdso() {
        return Ok(None);
    }
    let open = || {
        let file = process.open_mapped(mapping)?;
        match loaded.mapped_ns {
            Some(time_ns) if is_newer_than_mapping(&file, mapping, time_ns)? => {
                Err(io::ErrorKind::InvalidData.into())
            }
            _ => Ok(file),
        }
    };
    match loader.load(mapping, || Root::of(process), open) {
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
