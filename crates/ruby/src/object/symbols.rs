//! The names of IDs.

use stackbraid_cache::Cache;
use stackbraid_snapshot::{Address, Fields, WORD};
use stackbraid_unwind::Object;

use super::slot::{Objects, types};
use super::table::ID_SCOPE_BITS;
use super::value::Words;
use crate::layout::{DATA, IdNames};

const IDS_IN_A_CHUNK: u64 = 512;

#[derive(Clone)]
pub struct Symbols {
    /// The variable that holds Ruby's table of IDs.
    table: Address,
    /// An ID is never given to another name.
    known: Cache<u64, String>,
}

impl Symbols {
    /// Searches the library's variables for a table in which `+` and `-` have their own codes.
    pub fn find(objects: Objects<'_>, library: &Object) -> Option<Self> {
        let empty = Cache::new("Ruby IDs", String::len);
        let size = library.binary.data_ranges().map(|range| range.end).max()?;
        objects.variables(library).into_iter().find_map(|(start, bytes)| {
            // The table is the third word of a struct that begins with the number of IDs. Each
            // candidate costs system calls, and most lookalikes point into the library.
            let is_object = |at: Address| {
                at.0 > 0xffff && at.0.is_multiple_of(WORD) && at.above(library.base) >= size
            };
            let could_be = |&offset: &u64| {
                bytes.u32_at(offset).is_some_and(|count| (0x100..1 << 28).contains(&count))
                    && bytes.pointer_at(offset + 2 * WORD).is_some_and(is_object)
            };
            let candidates = (0..bytes.len() as u64).step_by(WORD as usize).filter(could_be);
            let at = |offset| Self { table: start + offset + 2 * WORD, known: empty.clone() };
            candidates.map(at).find(|symbols| {
                ["+", "-"].iter().all(|&name| {
                    symbols.name(objects, name.as_bytes()[0].into()).as_deref() == Some(name)
                })
            })
        })
    }

    pub fn name(&self, objects: Objects<'_>, id: u64) -> Option<String> {
        if let Some(name) = self.known.get(&id) {
            return Some(name);
        }
        let serial = if id > objects.layout.last_operator_id { id >> ID_SCOPE_BITS } else { id };
        let table = objects.memory.pointer(self.table)?;
        let (chunk, pair) = (serial / IDS_IN_A_CHUNK, serial % IDS_IN_A_CHUNK * 2);
        let name = objects.string(match objects.layout.id_names {
            IdNames::Arrays => objects.element(objects.element(table, chunk)?, pair)?,
            IdNames::Directory => in_directory(objects, table, chunk, pair + 1)?,
        })?;
        self.known.insert(id, name.clone());
        Some(name)
    }
}

/// The directory has its length and its chunks. A chunk has its length, its capacity and its words.
fn in_directory(objects: Objects<'_>, table: Address, chunk: u64, word: u64) -> Option<Address> {
    let memory = objects.memory;
    let data = |object| {
        objects.slot(object).filter(|slot| slot.ruby_type() == types::DATA)?.pointer_at(DATA)
    };
    let directory = memory.bytes(data(table)?, 2 * WORD)?;
    let chunks = Words { start: directory.pointer_at(WORD)?, length: directory.word_at(0)? };
    memory.pointer(data(chunks.get(memory, chunk)?)? + (2 + word) * WORD)
}
