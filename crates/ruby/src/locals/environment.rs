//! The variables that a frame can see. Its environment lies on the VM stack, or on the heap once a
//! Proc has captured it, and looks the same in both (vm_core.h):
//!
//! ```text
//! ep[-2-n] … ep[-3]   its n variables, in the order of the iseq's `local_table`
//! ep[-2]              its method entry
//! ep[-1]              the enclosing environment, or in a method its block
//! ep[0]               flags
//! ```

use stackbraid_snapshot::{Address, Fields, Frozen, WORD};

use crate::layout::iseq::HAS_BLOCK;
use crate::object::{Heap, Words, imemo};
use crate::stack::control::{ControlFrame, LOCAL_FLAG, PARENT_TAG};

/// It is a copy that lacks most variables, made for another Ractor.
const ISOLATED_FLAG: u64 = 0x10;
/// The `&block` parameter has been given its Proc, which Ruby makes only when it is first used.
const MODIFIED_BLOCK_PARAM_FLAG: u64 = 0x200;
const MAX_VARIABLES: u64 = 256;
const MAX_ENVIRONMENTS: usize = 64;

pub struct Variable {
    pub name: String,
    pub content: Content,
    /// It belongs to the code around a block.
    pub is_outer: bool,
}

pub enum Content {
    Value(Address),
    /// A block that has not been made into a Proc yet.
    Block,
}

/// A frame's own variables, arguments first, and then those of the code around it.
pub fn variables(heap: Heap<'_>, frozen: &Frozen, frame: &ControlFrame) -> Option<Vec<Variable>> {
    let (memory, layout) = (heap.objects.memory, heap.objects.layout);
    let word = |at| frozen.word(at).or_else(|| memory.word(at));
    let (mut iseq, mut ep) = (frame.iseq, frame.ep);
    let mut variables: Vec<Variable> = Vec::new();
    for level in 0..MAX_ENVIRONMENTS {
        let (flags, link) = (word(ep)?, word(ep - WORD)?);
        if level > 0 && flags & ISOLATED_FLAG != 0 {
            break;
        }
        let slot = heap.objects.slot(iseq).filter(|slot| slot.imemo_type() == Some(imemo::ISEQ))?;
        let body = memory.bytes(slot.pointer_at(layout.iseq_body)?, layout.iseq_body_length())?;
        let table = Words {
            start: body.pointer_at(layout.iseq_local_table)?,
            length: body.u32_at(layout.iseq_local_count)?.into(),
        };
        let has_unused_block = flags & (LOCAL_FLAG | MODIFIED_BLOCK_PARAM_FLAG) == LOCAL_FLAG
            && body.u32_at(layout.iseq_param_flags)? & HAS_BLOCK != 0
            && link != 0;
        let first = ep - (2 + table.length) * WORD;
        for (index, id) in (0..).zip(table.read(memory, MAX_VARIABLES).ok()?) {
            let Some(name) = heap.symbols.name(heap.objects, id.0) else { continue };
            if !is_visible(&name) || variables.iter().any(|inner| inner.name == name) {
                continue;
            }
            let content = if has_unused_block && body.u32_at(layout.iseq_param_block)? == index {
                Content::Block
            } else {
                Content::Value(Address(word(first + u64::from(index) * WORD)?))
            };
            variables.push(Variable { name, content, is_outer: level > 0 });
        }
        match body.pointer_at(layout.iseq_parent)?.non_null() {
            Some(parent) if flags & LOCAL_FLAG == 0 => {
                (iseq, ep) = (parent, Address(link & !PARENT_TAG))
            }
            _ => break,
        }
    }
    Some(variables)
}

/// The compiler's own variables have no name, or one that a program can't write.
fn is_visible(name: &str) -> bool {
    matches!(name, "*" | "**")
        || name
            .starts_with(|first: char| first.is_alphabetic() || first == '_' || !first.is_ascii())
}
