//! The VM's own stack of control frames, as a snapshot has it.

use stackbraid_snapshot::plan::ENVIRONMENT_HOPS;
use stackbraid_snapshot::{Address, Fields, Frozen, WORD};

use crate::layout::{Layout, cfp, ec};

/// An environment that has no parent.
pub const LOCAL_FLAG: u64 = 0x02;
/// The low bits that `VM_GUARDED_PREV_EP` sets in the pointer to an environment's parent.
pub const PARENT_TAG: u64 = 3;
/// `vm_exec` returns when this frame does.
const FINISH_FLAG: u64 = 0x20;
const MAGIC_MASK: u64 = 0x7fff_0001;
const CFUNC: u64 = 0x5555_0001;
const IFUNC: u64 = 0x6666_0001;
const DUMMY: u64 = 0x7999_0001;
/// Methods, blocks, class bodies, files, evals and handlers.
const BYTECODE: [u64; 6] =
    [0x1111_0001, 0x2222_0001, 0x3333_0001, 0x4444_0001, 0x7777_0001, 0x7888_0001];

/// With Ruby's names for them.
pub const CONSTANTS: [(u64, &str); 8] = [
    (LOCAL_FLAG, "VM_ENV_FLAG_LOCAL"),
    (FINISH_FLAG, "VM_FRAME_FLAG_FINISH"),
    (MAGIC_MASK, "VM_FRAME_MAGIC_MASK"),
    (CFUNC, "VM_FRAME_MAGIC_CFUNC"),
    (IFUNC, "VM_FRAME_MAGIC_IFUNC"),
    (DUMMY, "VM_FRAME_MAGIC_DUMMY"),
    (BYTECODE[0], "VM_FRAME_MAGIC_METHOD"),
    (BYTECODE[1], "VM_FRAME_MAGIC_BLOCK"),
];

/// Whether a word is the flags of any frame.
pub fn is_frame_flags(word: u64) -> bool {
    [CFUNC, IFUNC, DUMMY].iter().chain(&BYTECODE).any(|&magic| word & MAGIC_MASK == magic)
}

/// Whether a constant in machine code is the flags word of a C method's frame.
pub fn is_c_frame_flags(constant: u32) -> bool {
    constant & 0xffff_00fe == 0x5555_0082
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrameKind {
    /// `is_entry` marks the first frame of a `vm_exec`.
    Ruby {
        is_entry: bool,
    },
    C,
    /// Its environment was not copied, or holds no frame's flags.
    Unreadable,
}

/// A control frame that Ruby's backtraces show.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ControlFrame {
    /// Its place on the VM stack.
    pub address: Address,
    pub kind: FrameKind,
    pub pc: Address,
    pub iseq: Address,
    pub ep: Address,
    /// `ep[-2]`: mostly its method entry.
    pub me_cref: Address,
    /// All that its environment and their parents have at `ep[-2]`, if that is no more than this.
    pub scopes: Option<[Address; 2]>,
    pub jit_return: Address,
}

impl ControlFrame {
    /// Whether it runs the same code, at the same depth. Its `ep` differs in each call that makes a Proc.
    pub fn is_like(&self, other: &Self) -> bool {
        self.scopes.is_some() && Self { ep: other.ep, ..*self } == *other
    }
}

/// `ep[-2]` of an environment and then of each parent, unless that is null. It ends with `None` if one
/// of them was not copied, or lies beyond `hops`.
pub fn me_crefs(
    memory: &Frozen,
    ep: Address,
    hops: usize,
) -> impl Iterator<Item = Option<Address>> {
    let mut next = Some(ep);
    let chain = (0..=hops).map_while(move |hop| {
        let (Some(words), true) = (memory.slice(next.take()? - 2 * WORD, 3 * WORD), hop < hops)
        else {
            return Some(None);
        };
        if words.word_at(2 * WORD)? & LOCAL_FLAG == 0 {
            next = Some(Address(words.word_at(WORD)? & !PARENT_TAG));
        }
        Some(words.pointer_at(0))
    });
    chain.filter(|&found| found != Some(Address::NULL))
}

fn scopes(memory: &Frozen, ep: Address) -> Option<[Address; 2]> {
    let mut found = [Address::NULL; 2];
    for (index, scope) in me_crefs(memory, ep, ENVIRONMENT_HOPS).enumerate() {
        *found.get_mut(index)? = scope?;
    }
    Some(found)
}

/// Puts a context's frames in `frames`, root first, and says whether the root is among them.
/// Returns `None` if the context has no stack.
pub fn read(
    layout: &Layout,
    memory: &Frozen,
    context: Address,
    frames: &mut Vec<ControlFrame>,
) -> Option<bool> {
    frames.clear();
    let stack = memory.pointer(context + ec::VM_STACK)?.non_null()?;
    let end = stack + memory.word(context + ec::VM_STACK_SIZE)?.wrapping_mul(WORD);
    let mut address =
        memory.pointer(context + ec::CFP).filter(|leaf| (stack..=end).contains(leaf))?;
    while address < end
        && let Some(fields) = memory.slice(address, layout.frame_size)
    {
        let field = |offset| fields.pointer_at(offset).unwrap_or_default();
        let (pc, ep) = (field(cfp::PC), field(cfp::EP));
        let flags = memory.word(ep).unwrap_or(0);
        let is_entry = flags & FINISH_FLAG != 0;
        let kind = match flags & MAGIC_MASK {
            CFUNC => Some(FrameKind::C),
            // A block written in C shows as its own native function.
            IFUNC | DUMMY => None,
            // The frame around an extension's `Init_` function runs no bytecode.
            magic if BYTECODE.contains(&magic) => {
                (!is_entry || !pc.is_null()).then_some(FrameKind::Ruby { is_entry })
            }
            _ => Some(FrameKind::Unreadable),
        };
        let me_cref = memory.pointer(ep - 2 * WORD).unwrap_or_default();
        let (iseq, jit_return) = (field(cfp::ISEQ), field(layout.frame_jit_return));
        frames.extend(kind.map(|kind| ControlFrame {
            address,
            kind,
            pc,
            iseq,
            ep,
            me_cref,
            scopes: scopes(memory, ep),
            jit_return,
        }));
        address = address + layout.frame_size;
    }
    frames.reverse();
    Some(address >= end)
}
