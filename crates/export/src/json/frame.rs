//! A frame, in reports and in snapshots.

use serde::Serialize;
use stackbraid_profile::{Certainty, Frame, Kind, Recovered};

#[derive(Serialize)]
pub struct JsonFrame<'a> {
    kind: Kind,
    name: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
    module: Option<&'a str>,
    compiled: bool,
    line_approximate: bool,
    recovered: Option<Recovered>,
    certainty: Option<Certainty>,
}

impl<'a> From<&'a Frame> for JsonFrame<'a> {
    fn from(frame: &'a Frame) -> Self {
        Self {
            kind: frame.kind,
            name: &frame.name,
            file: frame.file.as_deref(),
            line: frame.line,
            module: frame.code.as_ref().map(|at| at.module.path.as_str()),
            compiled: frame.compiled,
            line_approximate: frame.line_approximate,
            recovered: frame.recovered.map(|(how, _)| how),
            certainty: frame.recovered.map(|(_, certainty)| certainty),
        }
    }
}
