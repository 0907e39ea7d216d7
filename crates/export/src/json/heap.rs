//! Who holds the memory of a process.

use std::io::{self, BufRead, Write};

use stackbraid_profile::holders::HeapProfile;

/// Writes a heap as one line of JSON.
pub fn write_heap(heap: &HeapProfile, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer(&mut *out, heap)?;
    writeln!(out)
}

/// Reads one back; `None` if the input does not begin as a JSON object, as a profile never does.
pub fn read_heap(mut input: impl BufRead) -> io::Result<Option<HeapProfile>> {
    let mut start = input.fill_buf()?.iter().filter(|byte| !byte.is_ascii_whitespace());
    if (start.next(), start.next()) != (Some(&b'{'), Some(&b'"')) {
        return Ok(None);
    }
    Ok(Some(serde_json::from_reader(input)?))
}
