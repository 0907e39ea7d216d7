//! Finding and reading the machine code of a method.

use std::ops::Range;
use std::rc::Rc;

use stackbraid_snapshot::{Address, Fields};

use super::Vm;
use crate::arch::{LONGEST_EPILOGUE, LONGEST_UNWIND_INFO, Listing, Rule};
use crate::format::native_map::{self, Boundary, InlineRecord};
use crate::model::{Body, Contents, MapPlace, MethodDesc, SourceMap, Witness};

/// Code that can be freed is recognised by this many of its bytes.
const WITNESSED_CODE: u64 = 1024;
const FUNCTION_SIZE: u64 = 12;

/// What lies at an address.
pub enum Found<T> {
    Method(T),
    /// Code of the runtime's that only leads on.
    Stub,
    /// No code that the runtime has listed.
    Unlisted,
}

/// An array of `RUNTIME_FUNCTION`: a method has one for itself, and then one for each funclet,
/// which is a `catch`, a `finally` or a filter.
#[derive(Clone, Copy)]
pub(super) struct Functions {
    pub table: Address,
    pub count: u32,
    /// What their addresses count from.
    pub base: Address,
}

impl Functions {
    /// A function's code, and the address of its unwind information.
    pub fn get(self, vm: Vm<'_>, index: u32) -> Option<(Range<Address>, Address)> {
        let entry =
            vm.memory.bytes(self.table + u64::from(index) * FUNCTION_SIZE, FUNCTION_SIZE)?;
        let address = |at| Some(self.base + entry.u32_at(at)?.into());
        Some((address(0)?..address(4)?, address(8)?))
    }

    /// The last one that starts at or before an address.
    pub fn search(self, vm: Vm<'_>, address: Address) -> Option<u32> {
        let (mut low, mut high) = (0, self.count);
        while high - low > 1 {
            let middle = low.midpoint(high);
            *(if self.get(vm, middle)?.0.start <= address { &mut low } else { &mut high }) = middle;
        }
        Some(low)
    }
}

/// A function that has been found, before anything is read of its method.
pub(super) struct Located {
    pub functions: Functions,
    pub index: u32,
    pub method_start: Address,
    pub method_desc: Address,
    pub map: MapPlace,
}

impl Body {
    /// Whether this code is still where it was.
    pub fn is_current(&self, vm: Vm<'_>) -> bool {
        self.witness.is_empty()
            || vm.holds(&self.witness)
                && self.desc.method().is_none_or(|method| vm.holds(&method.assembly.witness))
    }

    pub fn rule(&self, vm: Vm<'_>, pc: Address, is_calling: bool) -> Option<Rule> {
        if !is_calling
            && let Some(rule) =
                Rule::in_epilogue(&vm.memory.up_to(pc, LONGEST_EPILOGUE), pc, &self.range)
        {
            return Some(rule);
        }
        let info = vm.memory.up_to(self.unwind_info, LONGEST_UNWIND_INFO);
        Rule::from_unwind_info(&info, pc.above(self.range.start))
    }

    pub fn listing(&self, vm: Vm<'_>) -> &Listing {
        self.listing.get_or_init(|| {
            let length = self.range.end.above(self.range.start).min(Body::LONGEST);
            Listing::of(&vm.memory.up_to(self.range.start, length as usize), &self.range)
        })
    }

    pub fn map(&self, vm: Vm<'_>) -> &SourceMap {
        self.map.get_or_init(|| {
            let places = match self.map_place {
                MapPlace::Jitted(header) => vm.jitted_map(header),
                MapPlace::Precompiled(image, index) => {
                    vm.precompiled_map(image, index).map(|at| (at, InlineRecord::default()))
                }
            };
            let Some((at, record)) = places else { return SourceMap::default() };
            let nodes =
                record.nodes.iter().map(|node| (vm.method_desc(node.method_desc), node.parent));
            let boundaries = vm.boundaries(at).unwrap_or_default();
            SourceMap { boundaries, inlined: nodes.collect(), origins: record.origins }
        })
    }
}

impl Vm<'_> {
    pub fn body_at(self, address: Address) -> Found<Rc<Body>> {
        let cached = |start| {
            let body = self.state.bodies.get(&start)?;
            (body.range.contains(&address) && body.is_current(self)).then_some(body)
        };
        // A call leads to a function's start.
        if let Some(body) = cached(address) {
            return Found::Method(body);
        }
        let Some(section) = self.section_at(address) else { return Found::Unlisted };
        let located = match section.contents {
            Contents::Jitted(heap) => self.locate_jitted(section.range.start, heap, address),
            Contents::Precompiled(module) => {
                self.locate_precompiled(section.range.start, module, address)
            }
            Contents::Stubs => Some(Found::Stub),
        };
        let located = match located {
            Some(Found::Method(located)) => located,
            Some(Found::Stub) => return Found::Stub,
            _ => return Found::Unlisted,
        };
        let function = located.functions.get(self, located.index);
        if let Some(body) = function.and_then(|(range, _)| cached(range.start)) {
            return Found::Method(body);
        }
        let body = self.read_body(&located, section.is_collectible);
        let Some(body) = body.filter(|body| body.range.contains(&address)).map(Rc::new) else {
            return Found::Unlisted;
        };
        self.state.bodies.insert(body.range.start, Rc::clone(&body));
        Found::Method(body)
    }

    /// Whether code that is not listed could be one of the stubs that the runtime keeps apart.
    pub fn may_be_stub(self, address: Address) -> bool {
        self.section_at(address).is_none() && self.number(address, 1).is_some()
    }

    fn read_body(self, located: &Located, is_collectible: bool) -> Option<Body> {
        let (range, unwind_info) = located.functions.get(self, located.index)?;
        let (desc, mut witness) = (self.method_desc(located.method_desc), Witness::default());
        if is_collectible {
            witness.add(
                self.memory,
                range.start,
                range.end.above(range.start).min(WITNESSED_CODE),
            )?;
            if let MapPlace::Jitted(header) = located.map {
                self.witness_jitted(located.method_start, header, &mut witness)?;
            }
            if let MethodDesc::Dynamic(name) = &desc {
                self.witness_dynamic(located.method_desc, name, &mut witness)?;
            }
        }
        let (method_start, map_place) = (located.method_start, located.map);
        let (map, listing, callees) = Default::default();
        Some(Body {
            range,
            method_start,
            desc,
            unwind_info,
            map_place,
            witness,
            map,
            listing,
            callees,
        })
    }

    fn boundaries(self, at: Address) -> Option<Vec<Boundary>> {
        let (start, size) =
            native_map::boundaries_extent(&self.memory.up_to(at, native_map::LONGEST_HEADER))?;
        native_map::boundaries(&self.memory.bytes(at + start, size.min(Body::LONGEST))?)
    }
}
