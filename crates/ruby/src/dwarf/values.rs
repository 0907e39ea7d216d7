//! Objects: Strings, Arrays, Hashes, classes and instance variables.

use stackbraid_snapshot::WORD;

use super::reader::{Path, Reader};
use crate::layout::heap::ClassTable;
use crate::layout::values::{
    CLASS, CONTENTS, ClassIvars, Embedding, HashTable, SHAPE_NAME, ShapeLayout, StLayout,
    TooComplex, array, hash, st, string, user_flag,
};
use crate::layout::{ClassFields, Feature, IdNames, Layout};
use crate::object::{LARGEST_SHAPE, types};

/// A class is copied up to its name.
const LARGEST_CLASS: u64 = 512;

pub fn read(dwarf: &mut Reader<'_>, layout: &mut Layout) {
    // Frames are named by Strings, IDs and classes.
    dwarf.begin(Feature::Stacks);
    basics(dwarf, layout);
    classes(dwarf, layout);

    let names_are_ivars = layout.class_fields == ClassFields::Ivars;
    dwarf.begin(if names_are_ivars { Feature::Stacks } else { Feature::Values });
    tables(dwarf, layout);
    ivars(dwarf, layout);

    dwarf.begin(Feature::Values);
    containers(dwarf, layout);
}

fn basics(dwarf: &mut Reader<'_>, layout: &mut Layout) {
    dwarf.fixed(&[
        (CLASS, "RBasic.klass"),
        (string::LENGTH, "RString.len|RString.as.heap.len"),
        (string::POINTER, "RString.as.heap.ptr"),
        (array::LENGTH, "RArray.as.heap.len"),
        (array::POINTER, "RArray.as.heap.ptr"),
        (CONTENTS, "RArray.as.ary"),
    ]);
    dwarf.fixed_values(&types::CONSTANTS);
    dwarf.fixed_values(&[
        (user_flag(0), "RUBY_FL_USER0"),
        (string::NOT_EMBEDDED, "RSTRING_NOEMBED"),
        (array::EMBEDDED, "RARRAY_EMBED_FLAG"),
        (user_flag(3).ilog2().into(), "RARRAY_EMBED_LEN_SHIFT"),
        (user_flag(10).ilog2().into(), "RUBY_ENCODING_SHIFT"),
    ]);
    layout.has_size_pools =
        dwarf.at_least(0, "RString.as.embed.ary|RString.as.ary") == string::POINTER;
    for (field, name) in [
        (&mut layout.nil, "RUBY_Qnil"),
        (&mut layout.values.undef, "RUBY_Qundef"),
        (&mut layout.singleton_flag, "RUBY_FL_SINGLETON"),
        (&mut layout.old_flags, "RUBY_FL_PROMOTED"),
        (&mut layout.last_operator_id, "tLAST_OP_ID"),
    ] {
        *field = dwarf.enumerator(name).unwrap_or(*field);
    }
    layout.id_names = IdNames::Arrays;
    if dwarf.has("id_entry_dir") {
        dwarf.fixed(&[
            (0, "id_entry_dir.capa"),
            (WORD, "id_entry_dir.entries"),
            (WORD, "sym_id_entry.str"),
        ]);
        layout.id_names = IdNames::Directory;
    }
}

/// A class's `rb_classext_t` follows it in its slot, unless it points at that.
fn classes(dwarf: &mut Reader<'_>, layout: &mut Layout) {
    let (pointer, size) = (dwarf.optional("RClass.ptr"), dwarf.size("RClass"));
    let mut field = |own: Path, extension: Path| match (dwarf.optional(own), pointer) {
        (Some(offset), _) => ClassTable::Inline(offset),
        (None, Some(pointer)) => ClassTable::InExtension(pointer, dwarf.word(extension)),
        (None, None) => ClassTable::Inline(size + dwarf.word(extension)),
    };
    layout.class_methods = field("RClass.m_tbl", "rb_classext_struct.m_tbl");
    layout.values.constants = field("RClass.const_tbl", "rb_classext_struct.const_tbl");
    match field("RClass.super", "rb_classext_struct.super") {
        ClassTable::Inline(offset) => layout.values.superclass = offset,
        ClassTable::InExtension(..) => dwarf.require(false, "RClass.super"),
    }
    layout.class_fields = match dwarf.optional("rb_classext_struct.classpath") {
        Some(path) => {
            let attached = dwarf.word("rb_classext_struct.as.singleton_class.attached_object");
            let is_near = pointer.is_none() && size + path.max(attached) < LARGEST_CLASS;
            dwarf.require(is_near, "rb_classext_struct.classpath");
            ClassFields::Inline { path: size + path, attached: size + attached }
        }
        None => ClassFields::Ivars,
    };
    layout.values.class_ivars = match (pointer, dwarf.optional("rb_classext_struct.fields_obj")) {
        (Some(pointer), _) => {
            dwarf.fixed(&[
                (0, "rb_classext_struct.iv_index_tbl"),
                (WORD, "rb_classext_struct.iv_tbl"),
            ]);
            ClassIvars::InExtension(pointer)
        }
        (None, Some(fields)) => ClassIvars::FieldsObject(size + fields),
        (None, None) => ClassIvars::Behind(size + dwarf.word("rb_classext_struct.iv_ptr")),
    };
    dwarf.fixed(&[(0, "rb_id_table.capa"), (2 * WORD, "rb_id_table.items")]);
}

fn tables(dwarf: &mut Reader<'_>, layout: &mut Layout) {
    layout.values.st = StLayout {
        size: dwarf.size("st_table"),
        count: dwarf.word("st_table.num_entries"),
        entries_start: dwarf.u32("st_table.entries_start"),
        entries_bound: dwarf.word("st_table.entries_bound"),
        entries: dwarf.word("st_table.entries"),
        bins: dwarf.optional("st_table.bins"),
    };
    let entry_size = dwarf.size("st_table_entry");
    dwarf.require(entry_size == st::ENTRY_SIZE && layout.values.st.size <= 128, "st_table");
    dwarf.fixed(&[(WORD, "st_table_entry.key"), (st::VALUE, "st_table_entry.record")]);
}

fn ivars(dwarf: &mut Reader<'_>, layout: &mut Layout) {
    dwarf.fixed(&[(CONTENTS, "RObject.as.ary")]);
    let flag = |name| dwarf.enumerator(name);
    layout.values.ivars_embedding =
        match (flag("SHAPE_ID_LAYOUT_EXTENDED"), flag("ROBJECT_HEAP"), flag("ROBJECT_EMBED")) {
            (Some(in_shape_id), ..) => Embedding::UnlessExtended(in_shape_id << 32),
            (_, Some(flag), _) => Embedding::WhenClear(flag),
            (.., Some(flag)) => Embedding::WhenSet(flag),
            _ => layout.values.ivars_embedding,
        };
    if let Embedding::UnlessExtended(_) = layout.values.ivars_embedding {
        dwarf.fixed(&[(CONTENTS, "RObject.as.extended"), (CONTENTS, "rb_fields.as.complex.table")]);
    }
    let nearest = layout.values.shapes;
    layout.values.shapes = dwarf.has("rb_shape").then(|| shapes(dwarf, nearest));
}

fn shapes(dwarf: &mut Reader<'_>, nearest: Option<ShapeLayout>) -> ShapeLayout {
    const COUNT: Path = "rb_shape.next_field_index|rb_shape.next_iv_index";
    let too_complex = match (
        dwarf.enumerator("SHAPE_ID_FL_COMPLEX|SHAPE_ID_FL_TOO_COMPLEX"),
        dwarf.enumerator("SHAPE_OBJ_TOO_COMPLEX"),
        nearest.map(|shapes| shapes.too_complex),
    ) {
        (Some(bit), ..) => TooComplex::IdBit(bit as u32),
        (_, Some(kind), Some(TooComplex::TypeWithIdTable(_))) => {
            TooComplex::TypeWithIdTable(kind as u8)
        }
        (_, kind, _) => {
            dwarf.require(kind.is_some(), "SHAPE_ID_FL_COMPLEX");
            TooComplex::Type(kind.unwrap_or(0) as u8)
        }
    };
    // The flags of an id begin right above its index, but for 4.0's, which leave a gap.
    let index_mask = match dwarf.enumerator("SHAPE_ID_CAPACITY_MASK") {
        Some(flags) => (flags as u32).wrapping_sub(1) & !flags as u32,
        None if matches!(too_complex, TooComplex::IdBit(_)) => (1 << 19) - 1,
        None => u32::MAX,
    };
    let size = dwarf.size("rb_shape");
    dwarf.require(size <= LARGEST_SHAPE as u64, "rb_shape");
    dwarf.fixed(&[(SHAPE_NAME, "rb_shape.edge_name")]);
    ShapeLayout {
        size,
        index_mask,
        parent: dwarf.u32("rb_shape.parent_offset|rb_shape.parent_id"),
        count: dwarf.at_least(8, COUNT),
        count_mask: if dwarf.bits(COUNT).bit_size < 16 { 0xff } else { 0xffff },
        kind: dwarf.at_least(8, "rb_shape.type"),
        too_complex,
    }
}

fn containers(dwarf: &mut Reader<'_>, layout: &mut Layout) {
    layout.values.hash_table = match dwarf.optional("RHash.as.st") {
        Some(offset) => HashTable::Behind(offset),
        None => {
            let st = dwarf.size("RHash");
            HashTable::Embedded { st, pairs: st + dwarf.at_least(0, "ar_table_struct.pairs") }
        }
    };
    dwarf.fixed_values(&[
        (hash::HAS_ST_TABLE, "RHASH_ST_TABLE_FLAG"),
        (0xf * user_flag(4), "RHASH_AR_TABLE_SIZE_MASK"),
        (0xf * user_flag(8), "RHASH_AR_TABLE_BOUND_MASK"),
        (user_flag(1).ilog2().into(), "RSTRUCT_EMBED_LEN_SHIFT"),
    ]);
    let contents = dwarf.at_least(0, "RStruct.as.ary");
    layout.values.struct_contents = contents;
    dwarf.fixed(&[
        (contents, "RStruct.as.heap.len"),
        (contents + WORD, "RStruct.as.heap.ptr"),
        (CONTENTS + WORD, "RSymbol.fstr"),
        (WORD, "rb_const_entry_struct.value"),
    ]);
    if let Some(mask) = dwarf.enumerator("RSTRUCT_EMBED_LEN_MASK") {
        layout.values.struct_length_bits = (mask as u32).count_ones();
    }
}
