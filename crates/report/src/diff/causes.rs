//! Finding the functions that account for the difference in one set of stacks.
//!
//! One slower method raises the shares of its callers and lowers all others. So causes are found
//! one by one: the function with the strongest evidence is taken, its stacks are set aside, and the
//! rest is compared again.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;
use stackbraid_profile::Kind;

use super::names::Tier;
use super::significance::{self as test, Amount, SLICES, Share};
use super::stacks::Stacks;

/// How often two recordings of one program may show any change at all.
const FALSE_ALARMS: f64 = 0.01;
/// Two runs of one program differ by this factor for no reason that its code shows.
pub const SMALLEST_FACTOR: f64 = 1.05;
/// A machine's speed drifts by up to this factor, which moves all absolute times together.
pub const DRIFT: f64 = 1.25;
/// A share must move by this part of itself, which matters for those near the whole.
const SMALLEST_CHANGE_OF_SHARE: f64 = 0.02;
/// An absolute time that moves by less than this part of the whole is not worth a row.
const SMALLEST_PART_OF_WHOLE: f64 = 0.02;
/// How time divides among native functions varies by half from run to run. So native code beside
/// methods must move by this much of the whole, or by this factor.
const SMALLEST_NATIVE_DIFFERENCE: f64 = 0.05;
const SMALLEST_NATIVE_FACTOR: f64 = 2.5;
const UNEQUAL_LENGTHS: f64 = 1.22;
const FEWEST_SAMPLES: f64 = 8.0;
const MAX_CAUSES: usize = 25;

/// What a change must be to count.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    /// The factor by which an application's method must change against the rest, and any other.
    pub smallest_factors: [f64; 2],
    /// How many sets of stacks are searched, each of which could give a false alarm.
    pub searches: f64,
    /// Both sides did the same work, so a function's own amount must change.
    pub is_absolute: bool,
    /// Whether a change of share is evidence. The waits of a command have no rest to be set against.
    pub compares_shares: bool,
    /// If the stacks are one endpoint's, each function's evidence in all endpoints together.
    pub overall: Option<&'a [f64]>,
}

/// A function, among the stacks that were not yet set aside.
#[derive(Clone, Copy)]
pub struct Cause {
    pub function: usize,
    pub shares: [Share; 2],
    pub evidence: f64,
    /// How likely chance is to give any function such a change.
    pub chance: f64,
    pub has_grown: bool,
    /// Some of its stacks were set aside.
    pub is_remainder: bool,
}

impl Cause {
    fn difference(&self) -> f64 {
        self.shares[1].ratio() - self.shares[0].ratio()
    }

    /// The logarithm of how it has changed against the rest.
    fn relative_growth(&self) -> f64 {
        let [before, after] = self.shares.map(Share::ratio);
        (after * (1.0 - before) / (before * (1.0 - after))).ln()
    }

    /// The logarithm of how its weight itself has changed.
    fn own_growth(&self) -> f64 {
        (self.shares[1].part.weight / self.shares[0].part.weight).ln()
    }

    fn has_changed_itself(&self) -> bool {
        (self.own_growth() > 0.0) == self.has_grown
            && self.own_growth().abs() >= SMALLEST_FACTOR.ln()
            && test::chance_of(test::evidence_by_itself(self.shares)) < FALSE_ALARMS
    }
}

/// The stacks that are left when some functions are set aside.
struct Round<'a> {
    stacks: &'a Stacks<'a>,
    rules: Rules<'a>,
    is_aside: Vec<bool>,
    whole: [Amount; 2],
    candidates: Vec<Cause>,
    /// How many different things are tested: the application's, and the others.
    tests: [f64; 2],
}

fn weights(shares: [Share; 2]) -> [u64; 2] {
    shares.map(|share| share.part.weight as u64)
}

impl<'a> Round<'a> {
    fn new(stacks: &'a Stacks<'a>, rules: Rules<'a>, taken: &[Cause]) -> Self {
        let tree = stacks.tree;
        let is_aside = tree.under(|function| taken.iter().any(|cause| cause.function == function));
        let (whole, totals) = stacks.function_totals(&is_aside);
        let aside = stacks.function_totals(&is_aside.iter().map(|is| !is).collect::<Vec<_>>()).1;
        let compare = |(function, total): (usize, &[Amount; 2])| {
            let shares = [0, 1].map(|side| Share { part: total[side], whole: whole[side] });
            let samples: f64 = total.iter().map(|amount| amount.observations()).sum();
            if samples < FEWEST_SAMPLES || tree.functions[function].tier == Tier::Gap {
                return None;
            }
            Some(Cause {
                function,
                shares,
                evidence: test::evidence(shares),
                chance: 1.0,
                has_grown: shares[1].ratio() > shares[0].ratio(),
                is_remainder: aside[function].iter().any(|amount| amount.weight > 0.0),
            })
        };
        let candidates: Vec<_> = totals.iter().enumerate().filter_map(compare).collect();
        // The application's few functions get as much of the allowance for false alarms as all the
        // others. Functions that always come together are one test.
        let tests = [true, false].map(|is_own| {
            let alike = candidates
                .iter()
                .filter(|one| tree.functions[one.function].tier.is_own() == is_own);
            let distinct: FxHashSet<_> = alike.map(|one| weights(one.shares)).collect();
            2.0 * distinct.len() as f64 * rules.searches
        });
        Self { stacks, rules, is_aside, whole, candidates, tests }
    }

    /// What a cause's chance must be multiplied by, since so many are tested.
    fn tests(&self, cause: &Cause) -> f64 {
        self.tests[usize::from(!self.tier(cause).is_own())]
    }

    fn tier(&self, cause: &Cause) -> Tier {
        self.stacks.tree.functions[cause.function].tier
    }

    fn depth(&self, cause: &Cause) -> u32 {
        self.stacks.tree.functions[cause.function].depth
    }

    fn is_large(&self, cause: &Cause, has_methods: bool) -> bool {
        let (growth, difference) = (cause.relative_growth().abs(), cause.difference().abs());
        let mean = cause.shares[0].ratio().midpoint(cause.shares[1].ratio());
        let [own, other] = self.rules.smallest_factors.map(f64::ln);
        let is_enough = match self.tier(cause) {
            Tier::OwnMethod | Tier::OwnBlock => growth >= own,
            Tier::Native if has_methods && difference < SMALLEST_NATIVE_DIFFERENCE => {
                growth >= other.max(SMALLEST_NATIVE_FACTOR.ln())
            }
            Tier::Unnamed if has_methods => false,
            _ => growth >= other,
        };
        is_enough && difference >= mean * SMALLEST_CHANGE_OF_SHARE
    }

    /// The functions whose shares have changed.
    fn by_share(&self) -> Vec<Cause> {
        if !self.rules.compares_shares || self.whole.iter().any(|whole| whole.weight == 0.0) {
            return Vec::new();
        }
        let functions = &self.stacks.tree.functions;
        let has_methods = functions.iter().any(|one| matches!(one.kind, Kind::Ruby | Kind::Dotnet));
        let mut causes = self.candidates.clone();
        causes.retain_mut(|cause| {
            cause.chance = self.tests(cause) * test::chance_of(cause.evidence);
            cause.chance < FALSE_ALARMS
                && self.is_large(cause, has_methods)
                && (!self.rules.is_absolute || cause.has_changed_itself())
        });
        let functions: Vec<_> = causes.iter().map(|cause| cause.function).collect();
        let slices = [0, 1].map(|side| self.stacks.slices(side, &functions, &self.is_aside));
        for (cause, place) in causes.iter_mut().zip(1..) {
            let courses = slices.each_ref().map(|slices| (&slices[place], &slices[0]));
            let variances = courses.map(|(part, whole)| test::wandering(part, whole));
            let chance = test::chance_by_wandering(cause.difference(), variances);
            let chance = chance.max(self.chance_by_start_up(cause, courses));
            // In a running program, one event says nothing of how often it happens.
            let (part, whole) = courses[usize::from(cause.has_grown)];
            let is_once =
                !self.rules.is_absolute && test::is_one_burst(part) && !test::is_one_burst(whole);
            cause.chance = cause.chance.max(if is_once { 1.0 } else { self.tests(cause) * chance });
        }
        causes.retain(|cause| cause.chance < FALSE_ALARMS);
        causes
    }

    /// The functions whose own amounts have changed by more than a machine's speed does.
    fn by_amount(&self, whole: f64) -> Vec<Cause> {
        let mut causes = if self.rules.is_absolute { self.candidates.clone() } else { Vec::new() };
        causes.retain_mut(|cause| {
            let [before, after] = cause.shares.map(|share| share.part.weight);
            (cause.evidence, cause.has_grown) =
                (test::evidence_by_itself(cause.shares), after > before);
            cause.chance = self.tests(cause) * test::chance_of(cause.evidence);
            // A library's part of a time moves with its caches and with the disk's.
            let power = if self.tier(cause).is_own() { 1.0 } else { 2.0 };
            cause.chance < FALSE_ALARMS
                && cause.own_growth().abs() >= power * DRIFT.ln()
                && (after - before).abs() >= SMALLEST_PART_OF_WHOLE * whole
        });
        // When all has changed, its methods say more than the one that calls them. So a caller
        // waits for the next round if a deeper method has changed as much.
        let is_method = |cause: &&Cause| self.tier(cause) == Tier::OwnMethod;
        let yields = |caller: &Cause| {
            causes.iter().filter(is_method).any(|callee| {
                callee.has_grown == caller.has_grown
                    && callee.own_growth().abs() >= 0.9 * caller.own_growth().abs()
                    && self.depth(callee) > self.depth(caller)
            })
        };
        causes.iter().filter(|cause| !yields(cause)).copied().collect()
    }

    /// Start-up has a larger share of a shorter recording, and all else a smaller one.
    fn chance_by_start_up(
        &self,
        cause: &Cause,
        courses: [(&[f64; SLICES], &[f64; SLICES]); 2],
    ) -> f64 {
        if courses.iter().all(|(part, whole)| test::is_one_off(part, whole)) {
            // Loading libraries is as fast as the disk's cache is warm.
            let is_own = self.tier(cause) == Tier::OwnMethod;
            let agrees = (cause.own_growth() > 0.0) == cause.has_grown
                && (is_own || cause.difference().abs() >= SMALLEST_NATIVE_DIFFERENCE);
            return if agrees {
                test::chance_of(test::evidence_by_itself(cause.shares))
            } else {
                1.0
            };
        }
        let [before, after] = courses.map(|(part, whole)| test::late_share(part, whole));
        let lengths_differ =
            (self.whole[1].weight / self.whole[0].weight).ln().abs() > UNEQUAL_LENGTHS.ln();
        if lengths_differ && (after - before) / cause.difference() < 0.6 { 1.0 } else { 0.0 }
    }

    /// Of the changes in one direction that explain the samples about equally well, the one that a
    /// programmer would name; and the strongest evidence among them.
    fn best(&self, causes: &[Cause], has_grown: bool) -> Option<(Cause, f64)> {
        let mut close: Vec<_> = causes.iter().filter(|one| one.has_grown == has_grown).collect();
        let top = close.iter().map(|cause| cause.evidence).reduce(f64::max)?;
        // Sampling moves the difference between a method and its caller by about a square root.
        let is_close = |evidence: f64, top: f64| evidence >= 0.9 * top - top.sqrt().max(1.0);
        close.retain(|cause| is_close(cause.evidence, top));
        let tier = close.iter().map(|cause| self.tier(cause)).min()?;
        close.retain(|cause| self.tier(cause) == tier);
        // A helper is not the cause if the other endpoints call it as they did.
        if let Some(overall) = self.rules.overall {
            let top = close.iter().map(|cause| overall[cause.function]).fold(0.0, f64::max);
            close.retain(|cause| is_close(overall[cause.function], top));
        }
        let rank = |cause: &&Cause| (Reverse(self.depth(cause)), Reverse(cause.evidence.to_bits()));
        Some((*close.into_iter().min_by_key(rank)?, top))
    }

    /// One share growing is the same as the other shrinking, so the evidence may not tell which.
    fn choose(&self, causes: &[Cause]) -> Option<Cause> {
        let (grown, shrunk) = match [true, false].map(|has_grown| self.best(causes, has_grown)) {
            [Some(grown), Some(shrunk)] => (grown, shrunk),
            [grown, shrunk] => return grown.or(shrunk).map(|(cause, _)| cause),
        };
        let [is_grown_own, is_shrunk_own] =
            [grown, shrunk].map(|(cause, _)| self.tier(&cause).is_own());
        let is_shrunk = if grown.1.min(shrunk.1) < 0.9 * grown.1.max(shrunk.1) - 4.0 {
            shrunk.1 > grown.1
        } else if is_grown_own != is_shrunk_own {
            is_shrunk_own
        } else {
            self.whole[1].weight < 0.97 * self.whole[0].weight
                && grown.0.own_growth().abs() < shrunk.0.own_growth().abs() / 3.0
        };
        Some(if is_shrunk { shrunk.0 } else { grown.0 })
    }
}

/// The significant changes, the strongest first.
pub fn find(stacks: &Stacks<'_>, rules: Rules<'_>) -> Vec<Cause> {
    let (mut taken, mut whole) = (Vec::new(), 0.0f64);
    while taken.len() < MAX_CAUSES {
        let round = Round::new(stacks, rules, &taken);
        whole = whole.max(round.whole[0].weight).max(round.whole[1].weight);
        let next =
            round.choose(&round.by_share()).or_else(|| round.choose(&round.by_amount(whole)));
        let Some(next) = next else { break };
        taken.push(next);
    }
    taken
}

/// How strongly the samples say that each function's share has changed.
pub fn evidence(stacks: &Stacks<'_>) -> Vec<f64> {
    let (whole, totals) = stacks.function_totals(&vec![false; stacks.tree.nodes.len()]);
    let shares =
        |total: [Amount; 2]| [0, 1].map(|side| Share { part: total[side], whole: whole[side] });
    totals.into_iter().map(|total| test::evidence(shares(total))).collect()
}
