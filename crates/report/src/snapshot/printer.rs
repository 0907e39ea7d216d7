//! The choices that apply to every stack.

use stackbraid_profile::Kind;
use stackbraid_profile::view::{DebugSource, FrameFilter};

/// Writes inspections.
pub struct Printer<'a> {
    /// Which frames to show.
    pub filter: FrameFilter,
    /// Where names, lines and inlined frames of native code come from.
    pub debug: DebugSource<'a>,
    /// Whether text may be coloured.
    pub colour: bool,
}

impl Printer<'_> {
    pub(super) fn paint(&self, text: &str, kind: Kind) -> String {
        let code = match kind {
            _ if !self.colour => return text.to_owned(),
            Kind::Ruby | Kind::Dotnet => "1;31",
            Kind::Cfunc => "1;33",
            Kind::Native => "34",
            Kind::Jit => "32",
            Kind::Kernel => "36",
            Kind::Gap => "2",
        };
        format!("\x1b[{code}m{text}\x1b[0m")
    }
}
