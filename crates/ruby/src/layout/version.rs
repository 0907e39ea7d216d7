use std::fmt;

use stackbraid_unwind::Binary;

const LONGEST: u64 = 16;

/// A Ruby version.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// Of the Ruby that a file holds, if it holds one.
    pub fn of(binary: &Binary) -> Option<Self> {
        let at = binary.export("ruby_version")?;
        let bytes = (1..LONGEST).rev().find_map(|length| binary.bytes(at..at + length))?;
        let text = str::from_utf8(bytes.split(|&byte| byte == 0).next()?).ok()?;
        let mut numbers = text.split('.').map(|number| number.parse().ok());
        Some(Self(numbers.next()??, numbers.next()??, numbers.next()??))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}
