//! What Pyroscope files a profile under: `application{key=value,…}`. That syntax has no escapes,
//! so what it can't hold is refused.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use super::error::SetupError;

/// Pyroscope takes 30 by default, of which it adds six itself, and a sample has up to four.
const MAX_LABELS: usize = 20;
const MAX_KEY_BYTES: usize = 1024;
const MAX_VALUE_BYTES: usize = 2048;

/// `KEY=VALUE`
#[derive(Debug, Clone)]
pub struct Label {
    key: String,
    value: String,
}

fn is_key_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.')
}

impl FromStr for Label {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
        let (key, value) = (key.trim(), value.trim());
        let begins_well = key.starts_with(|c: char| !c.is_ascii_digit()) && !key.starts_with("__");
        if !begins_well || !key.chars().all(is_key_character) {
            return Err("a key is made of letters, digits, `_` and `.`, and begins with neither a digit nor `__`".into());
        }
        if value.is_empty() || value.contains(|c: char| c.is_control() || ",{}".contains(c)) {
            return Err(
                "a value can't be empty, or hold `,`, `{`, `}` or a control character".into()
            );
        }
        if key.len() > MAX_KEY_BYTES || value.len() > MAX_VALUE_BYTES {
            return Err(format!(
                "a key has {MAX_KEY_BYTES} bytes at most, and a value {MAX_VALUE_BYTES}"
            ));
        }
        Ok(Self { key: key.into(), value: value.into() })
    }
}

/// An application's name and labels.
pub struct Series {
    application: String,
    labels: BTreeMap<String, String>,
}

impl Series {
    /// The application is named by a label, by the environment, or else after `program`.
    pub fn new(labels: &[Label], program: &str) -> Result<Self, SetupError> {
        let labels: BTreeMap<_, _> =
            labels.iter().cloned().map(|label| (label.key, label.value)).collect();
        if labels.len() > MAX_LABELS {
            return Err(SetupError(format!(
                "give --label {MAX_LABELS} times at most; Pyroscope refuses more"
            )));
        }
        let labelled = labels.get("service_name").or(labels.get("service")).cloned();
        let names =
            [labelled, std::env::var("PYROSCOPE_APPLICATION_NAME").ok(), Some(program.into())];
        let name = names.into_iter().flatten().find(|name| !name.is_empty());
        let is_allowed = |c| is_key_character(c) || matches!(c, '-' | '/');
        let application = name.as_deref().unwrap_or("unnamed").replace(|c| !is_allowed(c), "_");
        Ok(Self { application, labels })
    }
}

impl fmt::Display for Series {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> =
            self.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        write!(out, "{}{{{}}}", self.application, pairs.join(","))
    }
}
