//! Filling the `{{marks}}` of a page's template.

use std::io::{self, Write};

use serde::Serialize;

pub struct Template {
    pub html: &'static str,
    pub styles: &'static [&'static str],
    /// A module's constants must come before those that use them.
    pub modules: &'static [&'static str],
}

/// Joins the modules into one, so that building needs no bundler. Their names must all differ.
fn write_script(modules: &[&str], out: &mut dyn Write) -> io::Result<()> {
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

impl Template {
    /// `write_other` fills any mark but `styles`, `script` and `data`.
    pub fn write(
        &self,
        data: &impl Serialize,
        write_other: &dyn Fn(&mut dyn Write) -> io::Result<()>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        for (index, part) in self.html.split("{{").flat_map(|part| part.split("}}")).enumerate() {
            match part {
                _ if index % 2 == 0 => out.write_all(part.as_bytes())?,
                "styles" => out.write_all(self.styles.concat().as_bytes())?,
                "script" => write_script(self.modules, out)?,
                "data" => {
                    let json = serde_json::to_string(data)?;
                    // With no `<`, nothing can end the element or begin a comment in it.
                    out.write_all(json.replace('<', r"\u003c").as_bytes())?;
                }
                _ => write_other(out)?,
            }
        }
        Ok(())
    }
}
