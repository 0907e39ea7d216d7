//! Files and lines. The library that builds the profile has no way to set them, so each frame is
//! labelled with its id, and a thread's tables are filled in afterwards.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Result, Value, from_str, json};
use stackbraid_profile::aggregate::{FrameId, Profile, place};
use stackbraid_profile::text::printable;

/// No other text begins with it, since control characters are spelled out.
const MARK: char = '\0';

/// An object whose members are parsed only when they are needed.
type Object = IndexMap<String, Box<RawValue>>;

#[derive(Serialize, Deserialize)]
struct FrameTable {
    func: Vec<usize>,
    line: Vec<Option<u32>>,
    #[serde(flatten)]
    other: Value,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct FunctionTable {
    name: Vec<usize>,
    file_name: Vec<Option<usize>>,
    #[serde(flatten)]
    other: Value,
}

pub fn label(id: FrameId) -> String {
    format!("{MARK}{id}")
}

fn fill_in_thread(thread: &mut Object, profile: &Profile) -> Result<()> {
    let mut strings: Vec<String> = from_str(thread["stringArray"].get())?;
    let mut frames: FrameTable = from_str(thread["frameTable"].get())?;
    let mut functions: FunctionTable = from_str(thread["funcTable"].get())?;
    let (mut files, mut firsts) = (FxHashMap::default(), FxHashMap::default());
    // For each label, its line, and the first label of the same function.
    let mut labels = Vec::new();
    for (index, (&name, file)) in functions.name.iter().zip(&mut functions.file_name).enumerate() {
        let Some(id) = strings[name].strip_prefix(MARK).and_then(|id| id.parse().ok()) else {
            labels.push((None, index));
            continue;
        };
        let frame = profile.frame(id);
        strings[name] = printable(&frame.name).into_owned();
        *file = frame.file.as_deref().map(|path| {
            *files.entry(path).or_insert_with(|| {
                strings.push(printable(path).into_owned());
                strings.len() - 1
            })
        });
        let function = (frame.kind, &frame.name, place(frame));
        labels.push((frame.line, *firsts.entry(function).or_insert(index)));
    }
    (frames.line, frames.func) = frames.func.iter().map(|&label| labels[label]).unzip();
    let tables = [
        ("stringArray", json!(strings)),
        ("frameTable", json!(frames)),
        ("funcTable", json!(functions)),
    ];
    for (name, table) in tables {
        thread[name] = to_raw_value(&table)?;
    }
    Ok(())
}

pub fn fill_in(output: impl Serialize, profile: &Profile) -> Result<Object> {
    let mut document: Object = from_str(&serde_json::to_string(&output)?)?;
    drop(output);
    let mut threads: Vec<Object> = from_str(document["threads"].get())?;
    threads.iter_mut().try_for_each(|thread| fill_in_thread(thread, profile))?;
    document["threads"] = to_raw_value(&threads)?;
    Ok(document)
}
