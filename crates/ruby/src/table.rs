//! Making and checking the tables, from a build that has DWARF.

use stackbraid_unwind::Binary;

use crate::dwarf;
use crate::layout::{Layout, Version, tables};

/// Each of a layout's values, with the fields that lead to it.
fn lines(layout: &Layout) -> Vec<String> {
    let (mut lines, mut path) = (Vec::new(), Vec::new());
    for line in format!("{layout:#?}").lines().skip(1).map(str::trim) {
        match line.strip_suffix(['{', '(', '[']) {
            Some(opened) => path.push(opened.trim().to_owned()),
            None if line.starts_with(['}', ')', ']']) => drop(path.pop()),
            None => lines.push([&path[..], &[line.replace(',', "")]].concat().join(" > ")),
        }
    }
    lines
}

/// What a Ruby's DWARF says that the nearest table does not, one value a line. These are the lines
/// of a new table, and there are none if it has one. `None` if it is no Ruby, or has no DWARF.
pub fn differences_from_table(binary: &Binary) -> Option<Vec<String>> {
    let (table, _) = tables::nearest(Version::of(binary)?)?;
    let described = lines(&dwarf::layout(binary, table)?);
    let differences = |variant: Layout| {
        let known = lines(&variant);
        described.iter().filter(|line| !known.contains(line)).cloned().collect::<Vec<_>>()
    };
    tables::variants(table).into_iter().map(differences).min_by_key(Vec::len)
}
