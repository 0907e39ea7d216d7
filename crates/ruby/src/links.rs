//! What a sample copies of the objects that its frames point at: all that names them. Each rule
//! mirrors the code that reads the copy, which falls back to live memory for whatever is missing.

use stackbraid_snapshot::WORD;
use stackbraid_snapshot::links::{Link, MAX_COPY, NO_LINKS, RuleId, Test};

use crate::layout::values::{self, ClassIvars, array, st, string};
use crate::layout::{ClassFields, Layout, iseq, method};
use crate::names::FIRST_LOCALS;
use crate::object::{LONGEST_TEXT, SLOT_SIZE, imemo, types};

/// A class's name is looked for among its first variables, and so many are copied.
const SEARCHED_IVARS: u64 = 16;
const COPIED_IVARS: u64 = 128;

/// For a class or a module.
pub const IS_CLASS: Test = Test { at: 0, mask: types::MASK, low: types::CLASS, span: 1 };

/// What a copy is of.
#[derive(Debug, Clone, Copy)]
pub enum Rule {
    /// An iseq, a method entry, or whatever else a frame has in their place.
    Imemo = 1,
    IseqBody,
    /// A String, or an Array of a path and a real path.
    Path,
    String,
    Class,
    /// `rb_classext_t`.
    ClassExtension,
    ClassIvarTable,
    ClassIvars,
}

impl Rule {
    const ALL: [Self; 8] = [
        Self::Imemo,
        Self::IseqBody,
        Self::Path,
        Self::String,
        Self::Class,
        Self::ClassExtension,
        Self::ClassIvarTable,
        Self::ClassIvars,
    ];

    /// To the slot of the object at this offset.
    pub fn object(self, at: u64) -> Link {
        self.bytes(at, SLOT_SIZE as u64)
    }

    fn bytes(self, at: u64, length: u64) -> Link {
        Link::to(at, length, self as RuleId)
    }

    fn links(self, layout: &Layout) -> Vec<Link> {
        match self {
            Self::Imemo => vec![
                Self::IseqBody
                    .bytes(layout.iseq_body, layout.iseq_body_length())
                    .when(is_imemo(imemo::ISEQ)),
                Link::to(method::DEFINITION, method::DEFINITION_LENGTH, NO_LINKS)
                    .when(is_imemo(imemo::MENT)),
                Self::Class.object(method::OWNER).once().when(is_imemo(imemo::MENT)),
                Self::Imemo.object(method::SVAR_DISPLACED).once().when(is_imemo(imemo::SVAR)),
            ],
            Self::IseqBody => iseq_body(layout),
            Self::Path => {
                let is_array = has_flags(types::ARRAY, array::EMBEDDED, array::EMBEDDED);
                let path =
                    |index| Self::String.object(values::CONTENTS + index * WORD).when(is_array);
                [string(layout), vec![path(0), path(1)]].concat()
            }
            Self::String => string(layout),
            Self::Class | Self::ClassExtension | Self::ClassIvarTable | Self::ClassIvars => {
                self.class(layout)
            }
        }
    }

    /// The way to a class's name, and to the object of a singleton class.
    fn class(self, layout: &Layout) -> Vec<Link> {
        let module = Self::Class.object(values::CLASS).once().when(has_flags(types::ICLASS, 0, 0));
        // `__attached__` is a singleton class's first variable.
        let ivars = |at, size| {
            vec![Self::String.object(at).each(SEARCHED_IVARS, size), Self::Class.object(at).once()]
        };
        match (self, layout.class_fields, layout.values.class_ivars) {
            (Self::Class, ClassFields::Inline { path, attached }, _) => {
                let whole =
                    Link::inside(0, path.max(attached) + WORD, Self::ClassExtension as RuleId);
                vec![module, whole.when(IS_CLASS)]
            }
            (Self::ClassExtension, ClassFields::Inline { path, attached }, _) => {
                let flag = layout.singleton_flag;
                let is_singleton = has_flags(types::CLASS, flag, flag);
                vec![
                    Self::String.object(path),
                    Self::Class.object(attached).once().when(is_singleton),
                ]
            }
            (Self::Class, _, ClassIvars::InExtension(at)) => {
                vec![module, Self::ClassExtension.bytes(at, 2 * WORD).when(IS_CLASS)]
            }
            (Self::ClassExtension, ..) => {
                vec![Self::ClassIvarTable.bytes(WORD, layout.values.st.size)]
            }
            (Self::ClassIvarTable, ..) => {
                vec![st_entries(layout, Self::ClassIvars as RuleId, COPIED_IVARS)]
            }
            (Self::ClassIvars, _, ClassIvars::InExtension(_)) => ivars(st::VALUE, st::ENTRY_SIZE),
            (Self::Class, _, ClassIvars::Behind(at)) => {
                vec![module, Self::ClassIvars.bytes(at, SEARCHED_IVARS * WORD).when(IS_CLASS)]
            }
            _ => ivars(0, WORD),
        }
    }
}

/// For an object of this type, whose flags under `mask` are `flags`.
pub fn has_flags(ruby_type: u64, mask: u64, flags: u64) -> Test {
    Test::equal(0, types::MASK | mask, ruby_type | flags)
}

fn is_imemo(kind: u64) -> Test {
    has_flags(types::IMEMO, imemo::MASK << imemo::SHIFT, kind << imemo::SHIFT)
}

/// From an `st_table` to its first entries.
pub fn st_entries(layout: &Layout, rule: RuleId, most: u64) -> Link {
    Link::to(layout.values.st.entries, 0, rule).counted(
        layout.values.st.entries_bound,
        8 * st::ENTRY_SIZE,
        most * st::ENTRY_SIZE,
    )
}

fn string(layout: &Layout) -> Vec<Link> {
    let text = |link: Link, flags| {
        let test = has_flags(types::STRING, string::NOT_EMBEDDED, flags);
        Link { tag_bits: 0, ..link }.counted(string::LENGTH, 8, LONGEST_TEXT).when(test)
    };
    let mut links = vec![text(Link::to(string::POINTER, 0, NO_LINKS), string::NOT_EMBEDDED)];
    if layout.has_size_pools {
        links.push(text(Link::inside(string::POINTER, 0, NO_LINKS), 0));
    }
    links
}

fn iseq_body(layout: &Layout) -> Vec<Link> {
    let parent = |low: u32, high: u32| {
        let (low, span) = (low.into(), (high - low).into());
        let is_nested = Test { at: layout.iseq_type, mask: u32::MAX.into(), low, span };
        Rule::Imemo.object(layout.iseq_parent).once().when(is_nested)
    };
    // The index takes 1.25 bits for each word of bytecode. That length is not word-aligned, so the
    // count of entries stands in for it, with room to spare.
    let index = Link::to(layout.iseq_info_index, 128, NO_LINKS);
    vec![
        Rule::String.object(layout.iseq_label),
        Rule::Path.object(layout.iseq_path),
        Link::to(layout.iseq_info, 0, NO_LINKS).counted(
            layout.iseq_info_count,
            8 * layout.iseq_info_entry_size,
            MAX_COPY,
        ),
        index.counted(layout.iseq_info_count, 16, MAX_COPY),
        Link::to(layout.iseq_local_table, FIRST_LOCALS as u64 * WORD, NO_LINKS),
        parent(iseq::kind::BLOCK, iseq::kind::BLOCK),
        parent(iseq::kind::RESCUE, iseq::kind::PLAIN),
    ]
}

/// The links of each rule, by its number.
pub fn rules(layout: &Layout) -> Vec<Vec<Link>> {
    std::iter::once(Vec::new()).chain(Rule::ALL.map(|rule| rule.links(layout))).collect()
}
