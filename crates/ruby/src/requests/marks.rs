//! What a sample must copy of a request or job: the frames to start from, and the way from there.

use std::ops::RangeInclusive;

use stackbraid_snapshot::links::{Link, MAX_LINKS, MAX_MARKS, MAX_RULES, Mark, RuleId, Test};
use stackbraid_snapshot::{Address, WORD};

use super::frames::{Passage, Role};
use super::keys::{Key, Keys, Kind};
use crate::layout::values::{CLASS, HashTable, hash, st};
use crate::layout::{Layout, cfp};
use crate::links::{self, IS_CLASS, Rule, has_flags, st_entries};
use crate::object::{SLOT_SIZE, types};

/// A longer Hash is no `env` that we read.
const MAX_ENTRIES: u64 = 256;
/// The pairs of an `ar_table`.
const PAIRS: u64 = 8;

/// The frames of one iseq.
#[derive(Clone)]
struct Marked {
    code: RangeInclusive<Address>,
    role: Role,
    argument_depth: u64,
    used_at: u64,
}

#[derive(Default, Clone)]
pub struct Marks {
    marked: Vec<Marked>,
    uses: u64,
}

impl Marks {
    /// Has this frame copied from now on, and says whether that is new.
    pub fn add(&mut self, passage: &Passage<'_>) -> bool {
        self.uses += 1;
        let (code, role) = (passage.iseq.identity.code.clone(), passage.role);
        let new =
            Marked { code, role, argument_depth: passage.argument_depth(), used_at: self.uses };
        let is_same = |old: &&mut Marked| {
            (&old.code, old.role, old.argument_depth) == (&new.code, new.role, new.argument_depth)
        };
        if let Some(old) = self.marked.iter_mut().find(is_same) {
            *old = new;
            return false;
        }
        if self.marked.len() == MAX_MARKS {
            self.marked.sort_by_key(|marked| std::cmp::Reverse(marked.used_at));
            self.marked.pop();
        }
        self.marked.push(new);
        true
    }

    /// The bytecode in which a frame with this role was last seen.
    pub fn code_of(&self, role: Role) -> Option<&RangeInclusive<Address>> {
        self.marked.iter().find(|marked| marked.role == role).map(|marked| &marked.code)
    }

    pub fn remove(&mut self, passage: &Passage<'_>) {
        self.marked.retain(|marked| marked.code != passage.iseq.identity.code);
    }

    /// The rules for names with those for requests after them, and the marks that lead to those.
    pub fn plan(
        &self,
        layout: &Layout,
        keys: &Keys,
        has_rails: bool,
    ) -> (Vec<Vec<Link>>, [Mark; MAX_MARKS]) {
        let mut rules = Rules { layout, keys, all: links::rules(layout) };
        let itself = Link::inside(0, SLOT_SIZE as u64, Rule::Class as RuleId).once().when(IS_CLASS);
        let instance = rules.add(vec![Rule::Class.object(CLASS).once(), itself]);
        let pairs = rules.add(vec![Rule::String.object(0).each(2 * PAIRS, WORD)]);
        let string = Rule::String as RuleId;
        let parameters = rules.hash(Kind::Parameters, pairs, |_| string);
        let job = rules.hash(Kind::Job, pairs, |_| string);
        let env = rules.hash(Kind::Env, pairs, |key| match key {
            Key::ControllerInstance => instance,
            Key::PathParameters => parameters,
            _ => string,
        });
        // A request that Rails has not yet given to a controller must be read again before it ends.
        let env = rules.add(vec![Link { urgency: has_rails.into(), ..object(0, env) }]);
        let [job, string] = [job, string].map(|rule| rules.add(vec![object(0, rule)]));

        let mut marks = [Mark::default(); MAX_MARKS];
        for (mark, marked) in marks.iter_mut().zip(&self.marked) {
            let offset = marked.argument_depth.wrapping_neg();
            let argument = |rule| Link { offset, ..Link::to(cfp::EP, WORD, rule) };
            let rule = rules.add(match marked.role {
                Role::Server | Role::Rack => vec![argument(env)],
                Role::QueuedJob => vec![argument(job)],
                Role::Controller => {
                    vec![argument(string), Link { urgency: -1, ..object(cfp::SELF, instance) }]
                }
                Role::Job => vec![object(cfp::SELF, instance)],
            });
            let (first, last) = (*marked.code.start(), *marked.code.end());
            *mark = Mark { low: first.0, count: last.above(first) + 1, rule };
        }
        (rules.all, marks)
    }
}

fn object(at: u64, rule: RuleId) -> Link {
    Link::to(at, SLOT_SIZE as u64, rule)
}

struct Rules<'a> {
    layout: &'a Layout,
    keys: &'a Keys,
    all: Vec<Vec<Link>>,
}

impl Rules<'_> {
    fn add(&mut self, links: Vec<Link>) -> RuleId {
        assert!(links.len() < MAX_LINKS as usize && self.all.len() < MAX_RULES as usize);
        self.all.push(links);
        self.all.len() as RuleId - 1
    }

    /// The rule for a Hash. A small one is copied whole; of a large one, the values of known keys.
    fn hash(&mut self, kind: Kind, pairs: RuleId, value: impl Fn(Key) -> RuleId) -> RuleId {
        let to_value = |(key, hash)| {
            let link = object(st::VALUE, value(key)).each(MAX_ENTRIES, st::ENTRY_SIZE);
            let urgency = -i64::from(key == Key::ControllerInstance);
            Link { is_unique: 1, urgency, ..link.when(Test::equal(0, u64::MAX, hash)) }
        };
        let entries = self.add(self.keys.hashes(kind).map(to_value).collect());
        let table = self.add(vec![st_entries(self.layout, entries, MAX_ENTRIES)]);
        let size = PAIRS * hash::PAIR_SIZE;
        let (large, small) = match self.layout.values.hash_table {
            HashTable::Behind(at) => {
                (Link::to(at, self.layout.values.st.size, table), Link::to(at, size, pairs))
            }
            HashTable::Embedded { st, pairs: at } => {
                (Link::inside(st, self.layout.values.st.size, table), Link::inside(at, size, pairs))
            }
        };
        let is = |flags| has_flags(types::HASH, hash::HAS_ST_TABLE, flags);
        self.add(vec![large.when(is(hash::HAS_ST_TABLE)), small.when(is(0))])
    }
}
