//! A `VALUE`, by its type. Each type says where its contents are, and reads them only when asked.

use stackbraid_snapshot::{Address, Fields, Memory, WORD};

use super::encoding::Encoding;
use super::error::ValueError;
use super::slot::{Objects, Slot, types};
use crate::layout::Layout;
use crate::layout::values::{CLASS, CONTENTS, array, hash, string, user_flag};

const TRUE: u64 = 0x14;
const STATIC_SYMBOL_TAG: u64 = 0x0c;
/// The flonum that stands for 0.0.
const FLONUM_ZERO: u64 = 0x8000_0000_0000_0002;
pub const LONGEST_TEXT: u64 = 4096;
/// No chain of superclasses is followed further than this.
const MAX_ANCESTORS: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value {
    Nil,
    True,
    False,
    /// `Qundef`, which a program never sees.
    Undef,
    Fixnum(i64),
    Float(f64),
    Symbol(Symbol),
    Bignum(Bignum),
    String(RString),
    Array(Words),
    Struct(Words),
    Hash(RHash),
    /// An object, class, module, `T_DATA` or anything else.
    Other(Slot),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Symbol {
    /// An immediate that holds an ID.
    Static(u64),
    /// An object that points at a String.
    Dynamic { name: Address },
}

/// The elements of an Array, or the members of a Struct.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Words {
    pub start: Address,
    pub length: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RString {
    pub start: Address,
    pub length: u64,
    pub encoding: Encoding,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bignum {
    is_negative: bool,
    /// Its digits have 32 bits each, and the lowest comes first.
    digits: Address,
    length: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RHash {
    pub address: Address,
    pub slot: Slot,
}

impl RHash {
    /// Otherwise it is small, and has an `ar_table`.
    pub fn has_st_table(&self) -> bool {
        self.slot.flags() & hash::HAS_ST_TABLE != 0
    }
}

impl Value {
    /// `None` if the value is an object's address.
    pub fn immediate(layout: &Layout, value: Address) -> Option<Self> {
        Some(match value.0 {
            0 => Self::False,
            TRUE => Self::True,
            bits if bits == layout.nil => Self::Nil,
            bits if bits == layout.values.undef => Self::Undef,
            bits if bits & 1 == 1 => Self::Fixnum(bits as i64 >> 1),
            FLONUM_ZERO => Self::Float(0.0),
            // As `rb_float_flonum_value` in internal/numeric.h.
            bits if bits & 3 == 2 => {
                Self::Float(f64::from_bits(((2 - (bits >> 63)) | bits & !3).rotate_right(3)))
            }
            bits if bits & 0xff == STATIC_SYMBOL_TAG => Self::Symbol(Symbol::Static(bits >> 8)),
            _ => return None,
        })
    }

    /// The object at `address`, whose slot has been read.
    pub fn of_slot(layout: &Layout, address: Address, slot: &Slot) -> Self {
        let word = |offset| slot.word_at(offset).unwrap_or(0);
        let has = |flag: u64| slot.flags() & flag != 0;
        let outside =
            |pointer, length| Words { start: Address(word(pointer)), length: word(length) };
        let embedded = |length| Words { start: address + CONTENTS, length };
        match slot.ruby_type() {
            types::FLOAT => Self::Float(f64::from_bits(word(CONTENTS))),
            types::SYMBOL => Self::Symbol(Symbol::Dynamic { name: Address(word(CONTENTS + WORD)) }),
            types::HASH => Self::Hash(RHash { address, slot: *slot }),
            types::STRING => {
                let Words { start, length } = if has(string::NOT_EMBEDDED) {
                    outside(string::POINTER, string::LENGTH)
                } else if layout.has_size_pools {
                    Words { start: address + string::POINTER, length: word(string::LENGTH) }
                } else {
                    embedded(slot.user_bits(2, 5))
                };
                let encoding = Encoding(slot.user_bits(10, 7) as u8);
                Self::String(RString { start, length, encoding })
            }
            types::ARRAY if has(array::EMBEDDED) => {
                Self::Array(embedded(slot.user_bits(3, if layout.has_size_pools { 7 } else { 2 })))
            }
            types::ARRAY => Self::Array(outside(array::POINTER, array::LENGTH)),
            types::STRUCT => {
                let contents = layout.values.struct_contents;
                Self::Struct(match slot.user_bits(1, layout.values.struct_length_bits) {
                    0 => outside(contents + WORD, contents),
                    length => Words { start: address + contents, length },
                })
            }
            types::BIGNUM => {
                let Words { start: digits, length } = if has(user_flag(2)) {
                    embedded(slot.user_bits(3, layout.values.bignum_length_bits))
                } else {
                    outside(CONTENTS + WORD, CONTENTS)
                };
                Self::Bignum(Bignum { is_negative: !has(user_flag(1)), digits, length })
            }
            _ => Self::Other(*slot),
        }
    }
}

/// Exactly `length` bytes. The caller bounds the length.
pub fn read(memory: &dyn Memory, at: Address, length: u64) -> Result<Vec<u8>, ValueError> {
    if length == 0 {
        return Ok(Vec::new());
    }
    memory.bytes(at, length).ok_or(ValueError::Unreadable(at))
}

pub fn pointer(memory: &dyn Memory, at: Address) -> Result<Address, ValueError> {
    memory.pointer(at).ok_or(ValueError::Unreadable(at))
}

impl Words {
    /// The first values, and no more than `limit`.
    pub fn read(self, memory: &dyn Memory, limit: u64) -> Result<Vec<Address>, ValueError> {
        let bytes = read(memory, self.start, self.length.min(limit) * WORD)?;
        Ok(bytes.as_chunks().0.iter().map(|&word| Address(u64::from_le_bytes(word))).collect())
    }

    pub fn get(self, memory: &dyn Memory, index: u64) -> Option<Address> {
        if index >= self.length {
            return None;
        }
        memory.pointer(self.start + index.wrapping_mul(WORD))
    }
}

impl RString {
    /// The first bytes, and no more than `limit`.
    pub fn bytes(self, memory: &dyn Memory, limit: u64) -> Result<Vec<u8>, ValueError> {
        read(memory, self.start, self.length.min(limit))
    }
}

impl Bignum {
    /// `None` if it has more than 1024 bits.
    pub fn decimal(self, memory: &dyn Memory) -> Result<Option<String>, ValueError> {
        if self.length > 32 {
            return Ok(None);
        }
        let bytes = read(memory, self.digits, self.length * 4)?;
        let mut decimals = vec![0];
        for &byte in bytes.iter().rev() {
            let mut carry = u32::from(byte);
            for decimal in &mut decimals {
                carry += *decimal << 8;
                (*decimal, carry) = (carry % 10, carry / 10);
            }
            while carry > 0 {
                decimals.push(carry % 10);
                carry /= 10;
            }
        }
        let digits = decimals.iter().rev().filter_map(|&decimal| char::from_digit(decimal, 10));
        Ok(Some(self.is_negative.then_some('-').into_iter().chain(digits).collect()))
    }
}

impl Objects<'_> {
    pub fn value(self, value: Address) -> Result<Value, ValueError> {
        match Value::immediate(self.layout, value) {
            Some(immediate) => Ok(immediate),
            None => Ok(Value::of_slot(self.layout, value, &self.object(value)?)),
        }
    }

    pub(super) fn object(self, value: Address) -> Result<Slot, ValueError> {
        self.slot(value).ok_or(ValueError::Unreadable(value))
    }

    /// A String's text, cut with a mark if it is absurdly long.
    pub fn string(self, value: Address) -> Option<String> {
        let slot = self.slot(value)?;
        let Value::String(string) = Value::of_slot(self.layout, value, &slot) else { return None };
        let rest_of_slot = slot.get(string.start.above(value) as usize..);
        let mut text = match rest_of_slot.and_then(|rest| rest.get(..string.length as usize)) {
            Some(bytes) => string.encoding.text(bytes),
            None => string.encoding.text(&string.bytes(self.memory, LONGEST_TEXT).ok()?),
        };
        if string.length.max(text.len() as u64) > LONGEST_TEXT {
            text.replace_range(text.floor_char_boundary(LONGEST_TEXT as usize).., "…");
        }
        Some(text)
    }

    /// An Array's element.
    pub fn element(self, array: Address, index: u64) -> Option<Address> {
        let Ok(Value::Array(elements)) = self.value(array) else { return None };
        elements.get(self.memory, index)
    }

    /// `RCLASS_SUPER`: possibly a singleton or include class, and null at the end of the chain.
    pub fn superclass(self, class: Address) -> Result<Address, ValueError> {
        pointer(self.memory, class + self.layout.values.superclass)
    }

    /// A class and all that follow it in that chain.
    pub fn ancestors(self, class: Address) -> impl Iterator<Item = Address> {
        let next = move |class: &Address| self.superclass(*class).ok()?.non_null();
        std::iter::successors(Some(class), next).take(MAX_ANCESTORS)
    }

    /// What `Object#class` gives for an object that is no immediate.
    pub fn class_of(self, value: Address) -> Result<Address, ValueError> {
        for class in self.ancestors(pointer(self.memory, value + CLASS)?) {
            let slot = self.object(class)?;
            match slot.ruby_type() {
                types::CLASS if slot.flags() & self.layout.singleton_flag == 0 => return Ok(class),
                types::CLASS | types::ICLASS => {}
                _ => return Err(ValueError::WrongType(class)),
            }
        }
        Err(ValueError::Damaged(value))
    }
}
