//! What DWARF says of a C program's structs and enums.

use std::io;

use gimli::{AttributeValue, DebuggingInformationEntry, Reader as _, Unit, UnitOffset};
use rustc_hash::FxHashMap;

use super::reader::Reader;

/// The most members and enumerators that are kept, of each. Ruby has a few thousand.
const MAX_ENTRIES: usize = 50_000;
const LONGEST_NAME: usize = 200;
/// How deeply structs may nest, and how many typedefs may stand for one another.
const MAX_DEPTH: usize = 12;

/// Where a member lies in the outermost struct. Both are in bits, for the sake of bit fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Member {
    /// From the struct's start.
    pub bit_offset: u64,
    /// Zero for an array.
    pub bit_size: u64,
}

/// Some of a program's structs, and all of its enumerators.
#[derive(Debug, Default)]
pub struct Types {
    members: FxHashMap<String, Member>,
    enumerators: FxHashMap<String, u64>,
}

impl Types {
    /// By a path such as `rb_vm_struct.ractor.set`. A struct's name alone gives all of it.
    pub fn member(&self, path: &str) -> Option<Member> {
        self.members.get(path).copied()
    }

    /// The value of a constant of any enum.
    pub fn enumerator(&self, name: &str) -> Option<u64> {
        self.enumerators.get(name).copied()
    }

    /// Of several structs with one name, the first counts.
    pub(super) fn read(dwarf: &gimli::Dwarf<Reader<'_>>, structs: &[&str]) -> io::Result<Self> {
        let read = || {
            let files = [Some(dwarf), dwarf.sup()].into_iter().flatten().map(File::open);
            let files: Vec<_> = files.collect::<Result<_, _>>()?;
            let mut types = Self::default();
            for (file, units) in files.iter().map(|file| &file.units).enumerate() {
                for unit in units {
                    types.add_unit(Place { files: &files, file, unit }, structs)?;
                }
            }
            Ok(types)
        };
        read().map_err(|error: gimli::Error| io::Error::new(io::ErrorKind::InvalidData, error))
    }

    /// C declares its types at the top level. Rust's mirrors of them lie deeper, in namespaces.
    fn add_unit(&mut self, place: Place<'_, '_>, structs: &[&str]) -> gimli::Result<()> {
        let mut tree = place.unit.entries_tree(None)?;
        let mut children = tree.root()?.children();
        while let Some(child) = children.next()? {
            let entry = child.entry();
            if entry.tag() == gimli::DW_TAG_enumeration_type {
                self.add_enumerators(place, child)?;
            } else if entry.tag() == gimli::DW_TAG_structure_type
                && let Some(size) = number(entry, gimli::DW_AT_byte_size)
                && let Some(name) = place.name(entry)?
                && structs.contains(&name.as_str())
                && !self.members.contains_key(&name)
            {
                self.add_members(place, entry.offset(), &name, 0, 0)?;
                self.members.insert(name, Member { bit_offset: 0, bit_size: bits(size) });
            }
        }
        Ok(())
    }

    fn add_enumerators<'a>(
        &mut self,
        place: Place<'_, 'a>,
        node: gimli::EntriesTreeNode<'_, '_, Reader<'a>>,
    ) -> gimli::Result<()> {
        let mut children = node.children();
        while let Some(child) = children.next()? {
            if let Some(value) = number(child.entry(), gimli::DW_AT_const_value)
                && let Some(name) = place.name(child.entry())?
                && self.enumerators.len() < MAX_ENTRIES
            {
                self.enumerators.entry(name).or_insert(value);
            }
        }
        Ok(())
    }

    /// Adds the members of the struct or union at `offset`, which begins `start` bits in.
    fn add_members(
        &mut self,
        place: Place<'_, '_>,
        offset: UnitOffset,
        path: &str,
        start: u64,
        depth: usize,
    ) -> gimli::Result<()> {
        let mut tree = place.unit.entries_tree(Some(offset))?;
        let mut children = tree.root()?.children();
        while let Some(child) = children.next()? {
            let entry = child.entry();
            if depth >= MAX_DEPTH || self.members.len() >= MAX_ENTRIES {
                return Err(gimli::Error::TooManyIterations);
            }
            if entry.tag() != gimli::DW_TAG_member {
                continue;
            }
            let Some((type_place, its_type)) = place.type_of(entry)? else { continue };
            let mut member = member(entry, &its_type, place.unit.encoding().address_size);
            member.bit_offset = member.bit_offset.saturating_add(start);
            // The members of an anonymous union count as those of the struct around it.
            let name = place.name(entry)?.map(|name| format!("{path}.{name}"));
            if matches!(its_type.tag(), gimli::DW_TAG_structure_type | gimli::DW_TAG_union_type) {
                let path = name.as_deref().unwrap_or(path);
                self.add_members(
                    type_place,
                    its_type.offset(),
                    path,
                    member.bit_offset,
                    depth + 1,
                )?;
            }
            self.members.extend(name.map(|name| (name, member)));
        }
        Ok(())
    }
}

type Entry<'a> = DebuggingInformationEntry<Reader<'a>>;

/// The file itself, or the one that `dwz` has moved shared types to.
struct File<'d, 'a> {
    dwarf: &'d gimli::Dwarf<Reader<'a>>,
    units: Vec<Unit<Reader<'a>>>,
}

impl<'d, 'a> File<'d, 'a> {
    fn open(dwarf: &'d gimli::Dwarf<Reader<'a>>) -> gimli::Result<Self> {
        let (mut headers, mut units) = (dwarf.units(), Vec::new());
        while let Some(header) = headers.next()? {
            if units.len() >= MAX_ENTRIES {
                return Err(gimli::Error::TooManyIterations);
            }
            units.push(Unit { line_program: None, ..dwarf.unit(header)? });
        }
        Ok(Self { dwarf, units })
    }
}

/// The unit that an entry lies in.
#[derive(Clone, Copy)]
struct Place<'d, 'a> {
    files: &'d [File<'d, 'a>],
    file: usize,
    unit: &'d Unit<Reader<'a>>,
}

impl<'a> Place<'_, 'a> {
    fn name(self, entry: &Entry<'a>) -> gimli::Result<Option<String>> {
        let Some(value) = entry.attr_value(gimli::DW_AT_name) else { return Ok(None) };
        let name = self.files[self.file].dwarf.attr_string(self.unit, value)?;
        let name = name.to_string_lossy()?;
        Ok((name.len() <= LONGEST_NAME).then(|| name.into_owned()))
    }

    fn follow(self, reference: AttributeValue<Reader<'a>>) -> Option<(Self, UnitOffset)> {
        let (file, at) = match reference {
            AttributeValue::UnitRef(offset) => return Some((self, offset)),
            AttributeValue::DebugInfoRef(at) => (self.file, at),
            AttributeValue::DebugInfoRefSup(at) => (1, at),
            _ => return None,
        };
        let units = &self.files.get(file)?.units;
        let after = units.partition_point(|unit| unit.header.debug_info_offset() <= Some(at));
        let unit = units[..after].last()?;
        Some((Self { file, unit, ..self }, at.to_unit_offset(&unit.header)?))
    }

    /// A member's type, past its typedefs and qualifiers.
    fn type_of(self, member: &Entry<'a>) -> gimli::Result<Option<(Self, Entry<'a>)>> {
        use gimli::{DW_TAG_atomic_type, DW_TAG_const_type, DW_TAG_typedef, DW_TAG_volatile_type};
        let aliases = [DW_TAG_typedef, DW_TAG_const_type, DW_TAG_volatile_type, DW_TAG_atomic_type];
        let (mut place, mut reference) = (self, member.attr_value(gimli::DW_AT_type));
        for _ in 0..MAX_DEPTH {
            let Some((next, offset)) = reference.and_then(|to| place.follow(to)) else { break };
            let entry = next.unit.entry(offset)?;
            if !aliases.contains(&entry.tag()) {
                return Ok(Some((next, entry)));
            }
            (place, reference) = (next, entry.attr_value(gimli::DW_AT_type));
        }
        Ok(None)
    }
}

fn number(entry: &Entry<'_>, attribute: gimli::DwAt) -> Option<u64> {
    let value = entry.attr_value(attribute)?;
    value.udata_value().or_else(|| Some(value.sdata_value()? as u64))
}

fn bits(bytes: u64) -> u64 {
    bytes.saturating_mul(8)
}

fn member(entry: &Entry<'_>, its_type: &Entry<'_>, address_size: u8) -> Member {
    let type_size = match number(its_type, gimli::DW_AT_byte_size) {
        Some(size) => size,
        None if its_type.tag() == gimli::DW_TAG_pointer_type => address_size.into(),
        None => 0,
    };
    let bit_size = number(entry, gimli::DW_AT_bit_size).unwrap_or(bits(type_size));
    let start = bits(number(entry, gimli::DW_AT_data_member_location).unwrap_or(0));
    let bit_offset = match number(entry, gimli::DW_AT_bit_offset) {
        // Before DWARF 5, a bit field is counted from the most significant bit of its unit.
        Some(from_top) => {
            let unit = bits(number(entry, gimli::DW_AT_byte_size).unwrap_or(type_size));
            start.wrapping_add(unit).wrapping_sub(from_top).wrapping_sub(bit_size)
        }
        None => number(entry, gimli::DW_AT_data_bit_offset).unwrap_or(start),
    };
    Member { bit_offset, bit_size }
}
