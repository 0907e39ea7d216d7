//! What the JIT's records say of an instruction. They are kept by statement, so they leave out what
//! was inlined within an expression, and a stale one may cover a later call.

use std::ops::Range;

use crate::format::native_map::Origin;
use crate::model::SourceMap;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    /// The statement of the method itself.
    pub statement: Option<u32>,
    /// The innermost statement that is recorded.
    pub origin: Option<Origin>,
    pub is_in_epilogue: bool,
}

impl SourceMap {
    pub fn position(&self, offset: u32) -> Position {
        let before = &self.boundaries[..self.boundaries.partition_point(|at| at.native <= offset)];
        // An epilogue ends the statement before it, whose tail call it makes.
        let statement = before.iter().rfind(|at| !at.is_epilogue).and_then(|at| at.statement);
        let recorded =
            self.origins[..self.origins.partition_point(|(native, _)| *native <= offset)].last();
        let origin = statement
            .map(|statement| recorded.map_or(Origin { node: 0, statement }, |&(_, origin)| origin));
        Position {
            statement,
            origin,
            is_in_epilogue: before.last().is_some_and(|at| at.is_epilogue),
        }
    }

    /// The offsets at which a node's statements begin, as far as they left any code.
    fn statements(&self, node: usize) -> impl Iterator<Item = u32> {
        let boundaries = if node == 0 { &self.boundaries[..] } else { &[] };
        let own = boundaries.iter().filter_map(|at| at.statement);
        let recorded = self.origins.iter().filter(move |(_, origin)| origin.node == node);
        own.chain(recorded.map(|(_, origin)| origin.statement))
    }

    /// The IL of the statement that holds an offset in a node.
    pub fn statement_at(&self, node: usize, at: u32) -> Range<u32> {
        let start = self.statements(node).filter(|&start| start <= at).max();
        start.unwrap_or(0)
            ..self.statements(node).filter(|&start| start > at).min().unwrap_or(u32::MAX)
    }

    /// A node and those that it was inlined into, innermost first.
    pub fn ancestry(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| self.inlined.get(node)?.1)
    }
}
