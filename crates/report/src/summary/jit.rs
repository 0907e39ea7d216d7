//! The section on the JIT.

use std::io::{self, Write};

use stackbraid_profile::Kind;
use stackbraid_profile::aggregate::{Profile, Row, Weight};
use stackbraid_profile::text::{duration, percent, printable};

use super::part::{Part, heaviest};

const METHODS: usize = 10;
/// How the functions end through which YJIT's and ZJIT's compilers are entered.
const COMPILER_ENTRIES: [&str; 7] = [
    "jit_compile_iseq",
    "jit_iseq_gen_entry_point",
    "branch_stub_hit",
    "branch_stub_hit_body",
    "entry_stub_hit",
    "function_stub_hit",
    "function_stub_hit_body",
];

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
    let is_entry = |name: &str| COMPILER_ENTRIES.iter().any(|entry| name.ends_with(entry));
    let is_compiler: Vec<bool> =
        profile.frames.iter().map(|frame| frame.code.is_some() && is_entry(&frame.name)).collect();
    let includes =
        |row: &Row| profile.leaf_first(row.stack).any(|frame| is_compiler[frame as usize]);
    match (Part { includes: &includes, ..all }).total() {
        0 => Ok(()),
        ns => writeln!(
            out,
            "\nThe JIT spent {} compiling, {} of the time on the CPU.",
            duration(ns),
            percent(ns, all.total())
        ),
    }
}
