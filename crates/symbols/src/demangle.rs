//! Turning a symbol into the name that its author wrote.

use std::fmt::{self, Write};

/// The most bytes that are kept of a symbol, and of the name that it stands for.
pub const LONGEST_NAME: usize = 4096;

/// A symbol as its author wrote it: demangled, without a version or an optimiser's suffix.
pub fn source_name(symbol: &str) -> String {
    let suffixes =
        ["@", ".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm.", ".localalias"];
    let end = suffixes.iter().filter_map(|suffix| symbol.find(suffix)).filter(|&at| at > 0).min();
    let symbol = &symbol[..end.unwrap_or(symbol.len())];
    let rust = |name: &mut Name| match rustc_demangle::try_demangle(symbol) {
        Ok(demangled) => write!(name, "{demangled:#}"),
        Err(_) => Err(fmt::Error),
    };
    let cpp = |name: &mut Name| match cpp_demangle::Symbol::new(symbol) {
        Ok(parsed) => parsed.structured_demangle(name, &Default::default()),
        Err(_) => Err(fmt::Error),
    };
    Name::from(rust)
        .or_else(|| Name::from(cpp))
        .or_else(|| Name::from(|name| name.write_str(symbol)))
        .unwrap_or_default()
}

/// Stops its writer at [`LONGEST_NAME`]. A mangled name refers to its own parts, so 200 bytes can
/// stand for gigabytes.
#[derive(Default)]
struct Name {
    text: String,
    is_cut: bool,
}

impl Name {
    fn from(write: impl FnOnce(&mut Self) -> fmt::Result) -> Option<String> {
        let mut name = Self::default();
        match write(&mut name) {
            _ if name.is_cut => Some(name.text + "…"),
            Ok(()) => Some(name.text),
            Err(_) => None,
        }
    }
}

impl Write for Name {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let kept = text.floor_char_boundary(LONGEST_NAME - self.text.len());
        self.text.push_str(&text[..kept]);
        self.is_cut |= kept < text.len();
        if self.is_cut { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::source_name;

    #[test]
    fn names_are_as_the_source_has_them() {
        assert_eq!(source_name("gc_start.part.0.isra.0.cold"), "gc_start");
        assert_eq!(source_name("memcpy@@GLIBC_2.14"), "memcpy");
        assert_eq!(source_name("_ZN5shape4areaEi.cold"), "shape::area(int)");
        assert_eq!(
            source_name("_ZN4yjit4core8gen_stub17h0123456789abcdefE"),
            "yjit::core::gen_stub"
        );
    }
}
