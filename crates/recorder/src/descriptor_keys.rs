//! The keys by which samples say what they waited on.

use stackbraid_cache::Cache;
use stackbraid_process::OpenFile;
use stackbraid_profile::{Descriptor, DescriptorKey, Event};
use stackbraid_program::Descriptors;

use crate::output::Out;

pub struct DescriptorKeys {
    descriptors: Descriptors,
    /// One that is forgotten is announced again, under a new key.
    keys: Cache<Descriptor, DescriptorKey>,
}

impl Default for DescriptorKeys {
    fn default() -> Self {
        /// The length of a typical name, which the cache holds in the key.
        const NAME_BYTES: usize = 64;
        Self {
            descriptors: Descriptors::default(),
            keys: Cache::new("descriptors", |_| NAME_BYTES),
        }
    }
}

impl DescriptorKeys {
    /// A wait on several descriptors is for none of them in particular, and has no key.
    pub fn key(&mut self, awaited: &[OpenFile], out: &mut Out<'_>) -> Option<DescriptorKey> {
        let [file] = awaited else { return None };
        let descriptor = self.descriptors.name(file)?;
        Some(self.keys.get_or_insert_with(descriptor.clone(), || {
            let key = out.new_key();
            out.event(Event::Descriptor(key, descriptor));
            key
        }))
    }
}
