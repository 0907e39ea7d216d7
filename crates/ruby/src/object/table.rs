//! Ruby's hash tables: a Hash's two kinds (hash.c, st.c), and tables of IDs (id_table.c).

use stackbraid_snapshot::{Address, Fields, Memory, WORD};

use super::error::ValueError;
use super::slot::Objects;
use super::value::{RHash, pointer, read};
use crate::layout::heap::ClassTable;
use crate::layout::values::{HashTable, hash, st};

/// A key is looked for among this many entries.
pub const MAX_SEARCHED: u64 = 1024;
/// Deleted entries keep their places until a table is rebuilt. We pass over this many.
const MAX_DELETED: u64 = 1 << 16;
const MAX_ID_TABLE: u32 = 1 << 20;
/// The low bits of an ID, which say what kind of name it is.
pub const ID_SCOPE_BITS: u32 = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    /// The key's hash value, which only an `st_table` keeps whole.
    pub hash: Option<u64>,
    pub key: Address,
    pub value: Address,
}

/// Entries in the order of their insertion, among deleted ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Table {
    /// The entries that are not deleted.
    pub count: u64,
    first: Address,
    /// The deleted entries too.
    places: u64,
    /// The key of a deleted pair, if this is an `ar_table`.
    deleted_key: Option<Address>,
}

impl Table {
    /// The `st_table` at an address.
    pub fn st(objects: Objects<'_>, at: Address) -> Result<Self, ValueError> {
        let layout = &objects.layout.values.st;
        let fields = read(objects.memory, at, layout.size)?;
        let word = |offset| fields.word_at(offset).unwrap_or(0);
        let (count, start) =
            (word(layout.count), fields.u32_at(layout.entries_start).map_or(0, u64::from));
        match word(layout.entries_bound).checked_sub(start) {
            Some(places) if places >= count => {
                let first = Address(word(layout.entries)) + start.wrapping_mul(st::ENTRY_SIZE);
                Ok(Self { count, first, places, deleted_key: None })
            }
            _ => Err(ValueError::Damaged(at)),
        }
    }

    /// The first entries, and no more than `limit`.
    pub fn entries(self, memory: &dyn Memory, limit: u64) -> Result<Vec<Entry>, ValueError> {
        let deleted = self.places.saturating_sub(self.count).min(MAX_DELETED.max(limit));
        let places = self.places.min(limit.saturating_add(deleted));
        let bytes = read(memory, self.first, places * self.entry_size())?;
        Ok(self.entries_in(&bytes).take(limit as usize).collect())
    }

    /// All entries, if the memory has them at hand.
    pub fn lent_entries(self, memory: &dyn Memory) -> Option<impl Iterator<Item = Entry>> {
        let length = self.places.checked_mul(self.entry_size())?;
        Some(self.entries_in(memory.lend(self.first).get(..length as usize)?))
    }

    fn entry_size(self) -> u64 {
        if self.deleted_key.is_some() { hash::PAIR_SIZE } else { st::ENTRY_SIZE }
    }

    fn entries_in(self, bytes: &[u8]) -> impl Iterator<Item = Entry> {
        let size = self.entry_size();
        bytes.chunks_exact(size as usize).filter_map(move |bytes| {
            let entry = Entry {
                hash: if self.deleted_key.is_none() { bytes.word_at(0) } else { None },
                key: bytes.pointer_at(size - 2 * WORD)?,
                value: bytes.pointer_at(size - WORD)?,
            };
            (entry.hash != Some(st::DELETED_HASH) && Some(entry.key) != self.deleted_key)
                .then_some(entry)
        })
    }
}

impl Objects<'_> {
    pub fn table(self, hash: RHash) -> Result<Table, ValueError> {
        let at = match self.layout.values.hash_table {
            HashTable::Behind(offset) => hash.slot.pointer_at(offset).unwrap_or_default(),
            HashTable::Embedded { st, .. } if hash.has_st_table() => hash.address + st,
            HashTable::Embedded { pairs, .. } => hash.address + pairs,
        };
        if hash.has_st_table() {
            return Table::st(self, at);
        }
        Ok(Table {
            count: hash.slot.user_bits(4, 4),
            first: at,
            places: hash.slot.user_bits(8, 4),
            deleted_key: Some(Address(self.layout.values.undef)),
        })
    }

    /// The entries of one of a class's tables of IDs; none if it can't be read.
    pub fn class_table(self, class: Address, place: ClassTable) -> Vec<(u64, Address)> {
        let pointer = |at| self.memory.non_null(at);
        let table = match place {
            ClassTable::Inline(offset) => pointer(class + offset),
            ClassTable::InExtension(extension, offset) => {
                pointer(class + extension).and_then(|extension| pointer(extension + offset))
            }
        };
        table.and_then(|table| self.id_table(table).ok()).unwrap_or_default()
    }

    /// The keys and values of an `rb_id_table`, in no order. It keeps only an ID's serial number,
    /// so a key is good for finding a name, and not for comparing with an ID.
    pub fn id_table(self, at: Address) -> Result<Vec<(u64, Address)>, ValueError> {
        const ITEMS: u64 = 16;
        const ITEM_SIZE: u64 = 16;
        let capacity = pointer(self.memory, at)?.0 as u32;
        if capacity > MAX_ID_TABLE {
            return Err(ValueError::Damaged(at));
        }
        let items = pointer(self.memory, at + ITEMS)?;
        let items = read(self.memory, items, u64::from(capacity) * ITEM_SIZE)?;
        let item = |item: &[u8]| {
            let id = match u64::from(item.u32_at(0)?) {
                0 => return None,
                operator if operator <= self.layout.last_operator_id => operator,
                serial => serial << ID_SCOPE_BITS,
            };
            Some((id, item.pointer_at(WORD)?))
        };
        Ok(items.chunks_exact(ITEM_SIZE as usize).filter_map(item).collect())
    }
}
