//! Reading little-endian numbers off the front of untrusted bytes.

/// The bytes that are left.
#[derive(Debug, Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn at(bytes: &'a [u8], offset: usize) -> Option<Self> {
        bytes.get(offset..).map(Self)
    }

    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    /// An unsigned number of up to four bytes.
    pub fn number(&mut self, size: usize) -> Option<u32> {
        Some(self.take(size)?.iter().rfold(0, |high, &byte| high << 8 | u32::from(byte)))
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.number(4)
    }

    /// ECMA-335's compressed unsigned number.
    pub fn compressed(&mut self) -> Option<u32> {
        self.compressed_with_width().map(|(value, _)| value)
    }

    /// Its signed kind, which keeps the sign in the lowest bit.
    pub fn signed(&mut self) -> Option<i32> {
        let (value, bits) = self.compressed_with_width()?;
        Some((value >> 1) as i32 - ((value as i32 & 1) << (bits - 1)))
    }

    fn compressed_with_width(&mut self) -> Option<(u32, u32)> {
        let first = self.u8()?;
        let (more, bits) = *[(0, 7), (1, 14), (3, 29)].get(first.leading_ones() as usize)?;
        let value =
            self.take(more)?.iter().fold(u32::from(first), |high, &low| high << 8 | u32::from(low));
        Some((value & ((1 << bits) - 1), bits))
    }

    /// The bytes before the next NUL.
    pub fn c_string(&mut self) -> Option<&'a [u8]> {
        let text = self.take(memchr::memchr(0, self.0)?)?;
        self.u8().map(|_| text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values are those of ECMA-335, II.23.2.
    #[test]
    fn compressed_numbers_have_three_widths() {
        let mut unsigned = Reader(&[0x7f, 0xae, 0x57, 0xc0, 0, 0x40, 0, 0xe0]);
        let read = [(); 4].map(|()| unsigned.compressed());
        assert_eq!(read, [Some(0x7f), Some(0x2e57), Some(0x4000), None]);

        let mut signed = Reader(&[0x06, 0x7b, 0x80, 0x01, 0xc0, 0, 0, 1]);
        assert_eq!([(); 4].map(|()| signed.signed().unwrap()), [3, -3, -8192, -268_435_456]);
    }
}
