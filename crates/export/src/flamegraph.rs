//! A flame graph, coloured by kind of frame.

use std::hash::{BuildHasher, BuildHasherDefault};
use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{Options, from_lines};
use rustc_hash::{FxHashMap, FxHasher};
use stackbraid_profile::aggregate::{Detail, Profile, Weight};
use stackbraid_profile::collapsed::safe_name;
use stackbraid_profile::text::{duration, marked_name};
use stackbraid_profile::{Frame, Kind};

use crate::collapsed::Folded;

const LEGEND: &str = "red: Ruby · orange: Ruby method in C · blue: native (pale if recovered) · green: JIT · grey: gap";
const DOTNET_LEGEND: &str = "purple: .NET · blue: native · pale: recovered · grey: gap";
/// A frame narrower than this share of the picture is not drawn.
const NARROWEST: f64 = 0.0002;

/// The shade varies with the name, so that neighbours can be told apart.
fn colour(frame: Option<&Frame>, name: &str) -> Color {
    let [r, g, b]: [u8; 3] = match frame.map(|frame| (frame.kind, frame.recovered.is_some())) {
        Some((Kind::Ruby, _)) => [232, 112, 108],
        Some((Kind::Cfunc, _)) => [234, 172, 88],
        Some((Kind::Native, false)) => [104, 158, 220],
        Some((Kind::Native, true)) => [176, 204, 234],
        Some((Kind::Jit, _)) => [112, 192, 128],
        Some((Kind::Dotnet, false)) => [172, 140, 220],
        Some((Kind::Dotnet, true)) => [208, 192, 234],
        Some((Kind::Kernel, _)) => [184, 148, 112],
        Some((Kind::Gap, _)) | None => [192, 192, 192],
    };
    let shade = (BuildHasherDefault::<FxHasher>::default().hash_one(name) % 21) as u8;
    Color { r: r + shade, g: g + shade, b: b + shade }
}

/// Cuts off what is too narrow to draw, which is most of a long recording.
fn drawn_lines(folded: &Folded) -> Vec<String> {
    let total: u64 = folded.stacks.iter().map(|(_, count)| count).sum();
    let mut lines = Vec::new();
    let mut pending = vec![(&folded.stacks[..], 0)];
    while let Some((stacks, depth)) = pending.pop() {
        let mut own = 0;
        for callee in stacks.chunk_by(|a, b| a.0.get(depth) == b.0.get(depth)) {
            let count: u64 = callee.iter().map(|(_, count)| count).sum();
            if callee[0].0.len() > depth && (depth == 0 || count as f64 >= total as f64 * NARROWEST)
            {
                pending.push((callee, depth + 1));
            } else {
                own += count;
            }
        }
        if own > 0 {
            lines.push(folded.line(&stacks[0].0[..depth], own));
        }
    }
    lines
}

/// What [`write()`] needs of a profile.
pub const DETAIL: Detail = Detail::NONE;

/// Writes the picture as SVG.
pub fn write(profile: &Profile, weight: Weight, out: &mut dyn Write) -> io::Result<()> {
    let idle_ns = if weight == Weight::Wall { profile.idle_ns() } else { 0 };
    let total = profile.total(weight) - idle_ns;
    let (unit, per_unit, what) = match weight {
        Weight::Allocations => ("objects", 1.0, format!("about {total} objects allocated")),
        Weight::Memory => {
            ("bytes", 1.0, format!("{} of memory first touched", weight.format(total)))
        }
        Weight::Samples => ("samples", 1.0, format!("{total} samples")),
        Weight::Cpu => ("µs", 1e3, format!("{} on the CPU", duration(total))),
        Weight::Wall if idle_ns > 0 => {
            let [busy, idle] = [total, idle_ns].map(duration);
            ("µs", 1e3, format!("{busy} of wall time, without {idle} of idle threads"))
        }
        Weight::Wall => ("µs", 1e3, format!("{} of wall time over all threads", duration(total))),
    };
    let folded = Folded::new(profile, marked_name, |row| {
        if idle_ns > 0 && row.is_idle { 0.0 } else { weight.of(&row.weights) as f64 / per_unit }
    });
    let frames: FxHashMap<String, &Frame> =
        profile.frames.iter().map(|frame| (safe_name(&marked_name(frame)), frame)).collect();
    let mut palette = PaletteMap::default();
    for name in folded.names.iter().map(String::as_str).chain(["all", ""]) {
        palette.insert(name, colour(frames.get(name).copied(), name));
    }
    let title: String = profile.title().chars().take(80).collect();
    let mut options = Options::default();
    options.title = format!("{title}: {what}");
    let has = |kind| profile.frames.iter().any(|frame| frame.kind == kind);
    let legend = if has(Kind::Dotnet) { DOTNET_LEGEND } else { LEGEND };
    options.subtitle =
        Some([legend, if has(Kind::Kernel) { " · brown: kernel" } else { "" }].concat());
    options.count_name = unit.to_owned();
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 252, g: 252, b: 250 }));
    options.text_truncate_direction = inferno::flamegraph::TextTruncateDirection::Right;
    options.palette_map = Some(&mut palette);
    let mut lines = drawn_lines(&folded);
    if lines.is_empty() {
        lines.push("[no samples] 1".to_owned());
    }
    from_lines(&mut options, lines.iter().map(String::as_str), out).map_err(io::Error::other)
}
