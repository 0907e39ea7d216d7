//! Finding the functions that account for the difference.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;
use stackbraid_profile::Kind;

use super::names::Tier;
use super::significance::{self as test, Amount, SLICES, Share};
use super::stacks::Stacks;

/// How often two recordings of one program may show any change at all.
pub const FALSE_ALARMS: f64 = 0.01;
/// Two runs of one program differ by this much for no reason that its code shows.
pub const SMALLEST_CHANGE: f64 = 0.05;
/// The same as a part of a share, which matters for those near the whole.
const SMALLEST_CHANGE_OF_SHARE: f64 = 0.02;
/// How an interpreter's time divides among its native helpers varies by half from run to run. So
/// native code beside methods must move by this much of the whole, or by this factor.
const SMALLEST_NATIVE_DIFFERENCE: f64 = 0.05;
const SMALLEST_NATIVE_FACTOR: f64 = 2.5;
const UNEQUAL_LENGTHS: f64 = 1.22;
const FEWEST_SAMPLES: f64 = 8.0;
/// A difference that is not significant is listed only from this much of the whole.
const SMALLEST_NOISE: f64 = 0.01;
const MAX_CAUSES: usize = 25;
const MAX_NOISE: usize = 5;
const MAX_CONSEQUENCES: usize = 10;

/// A function, among the stacks that were not yet set aside.
#[derive(Clone, Copy)]
pub struct Change {
    pub function: usize,
    shares: [Share; 2],
    evidence: f64,
    /// How likely chance is to give any function such a change.
    pub chance: f64,
}

impl Change {
    fn difference(&self) -> f64 {
        self.shares[1].ratio() - self.shares[0].ratio()
    }

    pub fn amounts(&self) -> [Amount; 2] {
        self.shares.map(|share| share.part)
    }

    pub fn has_grown(&self) -> bool {
        self.difference() > 0.0
    }

    /// Its weight after for each unit before, if the rest has stayed the same.
    pub fn factor(&self) -> f64 {
        let [before, after] = self.shares.map(Share::ratio);
        after * (1.0 - before) / (before * (1.0 - after))
    }

    fn is_large(&self) -> bool {
        let [before, after] = self.shares.map(Share::ratio);
        let mean = before.midpoint(after);
        (after - before).abs()
            >= mean * (SMALLEST_CHANGE * (1.0 - mean)).max(SMALLEST_CHANGE_OF_SHARE)
    }

    fn is_large_for(&self, tier: Tier) -> bool {
        match tier {
            Tier::OwnMethod | Tier::OtherMethod => true,
            Tier::Native => {
                self.difference().abs() >= SMALLEST_NATIVE_DIFFERENCE
                    || self.factor().ln().abs() >= SMALLEST_NATIVE_FACTOR.ln()
            }
            Tier::Unnamed | Tier::Gap => false,
        }
    }

    /// The logarithm of how its weight itself has changed.
    fn own_growth(&self) -> f64 {
        (self.shares[1].part.weight / self.shares[0].part.weight).ln()
    }
}

pub struct Findings {
    pub whole: [Amount; 2],
    /// For each function.
    pub totals: Vec<[Amount; 2]>,
    /// The significant changes, the strongest first.
    pub causes: Vec<Change>,
    /// The functions whose shares moved with them, the clearest first.
    pub consequences: Vec<usize>,
    /// If there are no causes, the largest differences.
    pub noise: Vec<Change>,
}

/// The stacks that are left when some functions are set aside.
struct Round<'a> {
    stacks: &'a Stacks,
    is_aside: Vec<bool>,
    whole: [Amount; 2],
    totals: Vec<[Amount; 2]>,
    changes: Vec<Change>,
    /// How many different things are tested.
    tests: f64,
}

fn weights(amounts: [Amount; 2]) -> [u64; 2] {
    amounts.map(|amount| amount.weight as u64)
}

impl<'a> Round<'a> {
    fn new(stacks: &'a Stacks, taken: &[Change]) -> Self {
        let is_aside =
            stacks.under(|function| taken.iter().any(|change| change.function == function));
        let by_node = stacks.totals(&is_aside);
        let (whole, totals) =
            (by_node[0], stacks.by_function(|id, node| node.is_outermost.then_some(by_node[id])));
        let compare = |(function, total): (usize, &[Amount; 2])| {
            let shares = [0, 1].map(|side| Share { part: total[side], whole: whole[side] });
            let samples: f64 = shares.iter().map(|share| share.ratio() * share.draws()).sum();
            (samples >= FEWEST_SAMPLES && stacks.functions[function].tier != Tier::Gap)
                .then(|| Change { function, shares, evidence: test::evidence(shares), chance: 1.0 })
        };
        let mut changes: Vec<_> = totals.iter().enumerate().filter_map(compare).collect();
        // Functions that always come together are one test.
        let tests = changes
            .iter()
            .map(|change| weights(totals[change.function]))
            .collect::<FxHashSet<_>>()
            .len() as f64;
        let has_methods = stacks
            .functions
            .iter()
            .any(|function| matches!(function.kind, Kind::Ruby | Kind::Dotnet));
        changes.retain(|change| {
            change.is_large()
                && (!has_methods || change.is_large_for(stacks.functions[change.function].tier))
        });
        changes
            .iter_mut()
            .for_each(|change| change.chance = (tests * test::chance_of(change.evidence)).min(1.0));
        Self { stacks, is_aside, whole, totals, changes, tests }
    }

    fn significant(&self) -> Vec<Change> {
        let mut changes: Vec<_> =
            self.changes.iter().copied().filter(|change| change.chance < FALSE_ALARMS).collect();
        let functions: Vec<_> = changes.iter().map(|change| change.function).collect();
        let slices = [0, 1].map(|side| self.stacks.slices(side, &functions, &self.is_aside));
        for (change, place) in changes.iter_mut().zip(1..) {
            let courses = slices.each_ref().map(|slices| (&slices[place], &slices[0]));
            let variances = courses.map(|(part, whole)| test::wandering(part, whole));
            let chance = test::chance_by_wandering(change.difference(), variances);
            change.chance = change
                .chance
                .max(self.tests * chance.max(self.chance_by_start_up(change, courses)));
        }
        changes.retain(|change| change.chance < FALSE_ALARMS);
        changes
    }

    /// Start-up has a larger share of a shorter recording, and all else a smaller one.
    fn chance_by_start_up(
        &self,
        change: &Change,
        courses: [(&[f64; SLICES], &[f64; SLICES]); 2],
    ) -> f64 {
        if courses.iter().all(|(part, whole)| test::is_one_off(part, whole)) {
            // Loading libraries is as fast as the disk's cache is warm.
            let is_own = self.stacks.functions[change.function].tier == Tier::OwnMethod;
            let agrees = (change.own_growth() > 0.0) == change.has_grown()
                && (is_own || change.difference().abs() >= SMALLEST_NATIVE_DIFFERENCE);
            return if agrees {
                test::chance_of(test::evidence_by_itself(change.shares))
            } else {
                1.0
            };
        }
        let [before, after] = courses.map(|(part, whole)| test::late_share(part, whole));
        let lengths_differ =
            (self.whole[1].weight / self.whole[0].weight).ln().abs() > UNEQUAL_LENGTHS.ln();
        if lengths_differ && (after - before) / change.difference() < 0.6 { 1.0 } else { 0.0 }
    }

    /// Of those that explain the samples about equally well, the one that a programmer would name.
    fn choose(&self, changes: &[Change]) -> Option<Change> {
        let strongest = changes.iter().map(|change| change.evidence).fold(0.0, f64::max);
        let best = |has_grown: bool, margin: f64| {
            let alike = || changes.iter().filter(move |change| change.has_grown() == has_grown);
            let top = alike().map(|change| change.evidence).fold(0.0, f64::max);
            let rank = |change: &&Change| {
                let function = &self.stacks.functions[change.function];
                (function.tier, Reverse(function.depth), Reverse(change.evidence.to_bits()))
            };
            let close = alike().filter(|change| change.evidence >= 0.9 * top - 1.0);
            if top >= 0.9 * strongest - margin { close.min_by_key(rank).copied() } else { None }
        };
        // One share growing is the same as the other shrinking. The runs' lengths may say which
        // function really changed.
        match (best(true, 4.0), best(false, 4.0)) {
            (Some(grown), Some(shrunk))
                if self.whole[1].weight < 0.97 * self.whole[0].weight
                    && grown.own_growth().abs() < shrunk.own_growth().abs() / 3.0 =>
            {
                Some(shrunk)
            }
            (grown, shrunk) => grown.or(shrunk),
        }
    }
}

fn one_by_one(
    stacks: &Stacks,
    limit: usize,
    candidates: impl Fn(&Round<'_>) -> Vec<Change>,
) -> Vec<Change> {
    let mut taken = Vec::new();
    while taken.len() < limit {
        let round = Round::new(stacks, &taken);
        let Some(next) = round.choose(&candidates(&round)) else { break };
        taken.push(next);
    }
    taken
}

pub fn find(stacks: &Stacks) -> Findings {
    let first = Round::new(stacks, &[]);
    let causes = one_by_one(stacks, MAX_CAUSES, |round| round.significant());
    let noise = one_by_one(stacks, if causes.is_empty() { MAX_NOISE } else { 0 }, |round| {
        let notable =
            round.changes.iter().filter(|change| change.difference().abs() >= SMALLEST_NOISE);
        notable.map(|&change| Change { chance: 1.0, ..change }).collect()
    });

    let mut moved = first.significant();
    moved.sort_by_key(|change| {
        let function = &stacks.functions[change.function];
        (Reverse(change.evidence.to_bits()), function.tier, Reverse(function.depth))
    });
    // A framework is dozens of functions with the same samples.
    let mut seen: FxHashSet<_> =
        causes.iter().map(|cause| weights(first.totals[cause.function])).collect();
    let consequences = moved
        .iter()
        .map(|change| change.function)
        .filter(|&function| seen.insert(weights(first.totals[function])));
    let consequences = consequences.take(MAX_CONSEQUENCES).collect();
    Findings { whole: first.whole, totals: first.totals, causes, consequences, noise }
}
