//! Pairing C methods with the machine frames that call them.
//!
//! Counting is not enough: a method may have no caller left, and a caller may have no method yet.

use std::ops::Range;

/// A table larger than this is not filled; it takes a C recursion hundreds deep.
const MAX_CELLS: usize = 1 << 16;

/// How surely a machine frame is the caller of a C method, weakest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    /// It is of a function that calls C methods, but is not at that call.
    Nearby = 1,
    /// It is calling some C method.
    SomeCall = 3,
    /// It is calling this one.
    ThisCall = 4,
}

/// The pairs of caller and method, in order, that have the most evidence between them.
pub fn best(
    callers: &[usize],
    methods: Range<usize>,
    evidence: impl Fn(usize, usize) -> Option<Evidence>,
) -> Vec<(usize, usize, Evidence)> {
    let pair = |caller, method| evidence(caller, method).map(|found| (caller, method, found));
    let in_order: Vec<_> = callers
        .iter()
        .zip(methods.clone())
        .map_while(|(&caller, method)| pair(caller, method))
        .collect();
    let is_beyond_doubt =
        in_order.len() == methods.len() && in_order.iter().all(|pair| pair.2 == Evidence::ThisCall);
    if is_beyond_doubt {
        return in_order;
    }
    if callers.len() * methods.len() > MAX_CELLS {
        let mut rest = callers.iter();
        return methods.map_while(|method| rest.find_map(|&caller| pair(caller, method))).collect();
    }

    // `totals[c][m]` is the best total for the callers from `c` on and the methods from `m` on.
    let mut totals = vec![vec![0; methods.len() + 1]; callers.len() + 1];
    let if_paired = |totals: &[Vec<u32>], c: usize, m: usize| {
        pair(callers[c], methods.start + m).map(|pair| (pair, totals[c + 1][m + 1] + pair.2 as u32))
    };
    for c in (0..callers.len()).rev() {
        for m in (0..methods.len()).rev() {
            let paired = if_paired(&totals, c, m).map_or(0, |(_, total)| total);
            totals[c][m] = paired.max(totals[c + 1][m]).max(totals[c][m + 1]);
        }
    }
    let (mut c, mut m, mut pairs) = (0, 0, Vec::new());
    while c < callers.len() && m < methods.len() {
        match if_paired(&totals, c, m) {
            Some((pair, total)) if total == totals[c][m] => {
                pairs.push(pair);
                (c, m) = (c + 1, m + 1);
            }
            _ if totals[c + 1][m] == totals[c][m] => c += 1,
            _ => m += 1,
        }
    }
    pairs
}
