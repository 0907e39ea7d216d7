//! How values are encoded. [`layout`](super::layout) says which values a record holds.

use std::rc::Rc;

#[derive(Debug, PartialEq, Eq)]
pub enum DecodeError {
    /// The bytes end too soon, or are no value of the type.
    Malformed,
    /// A variant that a later release added.
    UnknownVariant,
}

pub type Decoded<T> = Result<T, DecodeError>;

/// A value that a recording can hold.
pub trait Wire: Sized {
    fn put(&self, out: &mut Vec<u8>);

    /// Takes a value off the front of the bytes.
    fn take(bytes: &mut &[u8]) -> Decoded<Self>;
}

pub fn put_scalar(value: &(impl serde::Serialize + ?Sized), out: &mut Vec<u8>) {
    postcard::to_io(value, out).expect("memory can always be written");
}

pub fn take_scalar<'a, T: serde::Deserialize<'a>>(bytes: &mut &'a [u8]) -> Decoded<T> {
    let value;
    (value, *bytes) = postcard::take_from_bytes(bytes).or(Err(DecodeError::Malformed))?;
    Ok(value)
}

macro_rules! scalars {
    ($($scalar:ty),*) => {$(
        impl Wire for $scalar {
            fn put(&self, out: &mut Vec<u8>) {
                put_scalar(self, out);
            }

            fn take(bytes: &mut &[u8]) -> Decoded<Self> {
                take_scalar(bytes)
            }
        }
    )*};
}

scalars!((), bool, u32, u64, i64, String, Rc<str>);

/// A struct is its fields, in the order given here. `added` fields follow, and have their default
/// if the record ends before them. `unstored` ones always have it.
macro_rules! fields {
    ($name:ident { $($field:tt: $type:ty),* $(,)? }
     $(added { $($added:ident: $added_type:ty),* $(,)? })?
     $(unstored { $($unstored:ident),* })?) => {
        impl Wire for $name {
            fn put(&self, out: &mut Vec<u8>) {
                $(<$type as Wire>::put(&self.$field, out);)*
                $($(<$added_type as Wire>::put(&self.$added, out);)*)?
            }

            fn take(bytes: &mut &[u8]) -> Decoded<Self> {
                Ok(Self {
                    $($field: <$type as Wire>::take(bytes)?,)*
                    $($($added: match bytes {
                        [] => Default::default(),
                        _ => <$added_type as Wire>::take(bytes)?,
                    },)*)?
                    $($($unstored: Default::default(),)*)?
                })
            }
        }
    };
}

/// An enum is its variant's number, and then that variant's fields. `else` names the variant that
/// stands in for those of later releases.
macro_rules! variants {
    ($name:ident $(<$($parameter:ident),*>)? {
        $($number:literal => $variant:ident $(($($field:ident: $type:ty),*))?),* $(,)?
    } $(else $fallback:ident)?) => {
        impl $(<$($parameter: Wire),*>)? Wire for $name $(<$($parameter),*>)? {
            fn put(&self, out: &mut Vec<u8>) {
                match self {$(
                    Self::$variant $(($($field),*))? => {
                        u32::put(&$number, out);
                        $($(<$type as Wire>::put($field, out);)*)?
                    }
                )*}
            }

            fn take(bytes: &mut &[u8]) -> Decoded<Self> {
                match u32::take(bytes)? {
                    $($number => Ok(Self::$variant $(($(<$type as Wire>::take(bytes)?),*))?),)*
                    _ => Err(DecodeError::UnknownVariant)$(.or(Ok(Self::$fallback)))?,
                }
            }
        }
    };
}

pub(super) use {fields, variants};

variants!(Option<T> { 0 => None, 1 => Some(value: T) });
variants!(Result<T, E> { 0 => Ok(value: T), 1 => Err(error: E) });

impl<T: Wire> Wire for Rc<T> {
    fn put(&self, out: &mut Vec<u8>) {
        T::put(self, out);
    }

    fn take(bytes: &mut &[u8]) -> Decoded<Self> {
        T::take(bytes).map(Rc::new)
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(bytes: &mut &[u8]) -> Decoded<Self> {
        Ok((A::take(bytes)?, B::take(bytes)?))
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        self.iter().for_each(|item| item.put(out));
    }

    /// The count is untrusted, so nothing is reserved for it.
    fn take(bytes: &mut &[u8]) -> Decoded<Self> {
        (0..u64::take(bytes)?).map(|_| T::take(bytes)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq)]
    struct Grown {
        first: u32,
        second: Option<String>,
        third: u64,
    }

    fields!(Grown { first: u32 } added { second: Option<String>, third: u64 });

    #[test]
    fn a_record_from_before_a_field_was_added_has_its_default() {
        let grown = |second: Option<&str>, third| {
            Ok(Grown { first: 300, second: second.map(Into::into), third })
        };
        let bytes = [0xac, 0x02, 1, 2, b'h', b'i', 7];
        assert_eq!(Grown::take(&mut &bytes[..2]), grown(None, 0));
        assert_eq!(Grown::take(&mut &bytes[..6]), grown(Some("hi"), 0));
        assert_eq!(Grown::take(&mut &bytes[..]), grown(Some("hi"), 7));
        assert_eq!(Grown::take(&mut &bytes[..5]), Err(DecodeError::Malformed));

        let mut written = Vec::new();
        grown(Some("hi"), 7).unwrap().put(&mut written);
        assert_eq!(written, bytes);
    }

    #[test]
    fn a_list_that_claims_more_items_than_it_has_is_malformed() {
        let bytes = [&[0xff; 9][..], &[1, 5, 6]].concat();
        assert_eq!(Vec::<u64>::take(&mut &bytes[..]), Err(DecodeError::Malformed));
    }
}
