//! Signatures (ECMA-335, II.23.2).

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;

use super::metadata::{Field, Metadata, Token};
use super::{Reader, Table};

const MAX_DEPTH: u32 = 32;
const IS_GENERIC: u8 = 0x10;
const GENERIC_INSTANCE: u8 = 0x15;

/// What can be compared of two signatures without resolving any type.
#[derive(Debug, Clone, Copy)]
pub struct Form {
    pub parameters: u32,
    /// The first element of the type that it returns.
    result: u8,
}

impl Form {
    /// Whether one method could stand for the other, as far as their results go. A generic type or
    /// an enum may be any other.
    pub fn returns_like(self, other: Self) -> bool {
        const VOID: u8 = 0x01;
        match (self.result, other.result) {
            // A modifier hides the type.
            (0x1f | 0x20, _) | (_, 0x1f | 0x20) => true,
            // These are `void`, `bool`, `char` and the numbers.
            (one @ VOID..=0x0d, other @ VOID..=0x0d) => one == other,
            (one, other) => one != VOID && other != VOID,
        }
    }
}

pub fn form(signature: &[u8]) -> Option<Form> {
    let mut reader = Reader(signature);
    if reader.u8()? & IS_GENERIC != 0 {
        reader.compressed()?;
    }
    Some(Form { parameters: reader.compressed()?, result: reader.u8()? })
}

/// The generic type of which a type specification is an instance.
pub fn generic_type(specification: &[u8]) -> Option<Token> {
    let [GENERIC_INSTANCE, _, rest @ ..] = specification else { return None };
    Token::of_type(Reader(rest).compressed()?)
}

/// A digest of a method's signature that is the same in every assembly, although tokens are not.
pub fn shape(metadata: &Metadata, signature: &[u8]) -> Option<u64> {
    let mut digest = Digest { metadata, reader: Reader(signature), hasher: FxHasher::default() };
    digest.method(0)?;
    Some(digest.hasher.finish())
}

struct Digest<'a> {
    metadata: &'a Metadata,
    reader: Reader<'a>,
    hasher: FxHasher,
}

impl Digest<'_> {
    fn number(&mut self) -> Option<u32> {
        self.reader.compressed().inspect(|number| number.hash(&mut self.hasher))
    }

    fn method(&mut self, depth: u32) -> Option<()> {
        if self.number()? & u32::from(IS_GENERIC) != 0 {
            self.number()?;
        }
        (0..=self.number()?).try_for_each(|_| self.element(depth))
    }

    fn type_name(&mut self) -> Option<()> {
        let Token { table, row } = Token::of_type(self.reader.compressed()?)?;
        let field = if table == Table::TYPE_DEF { Field::TYPE_NAME } else { Field::TYPE_REF_NAME };
        self.metadata.text(field, row).hash(&mut self.hasher);
        Some(())
    }

    fn element(&mut self, depth: u32) -> Option<()> {
        let depth = (depth < MAX_DEPTH).then_some(depth + 1)?;
        match self.number()? {
            // A pointer, a reference, a vector, or a mark on what follows.
            0x0f | 0x10 | 0x1d | 0x41 | 0x45 => self.element(depth),
            // A struct or a class.
            0x11 | 0x12 => self.type_name(),
            // A parameter of a generic type or method.
            0x13 | 0x1e => self.number().map(drop),
            // An array, with its rank, sizes and lower bounds.
            0x14 => {
                self.element(depth)?;
                self.number()?;
                (0..2)
                    .try_for_each(|_| (0..self.number()?).try_for_each(|_| self.number().map(drop)))
            }
            // An instance of a generic type.
            0x15 => {
                self.element(depth)?;
                (0..self.number()?).try_for_each(|_| self.element(depth))
            }
            // A function pointer.
            0x1b => self.method(depth),
            // A modifier.
            0x1f | 0x20 => self.type_name().and_then(|()| self.element(depth)),
            _ => Some(()),
        }
    }
}
