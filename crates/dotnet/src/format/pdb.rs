//! Files and lines, from a portable PDB.

use super::Reader;
use super::metadata::{Field, Metadata};

const LONGEST_PATH: usize = 4096;

/// The document and the line of an IL offset. With no offset, the method's first document.
pub fn position(pdb: &Metadata, method: u32, at: Option<u32>) -> Option<(u32, Option<u32>)> {
    let mut points = Reader(pdb.blob(Field::SEQUENCE_POINTS, method)?);
    let _locals = points.compressed()?;
    let mut document = match pdb.number(Field::METHOD_DOCUMENT, method)? {
        0 => points.compressed()?,
        only => only,
    };
    let (mut found, mut offset) = ((document, None::<u32>), None::<u32>);
    while let Some(step) = points.compressed() {
        if step == 0 && offset.is_some() {
            document = points.compressed()?;
            continue;
        }
        offset = Some(offset.unwrap_or(0).checked_add(step)?);
        if offset > at {
            break;
        }
        // A point that spans nothing is hidden: its code belongs to no line of its own.
        if (points.compressed()?, points.compressed()?) != (0, 0) {
            let line = match found.1 {
                Some(previous) => previous.checked_add_signed(points.signed()?)?,
                None => points.compressed()?,
            };
            let _column = points.compressed()?;
            found = (document, Some(line));
        }
    }
    Some(found)
}

/// A document's path.
pub fn path(pdb: &Metadata, document: u32) -> Option<String> {
    let mut name = Reader(pdb.blob(Field::DOCUMENT_NAME, document)?);
    let separator = Some(name.take(1)?).filter(|&separator| separator != [0]).unwrap_or_default();
    let (mut parts, mut length) = (Vec::new(), 0);
    while let Some(part) = name.compressed() {
        let part = pdb.blob_at(part)?;
        length = Some(length + part.len() + 1).filter(|&length| length <= LONGEST_PATH)?;
        parts.push(part);
    }
    Some(String::from_utf8_lossy(&parts.join(separator)).into_owned())
}
