//! The machine code of a method.

use std::cell::OnceCell;
use std::ops::Range;

use stackbraid_snapshot::Address;

use super::{Method, MethodDesc, Witness};
use crate::arch::Listing;
use crate::format::native_map::{Boundary, Origin};

#[derive(Clone, Copy)]
pub struct ReadyToRun {
    pub module: Address,
    pub header: Address,
    pub base: Address,
}

/// Where a method's map back to IL is kept.
#[derive(Clone, Copy)]
pub enum MapPlace {
    /// Behind this `RealCodeHeader`.
    Jitted(Address),
    /// In this image, under the index of the method's first function.
    Precompiled(ReadyToRun, u32),
}

/// Which statements a method's machine code comes from.
#[derive(Default)]
pub struct SourceMap {
    pub boundaries: Vec<Boundary>,
    /// The inline tree, root first, each with its parent. It is empty if the JIT kept none.
    pub inlined: Vec<(MethodDesc, Option<usize>)>,
    pub origins: Vec<(u32, Origin)>,
}

/// One function of one compilation of a method.
pub struct Body {
    pub range: Range<Address>,
    /// Where the method begins, which for a funclet is before its range.
    pub method_start: Address,
    pub desc: MethodDesc,
    pub unwind_info: Address,
    pub map_place: MapPlace,
    pub witness: Witness,
    pub map: OnceCell<SourceMap>,
    pub listing: OnceCell<Listing>,
    /// For each transfer in the listing, the method that it is known to lead to.
    pub callees: OnceCell<Vec<OnceCell<Method>>>,
}

impl Body {
    /// No function or map that we read is longer.
    pub const LONGEST: u64 = 4 << 20;

    /// Roughly what it takes once its listing and its source map have been read.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + 4 * self.range.end.above(self.range.start).min(Self::LONGEST) as usize
    }

    pub fn is_funclet(&self) -> bool {
        self.range.start != self.method_start
    }

    /// An address as the source map counts it.
    pub fn offset(&self, address: Address) -> u32 {
        address.above(self.method_start) as u32
    }
}
