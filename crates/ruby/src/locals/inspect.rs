//! Values as Ruby's own `inspect` writes them, within limits. No code of the program runs, so a
//! class's own `inspect` is not used, and `…` stands for what was left out.

use rustc_hash::FxHashMap;
use stackbraid_snapshot::{Address, Fields, WORD};

use super::literals;
use crate::layout::values::CONTENTS;
use crate::object::{
    ClassName, Entry, Heap, RHash, RString, Slot, Value, ValueError, Words, types,
};

/// The items that are shown of an Array, a Hash or an object.
const MAX_ITEMS: u64 = 100;
/// The bytes that are shown of a String inside another value.
const LONGEST_INNER_STRING: u64 = 256;
/// After this many values of one stack, no more items are shown. Its thread may be stopped.
const MAX_VALUES: u32 = 50_000;
/// `options` in a Regexp's `re_pattern_buffer`, with the letters of its bits.
const REGEXP_OPTIONS: u64 = 56;
const REGEXP_LETTERS: [(u64, char); 3] = [(4, 'm'), (1, 'i'), (2, 'x')];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Limits {
    /// The levels of Arrays and Hashes that are opened. An object counts as two.
    pub depth: u32,
    /// No item is begun once the text is this long.
    pub bytes: usize,
}

pub struct Inspect<'a> {
    heap: Heap<'a>,
    main: Option<Address>,
    /// The same `env` or `self` is in many frames.
    texts: FxHashMap<(Address, Limits), String>,
    class_names: FxHashMap<Address, String>,
    values_left: u32,
    /// The text of the value that is being written, and its limit.
    out: String,
    bytes: usize,
    /// The objects that the one being written lies in.
    path: Vec<Address>,
}

type Written = Result<(), ValueError>;

impl<'a> Inspect<'a> {
    pub fn new(heap: Heap<'a>, main: Option<Address>) -> Self {
        let (texts, class_names, out, path) = Default::default();
        Self { heap, main, texts, class_names, values_left: MAX_VALUES, out, bytes: 0, path }
    }

    pub fn text(&mut self, value: Address, limits: Limits) -> String {
        if let Some(known) = self.texts.get(&(value, limits)) {
            return known.clone();
        }
        self.bytes = limits.bytes;
        self.write(value, limits.depth);
        let text = std::mem::take(&mut self.out);
        self.texts.insert((value, limits), text.clone());
        text
    }

    fn write(&mut self, value: Address, depth: u32) {
        self.values_left = self.values_left.saturating_sub(1);
        let start = self.out.len();
        self.path.push(value);
        if let Err(error) = self.write_by_type(value, depth) {
            tracing::debug!("a variable's value: {error}");
            self.out.replace_range(start.., "(unreadable)");
        }
        self.path.pop();
    }

    fn write_by_type(&mut self, value: Address, depth: u32) -> Written {
        let text = match self.heap.objects.value(value)? {
            Value::Nil => "nil".into(),
            Value::True => "true".into(),
            Value::False => "false".into(),
            Value::Undef => "(not set)".into(),
            Value::Fixnum(number) => number.to_string(),
            Value::Float(number) => literals::float(number),
            Value::Bignum(number) => {
                number.decimal(self.heap.objects.memory)?.unwrap_or_else(|| "#<Integer …>".into())
            }
            Value::Symbol(symbol) => literals::symbol(
                &self.heap.symbol_name(symbol).ok_or(ValueError::Unreadable(value))?,
            ),
            Value::String(string) => self.string(string)?,
            Value::Array(elements) => return self.array(elements, depth),
            Value::Hash(hash) => return self.hash(hash, depth),
            Value::Struct(members) => return self.structure(value, members, depth),
            Value::Other(slot) => return self.object(value, &slot, depth),
        };
        self.out += &text;
        Ok(())
    }

    fn string(&self, string: RString) -> Result<String, ValueError> {
        let is_long = self.path.len() == 1 && self.values_left > 0;
        let limit = if is_long { self.bytes as u64 } else { LONGEST_INNER_STRING };
        let mut text =
            literals::escaped(&string.bytes(self.heap.objects.memory, limit)?, string.encoding);
        if string.length <= limit {
            return Ok(format!("\"{text}\""));
        }
        text += "…";
        Ok(format!("\"{text}\" ({} bytes)", string.length))
    }

    /// Writes items with commas between them. `count` is how many there are in all.
    fn list<T>(&mut self, items: Vec<T>, count: u64, mut write: impl FnMut(&mut Self, T)) {
        if let Some((own, outer)) = self.path.split_last()
            && outer.contains(own)
        {
            return self.out += "...";
        }
        let mut written = 0;
        for item in items {
            if self.out.len() >= self.bytes || self.values_left == 0 {
                break;
            }
            self.out += if written > 0 { ", " } else { "" };
            write(self, item);
            written += 1;
        }
        match (written, count.saturating_sub(written)) {
            (_, 0) => {}
            (0, _) => self.out += "…",
            (_, more) => self.out += &format!(", … {more} more"),
        }
    }

    fn array(&mut self, elements: Words, depth: u32) -> Written {
        let shown = elements.read(self.heap.objects.memory, items_at(depth))?;
        self.out += "[";
        self.list(shown, elements.length, |this, element| this.write(element, depth - 1));
        self.out += "]";
        Ok(())
    }

    fn hash(&mut self, hash: RHash, depth: u32) -> Written {
        let objects = self.heap.objects;
        let table = objects.table(hash)?;
        let shown = table.entries(objects.memory, items_at(depth))?;
        let has_labels = objects.layout.inspects_keys_as_labels;
        self.out += "{";
        self.list(shown, table.count, |this, Entry { key, value, .. }| {
            if has_labels
                && let Ok(Value::Symbol(symbol)) = objects.value(key)
                && let Some(name) = this.heap.symbol_name(symbol)
            {
                this.out += &literals::label(&name);
            } else {
                this.write(key, depth - 1);
                this.out += if has_labels { " => " } else { "=>" };
            }
            this.write(value, depth - 1);
        });
        self.out += "}";
        Ok(())
    }

    fn structure(&mut self, value: Address, members: Words, depth: u32) -> Written {
        let (objects, class) = (self.heap.objects, self.heap.objects.class_of(value)?);
        let (name, values) = (self.class_name(class), members.read(objects.memory, MAX_ITEMS)?);
        if let ("Range", &[first, last, excludes_last], 1..) = (&*name, &values[..], depth) {
            let is_open = |end| Value::immediate(objects.layout, end) == Some(Value::Nil);
            let is_unbounded = is_open(first) && is_open(last);
            let dots = if excludes_last.is_null() { ".." } else { "..." };
            for (end, after) in [(first, dots), (last, "")] {
                if is_unbounded || !is_open(end) {
                    self.write(end, depth - 1);
                }
                self.out += after;
            }
            return Ok(());
        }
        let fields = self.heap.struct_members(value)?.into_iter().zip(values).collect();
        let keyword = if self.inherits(class, "Data") { "data" } else { "struct" };
        let name = if name.starts_with('#') { String::new() } else { format!(" {name}") };
        self.fields(&format!("{keyword}{name}"), fields, members.length, depth.checked_sub(1));
        Ok(())
    }

    /// `depth` is that of the fields' values; without one they are not shown.
    fn fields(
        &mut self,
        heading: &str,
        mut fields: Vec<(String, Address)>,
        count: u64,
        depth: Option<u32>,
    ) {
        fields.truncate(if depth.is_some() { MAX_ITEMS as usize } else { 0 });
        self.out += &format!("#<{heading}{}", if count > 0 { " " } else { "" });
        self.list(fields, count, |this, (name, value)| {
            this.out += &(name + "=");
            this.write(value, depth.unwrap_or(0));
        });
        self.out += ">";
    }

    fn object(&mut self, value: Address, slot: &Slot, depth: u32) -> Written {
        let (heap, objects) = (self.heap, self.heap.objects);
        let field = |index: u64| slot.pointer_at(CONTENTS + index * WORD).unwrap_or_default();
        let text = match slot.ruby_type() {
            _ if Some(value) == self.main => "main".into(),
            types::CLASS | types::MODULE => self.class_name(value),
            types::RATIONAL if depth > 0 => {
                for (before, part) in [("(", field(0)), ("/", field(1))] {
                    self.out += before;
                    self.write(part, 0);
                }
                ")".into()
            }
            types::REGEXP => {
                let source = objects.string(field(1)).ok_or(ValueError::WrongType(field(1)))?;
                let options = objects.memory.word(field(0) + REGEXP_OPTIONS).unwrap_or(0);
                let letters = REGEXP_LETTERS.iter().filter(|(bit, _)| options & bit != 0);
                format!(
                    "/{}/{}",
                    escape_slashes(&source),
                    letters.map(|(_, letter)| letter).collect::<String>()
                )
            }
            types::OBJECT => {
                let name = self.class_name(objects.class_of(value)?);
                let named = |(id, value)| Some((heap.symbols.name(objects, id)?, value));
                let mut ivars: Vec<_> = heap.ivars(value)?.into_iter().filter_map(named).collect();
                // An exception keeps its message in a hidden variable.
                if let Some(&(_, message)) = ivars.iter().find(|(name, _)| name == "mesg")
                    && let Some(message) = objects.string(message)
                {
                    format!("#<{name}: {message}>")
                } else {
                    ivars.retain(|(name, _)| name.starts_with('@'));
                    let count = ivars.len() as u64;
                    self.fields(&name, ivars, count, depth.checked_sub(2));
                    return Ok(());
                }
            }
            _ => format!("#<{}>", self.class_name(objects.class_of(value)?)),
        };
        self.out += &text;
        Ok(())
    }

    fn inherits(&mut self, class: Address, name: &str) -> bool {
        let objects = self.heap.objects;
        objects.ancestors(class).any(|ancestor| self.class_name(ancestor) == name)
    }

    fn class_name(&mut self, class: Address) -> String {
        let heap = self.heap;
        let name_of = |class| heap.class_name(class, &heap.objects.slot(class)?);
        let read = || match name_of(class) {
            Some(ClassName::Path(path)) => path,
            Some(ClassName::SingletonOf(object))
                if let Some(ClassName::Path(path)) = name_of(object) =>
            {
                format!("#<Class:{path}>")
            }
            _ => {
                let is_module =
                    heap.objects.slot(class).is_some_and(|slot| slot.ruby_type() == types::MODULE);
                format!("#<{}:{:#018x}>", if is_module { "Module" } else { "Class" }, class.0)
            }
        };
        self.class_names.entry(class).or_insert_with(read).clone()
    }
}

fn items_at(depth: u32) -> u64 {
    if depth > 0 { MAX_ITEMS } else { 0 }
}

/// A Regexp's source has lost the backslash before each slash of its literal.
fn escape_slashes(source: &str) -> String {
    let (mut text, mut is_escaped) = (String::new(), false);
    for letter in source.chars() {
        if letter == '/' && !is_escaped {
            text.push('\\');
        }
        is_escaped = letter == '\\' && !is_escaped;
        text.push(letter);
    }
    text
}
