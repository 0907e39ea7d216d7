//! The grammar of collapsed stacks: on each line, names joined by `;`, white space, and a count.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

const MAX_LINE_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 100_000;
/// Up to here, formats that have only floating-point numbers lose nothing.
const MAX_TOTAL: u64 = 1 << 53;

/// A count's further decimals are dropped.
const MAX_DECIMALS: usize = 6;

/// A count, which may have a fraction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Count {
    /// All its digits, as one number.
    pub digits: u64,
    /// How many of them come after the point.
    pub decimals: u32,
}

impl Count {
    fn parse(text: &str) -> Option<Self> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        if !is_digits(whole) || !is_digits(fraction) {
            return None;
        }
        let fraction = fraction[..fraction.len().min(MAX_DECIMALS)].trim_end_matches('0');
        let digits = format!("{whole}{fraction}").parse().unwrap_or(u64::MAX);
        Some(Self { digits, decimals: fraction.len() as u32 })
    }
}

/// What is wrong with a line.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// Its last word is not a number, or is its only word.
    #[error("is not a stack and a count, like `main;work 12`")]
    NoCount,
    /// It holds a zero byte.
    #[error("is not text")]
    NotText,
    /// It passes a limit.
    #[error("passes the limit of {0} {1}")]
    TooMany(usize, &'static str),
}

/// Why collapsed stacks can't be read.
#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    /// There is no stack at all.
    #[error("it is not a stackbraid recording, and holds no collapsed stacks")]
    Empty,
    /// The first stack is bad, so the file may be anything.
    #[error("it is not a stackbraid recording, nor collapsed stacks: line {0} {1}")]
    FirstLine(u64, Fault),
    /// Every line ends in two numbers.
    #[error(
        "its lines have two counts each, as in a differential flame graph's input; \
         give each profile its own file, and compare them with `stackbraid diff`"
    )]
    TwoCounts,
    /// A later stack is bad.
    #[error("line {0} {1}")]
    Line(u64, Fault),
    /// The file could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A line's names and count; `None` if it is blank or a comment.
fn split(bytes: usize, line: &str) -> Result<Option<(Vec<&str>, Count)>, Fault> {
    // Files that were joined by `cat` have a byte order mark each.
    let line = line.trim_start_matches('\u{feff}').trim_ascii();
    if line.contains('\0') {
        return Err(Fault::NotText);
    } else if bytes > MAX_LINE_BYTES {
        return Err(Fault::TooMany(MAX_LINE_BYTES, "bytes in a line"));
    } else if line.is_empty() || line == "#" || line.starts_with("# ") {
        return Ok(None);
    }
    let (stack, count) = line.rsplit_once([' ', '\t']).ok_or(Fault::NoCount)?;
    let count = Count::parse(count).ok_or(Fault::NoCount)?;
    let names = stack.split(';').map(str::trim_ascii).filter(|name| !name.is_empty());
    let names: Vec<_> = names.take(MAX_DEPTH + 1).collect();
    if names.len() > MAX_DEPTH {
        return Err(Fault::TooMany(MAX_DEPTH, "frames in a stack"));
    }
    Ok(Some((names, count)))
}

fn ends_in_count(name: &str) -> bool {
    name.rsplit_once([' ', '\t']).is_some_and(|(_, last)| Count::parse(last).is_some())
}

/// Gives `take` each stack's names, root first, and its count. Any bytes may be passed.
pub fn parse(
    input: impl Read,
    mut take: impl FnMut(&[&str], Count) -> Result<(), Fault>,
) -> Result<(), ParseError> {
    let mut input = BufReader::new(DecodeReaderBytesBuilder::new().build(input));
    let (mut bytes, mut number, mut total, mut has_stacks) = (Vec::new(), 0, 0u64, false);
    // One name may end in a number, but not all.
    let mut has_two_counts = true;
    while (&mut input).take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut bytes)? > 0 {
        // A carriage return alone ends a line too.
        for line in String::from_utf8_lossy(&bytes).trim_end_matches(['\r', '\n']).split('\r') {
            number += 1;
            let failure = if has_stacks { ParseError::Line } else { ParseError::FirstLine };
            let failure = |fault| failure(number, fault);
            let Some((names, count)) = split(bytes.len(), line).map_err(failure)? else { continue };
            total = total.saturating_add(count.digits / 10u64.pow(count.decimals));
            if total > MAX_TOTAL {
                return Err(failure(Fault::TooMany(MAX_TOTAL as usize, "samples")));
            }
            take(&names, count).map_err(failure)?;
            has_stacks = true;
            has_two_counts &= names.last().is_some_and(|name| ends_in_count(name));
        }
        bytes.clear();
    }
    match (has_stacks, has_two_counts) {
        (false, _) => Err(ParseError::Empty),
        (true, true) => Err(ParseError::TwoCounts),
        (true, false) => Ok(()),
    }
}
