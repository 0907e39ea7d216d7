//! Finding an assembly's portable PDB, and asking it for lines.

use std::io::{self, Read};
use std::path::Path;
use std::rc::Rc;

use flate2::read::DeflateDecoder;

use super::assembly::{Assembly, LARGEST};
use super::{Method, Vm};
use crate::format::metadata::Metadata;
use crate::format::pe::DebugEntry;
use crate::format::{Reader, pdb};

impl Vm<'_> {
    /// A method's file, and the line of an offset in its IL.
    pub(super) fn position(
        self,
        method: &Method,
        at: Option<u32>,
    ) -> Option<(Rc<str>, Option<u32>)> {
        let assembly = &method.assembly;
        let pdb = assembly.pdb.get_or_init(|| self.find_pdb(assembly)).as_ref()?;
        let (document, line) = pdb::position(pdb, method.row, at)?;
        let mut documents = assembly.documents.borrow_mut();
        let path =
            documents.entry(document).or_insert_with(|| pdb::path(pdb, document).map(Into::into));
        Some((path.clone()?, line))
    }

    fn find_pdb(self, assembly: &Assembly) -> Option<Metadata> {
        let image = assembly.image.as_ref()?;
        let directory = image.bytes(self, image.headers.debug)?;
        let entry = |kind| DebugEntry::all(&directory).find(|entry| entry.kind == kind);
        if let Some(embedded) = entry(DebugEntry::EMBEDDED) {
            let data = image.bytes(self, embedded.data)?;
            return Metadata::parse(read_bounded(DeflateDecoder::new(data.get(8..)?)).ok()?);
        }
        // A precompiled assembly lists a symbol file for its machine code before its own.
        let link = DebugEntry::all(&directory)
            .filter(|entry| entry.kind == DebugEntry::CODE_VIEW)
            .last()?;
        let data = image.bytes(self, link.data)?;
        let id = [data.get(4..20)?, &link.stamp.to_le_bytes()].concat();
        let built_at = str::from_utf8(Reader::at(&data, 24)?.c_string()?).ok()?;
        let beside = self
            .known
            .home
            .join(&assembly.module.path)
            .with_file_name(built_at.rsplit(['/', '\\']).next()?);
        let (path, bytes) = [&beside, Path::new(built_at)].into_iter().find_map(|path| {
            Some((path, self.known.root.open(path).and_then(read_bounded).ok()?))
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
}

fn read_bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(LARGEST.into()).read_to_end(&mut bytes).map(|_| bytes)
}
