//! One page that holds a whole profile and the script that shows it. Its source is in `page/`.

mod code;
mod columns;
mod data;
mod heap_track;
mod population;

use std::io::{self, Write};

use base64::engine::general_purpose::STANDARD;
use base64::write::EncoderWriter;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;
use stackbraid_profile::aggregate::{Detail, Profile, Weight};

pub(crate) use self::code::Code;
pub(crate) use self::columns::{Columns, Group};
use self::data::{Data, offered_weights};
use self::population::Population;

macro_rules! included {
    ($directory:literal, $ending:literal: $($name:ident)*) => {
        [$(include_str!(concat!("../../page/", $directory, "/", stringify!($name), $ending))),*]
    };
}

const TEMPLATE: &str = include_str!("../../page/index.html");
const STYLES: &[&str] = &included!("styles", ".css": theme widgets views flame comparison);
/// A module's constants must come before those that use them.
const MODULES: &[&str] = &included!("src", ".js":
    remembered categories dom text recording state search lens totals stacks app widgets figures
    comparison places
    holders requests endpoints collections controls charts brush strip memory moment division own
    quality overview boxes labels flame timeline details functions origins keys main);

/// Joins the modules into one, so that building needs no bundler. Their names must all differ.
pub(crate) fn write_script(modules: &[&str], out: &mut dyn Write) -> io::Result<()> {
    let mut is_in_import = false;
    for line in modules.iter().flat_map(|module| module.lines()) {
        if is_in_import || line.starts_with("import ") {
            is_in_import = !line.ends_with(';');
        } else {
            writeln!(out, "{}", line.strip_prefix("export ").unwrap_or(line))?;
        }
    }
    Ok(())
}

/// What [`write()`] needs of a profile.
pub const DETAIL: Detail = Detail { lines: true, timeline: true, all_frames: true, ..Detail::NONE };

/// `weight` is the one that the page shows first.
pub fn write(profile: &Profile, weight: Weight, out: &mut dyn Write) -> io::Result<()> {
    let (population, weights) = (Population::of(profile), offered_weights(profile, weight));
    let data = Data::new(profile, weight, &population);
    write_page(&data, &|columns| columns.add_profile(profile, &population, &weights), out)
}

/// `page/src/types.d.ts` says what the data and the columns must be.
pub(crate) fn write_page(
    data: &impl Serialize,
    add_columns: &dyn Fn(&mut Columns<'_>) -> io::Result<()>,
    out: &mut dyn Write,
) -> io::Result<()> {
    for (index, part) in TEMPLATE.split("{{").flat_map(|part| part.split("}}")).enumerate() {
        match part {
            _ if index % 2 == 0 => out.write_all(part.as_bytes())?,
            "styles" => out.write_all(STYLES.concat().as_bytes())?,
            "script" => write_script(MODULES, out)?,
            "data" => {
                let json = serde_json::to_string(data)?;
                // With no `<`, nothing can end the element or begin a comment in it.
                out.write_all(json.replace('<', r"\u003c").as_bytes())?;
            }
            "columns" => {
                let mut packed =
                    GzEncoder::new(EncoderWriter::new(&mut *out, &STANDARD), Compression::new(2));
                add_columns(&mut Columns(&mut packed))?;
                packed.finish()?.finish()?;
            }
            _ => unreachable!("the template has no other marks"),
        }
    }
    Ok(())
}
