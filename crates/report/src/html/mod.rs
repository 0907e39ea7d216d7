//! One page that holds a whole profile and the script that shows it. Its source is in `page/`.

mod code;
mod columns;
mod data;
mod heap_track;
mod population;
mod template;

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
pub(crate) use self::template::Template;

macro_rules! included {
    ($directory:literal, $ending:literal: $($name:ident)*) => {
        [$(include_str!(concat!("../../page/", $directory, "/", stringify!($name), $ending))),*]
    };
}

const TEMPLATE: Template = Template {
    html: include_str!("../../page/index.html"),
    styles: &included!("styles", ".css": theme widgets overview timeline details flame comparison),
    modules: &included!("src", ".js":
        remembered categories dom text recording state search lens totals stacks app widgets
        figures comparison places holders requests endpoints collections controls charts brush
        strip memory moment division own quality overview boxes labels flame timeline details
        functions origins keys main),
};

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
    let write_columns = |out: &mut dyn Write| {
        let mut packed = GzEncoder::new(EncoderWriter::new(out, &STANDARD), Compression::new(2));
        add_columns(&mut Columns(&mut packed))?;
        packed.finish()?.finish().map(drop)
    };
    TEMPLATE.write(data, &write_columns, out)
}
