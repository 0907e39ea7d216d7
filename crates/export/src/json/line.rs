//! A value as one line of JSON.

use std::io::{self, Write};

use serde::Serialize;

pub fn write_line(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}
