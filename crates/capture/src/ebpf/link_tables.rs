//! The links of all plans, as the eBPF program reads them. Processes with equal links share a table.

use std::collections::VecDeque;
use std::io;

use stackbraid_snapshot::links::{Link, Links, MAX_LINKS, MAX_RULES, SENT_ENTRIES};

use super::bpf::{Map, MapKind};
use super::layout::RULES_IN_A_TABLE;

/// A table that is taken from a live process gives it wrong links, and so only useless copies. Its
/// runtime then asks for a new edition, which comes with a table.
const TABLES: u64 = 48;

type Rules = Vec<Vec<Link>>;

pub struct LinkTables {
    pub links: Map,
    /// The objects that have been sent.
    pub sent: Map,
    /// Each table's number and contents, the least recently asked for first.
    filled: VecDeque<(u64, Rules)>,
}

impl LinkTables {
    pub fn new() -> io::Result<Self> {
        let array = |size, entries| Map::new(MapKind::Array, size_of::<u32>(), size, entries);
        Ok(Self {
            links: array(size_of::<Link>(), (TABLES * RULES_IN_A_TABLE * MAX_LINKS) as usize)?,
            sent: array(size_of::<u64>(), SENT_ENTRIES as usize)?,
            filled: VecDeque::new(),
        })
    }

    /// The number of a table that holds these links, counting from 1.
    pub fn table_for(&mut self, links: &Links, frame_size: u64) -> io::Result<u64> {
        let mut rules = links.rules.to_vec();
        rules.resize(MAX_RULES as usize, Vec::new());
        let marks = links.marks.iter().map(|mark| Link::to(0, frame_size, mark.rule));
        let object = Link::to(0, links.object_length, links.object_rule).once();
        rules.push(marks.chain([object]).collect());

        let equal = self.filled.iter().position(|(_, filled)| *filled == rules);
        let is_full = self.filled.len() as u64 == TABLES;
        let taken = equal.or(is_full.then_some(0)).and_then(|index| self.filled.remove(index));
        let number = taken.map_or(self.filled.len() as u64 + 1, |(number, _)| number);
        self.filled.push_back((number, rules.clone()));
        if equal.is_none() {
            for (rule, links) in ((number - 1) * RULES_IN_A_TABLE..).zip(rules) {
                for (key, link) in (rule * MAX_LINKS..).zip([links, vec![Link::default()]].concat())
                {
                    self.links.set(key as u32, link)?;
                }
            }
        }
        Ok(number)
    }
}
