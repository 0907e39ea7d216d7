//! pprof's format, which `go tool pprof` and the continuous profilers read.

mod messages;

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use stackbraid_profile::aggregate::{Detail, NodeId, Profile, Row, Table, Weight, number};
use stackbraid_profile::collapsed::EMPTY_STACK;
use stackbraid_profile::text::{printable, short_title};
use stackbraid_profile::{Frame, Kind, Module, Recovered};

use self::messages::{Function, Label, Line, Location, Mapping, Sample, ValueType};

/// Samples have no addresses, but pprof merges mappings that look alike or adjoin.
const MAPPING_SIZE: u64 = 1 << 32;

/// What the JSON report calls a state, a kind or the like.
fn json_word(value: impl serde::Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|word| Some(word.as_str()?.into()))
        .unwrap_or_default()
}

fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

#[derive(Default)]
struct Tables<'a> {
    strings: Table<String>,
    functions: Table<(i64, i64)>,
    mappings: Table<&'a Module>,
    /// A mapping's id, and lines with the physical function first.
    locations: Table<(u64, Vec<Line>)>,
}

impl<'a> Tables<'a> {
    fn string(&mut self, text: &str) -> i64 {
        let text = printable(text);
        let known = self.strings.get_index_of(&*text).map(|index| index as u32);
        known.unwrap_or_else(|| number(&mut self.strings, text.into_owned())).into()
    }

    fn value_type(&mut self, (name, unit): (&str, &str)) -> ValueType {
        ValueType { name: self.string(name), unit: self.string(unit) }
    }

    fn line(&mut self, frame: &Frame) -> Line {
        let function = (self.string(&frame.name), self.string(frame.file.as_deref().unwrap_or("")));
        let function_id = u64::from(number(&mut self.functions, function)) + 1;
        Line { function_id, line: frame.line.unwrap_or(0).into() }
    }

    fn location(&mut self, mapping_id: u64, lines: Vec<Line>) -> u64 {
        u64::from(number(&mut self.locations, (mapping_id, lines))) + 1
    }

    /// For each stack, its leaf's location and the stack that called that location.
    /// An inlined frame shares a location with the function that it was inlined in.
    fn locate(&mut self, profile: &'a Profile) -> Vec<(u64, NodeId)> {
        let lines: Vec<Line> = profile.frames.iter().map(|frame| self.line(frame)).collect();
        let mut located = vec![(0, 0)];
        for &(parent, id) in &profile.nodes[1..] {
            let (frame, line) = (profile.frame(id), lines[id as usize].clone());
            let mapping = frame.code.as_ref().map(|at| number(&mut self.mappings, &at.module) + 1);
            let mapping_id = u64::from(mapping.unwrap_or(0));
            let is_inlined = matches!(frame.recovered, Some((Recovered::Inlined, _)))
                && parent != 0
                && profile.frame(profile.nodes[parent as usize].1).kind == frame.kind;
            located.push(if is_inlined {
                let (outer, caller) = located[parent as usize];
                let (mapping_id, mut lines) = self.locations[outer as usize - 1].clone();
                lines.push(line);
                (self.location(mapping_id, lines), caller)
            } else {
                (self.location(mapping_id, vec![line]), parent)
            });
        }
        located
    }

    fn labels(&mut self, profile: &Profile, row: &Row) -> Vec<Label> {
        if !profile.is_timed() {
            return Vec::new();
        }
        let (process, thread) = (profile.process_of(row), &profile.threads[row.thread]);
        let texts = [
            ("process", Some(short_title(&process.title))),
            ("thread", Some(thread.name.clone())),
            ("endpoint", row.endpoint.map(|index| profile.endpoints[index as usize].clone())),
            ("waits_for", row.descriptor.map(|at| profile.descriptors[at as usize].name().into())),
            ("state", Some(json_word(row.activity.state))),
            ("holds_gvl", row.activity.holds_gvl.map(|holds| holds.to_string())),
            ("gc", row.activity.gc.map(json_word)),
        ];
        let mut labels = Vec::new();
        for (key, text) in texts {
            if let Some(text) = text.filter(|text| !text.is_empty()) {
                labels.push(Label { key: self.string(key), text: self.string(&text), number: 0 });
            }
        }
        for (key, id) in [("pid", process.pid), ("tid", thread.tid.unwrap_or(0))] {
            if id != 0 {
                labels.push(Label { key: self.string(key), text: 0, number: id.into() });
            }
        }
        labels
    }

    fn finish(mut self, head: messages::Profile) -> messages::Profile {
        let modules = std::mem::take(&mut self.mappings).into_iter().zip(1..);
        let mapping = modules.map(|(module, id)| Mapping {
            id,
            memory_start: 2 * id * MAPPING_SIZE,
            memory_limit: (2 * id + 1) * MAPPING_SIZE,
            filename: self.string(&module.path),
            build_id: self.string(&module.build_id),
            // Otherwise pprof looks for the file, to name its frames again.
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
            has_inline_frames: true,
        });
        let mapping = mapping.collect();
        let location = self.locations.into_iter().zip(1..).map(|((mapping_id, lines), id)| {
            Location { id, mapping_id, line: lines.into_iter().rev().collect() }
        });
        let function = self.functions.into_iter().zip(1..);
        messages::Profile {
            mapping,
            location: location.collect(),
            function: function
                .map(|((name, filename), id)| Function { id, name, filename })
                .collect(),
            string_table: self.strings.into_iter().collect(),
            ..head
        }
    }
}

fn sample_type(weight: Weight) -> (&'static str, &'static str) {
    match weight {
        Weight::Samples => ("samples", "count"),
        Weight::Cpu => ("cpu", "nanoseconds"),
        Weight::Wall => ("wall", "nanoseconds"),
        Weight::Allocations => ("alloc_objects", "count"),
        Weight::Memory => ("memory", "bytes"),
    }
}

/// What [`write()`] needs of a profile.
pub const DETAIL: Detail = Detail { lines: true, ..Detail::NONE };

/// What the samples of a pprof measure.
pub struct Measures<'a> {
    /// A sample has a value for each.
    pub weights: &'a [Weight],
    /// The one that a reader shows first.
    pub default: Weight,
    /// The name and the unit of what lies between two samples.
    pub period_type: (&'a str, &'a str),
    /// How much of that.
    pub period: u64,
}

impl<'a> Measures<'a> {
    /// With the period of the profile's timer.
    pub fn timed(profile: &Profile, weights: &'a [Weight], default: Weight) -> Self {
        let period_type =
            sample_type(if profile.is_timed() { Weight::Cpu } else { Weight::Samples });
        let period = 1_000_000_000u64.checked_div(profile.start.rate_hz.into()).unwrap_or(1);
        Self { weights, default, period_type, period }
    }
}

/// Every weight is written; `weight` is the one that a reader shows first.
pub fn write(profile: &Profile, weight: Weight, out: &mut dyn Write) -> io::Result<()> {
    let weights = [vec![Weight::Samples], profile.measures()].concat();
    let mut out = GzEncoder::new(out, Compression::fast());
    write_unpacked(profile, &Measures::timed(profile, &weights, weight), &mut out)?;
    out.finish().map(drop)
}

/// The message alone, which readers expect in gzip.
pub fn write_unpacked(
    profile: &Profile,
    measures: &Measures<'_>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (mut tables, weights) = (Tables::default(), measures.weights);
    tables.string("");
    let located = tables.locate(profile);

    // Messages that follow one another are read as one, so the samples need not all be in memory.
    for row in &profile.rows {
        let at = |stack: NodeId| (stack != 0).then(|| located[stack as usize]);
        let callers = std::iter::successors(at(row.stack), |&(_, caller)| at(caller));
        let mut location_id: Vec<u64> = callers.map(|(location, _)| location).collect();
        if location_id.is_empty() {
            let line = tables.line(&Frame::new(Kind::Gap, EMPTY_STACK));
            location_id.push(tables.location(0, vec![line]));
        }
        let value = weights.iter().map(|weight| signed(weight.of(&row.weights))).collect();
        let sample = vec![Sample { location_id, value, label: tables.labels(profile, row) }];
        out.write_all(&messages::Profile { sample, ..Default::default() }.encode_to_vec())?;
    }

    let types = weights.iter().copied().map(sample_type);
    let head = messages::Profile {
        sample_type: types.map(|names| tables.value_type(names)).collect(),
        default_sample_type: tables.string(sample_type(measures.default).0),
        time_nanos: signed(profile.start.unix_ns),
        duration_nanos: signed(profile.duration_ns),
        period_type: Some(tables.value_type(measures.period_type)),
        period: signed(measures.period),
        comment: profile.warnings.iter().map(|warning| tables.string(warning)).collect(),
        ..Default::default()
    };
    out.write_all(&tables.finish(head).encode_to_vec())
}
