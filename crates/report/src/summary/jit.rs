//! The section on the JIT.

use std::io::{self, Write};

use stackbraid_profile::Kind;
use stackbraid_profile::aggregate::{Profile, Row, Weight};
use stackbraid_profile::text::{duration, percent, printable};

use super::part::{Part, heaviest};

const METHODS: usize = 10;

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let all = Part::whole(profile, Weight::Cpu);
    if profile.frames.iter().any(|frame| frame.compiled) {
        let method = |row: &Row| {
            profile
                .leaf_first(row.stack)
                .map(|id| profile.frame(id))
                .find(|frame| frame.kind == Kind::Ruby)
        };
        let methods = || all.rows().filter_map(|(row, weight)| Some((method(row)?, weight)));
        writeln!(
            out,
            "\nHot Ruby methods, with the C code that they call, and their share as JIT code"
        )?;
        for (name, total) in
            heaviest(methods().map(|(frame, weight)| (&frame.name, weight)), METHODS)
        {
            let compiled = methods()
                .filter(|(frame, _)| frame.compiled && frame.name == *name)
                .map(|(_, weight)| weight);
            let share = percent(compiled.fold(0, u64::saturating_add), total);
            writeln!(
                out,
                "{}  {}  ({share} as JIT code)",
                all.columns(total, all.total()),
                printable(name)
            )?;
        }
    }
    match profile.compiling_ns {
        0 => Ok(()),
        ns => writeln!(
            out,
            "\nThe JIT spent {} compiling, {} of the time on the CPU.",
            duration(ns),
            percent(ns, all.total())
        ),
    }
}
