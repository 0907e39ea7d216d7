//! What a frame's text says about it. Only rbspy writes more than a name.

use stackbraid_profile::{Frame, Kind};

use crate::collapsed::{EMPTY_STACK, original_name};

const PLACE: &str = " - ";
const C_METHOD: &str = " [c function] - (unknown)";
const RUBY_STARTS: [&str; 8] =
    ["<main>", "<top ", "<class:", "<module:", "block in ", "block (", "rescue in ", "ensure in "];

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
pub fn named(text: &str) -> Option<Frame> {
    let text = original_name(text);
    if text == EMPTY_STACK {
        return None;
    } else if let Some(name) = text.strip_suffix(C_METHOD) {
        return Some(Frame::new(Kind::Cfunc, name));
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
        (Some(file), Some(line)) => format!("{name}{PLACE}{file}:{line}"),
        (Some(file), None) => format!("{name}{PLACE}{file}"),
        (None, _) => name.to_string(),
    }
}
