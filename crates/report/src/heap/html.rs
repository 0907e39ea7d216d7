//! One page that holds a heap and the script that shows it. Its source is in `page/src/heap/`.

use std::io::{self, Write};

use serde_json::json;
use stackbraid_profile::holders::HeapProfile;

use super::words;
use crate::html::Template;

const TEMPLATE: Template = Template {
    html: include_str!("../../page/heap.html"),
    styles: &[
        include_str!("../../page/styles/theme.css"),
        include_str!("../../page/styles/widgets.css"),
        include_str!("../../page/styles/heap.css"),
    ],
    modules: &[
        include_str!("../../page/src/dom.js"),
        include_str!("../../page/src/text.js"),
        include_str!("../../page/src/widgets.js"),
        include_str!("../../page/src/heap/squarify.js"),
        include_str!("../../page/src/heap/naming.js"),
        include_str!("../../page/src/heap/map.js"),
        include_str!("../../page/src/heap/main.js"),
    ],
};

/// Writes the page.
pub fn write(heap: &HeapProfile, out: &mut dyn Write) -> io::Result<()> {
    let data = json!({
        "heading": words::heading(heap),
        "parts": words::parts(heap),
        "remarks": words::remarks(heap),
        "references": words::references(heap),
        "heap": heap,
    });
    TEMPLATE.write(&data, &|_| Ok(()), out)
}
