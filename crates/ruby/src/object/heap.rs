use stackbraid_snapshot::Address;

use super::{Objects, Symbols};
use crate::gc::Collector;

/// A running VM's objects, with the roots that reading them starts from.
#[derive(Clone, Copy)]
pub struct Heap<'a> {
    pub objects: Objects<'a>,
    pub symbols: &'a Symbols,
    pub vm: Address,
    pub collector: Option<Collector>,
    /// Where the collector counts its major collections.
    pub major_count: Option<Address>,
}
