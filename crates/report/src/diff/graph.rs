//! The differential flame graph. A frame is as wide as the mean of its two shares, so that what has
//! gone shows as well as what is new.

use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{Options, TextTruncateDirection, from_lines};
use stackbraid_profile::collapsed::safe_name;
use stackbraid_profile::text::printable;

use super::comparison::Diff;
use super::stacks::Stacks;

const LEGEND: &str = "red: grew · blue: shrank · pale: their callees · grey: no significant change of its own · labels: before → after";
/// A frame narrower than this share of the picture is not drawn.
const NARROWEST: f64 = 0.0005;
const WIDTH: f64 = 1e6;

const GREY: Color = Color { r: 218, g: 218, b: 214 };
/// For a cause, and for what it calls.
const GROWN: [Color; 2] = [Color { r: 238, g: 96, b: 86 }, Color { r: 248, g: 190, b: 184 }];
const SHRUNK: [Color; 2] = [Color { r: 96, g: 156, b: 232 }, Color { r: 188, g: 212, b: 246 }];

struct Drawn {
    parent: usize,
    label: String,
    /// What its drawn callees leave of its width.
    own: f64,
    /// Whether the nearest cause at or rootward of it has grown.
    cause: Option<bool>,
}

fn lines(diff: &Diff<'_>, stacks: &Stacks<'_>, palette: &mut PaletteMap) -> Vec<String> {
    let (totals, stacks) = (stacks.totals(&vec![false; diff.tree.nodes.len()]), &diff.tree);
    let shares =
        |id: usize| [0, 1].map(|side| totals[id][side].weight / totals[0][side].weight.max(1.0));
    let mut drawn =
        vec![Drawn { parent: 0, label: "[no frames in this view]".into(), own: 1.0, cause: None }];
    let mut places = vec![0; stacks.nodes.len()];
    for (id, node) in stacks.nodes.iter().enumerate().skip(1) {
        let ([before, after], parent) = (shares(id), places[node.parent]);
        let width = before.midpoint(after);
        if width < NARROWEST {
            continue;
        }
        let name = safe_name(&stacks.functions[node.function].name);
        let change = diff.changes.iter().find(|change| change.function == node.function);
        let own_cause = change.map(|change| change.amounts[1] > change.amounts[0]);
        let cause = own_cause.or(drawn[parent].cause);
        let shades =
            cause.filter(|&has_grown| own_cause.is_some() || has_grown == (after > before));
        // Colours go by label, so the mark also keeps one from a namesake elsewhere.
        let mark = shades.map_or("", |has_grown| if has_grown { " ▲" } else { " ▼" });
        let label = format!("{name}  {:.1}% → {:.1}%{mark}", 100.0 * before, 100.0 * after);
        let shades = shades.map_or([GREY; 2], |has_grown| if has_grown { GROWN } else { SHRUNK });
        palette.insert(&label, shades[usize::from(own_cause.is_none())]);
        drawn[parent].own -= width;
        places[id] = drawn.len();
        drawn.push(Drawn { parent, label, own: width, cause });
    }
    palette.insert(&drawn[0].label, GREY);
    let line = |place: usize| {
        let callers = std::iter::successors(Some(place), |&place| {
            Some(drawn[place].parent).filter(|&parent| parent != 0)
        });
        let mut labels: Vec<_> = callers.map(|place| drawn[place].label.as_str()).collect();
        labels.reverse();
        format!("{} {:.0}", labels.join(";"), drawn[place].own * WIDTH)
    };
    (0..drawn.len()).filter(|&place| drawn[place].own * WIDTH >= 1.0).map(line).collect()
}

pub fn write_svg(diff: &Diff<'_>, out: &mut dyn Write) -> io::Result<()> {
    let mut palette = PaletteMap::default();
    palette.insert("all", GREY);
    palette.insert("", GREY);
    let lines = diff.with_stacks(|stacks| lines(diff, stacks, &mut palette));
    let [before, after] = diff.inputs.map(|input| printable(input.name));
    let mut options = Options::default();
    options.title = format!("{before} → {after}: {}", diff.verdict().to_lowercase());
    options.subtitle = Some(LEGEND.to_owned());
    options.count_name = "millionths of the whole, on average".to_owned();
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 252, g: 252, b: 250 }));
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.palette_map = Some(&mut palette);
    from_lines(&mut options, lines.iter().map(String::as_str), out).map_err(io::Error::other)
}
