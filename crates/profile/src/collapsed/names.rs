//! A frame as text, and back. Only rbspy writes more than a name.

use crate::text::printable;
use crate::{Frame, Kind};

/// Stands for a stack that has no frame in the view.
pub const EMPTY_STACK: &str = "[no frames in this view]";
const PLACE: &str = " - ";
const C_METHOD: &str = " [c function] - (unknown)";
/// Flame graph tools colour a frame that ends in this as the kernel's.
const KERNEL: &str = "_[k]";
const RUBY_STARTS: [&str; 8] =
    ["<main>", "<top ", "<class:", "<module:", "block in ", "block (", "rescue in ", "ensure in "];

/// A name that can't be taken for a separator, a comment or a count.
pub fn safe_name(name: &str) -> String {
    let name = printable(name).replace(';', "\u{ff1b}");
    let name = match name.trim().rsplit_once(' ') {
        Some((start, last)) if last.parse::<f64>().is_ok() => format!("{start}\u{a0}{last}"),
        _ => name.trim().to_owned(),
    };
    if name.is_empty() {
        "(unnamed)".to_owned()
    } else {
        name.replacen("# ", "#\u{a0}", name.starts_with("# ").into())
    }
}

/// Undoes what [`safe_name`] does to separators.
fn original_name(name: &str) -> String {
    name.replace('\u{ff1b}', ";").replace('\u{a0}', " ")
}

/// `Foo#bar` and `Foo::Bar.baz` are Ruby's, but `Foo::bar` and `{lambda()#1}` are not.
fn looks_like_ruby(name: &str) -> bool {
    let is_constant = |owner: &str| {
        owner.starts_with(|c: char| c.is_uppercase())
            && owner.chars().all(|c| c.is_alphanumeric() || c == '_' || c == ':')
    };
    let is_method = |(owner, method): (&str, &str)| is_constant(owner) && !method.contains('.');
    name.starts_with("#<")
        || RUBY_STARTS.iter().any(|start| name.starts_with(start))
        || name.split_once(['#', '.']).is_some_and(is_method)
}

/// The frame that a text stands for, if any.
pub fn frame_named(text: &str) -> Option<Frame> {
    let text = original_name(text);
    if text == EMPTY_STACK {
        return None;
    } else if let Some(name) = text.strip_suffix(C_METHOD) {
        return Some(Frame::new(Kind::Cfunc, name));
    } else if let Some(name) = text.strip_suffix(KERNEL) {
        return Some(Frame::new(Kind::Kernel, name));
    }
    let with_place = text.split_once(PLACE).and_then(|(name, place)| {
        let (file, digits) = place.rsplit_once(':').unwrap_or((place, ""));
        let line = digits.parse().ok().filter(|line: &u32| line.to_string() == digits);
        let file = if line.is_some() { file } else { place };
        let frame = Frame { file: Some(file.into()), line, ..Frame::new(Kind::Ruby, name) };
        (line.is_some() || file.ends_with(".rb")).then_some(frame)
    });
    let kind = if looks_like_ruby(&text) { Kind::Ruby } else { Kind::Native };
    Some(with_place.unwrap_or_else(|| Frame::new(kind, text)))
}

/// The text that a frame was made from.
pub fn spelling(Frame { kind, name, file, line, .. }: &Frame) -> String {
    match (file, line) {
        _ if *kind == Kind::Cfunc => format!("{name}{C_METHOD}"),
        _ if *kind == Kind::Kernel => format!("{name}{KERNEL}"),
        (Some(file), Some(line)) => format!("{name}{PLACE}{file}:{line}"),
        (Some(file), None) => format!("{name}{PLACE}{file}"),
        (None, _) => name.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_can_not_split_a_line_or_pass_for_a_count() {
        assert_eq!(safe_name("a;b\nc"), "a\u{ff1b}b\\nc");
        assert_eq!(safe_name("worker 12"), "worker\u{a0}12");
        assert_eq!(safe_name("# a b"), "#\u{a0}a b");
        assert_eq!(safe_name("block (2 levels) in Foo#bar"), "block (2 levels) in Foo#bar");
    }

    #[test]
    fn a_frames_text_gives_its_kind_and_place() {
        for (text, expected) in [
            (
                "block in a - /my app/a.rb:7",
                (Kind::Ruby, "block in a", Some("/my app/a.rb"), Some(7)),
            ),
            ("- - a.rb", (Kind::Ruby, "-", Some("a.rb"), None)),
            ("sleep [c function] - (unknown)", (Kind::Cfunc, "sleep", None, None)),
            ("Foo::Bar.baz", (Kind::Ruby, "Foo::Bar.baz", None, None)),
            ("Foo::{lambda()#1}", (Kind::Native, "Foo::{lambda()#1}", None, None)),
            ("tcp_sendmsg_[k]", (Kind::Kernel, "tcp_sendmsg", None, None)),
            ("this - that", (Kind::Native, "this - that", None, None)),
        ] {
            let frame = frame_named(text).unwrap();
            assert_eq!((frame.kind, &*frame.name, frame.file.as_deref(), frame.line), expected);
        }
    }
}
