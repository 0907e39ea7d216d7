//! Collapsed stacks: names joined by `;`, root first, and a count.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use stackbraid_profile::Frame;

use crate::load::collapsed::spelling;
use crate::text::{printable, short_title};
use crate::{Profile, Weight};

pub const EMPTY_STACK: &str = "[no frames in this view]";

/// A name that can't be taken for a separator, a comment or a count.
pub fn safe_name(name: &str) -> String {
    let name = printable(name).replace(';', "\u{ff1b}");
    let name = match name.trim().rsplit_once(' ') {
        Some((start, last)) if last.parse::<f64>().is_ok() => format!("{start}\u{a0}{last}"),
        _ => name.trim().to_owned(),
    };
    if name.is_empty() {
        "(unnamed)".to_owned()
    } else {
        name.replacen("# ", "#\u{a0}", name.starts_with("# ").into())
    }
}

/// Undoes what [`safe_name`] does to separators.
pub fn original_name(name: &str) -> String {
    name.replace('\u{ff1b}', ";").replace('\u{a0}', " ")
}

/// Distinct stacks in order, as indices into a list of names, each with its count.
pub struct Folded {
    pub names: Vec<String>,
    pub stacks: Vec<(Vec<u32>, u64)>,
}

impl Folded {
    /// `count` turns a row's weights into a number that need not be whole.
    pub fn new(
        profile: &Profile,
        name: impl Fn(&Frame) -> String,
        count: impl Fn(&stackbraid_profile::Weights) -> f64,
    ) -> Self {
        let mut ids = FxHashMap::<String, u32>::default();
        let mut id_of = |name: &str| {
            let next = ids.len() as u32;
            *ids.entry(safe_name(name)).or_insert(next)
        };
        let frames: Vec<u32> = profile.frames.iter().map(|frame| id_of(&name(frame))).collect();
        let has_many_processes = profile.population().0 > 1;
        let mut sums = FxHashMap::<Vec<u32>, f64>::default();
        for row in profile.rows.iter().filter(|row| count(&row.weights) > 0.0) {
            let process = profile.process_of(row);
            let mut stack = Vec::from_iter(
                has_many_processes
                    .then(|| id_of(&format!("{} ({})", short_title(&process.title), process.pid))),
            );
            stack.extend(
                profile.root_first(row.stack).into_iter().map(|frame| frames[frame as usize]),
            );
            stack.extend((row.stack == 0).then(|| id_of(EMPTY_STACK)));
            *sums.entry(stack).or_default() += count(&row.weights);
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

    pub fn line(&self, stack: &[u32], count: u64) -> String {
        let names: Vec<&str> = stack.iter().map(|&id| self.names[id as usize].as_str()).collect();
        format!("{} {count}", names.join(";"))
    }
}

pub fn write(profile: &Profile, weight: Weight, out: &mut dyn Write) -> io::Result<()> {
    let name = |frame: &Frame| match profile.is_timed() {
        true => frame.name.to_string(),
        false => spelling(frame),
    };
    let folded = Folded::new(profile, name, |weights| profile.count(weight, weights));
    folded
        .stacks
        .iter()
        .try_for_each(|(stack, count)| writeln!(out, "{}", folded.line(stack, *count)))
}

#[cfg(test)]
mod tests {
    use super::safe_name;

    #[test]
    fn a_name_can_not_split_a_line_or_pass_for_a_count() {
        assert_eq!(safe_name("a;b\nc"), "a\u{ff1b}b\\nc");
        assert_eq!(safe_name("worker 12"), "worker\u{a0}12");
        assert_eq!(safe_name("# a b"), "#\u{a0}a b");
        assert_eq!(safe_name("block (2 levels) in Foo#bar"), "block (2 levels) in Foo#bar");
    }
}
