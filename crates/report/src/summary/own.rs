//! The table of the application's own methods.

use std::cmp::Reverse;
use std::io::{self, Write};

use rustc_hash::FxHashMap;
use stackbraid_profile::State;
use stackbraid_profile::aggregate::{FrameId, FunctionIndex};
use stackbraid_profile::text::{percent, printable};

use super::part::{Part, heaviest, placed};

/// A method is listed from one part in this many.
const SMALLEST: u64 = 200;

#[derive(Default, Clone)]
struct Method {
    total: u64,
    blocked: u64,
    /// The weight that it passed to each of the application's other methods.
    callees: FxHashMap<usize, u64>,
    /// Its weight at each line, apart from that.
    lines: FxHashMap<FrameId, u64>,
    /// One of its frames.
    frame: FrameId,
}

impl Method {
    fn itself(&self) -> u64 {
        self.lines.values().copied().fold(0, u64::saturating_add)
    }

    fn is_wrapper(&self) -> bool {
        self.callees.values().any(|&passed| passed >= self.total / 20 * 19)
    }
}

fn sum(part: Part<'_>) -> Vec<Method> {
    let profile = part.profile;
    let index = FunctionIndex::of(&profile.frames);
    let mut methods = vec![Method::default(); index.functions.len()];
    // A method that is on a stack many times counts once.
    let mut last_row = vec![usize::MAX; methods.len()];
    for (number, (row, weight)) in part.rows().enumerate() {
        let add = |sum: &mut u64| *sum = sum.saturating_add(weight);
        let mut callee = None;
        for frame in profile.leaf_first(row.stack).filter(|&id| profile.is_own(id)) {
            let id = index.of_frame[frame as usize];
            if std::mem::replace(&mut last_row[id], number) != number {
                let method = &mut methods[id];
                method.frame = frame;
                add(&mut method.total);
                if row.activity.state == State::Blocked {
                    add(&mut method.blocked);
                }
                match callee {
                    Some(callee) => add(method.callees.entry(callee).or_default()),
                    None => add(method.lines.entry(frame).or_default()),
                }
            }
            callee = Some(id);
        }
    }
    methods
}

/// The methods where the time is spent come first, and those that only pass it on last.
fn choose(mut methods: Vec<Method>, count: usize) -> Vec<Method> {
    methods.sort_by_cached_key(|method| Reverse(method.itself()));
    let spenders = methods.iter().take(count / 2).take_while(|method| !method.is_wrapper()).count();
    methods[spenders..].sort_by_key(|method| (method.is_wrapper(), Reverse(method.total)));
    methods.truncate(count);
    methods.sort_by_key(|method| (Reverse(method.total), method.itself()));
    methods
}

pub fn write(part: Part<'_>, what: &str, count: usize, out: &mut dyn Write) -> io::Result<()> {
    let (profile, whole, mut methods) = (part.profile, part.total(), sum(part));
    methods.retain(|method| method.total > whole / SMALLEST);
    if methods.is_empty() {
        return Ok(());
    }
    let has_waits = methods.iter().any(|method| method.blocked > 0);
    writeln!(out, "\nYour code by total {what} (self includes the gems and C code that it calls)")?;
    writeln!(out, "{:12}total{}    self", "", if has_waits { "   blocked" } else { "" })?;
    for method in choose(methods, count) {
        let mut columns = part.columns(method.total, whole);
        if has_waits {
            let blocked = if method.blocked > 0 { part.format(method.blocked) } else { "-".into() };
            columns += &format!("{blocked:>10}");
        }
        let hottest = heaviest(method.lines.iter().map(|(&frame, &weight)| (frame, weight)), 1);
        let frame = profile.frame(hottest.first().map_or(method.frame, |&(frame, _)| frame));
        let name = placed(printable(&frame.name).into(), frame);
        writeln!(out, "{columns}{:>8}  {name}", percent(method.itself(), whole))?;
    }
    Ok(())
}
