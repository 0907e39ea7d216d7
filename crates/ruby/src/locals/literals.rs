//! Strings, Symbols and Floats as Ruby's `inspect` writes them.

use std::fmt::Write;

use crate::object::Encoding;

const OPERATORS: [&str; 28] = [
    "+", "-", "*", "/", "%", "**", "+@", "-@", "==", "===", "!=", "=~", "!~", "!", "<", "<=", ">",
    ">=", "<=>", "<<", ">>", "&", "|", "^", "~", "`", "[]", "[]=",
];

/// A String without its quotes, as under a UTF-8 locale (`rb_str_inspect`).
pub fn escaped(bytes: &[u8], encoding: Encoding) -> String {
    let mut text = String::new();
    let mut pieces = encoding.pieces(bytes).peekable();
    while let Some((character, bytes)) = pieces.next() {
        let next = pieces.peek().and_then(|&(next, _)| next);
        _ = match character {
            Some(c @ ('"' | '\\')) => write!(text, "\\{c}"),
            Some('#') if matches!(next, Some('{' | '$' | '@')) => write!(text, "\\#"),
            Some(c @ '\x07'..='\r') => write!(text, "\\{}", &"abtnvfr"[c as usize - 7..][..1]),
            Some('\x1b') => write!(text, "\\e"),
            Some(c @ ' '..='~') => write!(text, "{c}"),
            Some(c) if encoding == Encoding::UTF_8 && is_printable(c) => write!(text, "{c}"),
            Some(c) if encoding.is_unicode() && c != '\x7f' => match u32::from(c) {
                code @ ..=0xffff => write!(text, "\\u{code:04X}"),
                code => write!(text, "\\u{{{code:X}}}"),
            },
            Some(_) if bytes.len() > 1 && !encoding.is_bytes() => {
                let digits: String = bytes.iter().map(|byte| format!("{byte:02X}")).collect();
                write!(text, "\\x{{{digits}}}")
            }
            _ => bytes.iter().try_for_each(|byte| write!(text, "\\x{byte:02X}")),
        };
    }
    text
}

fn is_printable(c: char) -> bool {
    !c.is_control() && !matches!(c, '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}')
}

fn is_identifier(name: &str) -> bool {
    let is_letter =
        |c: char| c.is_ascii_alphabetic() || c == '_' || !c.is_ascii() && is_printable(c);
    name.starts_with(is_letter) && name.chars().all(|c| is_letter(c) || c.is_ascii_digit())
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", escaped(name.as_bytes(), Encoding::UTF_8))
}

pub fn symbol(name: &str) -> String {
    let variable = ["@@", "@", "$"].iter().find_map(|sigil| name.strip_prefix(sigil));
    let bare = variable.or(name.strip_suffix(['?', '!', '='])).unwrap_or(name);
    if is_identifier(bare) || OPERATORS.contains(&name) {
        format!(":{name}")
    } else {
        format!(":{}", quoted(name))
    }
}

/// A Symbol as the key in `{key: value}`.
pub fn label(name: &str) -> String {
    let is_plain = is_identifier(name.strip_suffix(['?', '!']).unwrap_or(name));
    format!("{}: ", if is_plain { name.to_owned() } else { quoted(name) })
}

/// As `flo_to_s`.
pub fn float(number: f64) -> String {
    if number.is_nan() {
        return "NaN".into();
    }
    if number.is_infinite() {
        return if number < 0.0 { "-Infinity" } else { "Infinity" }.into();
    }
    let with_point =
        |digits: &str| format!("{digits}{}", if digits.contains('.') { "" } else { ".0" });
    let scientific = format!("{number:e}");
    let (digits, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    match exponent.parse().unwrap_or(0) {
        -4..15 => with_point(&number.to_string()),
        15 if number.fract() != 0.0 => number.to_string(),
        exponent => format!("{}e{exponent:+03}", with_point(digits)),
    }
}
