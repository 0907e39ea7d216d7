//! What a reference is called in a path: `@entries`, `[:users]`, `.right`, `local buffer`.

use rustc_hash::FxHashMap;
use stackbraid_runtime::object_space::Step;
use stackbraid_snapshot::{Address, Fields, WORD};

use super::classes::{ENVIRONMENT, module_name};
use super::roots::{constants, context_of};
use super::walkers::Walkers;
use crate::layout::{cfp, ec};
use crate::locals::{Inspect, Limits};
use crate::object::{Entry, Heap, Value, Words, imemo, types};
use crate::stack::zjit;

const KEY: Limits = Limits { depth: 1, bytes: 60 };
/// Where an `rb_env_t` has its iseq and its `ep`.
const ENV_ISEQ: u64 = 8;
const ENV_EP: u64 = 16;
const MOST_FRAMES: u64 = 100_000;
const MOST_VARIABLES: u64 = 4096;

/// Names the references from one object to some others. The first name that fits is kept.
pub struct Steps<'a> {
    pub heap: Heap<'a>,
    /// Keys that are data may be shown.
    pub values: bool,
    pub wanted: FxHashMap<Address, Option<Step>>,
}

impl Steps<'_> {
    fn wants(&self, value: Address) -> bool {
        self.wanted.get(&value) == Some(&None)
    }

    fn offer(&mut self, value: Address, name: impl FnOnce(Heap<'_>) -> Option<String>) {
        if self.wants(value) {
            self.wanted.insert(value, name(self.heap).map(Step::Relative));
        }
    }

    pub fn name_from(&mut self, walkers: &mut Walkers<'_>, from: Address) -> Option<()> {
        let (heap, memory) = (self.heap, self.heap.objects.memory);
        let slot = heap.objects.slot(from)?;
        match (Value::of_slot(heap.objects.layout, from, &slot), slot.ruby_type()) {
            (Value::Array(elements), _) => self.words(elements, |index| Some(format!("[{index}]"))),
            (Value::Struct(members), _) => {
                let names = heap.struct_members(from).unwrap_or_default();
                self.words(members, |index| Some(format!(".{}", names.get(index as usize)?)));
            }
            (Value::Hash(hash), _) => {
                let entries = heap.objects.table(hash).ok()?.lent_entries(memory)?;
                entries.for_each(|entry| self.entry(entry));
            }
            (_, types::CLASS | types::MODULE) => self.constants(walkers, from),
            (_, types::DATA) => {
                _ = context_of(heap, from, &slot).map(|context| self.context(context))
            }
            (_, types::IMEMO) if slot.imemo_type() == Some(ENVIRONMENT) => {
                return self.variables(slot.pointer_at(ENV_ISEQ)?, slot.pointer_at(ENV_EP)?);
            }
            (_, types::IMEMO) if slot.imemo_type() != heap.objects.layout.heap.fields_imemo => {
                return None;
            }
            _ => {}
        }
        let ivars = match slot.ruby_type() {
            types::IMEMO => heap.ivars(from).ok()?,
            _ => walkers.ivars(from),
        };
        for (id, value) in ivars {
            self.offer(value, |heap| match heap.id_name(id)? {
                hidden if hidden == "locals" => Some(".thread_variables".into()),
                name => Some(name),
            });
        }
        Some(())
    }

    fn words(&mut self, words: Words, name: impl Fn(u64) -> Option<String>) {
        let bytes = self.heap.objects.memory.lend(words.start);
        for (index, &word) in (0..words.length).zip(bytes.as_chunks().0) {
            self.offer(Address(u64::from_le_bytes(word)), |_| name(index));
        }
    }

    fn entry(&mut self, Entry { key, value, .. }: Entry) {
        let values = self.values;
        self.offer(value, |heap| {
            let text = match heap.objects.value(key).ok()? {
                Value::Symbol(_) | Value::Nil | Value::True | Value::False => None,
                Value::Other(slot) if matches!(slot.ruby_type(), types::CLASS | types::MODULE) => {
                    None
                }
                _ if values => None,
                Value::String(_) => Some("\"…\""),
                _ => Some("…"),
            };
            let inspected = || Inspect::new(heap, None).text(key, KEY);
            Some(format!("[{}]", text.map_or_else(inspected, str::to_owned)))
        });
        self.offer(key, |_| Some("[a key]".into()));
    }

    fn constants(&mut self, walkers: &mut Walkers<'_>, module: Address) {
        let Heap { objects, symbols, .. } = self.heap;
        let owner = module_name(objects, walkers, module);
        let mut named: Vec<_> = constants(objects, module)
            .into_iter()
            .filter(|&(_, value)| self.wants(value))
            .filter_map(|(id, value)| Some((id, symbols.name(objects, id)?, value)))
            .collect();
        // Of two names for one value, the older is written last.
        named.sort_by(|a, b| b.cmp(a));
        for (_, name, value) in named {
            let step = match owner.as_deref() {
                Some("Object") => Step::Absolute(name),
                Some(owner) => Step::Absolute(format!("{owner}::{name}")),
                None => Step::Relative(format!("::{name}")),
            };
            self.wanted.insert(value, Some(step));
        }
    }

    fn context(&mut self, context: Address) -> Option<()> {
        let (objects, memory) = (self.heap.objects, self.heap.objects.memory);
        let layout = objects.layout;
        let table = memory.non_null(context + layout.heap.ec_local_storage);
        for (id, value) in table.and_then(|table| objects.id_table(table).ok()).unwrap_or_default()
        {
            self.offer(value, |heap| Some(format!("[:{}]", heap.id_name(id)?)));
        }
        if let Some(offset) = layout.heap.ec_storage {
            self.offer(memory.pointer(context + offset)?, |_| Some(".storage".into()));
        }
        let (stack, leaf) =
            (memory.non_null(context + ec::VM_STACK)?, memory.pointer(context + ec::CFP)?);
        let end = stack + memory.word(context + ec::VM_STACK_SIZE)?.wrapping_mul(WORD);
        // From the root, since a callee mostly has what its caller gave it.
        for depth in 1..=(end.above(leaf) / layout.frame_size).min(MOST_FRAMES) {
            let field = |offset| memory.pointer(end - depth * layout.frame_size + offset);
            if !zjit::runs(layout, memory, context, field(layout.frame_jit_return)?) {
                self.variables(field(cfp::ISEQ)?, field(cfp::EP)?);
            }
            self.offer(field(cfp::SELF)?, |_| Some("self".into()));
        }
        Some(())
    }

    /// Variable `i` of `n` lies at `ep[i - n - 2]`.
    fn variables(&mut self, code: Address, ep: Address) -> Option<()> {
        let (objects, memory) = (self.heap.objects, self.heap.objects.memory);
        let slot = objects.slot(code).filter(|slot| slot.imemo_type() == Some(imemo::ISEQ))?;
        let body = memory.lend(slot.pointer_at(objects.layout.iseq_body)?);
        let count = u64::from(body.u32_at(objects.layout.iseq_local_count)?);
        let ids = Words { start: body.pointer_at(objects.layout.iseq_local_table)?, length: count };
        for index in 0..count.min(MOST_VARIABLES) {
            let value = memory.pointer(ep - (count + 2 - index) * WORD)?;
            if self.wants(value)
                && let Some(name) = self.heap.id_name(ids.get(memory, index)?.0)
            {
                let label = objects.string(body.pointer_at(objects.layout.iseq_label)?)?;
                // Every block at the top level leads to the program's own variables.
                let step = if label == "<main>" { Step::Absolute } else { Step::Relative };
                self.wanted.insert(value, Some(step(format!("local {name} in {label}"))));
            }
        }
        Some(())
    }
}
