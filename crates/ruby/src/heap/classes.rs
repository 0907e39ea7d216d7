//! What the objects of a heap are called.

use rustc_hash::FxHashMap;
use stackbraid_runtime::object_space::{Class, ClassId, Visibility};
use stackbraid_snapshot::{Address, Fields};

use super::pages::Placed;
use super::walkers::Walkers;
use crate::layout::values::CLASS;
use crate::object::{Objects, imemo, types};

pub const ENVIRONMENT: u64 = 0;
const MOST_ANCESTORS: usize = 100;

#[derive(Default)]
pub struct Classes {
    pub all: Vec<Class>,
    by_name: FxHashMap<String, ClassId>,
    /// By an object's class field or, if it has no class, by its type.
    known: FxHashMap<u64, ClassId>,
}

impl Classes {
    pub fn of(
        &mut self,
        objects: Objects<'_>,
        walkers: &mut Walkers<'_>,
        object: Placed,
    ) -> ClassId {
        let (ruby_type, imemo_type) = (object.slot.ruby_type(), object.slot.imemo_type());
        let class = match ruby_type {
            types::IMEMO | types::ICLASS => None,
            _ => object.slot.pointer_at(CLASS).and_then(Address::non_null),
        };
        let key = class.map_or(ruby_type << 4 | imemo_type.unwrap_or(0), |class| class.0);
        if let Some(&known) = self.known.get(&key) {
            return known;
        }
        let (name, visibility) = if class.is_some() {
            (class_name(objects, walkers, object.address), Visibility::Visible)
        } else {
            let (name, visibility) = internal(objects, ruby_type, imemo_type);
            (name.to_owned(), visibility)
        };
        let id = *self.by_name.entry(name.clone()).or_insert_with(|| {
            self.all.push(Class { name, visibility });
            self.all.len() as ClassId - 1
        });
        self.known.insert(key, id);
        id
    }
}

fn internal(
    objects: Objects<'_>,
    ruby_type: u64,
    imemo: Option<u64>,
) -> (&'static str, Visibility) {
    match (ruby_type, imemo) {
        (_, Some(ENVIRONMENT | imemo::SVAR)) => ("(local variables)", Visibility::Part),
        (_, Some(imemo::ISEQ)) => ("(bytecode)", Visibility::Code),
        (_, Some(imemo::MENT)) => ("(method)", Visibility::Code),
        (_, Some(_)) if imemo == objects.layout.heap.fields_imemo => {
            ("(instance variables)", Visibility::Part)
        }
        (_, Some(_)) => ("(VM cache)", Visibility::Code),
        (types::ICLASS, _) => ("(included module)", Visibility::Code),
        (types::ARRAY, _) => ("(hidden Array)", Visibility::Part),
        (types::HASH, _) => ("(hidden Hash)", Visibility::Part),
        (types::STRING, _) => ("(hidden String)", Visibility::Part),
        _ => ("(hidden object)", Visibility::Part),
    }
}

/// `Module#name`, unless that is `nil` or holds an address.
pub fn module_name(
    objects: Objects<'_>,
    walkers: &mut Walkers<'_>,
    module: Address,
) -> Option<String> {
    objects.string(walkers.class_path(module).ok()?).filter(|name| !name.starts_with('#'))
}

/// An anonymous class is called after its nearest ancestor that has a name.
fn class_name(objects: Objects<'_>, walkers: &mut Walkers<'_>, object: Address) -> String {
    let class = objects.class_of(object).ok();
    let ancestors =
        std::iter::successors(class, |&class| objects.superclass(class).ok()?.non_null());
    for (depth, ancestor) in ancestors.take(MOST_ANCESTORS).enumerate() {
        if objects.slot(ancestor).is_some_and(|slot| slot.ruby_type() == types::CLASS)
            && let Some(name) = module_name(objects, walkers, ancestor)
        {
            return if depth == 0 { name } else { format!("(anonymous {name})") };
        }
    }
    "(unknown class)".into()
}
