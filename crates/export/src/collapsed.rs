//! Collapsed stacks: names joined by `;`, root first, and a count.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use stackbraid_profile::aggregate::{Detail, Profile, Row, Weight};
use stackbraid_profile::collapsed::{EMPTY_STACK, safe_name, spelling};
use stackbraid_profile::text::short_title;
use stackbraid_profile::{Frame, Kind};

/// Distinct stacks in order, as indices into a list of names, each with its count.
pub(crate) struct Folded {
    pub names: Vec<String>,
    pub stacks: Vec<(Vec<u32>, u64)>,
}

impl Folded {
    /// `count` turns a row into a number that need not be whole.
    pub fn new(
        profile: &Profile,
        name: impl Fn(&Frame) -> String,
        count: impl Fn(&Row) -> f64,
    ) -> Self {
        let mut ids = FxHashMap::<String, u32>::default();
        let mut id_of = |name: &str| {
            let next = ids.len() as u32;
            *ids.entry(safe_name(name)).or_insert(next)
        };
        let frames: Vec<u32> = profile.frames.iter().map(|frame| id_of(&name(frame))).collect();
        let has_many_processes = profile.population().0 > 1;
        let mut sums = FxHashMap::<Vec<u32>, f64>::default();
        for row in profile.rows.iter().filter(|row| count(row) > 0.0) {
            let process = profile.process_of(row);
            let mut stack = Vec::new();
            if has_many_processes {
                stack.push(id_of(&format!("{} ({})", short_title(&process.title), process.pid)));
            }
            stack.extend(
                profile.root_first(row.stack).into_iter().map(|frame| frames[frame as usize]),
            );
            if row.stack == 0 {
                stack.push(id_of(EMPTY_STACK));
            }
            *sums.entry(stack).or_default() += count(row);
        }
        let mut names = vec![String::new(); ids.len()];
        ids.into_iter().for_each(|(name, id)| names[id as usize] = name);
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_by(|(a, _), (b, _)| {
            a.iter().map(|&id| &names[id as usize]).cmp(b.iter().map(|&id| &names[id as usize]))
        });

        // What rounding takes from one stack goes to its neighbour, so that callers' totals stay true.
        let mut carried = 0.0;
        let rounded = sums.into_iter().map(|(stack, sum)| {
            let whole = (sum + carried).round();
            carried += sum - whole;
            (stack, whole as u64)
        });
        Self { stacks: rounded.filter(|&(_, count)| count > 0).collect(), names }
    }

    pub fn line(&self, stack: &[u32], count: impl std::fmt::Display) -> String {
        let names: Vec<&str> = stack.iter().map(|&id| self.names[id as usize].as_str()).collect();
        format!("{} {count}", names.join(";"))
    }
}

/// What [`write()`] needs of a profile.
pub const DETAIL: Detail = Detail::NONE;

/// Writes a line for each distinct stack, in order of their names.
pub fn write(profile: &Profile, weight: Weight, out: &mut dyn Write) -> io::Result<()> {
    let name = |frame: &Frame| match profile.is_timed() && frame.kind != Kind::Kernel {
        true => frame.name.to_string(),
        false => spelling(frame),
    };
    let folded = Folded::new(profile, name, |row| {
        if profile.is_timed() {
            profile.count(weight, &row.weights)
        } else {
            row.weights.samples as f64
        }
    });
    folded.stacks.iter().try_for_each(|(stack, count)| {
        writeln!(out, "{}", folded.line(stack, profile.unscaled(*count)))
    })
}
