//! Symbol tables, and the names of a file's imports.

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use object::elf::{self, Rela64, Sym64};
use object::{LittleEndian as LE, pod};
use rustc_hash::FxHashMap;
use stackbraid_arch::abi::GOT_RELOCATIONS;

use crate::demangle::LONGEST_NAME;
use crate::elf::Elf;

/// One table, as the file has it.
#[derive(Default)]
pub struct SymbolTable {
    entries: Vec<u8>,
    strings: Vec<u8>,
}

impl SymbolTable {
    /// Reads a table of at most `limit` bytes.
    pub fn load(elf: &Elf, section: &str, limit: u64) -> io::Result<Self> {
        let entries = elf.section(section).ok_or(io::ErrorKind::NotFound)?;
        let strings = elf.linked(entries).ok_or(io::ErrorKind::InvalidData)?;
        let entries = elf.file.read(entries.offset, entries.length(), limit)?;
        let strings =
            elf.file.read(strings.offset, strings.length(), limit - entries.len() as u64)?;
        Ok(Self { entries, strings })
    }

    fn entries(&self) -> &[Sym64<LE>] {
        pod::slice_from_all_bytes(&self.entries).unwrap_or_default()
    }

    fn name(&self, symbol: &Sym64<LE>) -> &[u8] {
        let rest = self.strings.get(symbol.st_name.get(LE) as usize..).unwrap_or_default();
        // One byte more lets `source_name` see that it is cut.
        let rest = &rest[..rest.len().min(LONGEST_NAME + 1)];
        &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
    }

    /// The raw name of the symbol with this index.
    pub fn name_of(&self, index: usize) -> Cow<'_, str> {
        String::from_utf8_lossy(self.name(&self.entries()[index]))
    }

    /// Its size in bytes.
    pub fn weight(&self) -> usize {
        self.entries.len() + self.strings.len()
    }

    /// The address of a symbol that the file defines.
    pub fn address_of(&self, name: &str) -> Option<u64> {
        let mut defined =
            self.entries().iter().filter(|symbol| symbol.st_shndx.get(LE) != elf::SHN_UNDEF);
        // A new process waits for dozens of these, so no name's length is measured.
        let is_it = |symbol: &&Sym64<LE>| {
            let rest = self.strings.get(symbol.st_name.get(LE) as usize..).unwrap_or_default();
            rest.get(name.len()) == Some(&0) && rest.starts_with(name.as_bytes())
        };
        defined.find(is_it).map(|symbol| symbol.st_value.get(LE))
    }

    /// For each slot that the loader fills with a symbol's address, that symbol's index. Its name
    /// is empty where a resolver chooses the function.
    pub fn slots(&self, elf: &Elf) -> FxHashMap<u64, usize> {
        let mut slots = FxHashMap::default();
        for bytes in
            [".rela.dyn", ".rela.plt"].iter().filter_map(|name| elf.contents(elf.section(name)?))
        {
            for relocation in pod::slice_from_all_bytes::<Rela64<LE>>(&bytes).unwrap_or_default() {
                let symbol = relocation.r_sym(LE, false) as usize;
                if GOT_RELOCATIONS.contains(&relocation.r_type(LE, false))
                    && symbol < self.entries().len()
                {
                    slots.insert(relocation.r_offset.get(LE), symbol);
                }
            }
        }
        slots
    }
}

/// A table's functions, by address.
pub struct Functions {
    table: SymbolTable,
    /// Sorted, with one entry for each address: its range and its index in the table.
    sorted: Vec<(Range<u64>, usize)>,
}

impl Functions {
    /// The bytes that it takes.
    pub fn weight(&self) -> usize {
        self.table.weight() + size_of_val(&*self.sorted)
    }

    /// Sorts them.
    pub fn new(table: SymbolTable) -> Self {
        let entries = table.entries();
        let is_function = |symbol: &Sym64<LE>| {
            matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC)
                && symbol.st_shndx.get(LE) != elf::SHN_UNDEF
        };
        let mut sorted: Vec<_> = (0..entries.len())
            .filter(|&index| is_function(&entries[index]))
            .map(|index| {
                let start = entries[index].st_value.get(LE);
                (start..start.saturating_add(entries[index].st_size.get(LE)), index)
            })
            .collect();
        // Of several names for one address, the public one is what a reader knows.
        let obscurity = |index: usize| {
            let name = table.name(&entries[index]);
            let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
            (entries[index].st_bind() == elf::STB_LOCAL, underscores, name.len())
        };
        sorted.sort_unstable_by(|a, b| {
            a.0.start.cmp(&b.0.start).then_with(|| obscurity(a.1).cmp(&obscurity(b.1)))
        });
        sorted.dedup_by_key(|(range, _)| range.start);
        Self { table, sorted }
    }

    /// The raw name and the range of the function that holds this address.
    pub fn at(&self, address: u64) -> Option<(Cow<'_, str>, Range<u64>)> {
        let after = self.sorted.partition_point(|(range, _)| range.start <= address);
        let (range, index) = self.sorted[..after].last()?;
        let name = self.table.name_of(*index);
        (address < range.end || address == range.start).then(|| (name, range.clone()))
    }

    /// The address of each.
    pub fn starts(&self) -> impl Iterator<Item = u64> {
        self.sorted.iter().map(|(range, _)| range.start)
    }
}
