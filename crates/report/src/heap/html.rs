//! One page that holds a heap and the script that shows it. Its source is in `page/src/heap/`.

use std::io::{self, Write};

use serde_json::json;
use stackbraid_profile::holders::HeapProfile;

use super::words;
use crate::html::write_script;

const TEMPLATE: &str = include_str!("../../page/heap.html");
const STYLES: [&str; 3] = [
    include_str!("../../page/styles/theme.css"),
    include_str!("../../page/styles/widgets.css"),
    include_str!("../../page/styles/heap.css"),
];
/// A module's constants must come before those that use them.
const MODULES: [&str; 7] = [
    include_str!("../../page/src/dom.js"),
    include_str!("../../page/src/text.js"),
    include_str!("../../page/src/widgets.js"),
    include_str!("../../page/src/heap/squarify.js"),
    include_str!("../../page/src/heap/naming.js"),
    include_str!("../../page/src/heap/map.js"),
    include_str!("../../page/src/heap/main.js"),
];

/// Writes the page.
pub fn write(heap: &HeapProfile, out: &mut dyn Write) -> io::Result<()> {
    let data = json!({
        "heading": words::heading(heap),
        "parts": words::parts(heap),
        "remarks": words::remarks(heap),
        "references": words::references(heap),
        "heap": heap,
    });
    for (index, part) in TEMPLATE.split("{{").flat_map(|part| part.split("}}")).enumerate() {
        match part {
            _ if index % 2 == 0 => out.write_all(part.as_bytes())?,
            "styles" => out.write_all(STYLES.concat().as_bytes())?,
            "script" => write_script(&MODULES, out)?,
            // With no `<`, nothing can end the element or begin a comment in it.
            _ => out.write_all(data.to_string().replace('<', r"\u003c").as_bytes())?,
        }
    }
    Ok(())
}
