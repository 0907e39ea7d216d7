//! A line for each collection.

use stackbraid_profile::Collection;
use stackbraid_profile::text::{duration, printable};

/// The heading above [`event_line`]s.
pub const EVENTS_HEADING: &str =
    "    time      #  kind   reason  pauses     total   longest  set off by";

/// A collection as a line under [`EVENTS_HEADING`].
pub fn event_line(collection: &Collection) -> String {
    let Collection { count, pauses, .. } = *collection;
    let known = |figure: u64, text: String| if figure > 0 { text } else { "-".to_owned() };
    let [total, longest] =
        [collection.pause_ns, collection.longest_pause_ns].map(|ns| known(ns, duration(ns)));
    let cause = collection.cause_text().unwrap_or_else(|| "-".to_owned());
    let merged = if collection.collections > 1 {
        format!("  (the last of {})", collection.collections)
    } else {
        String::new()
    };
    let kind = match collection.generation {
        Some(generation) => format!("gen {generation}"),
        None if collection.major => "major".to_owned(),
        None => "minor".to_owned(),
    };
    let reason = collection.reason.as_deref().unwrap_or("-");
    let time = collection.start_ns as f64 / 1e9;
    printable(&format!("{time:>7.3}s {count:>6}  {kind}  {reason:<7} {:>6} {total:>9} {longest:>9}  {cause}{merged}", known(pauses, pauses.to_string()))).into_owned()
}
