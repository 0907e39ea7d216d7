//! The tables and heaps of an assembly or a portable PDB (ECMA-335, II.24).

use std::ops::Range;

use super::schema::{self, Column, TYPE_DEF_OR_REF};
use super::{Reader, Table};

/// No name that a compiler writes is longer.
const LONGEST_NAME: usize = 1024;
const MAX_ROWS: u32 = 0xff_ffff;

/// A row of a table, counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Token {
    pub table: Table,
    pub row: u32,
}

impl Token {
    pub fn from_bits(bits: u32) -> Self {
        Self { table: Table((bits >> 24) as u8), row: bits & MAX_ROWS }
    }

    /// A type, as a signature names it.
    pub fn of_type(coded: u32) -> Option<Self> {
        Self::decode(coded, TYPE_DEF_OR_REF)
    }

    fn decode(coded: u32, tables: &[u8]) -> Option<Self> {
        let bits = tag_bits(tables);
        let table = Table(*tables.get(coded as usize & ((1 << bits) - 1))?);
        Some(Self { table, row: coded >> bits })
    }
}

fn tag_bits(tables: &[u8]) -> u32 {
    tables.len().next_power_of_two().ilog2()
}

/// A column of a table.
#[derive(Debug, Clone, Copy)]
pub struct Field(Table, usize);

impl Field {
    pub const MODULE_NAME: Self = Self(Table::MODULE, 1);
    pub const TYPE_REF_NAME: Self = Self(Table::TYPE_REF, 1);
    pub const TYPE_NAME: Self = Self(Table::TYPE_DEF, 1);
    pub const TYPE_NAMESPACE: Self = Self(Table::TYPE_DEF, 2);
    const TYPE_FIRST_METHOD: Self = Self(Table::TYPE_DEF, 5);
    const LISTED_METHOD: Self = Self(Table::METHOD_PTR, 0);
    pub const METHOD_BODY: Self = Self(Table::METHOD_DEF, 0);
    pub const METHOD_IMPLEMENTATION: Self = Self(Table::METHOD_DEF, 1);
    pub const METHOD_FLAGS: Self = Self(Table::METHOD_DEF, 2);
    pub const METHOD_NAME: Self = Self(Table::METHOD_DEF, 3);
    pub const METHOD_SIGNATURE: Self = Self(Table::METHOD_DEF, 4);
    pub const MEMBER_PARENT: Self = Self(Table::MEMBER_REF, 0);
    pub const MEMBER_NAME: Self = Self(Table::MEMBER_REF, 1);
    pub const MEMBER_SIGNATURE: Self = Self(Table::MEMBER_REF, 2);
    pub const TYPE_SPEC_SIGNATURE: Self = Self(Table::TYPE_SPEC, 0);
    pub const NESTED_TYPE: Self = Self(Table::NESTED_CLASS, 0);
    pub const ENCLOSING_TYPE: Self = Self(Table::NESTED_CLASS, 1);
    pub const PARAMETER_OWNER: Self = Self(Table::GENERIC_PARAM, 2);
    pub const PARAMETER_NAME: Self = Self(Table::GENERIC_PARAM, 3);
    pub const GENERIC_METHOD: Self = Self(Table::METHOD_SPEC, 0);
    pub const DOCUMENT_NAME: Self = Self(Table::DOCUMENT, 0);
    pub const METHOD_DOCUMENT: Self = Self(Table::METHOD_DEBUG_INFORMATION, 0);
    pub const SEQUENCE_POINTS: Self = Self(Table::METHOD_DEBUG_INFORMATION, 1);
}

/// Where a table's cells lie.
#[derive(Debug)]
struct Grid {
    start: usize,
    rows: u32,
    /// Each column's offset in a row, and then a row's size.
    edges: Vec<usize>,
}

#[derive(Debug, Default)]
pub struct Metadata {
    bytes: Vec<u8>,
    grids: Vec<Grid>,
    strings: Range<usize>,
    blobs: Range<usize>,
    guids: Range<usize>,
    pdb: Range<usize>,
}

impl Metadata {
    pub fn weight(&self) -> usize {
        self.bytes.len()
    }

    pub fn parse(bytes: Vec<u8>) -> Option<Self> {
        let (mut header, mut metadata, mut tables) = (Reader(&bytes), Self::default(), 0..0);
        header.take(12).filter(|start| start.starts_with(b"BSJB"))?;
        let version_length = header.u32()? as usize;
        header.take(version_length + 2)?;
        for _ in 0..header.number(2)? {
            let (start, size) = (header.u32()? as usize, header.u32()? as usize);
            let (name, range) = (header.c_string()?, start..start + size);
            header.take(3 - name.len() % 4)?;
            bytes.get(range.clone())?;
            match name {
                b"#~" | b"#-" => tables = range,
                b"#Strings" => metadata.strings = range,
                b"#Blob" => metadata.blobs = range,
                b"#GUID" => metadata.guids = range,
                b"#Pdb" => metadata.pdb = range,
                _ => {}
            }
        }
        metadata.grids = grids(&bytes[..tables.end], tables.start)?;
        Some(Self { bytes, ..metadata })
    }

    pub fn rows(&self, table: Table) -> u32 {
        self.grids.get(usize::from(table.0)).map_or(0, |grid| grid.rows)
    }

    pub fn number(&self, Field(table, column): Field, row: u32) -> Option<u32> {
        let grid = self.grids.get(usize::from(table.0)).filter(|grid| row <= grid.rows)?;
        let start = grid.start + row.checked_sub(1)? as usize * grid.edges.last()?;
        let (left, right) = (grid.edges[column], grid.edges[column + 1]);
        Reader::at(&self.bytes, start + left)?.number(right - left)
    }

    pub fn token(&self, field: Field, row: u32) -> Option<Token> {
        let Column::Coded(tables) = schema::columns(field.0)?[field.1] else { return None };
        Token::decode(self.number(field, row)?, tables)
    }

    pub fn text(&self, field: Field, row: u32) -> Option<&str> {
        let rest = self.bytes[self.strings.clone()].get(self.number(field, row)? as usize..)?;
        str::from_utf8(Reader(&rest[..rest.len().min(LONGEST_NAME)]).c_string()?).ok()
    }

    /// Quicker than comparing what [`Self::text`] gives.
    pub fn has_text(&self, field: Field, row: u32, text: &str) -> bool {
        let rest = self
            .number(field, row)
            .and_then(|at| self.bytes[self.strings.clone()].get(at as usize..));
        rest.and_then(|rest| rest.strip_prefix(text.as_bytes())?.first()) == Some(&0)
    }

    pub fn blob(&self, field: Field, row: u32) -> Option<&[u8]> {
        self.blob_at(self.number(field, row)?)
    }

    pub fn blob_at(&self, offset: u32) -> Option<&[u8]> {
        let mut reader = Reader::at(&self.bytes[self.blobs.clone()], offset as usize)?;
        let length = reader.compressed()?;
        reader.take(length as usize)
    }

    /// Where the id that is new with each build lies, and the id.
    pub fn build_id(&self) -> Option<(usize, &[u8])> {
        Some((self.guids.start, self.bytes[self.guids.clone()].get(..16)?))
    }

    /// What an assembly knows its PDB by.
    pub fn pdb_id(&self) -> Option<&[u8]> {
        self.bytes[self.pdb.clone()].get(..20)
    }

    /// The rows that have this value in a column that their table is sorted by.
    pub fn rows_with(&self, field: Field, value: u32) -> Range<u32> {
        self.first_from(field, value)..self.first_from(field, value.saturating_add(1))
    }

    fn first_from(&self, field: Field, value: u32) -> u32 {
        let (mut low, mut high) = (1, self.rows(field.0) + 1);
        while low < high {
            let middle = low.midpoint(high);
            if self.number(field, middle) < Some(value) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }

    /// The type that defines a method.
    pub fn type_of(&self, method: u32) -> Option<u32> {
        // A module that is built at run time lists its methods in another order than it has them.
        let mut listed = 1..=self.rows(Table::METHOD_PTR);
        let place = listed.find(|&row| self.number(Field::LISTED_METHOD, row) == Some(method));
        let after =
            self.first_from(Field::TYPE_FIRST_METHOD, place.unwrap_or(method).checked_add(1)?);
        (after > 1).then(|| after - 1)
    }

    /// The methods that a type defines.
    pub fn methods_of(&self, type_row: u32) -> impl Iterator<Item = u32> {
        let end = self.rows(Table::METHOD_DEF) + 1;
        let first = |row| self.number(Field::TYPE_FIRST_METHOD, row).map_or(end, |at| at.min(end));
        (first(type_row)..first(type_row.saturating_add(1)))
            .map(|place| self.number(Field::LISTED_METHOD, place).unwrap_or(place))
    }
}

fn grids(bytes: &[u8], start: usize) -> Option<Vec<Grid>> {
    const HAS_EXTRA_DATA: u8 = 0x40;
    let mut header = Reader::at(bytes, start)?;
    let wide_heaps = header.take(8)?[6];
    let present = u64::from_le_bytes(*header.take(16)?.first_chunk()?);
    let mut rows = [0; 64];
    for table in (0..64).filter(|table| present >> table & 1 == 1) {
        rows[table] = header.u32().filter(|&count| count <= MAX_ROWS)?;
    }
    header.take(if wide_heaps & HAS_EXTRA_DATA == 0 { 0 } else { 4 })?;

    let is_wide = |column: &Column| match *column {
        Column::U16 => false,
        Column::U32 => true,
        Column::Text => wide_heaps & 1 != 0,
        Column::Guid => wide_heaps & 2 != 0,
        Column::Blob => wide_heaps & 4 != 0,
        Column::Row(table) => rows[usize::from(table)] > 0xffff,
        Column::Coded(tables) => {
            tables.iter().any(|&table| rows[usize::from(table)] > 0xffff >> tag_bits(tables))
        }
    };
    let mut grids = Vec::new();
    for (columns, rows) in (0..).map_while(|table| schema::columns(Table(table))).zip(rows) {
        let (mut edges, mut size) = (vec![0], 0);
        for column in columns {
            size += if is_wide(column) { 4 } else { 2 };
            edges.push(size);
        }
        grids.push(Grid { start: bytes.len() - header.0.len(), rows, edges });
        header.take(rows as usize * size)?;
    }
    Some(grids)
}
