//! How names, times and sizes are written, in every format.

use std::borrow::Cow;

use unicode_width::UnicodeWidthStr;

use crate::{Certainty, Frame, Recovered, State};

const TITLE_CHARACTERS: usize = 120;

/// Text from the target, with all that could steer a terminal or break a line spelled out.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars()
        .map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// A process's title, printable and cut to a line: a command line can be many kilobytes long.
pub fn short_title(title: &str) -> String {
    match title.char_indices().nth(TITLE_CHARACTERS) {
        Some((end, _)) => format!("{}…", printable(&title[..end])),
        None => printable(title).into(),
    }
}

/// How a frame was recovered, if it was.
pub fn mark(frame: &Frame) -> Option<&'static str> {
    frame.recovered.map(|recovered| match recovered {
        (Recovered::Inlined, Certainty::Ambiguous) => "inlined?",
        (Recovered::Inlined, _) => "inlined",
        (Recovered::TailCall, Certainty::Ambiguous) => "tail call?",
        (Recovered::TailCall, _) => "tail call",
    })
}

/// A frame's name, with its [`mark`].
pub fn marked_name(frame: &Frame) -> String {
    let name = printable(&frame.name);
    mark(frame).map_or_else(|| name.to_string(), |mark| format!("{name} [{mark}]"))
}

/// Text with spaces after it, up to this many columns.
pub fn padded(text: &str, width: usize) -> String {
    format!("{text}{}", " ".repeat(width.saturating_sub(text.width())))
}

/// A time with three significant digits or so.
pub fn duration(ns: u64) -> String {
    match ns as f64 {
        ns if ns >= 99.95e9 => format!("{:.0} s", ns / 1e9),
        ns if ns >= 9.995e9 => format!("{:.1} s", ns / 1e9),
        ns if ns >= 999.5e6 => format!("{:.2} s", ns / 1e9),
        ns if ns >= 9.95e6 => format!("{:.0} ms", ns / 1e6),
        ns => format!("{:.1} ms", ns / 1e6),
    }
}

/// An amount of memory.
pub fn bytes(amount: u64) -> String {
    match amount as f64 / 1024.0 {
        kib if kib < 1000.0 => format!("{kib:.0} KiB"),
        kib if kib < 1024e3 => format!("{:.1} MiB", kib / 1024.0),
        kib => format!("{:.2} GiB", kib / 1024.0 / 1024.0),
    }
}

/// A time as JSON gives it.
pub fn seconds(ns: u64) -> f64 {
    ns as f64 / 1e9
}

/// A share, to a tenth of a per cent.
pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// `1 thread`, `2 threads`.
pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// A thread's state in words.
pub fn state(state: State, holds_gvl: Option<bool>) -> &'static str {
    match (state, holds_gvl) {
        (State::Running, _) => "running",
        (State::RunningWithoutGvl, _) => "running without the GVL",
        (State::Runnable, _) => "waiting for a CPU",
        (State::WaitingForGvl, _) => "waiting for the GVL",
        (State::Blocked, Some(true)) => "blocked while holding the GVL",
        (State::Blocked, _) => "blocked",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out_and_other_text_is_kept() {
        assert_eq!(printable("a\nb\u{1b}[2J\u{9b}\u{202e}"), r"a\nb\u{1b}[2J\u{9b}\u{202e}");
        assert_eq!(printable("日本語 <main> 'x'"), "日本語 <main> 'x'");
    }

    #[test]
    fn a_doubtful_frame_keeps_the_way_in_which_it_was_hidden() {
        let marked = |how| {
            let recovered = Some((how, Certainty::Ambiguous));
            marked_name(&Frame { recovered, ..Frame::new(crate::Kind::Dotnet, "A or B") })
        };
        assert_eq!(marked(Recovered::Inlined), "A or B [inlined?]");
        assert_eq!(marked(Recovered::TailCall), "A or B [tail call?]");
    }

    #[test]
    fn a_long_title_is_cut() {
        assert_eq!(short_title(&"日".repeat(20_000)), "日".repeat(120) + "…");
    }

    #[test]
    fn padding_counts_columns() {
        assert_eq!(padded("日本", 6), "日本  ");
    }
}
