//! What Pyroscope files a profile under.

use std::collections::BTreeMap;
use std::str::FromStr;

use super::error::SetupError;
use super::messages::LabelPair;

/// Pyroscope takes 30 by default, of which we add four, and a sample has up to five.
const MAX_LABELS: usize = 20;
/// Pyroscope would let a label of the whole profile hide these, which its samples have.
const SAMPLE_LABELS: [&str; 5] = ["thread", "endpoint", "state", "holds_gvl", "gc"];
const MAX_KEY_BYTES: usize = 1024;
pub const MAX_VALUE_BYTES: usize = 2048;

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
        if SAMPLE_LABELS.contains(&key) {
            return Err(format!("it would hide each sample's own `{key}`; choose another key"));
        }
        if value.is_empty() || value.contains(char::is_control) {
            return Err("a value can't be empty, or hold a control character".into());
        }
        if key.len() > MAX_KEY_BYTES || value.len() > MAX_VALUE_BYTES {
            return Err(format!(
                "a key has {MAX_KEY_BYTES} bytes at most, and a value {MAX_VALUE_BYTES}"
            ));
        }
        Ok(Self { key: key.into(), value: value.into() })
    }
}

/// The labels that all of an application's profiles have.
pub struct Series {
    labels: BTreeMap<String, String>,
}

impl Series {
    /// The application is named by a label, by the environment, or else after `program`.
    pub fn new(labels: &[Label], program: &str) -> Result<Self, SetupError> {
        let mut labels: BTreeMap<_, _> =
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
        labels.entry("service_name".into()).or_insert(application);
        labels.entry("pyroscope_spy".into()).or_insert("stackbraid".into());
        // Otherwise Pyroscope takes allocations for totals since the start, and subtracts.
        labels.insert("__delta__".into(), "false".into());
        Ok(Self { labels })
    }

    /// For the profiles that have this name, such as `process_cpu`.
    pub(super) fn pairs(&self, name: &str) -> Vec<LabelPair> {
        let labels = self.labels.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let pair =
            |(name, value): (&str, &str)| LabelPair { name: name.into(), value: value.into() };
        [("__name__", name)].into_iter().chain(labels).map(pair).collect()
    }
}
