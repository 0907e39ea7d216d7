//! The columns of the metadata tables (ECMA-335, II.22), and of a portable PDB's first two.

use Column::{Blob, Coded, Guid, Row, Text, U16, U32};

/// A table's number, which is also the high byte of a token for one of its rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Table(pub u8);

impl Table {
    pub const MODULE: Self = Self(0x00);
    pub const TYPE_REF: Self = Self(0x01);
    pub const TYPE_DEF: Self = Self(0x02);
    pub const METHOD_PTR: Self = Self(0x05);
    pub const METHOD_DEF: Self = Self(0x06);
    pub const MEMBER_REF: Self = Self(0x0a);
    pub const TYPE_SPEC: Self = Self(0x1b);
    pub const NESTED_CLASS: Self = Self(0x29);
    pub const GENERIC_PARAM: Self = Self(0x2a);
    pub const METHOD_SPEC: Self = Self(0x2b);
    pub const DOCUMENT: Self = Self(0x30);
    pub const METHOD_DEBUG_INFORMATION: Self = Self(0x31);
}

#[derive(Debug, Clone, Copy)]
pub enum Column {
    U16,
    U32,
    Text,
    Guid,
    Blob,
    /// A row of this table.
    Row(u8),
    /// A row of one of these tables; the low bits say which.
    Coded(&'static [u8]),
}

/// A table that never has rows, for a tag that is not in use.
const UNUSED: u8 = 0x3f;

pub const TYPE_DEF_OR_REF: &[u8] = &[0x02, 0x01, 0x1b];
const TYPE: Column = Coded(TYPE_DEF_OR_REF);
const METHOD: Column = Coded(&[0x06, 0x0a]);
const IMPLEMENTATION: Column = Coded(&[0x26, 0x23, 0x27]);
const HAS_ATTRIBUTE: Column = Coded(&[
    0x06, 0x04, 0x01, 0x02, 0x08, 0x09, 0x0a, 0x00, 0x0e, 0x17, 0x14, 0x11, 0x1a, 0x1b, 0x20, 0x23,
    0x26, 0x27, 0x28, 0x2a, 0x2c, 0x2b,
]);

/// `None` for the tables past those that we read.
pub fn columns(table: Table) -> Option<&'static [Column]> {
    Some(match table.0 {
        0x00 => &[U16, Text, Guid, Guid, Guid],
        0x01 => &[Coded(&[0x00, 0x1a, 0x23, 0x01]), Text, Text],
        0x02 => &[U32, Text, Text, TYPE, Row(0x04), Row(0x06)],
        0x03 => &[Row(0x04)],
        0x04 | 0x17 => &[U16, Text, Blob],
        0x05 => &[Row(0x06)],
        0x06 => &[U32, U16, U16, Text, Blob, Row(0x08)],
        0x07 => &[Row(0x08)],
        0x08 => &[U16, U16, Text],
        0x09 => &[Row(0x02), TYPE],
        0x0a => &[Coded(&[0x02, 0x01, 0x1a, 0x06, 0x1b]), Text, Blob],
        0x0b => &[U16, Coded(&[0x04, 0x08, 0x17]), Blob],
        0x0c => &[HAS_ATTRIBUTE, Coded(&[UNUSED, UNUSED, 0x06, 0x0a, UNUSED]), Blob],
        0x0d => &[Coded(&[0x04, 0x08]), Blob],
        0x0e => &[U16, Coded(&[0x02, 0x06, 0x20]), Blob],
        0x0f => &[U16, U32, Row(0x02)],
        0x10 | 0x1d => &[U32, Row(0x04)],
        0x11 | 0x1b => &[Blob],
        0x12 => &[Row(0x02), Row(0x14)],
        0x13 => &[Row(0x14)],
        0x14 => &[U16, Text, TYPE],
        0x15 => &[Row(0x02), Row(0x17)],
        0x16 => &[Row(0x17)],
        0x18 => &[U16, Row(0x06), Coded(&[0x14, 0x17])],
        0x19 => &[Row(0x02), METHOD, METHOD],
        0x1a => &[Text],
        0x1c => &[U16, Coded(&[0x04, 0x06]), Text, Row(0x1a)],
        0x1e => &[U32, U32],
        0x1f | 0x21 => &[U32],
        0x20 => &[U32, U16, U16, U16, U16, U32, Blob, Text, Text],
        0x22 => &[U32, U32, U32],
        0x23 => &[U16, U16, U16, U16, U32, Blob, Text, Text, Blob],
        0x24 => &[U32, Row(0x23)],
        0x25 => &[U32, U32, U32, Row(0x23)],
        0x26 => &[U32, Text, Blob],
        0x27 => &[U32, U32, Text, Text, IMPLEMENTATION],
        0x28 => &[U32, U32, Text, IMPLEMENTATION],
        0x29 => &[Row(0x02), Row(0x02)],
        0x2a => &[U16, U16, Coded(&[0x02, 0x06]), Text],
        0x2b => &[METHOD, Blob],
        0x2c => &[Row(0x2a), TYPE],
        0x2d..=0x2f => &[],
        0x30 => &[Blob, Guid, Blob, Guid],
        0x31 => &[Row(0x30), Blob],
        _ => return None,
    })
}
