//! Finding an assembly's portable PDB, and asking it for lines.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::rc::Rc;

use flate2::read::DeflateDecoder;
use stackbraid_process::{BoundedFile, allowance};

use super::Vm;
use super::assembly::LARGEST;
use crate::format::metadata::Metadata;
use crate::format::pe::DebugEntry;
use crate::format::{Reader, pdb};
use crate::model::{Assembly, Method};

const ABSENT: [ErrorKind; 4] = [
    ErrorKind::NotFound,
    ErrorKind::NotADirectory,
    ErrorKind::PermissionDenied,
    ErrorKind::InvalidFilename,
];

impl Vm<'_> {
    /// A method's file, and the line of an offset in its IL.
    pub(super) fn position(
        self,
        method: &Method,
        at: Option<u32>,
    ) -> Option<(Rc<str>, Option<u32>)> {
        let assembly = &method.assembly;
        let pdb =
            assembly.lazy.pdb.get_or_insert_with((), || self.find_pdb(assembly).map(Rc::new))?;
        let (document, line) = pdb::position(&pdb, method.row, at)?;
        let path = || pdb::path(&pdb, document).map(Into::into);
        Some((assembly.lazy.documents.get_or_insert_with(document, path)?, line))
    }

    fn find_pdb(self, assembly: &Assembly) -> Option<Metadata> {
        let image = assembly.image.as_ref()?;
        let directory = self.in_image(image, image.headers.debug)?;
        let entry = |kind| DebugEntry::all(&directory).find(|entry| entry.kind == kind);
        if let Some(embedded) = entry(DebugEntry::EMBEDDED) {
            let data = self.in_image(image, embedded.data)?;
            let unpacked = unpack(&data).inspect_err(|error| self.warn_unreadable(assembly, error));
            return Metadata::parse(unpacked.ok()?);
        }
        // A precompiled assembly lists a symbol file for its machine code before its own.
        let link = DebugEntry::all(&directory)
            .filter(|entry| entry.kind == DebugEntry::CODE_VIEW)
            .last()?;
        let data = self.in_image(image, link.data)?;
        let id = [data.get(4..20)?, &link.stamp.to_le_bytes()].concat();
        let built_at = str::from_utf8(Reader::at(&data, 24)?.c_string()?).ok()?;
        let beside = self
            .state
            .home
            .join(&assembly.module.path)
            .with_file_name(built_at.rsplit(['/', '\\']).next()?);
        let (path, bytes) = [&beside, Path::new(built_at)].into_iter().find_map(|path| {
            match self.root.open(path).and_then(read) {
                Ok(bytes) => return Some((path, bytes)),
                // Most assemblies come without one, and name a directory of their builder's.
                Err(error) if ABSENT.contains(&error.kind()) => {}
                Err(error) => self.warn_unreadable(assembly, &error),
            }
            None
        })?;
        let pdb = Metadata::parse(bytes).filter(|pdb| pdb.pdb_id() == Some(&id));
        if pdb.is_none() {
            self.warn(format!(
                "{} is not a portable PDB of this build of {}, so its methods have no lines",
                path.display(),
                assembly.module.file_name()
            ));
        }
        pdb
    }

    fn warn_unreadable(self, assembly: &Assembly, error: &io::Error) {
        let name = assembly.module.file_name();
        self.warn(format!("can't read the PDB of {name}: {error}; its methods have no lines"));
    }
}

fn read(file: File) -> io::Result<Vec<u8>> {
    let file = BoundedFile::new(file)?;
    file.read(0, file.length(), LARGEST.into())
}

/// An embedded PDB is `MPDB`, its size, and its deflated bytes.
fn unpack(embedded: &[u8]) -> io::Result<Vec<u8>> {
    let size = Reader::at(embedded, 4).and_then(|mut reader| reader.u32());
    let (size, packed) = size.zip(embedded.get(8..)).ok_or(ErrorKind::UnexpectedEof)?;
    if size > LARGEST || u64::from(size) > allowance(packed.len() as u64) {
        return Err(ErrorKind::FileTooLarge.into());
    }
    let mut bytes = vec![0; size as usize];
    DeflateDecoder::new(packed).read_exact(&mut bytes).map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn embedded(size: u32) -> Vec<u8> {
        let mut bytes = [*b"MPDB", size.to_le_bytes()].concat();
        let zeros = io::repeat(0).take(size.into());
        flate2::read::DeflateEncoder::new(zeros, Default::default())
            .read_to_end(&mut bytes)
            .unwrap();
        bytes
    }

    #[test]
    fn a_small_embedded_pdb_may_not_unpack_to_much() {
        assert_eq!(unpack(&embedded(1000)).unwrap(), [0; 1000]);
        assert_eq!(unpack(&embedded(20 << 20)).unwrap_err().kind(), ErrorKind::FileTooLarge);
    }
}
