//! The one place where the bytes of a Ruby String become text.

use std::fmt::Write;

use encoding_rs as codecs;

/// No character of an encoding that we transcode is longer than this.
const LONGEST_CHARACTER: usize = 4;

/// An index in `Encoding.list`, which is the same in every supported Ruby.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Encoding(pub u8);

enum Codec {
    Utf8,
    Utf16(fn([u8; 2]) -> u16),
    Utf32(fn([u8; 4]) -> u32),
    /// A part of ISO 8859, in which 0x80 to 0x9f are controls whatever the codec makes of them.
    Iso8859(&'static codecs::Encoding),
    Legacy(&'static codecs::Encoding),
    AsciiOnly,
}

impl Encoding {
    pub const UTF_8: Self = Self(1);

    /// Whether it is binary or US-ASCII, in which Ruby sees only single bytes.
    pub fn is_bytes(self) -> bool {
        matches!(self.0, 0 | 2)
    }

    pub fn is_unicode(self) -> bool {
        !self.is_bytes() && matches!(self.codec(), Codec::Utf8 | Codec::Utf16(_) | Codec::Utf32(_))
    }

    fn codec(self) -> Codec {
        match self.0 {
            // Binary and US-ASCII strings are read as UTF-8: under `LANG=C`, paths are such.
            0..=2 | 9 | 95 | 97 | 101 => Codec::Utf8,
            3 => Codec::Utf16(u16::from_be_bytes),
            4 => Codec::Utf16(u16::from_le_bytes),
            5 => Codec::Utf32(u32::from_be_bytes),
            6 => Codec::Utf32(u32::from_le_bytes),
            10 | 80 | 81 => Codec::Legacy(codecs::EUC_JP),
            11 | 39 => Codec::Legacy(codecs::SHIFT_JIS),
            12 | 13 | 76 => Codec::Legacy(codecs::BIG5),
            16 | 18 => Codec::Legacy(codecs::EUC_KR),
            20 => Codec::Legacy(codecs::GB18030),
            21 | 83 => Codec::Legacy(codecs::GBK),
            22 => Codec::Iso8859(codecs::WINDOWS_1252),
            23 => Codec::Iso8859(codecs::ISO_8859_2),
            24 => Codec::Iso8859(codecs::ISO_8859_3),
            25 => Codec::Iso8859(codecs::ISO_8859_4),
            26 => Codec::Iso8859(codecs::ISO_8859_5),
            27 => Codec::Iso8859(codecs::ISO_8859_6),
            28 => Codec::Iso8859(codecs::ISO_8859_7),
            29 => Codec::Iso8859(codecs::ISO_8859_8),
            30 => Codec::Iso8859(codecs::WINDOWS_1254),
            31 => Codec::Iso8859(codecs::ISO_8859_10),
            32 | 91 => Codec::Iso8859(codecs::WINDOWS_874),
            33 => Codec::Iso8859(codecs::ISO_8859_13),
            34 => Codec::Iso8859(codecs::ISO_8859_14),
            35 => Codec::Iso8859(codecs::ISO_8859_15),
            36 => Codec::Iso8859(codecs::ISO_8859_16),
            37 => Codec::Legacy(codecs::KOI8_R),
            38 => Codec::Legacy(codecs::KOI8_U),
            40 => Codec::Legacy(codecs::WINDOWS_1250),
            41 => Codec::Legacy(codecs::WINDOWS_1251),
            42 => Codec::Legacy(codecs::WINDOWS_1252),
            43 => Codec::Legacy(codecs::WINDOWS_1253),
            44 => Codec::Legacy(codecs::WINDOWS_1254),
            45 => Codec::Legacy(codecs::WINDOWS_1257),
            62 => Codec::Legacy(codecs::IBM866),
            64 => Codec::Legacy(codecs::WINDOWS_1258),
            68 => Codec::Legacy(codecs::X_MAC_CYRILLIC),
            71 => Codec::Legacy(codecs::MACINTOSH),
            89 => Codec::Legacy(codecs::WINDOWS_1256),
            90 => Codec::Legacy(codecs::WINDOWS_1255),
            92 => Codec::Legacy(codecs::WINDOWS_874),
            _ => Codec::AsciiOnly,
        }
    }

    /// The bytes as text, with `\xE9` for each that can't be transcoded. So different bytes never
    /// lose their difference.
    pub fn text(self, bytes: &[u8]) -> String {
        if let (Codec::Utf8, Ok(text)) = (self.codec(), str::from_utf8(bytes)) {
            return text.into();
        }
        let mut text = String::with_capacity(bytes.len());
        for (character, bytes) in self.pieces(bytes) {
            match character {
                Some(character) => text.push(character),
                None => _ = write!(text, "\\x{:02X}", bytes[0]),
            }
        }
        text
    }

    /// Each character with its bytes, and alone each byte that can't be transcoded.
    pub fn pieces(self, mut bytes: &[u8]) -> impl Iterator<Item = (Option<char>, &[u8])> {
        let codec = self.codec();
        std::iter::from_fn(move || {
            let mut lengths = 1..=bytes.len().min(LONGEST_CHARACTER);
            let found = lengths.find_map(|length| Some((codec.decode(&bytes[..length])?, length)));
            let (character, length) = found.unzip();
            Some((character, bytes.split_off(..length.unwrap_or(1))?))
        })
    }
}

impl Codec {
    /// The one character that these bytes are.
    fn decode(&self, bytes: &[u8]) -> Option<char> {
        match (self, bytes) {
            (Self::Utf16(unit), _) => {
                let (units, []) = bytes.as_chunks() else { return None };
                only(char::decode_utf16(units.iter().copied().map(unit)))?.ok()
            }
            (Self::Utf32(unit), _) => char::from_u32(unit(bytes.try_into().ok()?)),
            (_, &[byte @ ..0x80]) | (Self::Iso8859(_), &[byte @ ..0xa0]) => Some(byte.into()),
            (Self::Utf8, _) => only(str::from_utf8(bytes).ok()?.chars()),
            (Self::Iso8859(codec) | Self::Legacy(codec), _) => {
                let text = codec.decode_without_bom_handling_and_without_replacement(bytes)?;
                // Some encodings have two codes for a character. Only one may become it.
                if *codec.encode(&text).0 == *bytes { only(text.chars()) } else { None }
            }
            (Self::AsciiOnly, _) => None,
        }
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next()?;
    items.next().is_none().then_some(first)
}

#[cfg(test)]
mod tests {
    use rustc_hash::FxHashSet;

    use super::*;

    const WINDOWS_31J: Encoding = Encoding(11);

    #[test]
    fn other_encodings_are_transcoded_and_bad_bytes_are_escaped() {
        assert_eq!(Encoding(22).text(b"caf\xE9"), "café");
        assert_eq!(WINDOWS_31J.text(b"\x8C\x76\x8E\x5A!"), "計算!");
        assert_eq!(Encoding(4).text(b"a\0\x3D\xD8\x00\xDE"), "a😀");
        assert_eq!(Encoding::UTF_8.text(b"caf\xE9 \xC3\xA9"), r"caf\xE9 é");
        assert_eq!(Encoding(127).text(b"a\xC3\xA9"), r"a\xC3\xA9");
    }

    #[test]
    fn no_two_codes_become_one_text() {
        let texts = (0x8000..=u16::MAX).map(|code| WINDOWS_31J.text(&code.to_be_bytes()));
        assert_eq!(texts.collect::<FxHashSet<_>>().len(), 0x8000);
    }
}
