//! The instance variables of objects, classes and modules (variable.c, shape.c).

use stackbraid_snapshot::{Address, Fields, WORD};

use super::error::ValueError;
use super::heap::Heap;
use super::slot::{Slot, types};
use super::table::Table;
use super::value::{Value, Words, pointer};
use crate::layout::values::{CONTENTS, ClassIvars, Embedding, SHAPE_NAME, ShapeLayout, TooComplex};

/// No more variables of one object are read than this.
const MAX_IVARS: u64 = 4096;
/// `SHAPE_IVAR`: a shape that adds a variable to its parent's.
const SHAPE_IVAR: u8 = 1;
/// How many variables fit in a slot, where there are no shapes.
const EMBEDDED_IVARS: u64 = 3;
pub const LARGEST_SHAPE: usize = 64;

/// Each variable's ID and value.
type Ivars = Vec<(u64, Address)>;

impl Heap<'_> {
    /// An object's or a class's variables, hidden ones included, in the order of `inspect`. Other
    /// types keep theirs in a table of the VM, which is not read.
    pub fn ivars(self, value: Address) -> Result<Ivars, ValueError> {
        let (memory, layout) = (self.objects.memory, &self.objects.layout.values);
        let slot = self.objects.object(value)?;
        let mut ivars = match (slot.ruby_type(), layout.class_ivars) {
            (types::OBJECT | types::IMEMO, _) => self.ivars_of_object(value, &slot)?,
            (types::CLASS | types::MODULE, ClassIvars::InExtension(offset)) => {
                match pointer(memory, pointer(memory, value + offset)? + WORD)?.non_null() {
                    Some(table) => self.ivars_in_table(table)?,
                    None => Vec::new(),
                }
            }
            (types::CLASS | types::MODULE, ClassIvars::Behind(offset)) => {
                self.ivars_by_shape(&slot, pointer(memory, value + offset)?, None)?
            }
            (types::CLASS | types::MODULE, ClassIvars::FieldsObject(offset)) => {
                match pointer(memory, value + offset)?.non_null() {
                    Some(fields) => self.ivars_of_object(fields, &self.objects.object(fields)?)?,
                    None => Vec::new(),
                }
            }
            _ => Vec::new(),
        };
        ivars.retain(|(_, value)| value.0 != layout.undef);
        Ok(ivars)
    }

    /// One variable, by a name such as `@size`.
    pub fn ivar(self, value: Address, name: &str) -> Result<Option<Address>, ValueError> {
        let is_it = |id| self.id_name(id).as_deref() == Some(name);
        Ok(self.ivars(value)?.into_iter().find(|&(id, _)| is_it(id)).map(|(_, value)| value))
    }

    /// The names of the members of a Struct or Data, which the class that defined them keeps.
    pub fn struct_members(self, value: Address) -> Result<Vec<String>, ValueError> {
        for class in self.objects.ancestors(self.objects.class_of(value)?) {
            let Some(members) = self.ivar(class, "__members__")? else { continue };
            let Value::Array(symbols) = self.objects.value(members)? else {
                return Err(ValueError::WrongType(members));
            };
            let name = |member| match self.objects.value(member)? {
                Value::Symbol(symbol) => {
                    self.symbol_name(symbol).ok_or(ValueError::Unreadable(member))
                }
                _ => Err(ValueError::WrongType(member)),
            };
            return symbols.read(self.objects.memory, MAX_IVARS)?.into_iter().map(name).collect();
        }
        Err(ValueError::WrongType(value))
    }

    fn ivars_of_object(self, object: Address, slot: &Slot) -> Result<Ivars, ValueError> {
        if self.objects.layout.values.shapes.is_none() {
            let values = self.ivar_words(object, slot).ok_or(ValueError::Unreadable(object))?;
            return self.ivars_by_index(object, values);
        }
        let embedded = self.embeds_ivars(slot).then_some(object + CONTENTS);
        let outside = slot.pointer_at(CONTENTS).unwrap_or_default();
        if let Embedding::UnlessExtended(_) = self.objects.layout.values.ivars_embedding {
            let contents = embedded.unwrap_or(outside + CONTENTS);
            return self.ivars_by_shape(slot, contents, None);
        }
        self.ivars_by_shape(slot, outside, embedded)
    }

    fn embeds_ivars(self, slot: &Slot) -> bool {
        match self.objects.layout.values.ivars_embedding {
            Embedding::WhenSet(flag) => slot.flags() & flag != 0,
            Embedding::WhenClear(flag) => slot.flags() & flag == 0,
            Embedding::UnlessExtended(flag) => {
                slot.ruby_type() == types::IMEMO || slot.flags() & flag == 0
            }
        }
    }

    /// The values of a `T_OBJECT`'s variables; `None` if they are in a table, or in another object.
    pub fn ivar_words(self, object: Address, slot: &Slot) -> Option<Words> {
        let (embedded, is_embedded) = (object + CONTENTS, self.embeds_ivars(slot));
        let Some(layout) = &self.objects.layout.values.shapes else {
            return Some(if is_embedded {
                Words { start: embedded, length: EMBEDDED_IVARS }
            } else {
                Words {
                    start: slot.pointer_at(CONTENTS + WORD)?,
                    length: slot.u32_at(CONTENTS)?.into(),
                }
            });
        };
        let id = (slot.flags() >> 32) as u32;
        let shape = self.shape(layout, self.shapes?, id).ok()?;
        let is_in_table = match layout.too_complex {
            TooComplex::TypeWithIdTable(kind) | TooComplex::Type(kind) => shape.kind == kind,
            TooComplex::IdBit(bit) => id & bit != 0,
        };
        let start = match self.objects.layout.values.ivars_embedding {
            _ if is_embedded => embedded,
            Embedding::UnlessExtended(_) => return None,
            _ => slot.pointer_at(CONTENTS)?,
        };
        (!is_in_table).then_some(Words { start, length: shape.count.into() })
    }

    /// The class's `iv_index_tbl` gives out indexes in order, and never deletes one.
    fn ivars_by_index(self, object: Address, values: Words) -> Result<Ivars, ValueError> {
        let memory = self.objects.memory;
        let ClassIvars::InExtension(offset) = self.objects.layout.values.class_ivars else {
            return Err(ValueError::WrongType(object));
        };
        let extension = pointer(memory, self.objects.class_of(object)? + offset)?;
        let Some(table) = pointer(memory, extension)?.non_null() else { return Ok(Vec::new()) };
        let ids = self.ivars_in_table(table)?.into_iter().map(|(id, _)| id);
        Ok(ids.zip(values.read(memory, MAX_IVARS)?).collect())
    }

    fn ivars_in_table(self, table: Address) -> Result<Ivars, ValueError> {
        let memory = self.objects.memory;
        let entries = Table::st(self.objects, table)?.entries(memory, MAX_IVARS)?;
        Ok(entries.into_iter().map(|entry| (entry.key.0, entry.value)).collect())
    }

    /// `outside` is their array unless they are `embedded`. If the shape is too complex it is their
    /// table, even where the object is still flagged as embedded.
    fn ivars_by_shape(
        self,
        slot: &Slot,
        outside: Address,
        embedded: Option<Address>,
    ) -> Result<Ivars, ValueError> {
        let (Some(layout), Some(list)) = (self.objects.layout.values.shapes, self.shapes) else {
            return Err(ValueError::Unreadable(Address::NULL));
        };
        let id = (slot.flags() >> 32) as u32;
        let mut shape = self.shape(&layout, list, id)?;
        match layout.too_complex {
            TooComplex::TypeWithIdTable(kind) if shape.kind == kind => {
                return self.objects.id_table(outside);
            }
            TooComplex::Type(kind) if shape.kind == kind => return self.ivars_in_table(outside),
            TooComplex::IdBit(bit) if id & bit != 0 => return self.ivars_in_table(outside),
            _ => {}
        }
        let values = Words { start: embedded.unwrap_or(outside), length: shape.count.into() };
        let values = values.read(self.objects.memory, MAX_IVARS)?;
        let mut ivars = Vec::with_capacity(values.len());
        // Besides one for each variable, a chain has a few shapes that change the capacity.
        for _ in 0..2 * u32::from(shape.count) + 8 {
            let Some(index) = shape.count.checked_sub(1) else {
                ivars.reverse();
                return Ok(ivars);
            };
            if let (SHAPE_IVAR, Some(&value)) = (shape.kind, values.get(usize::from(index))) {
                ivars.push((shape.name, value));
            }
            shape = self.shape(&layout, list, shape.parent)?;
        }
        Err(ValueError::Damaged(list))
    }

    fn shape(self, layout: &ShapeLayout, list: Address, id: u32) -> Result<Shape, ValueError> {
        let at = list + u64::from(id & layout.index_mask) * layout.size;
        let mut fields = [0; LARGEST_SHAPE];
        self.tables
            .memory
            .read(at, &mut fields[..layout.size as usize])
            .ok_or(ValueError::Unreadable(at))?;
        let field = |offset| fields.u32_at(offset).unwrap_or(0);
        Ok(Shape {
            name: fields.word_at(SHAPE_NAME).unwrap_or(0),
            parent: field(layout.parent),
            count: field(layout.count) as u16 & layout.count_mask,
            kind: field(layout.kind) as u8,
        })
    }
}

struct Shape {
    name: u64,
    parent: u32,
    /// The variables of an object that has this shape.
    count: u16,
    kind: u8,
}
