//! Unpacking compressed sections. Each decoder stops at a limit, whatever its input claims.

use std::fs::File;
use std::io::{self, Read};

use object::{LittleEndian as LE, elf, pod};

use crate::elf::Elf;

/// The most bytes of DWARF that are loaded for one module, and that are kept for all together.
pub const BUDGET: u64 = 1 << 30;
/// The dictionary of `xz -9`, and room for the decoder's tables.
const LARGEST_XZ_MEMORY_KIB: u32 = 65 << 10;

/// A section's bytes, unpacked; empty if there is none. Fails with `FileTooLarge` past `limit`.
pub fn section(elf: &Elf, name: &str, limit: u64) -> io::Result<Vec<u8>> {
    // Before `SHF_COMPRESSED`, the name said that a section was compressed.
    let (section, is_renamed) = match elf.section(name) {
        Some(section) => (section, false),
        None => match elf.section(&name.replace(".debug_", ".zdebug_")) {
            Some(section) => (section, true),
            None => return Ok(Vec::new()),
        },
    };
    let stored = elf.file.read(section.offset, section.length(), limit)?;
    let header = if section.is_compressed {
        pod::from_bytes::<elf::CompressionHeader64<LE>>(&stored)
            .ok()
            .map(|(header, packed)| (header.ch_type.get(LE), header.ch_size.get(LE), packed))
    } else if is_renamed {
        stored
            .strip_prefix(b"ZLIB")
            .and_then(|rest| rest.split_first_chunk())
            .map(|(size, packed)| (elf::ELFCOMPRESS_ZLIB, u64::from_be_bytes(*size), packed))
    } else {
        return Ok(stored);
    };
    let damaged = || io::Error::new(io::ErrorKind::InvalidData, format!("{name} does not unpack"));
    let (format, size, packed) = header.ok_or_else(damaged)?;
    if size > limit {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    // Both decoders fill the capacity, and keep no window beside it.
    let mut bytes = Vec::with_capacity(size as usize);
    let is_unpacked = match format {
        elf::ELFCOMPRESS_ZLIB => flate2::Decompress::new(true)
            .decompress_vec(packed, &mut bytes, flate2::FlushDecompress::Finish)
            .is_ok(),
        elf::ELFCOMPRESS_ZSTD => {
            zstd::bulk::Decompressor::new()?.decompress_to_buffer(packed, &mut bytes).is_ok()
        }
        _ => false,
    };
    if is_unpacked && bytes.len() as u64 == size { Ok(bytes) } else { Err(damaged()) }
}

/// Unpacks xz into a temporary file. Fails with `FileTooLarge` past `limit`.
pub fn xz(packed: &[u8], limit: u64) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    let decoder = lzma_rust2::XzReader::new_mem_limit(packed, false, LARGEST_XZ_MEMORY_KIB);
    match io::copy(&mut decoder.take(limit + 1), &mut file)? {
        length if length > limit => Err(io::ErrorKind::FileTooLarge.into()),
        _ => Ok(file),
    }
}
