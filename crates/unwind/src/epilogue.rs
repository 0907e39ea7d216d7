//! Unwind rules for musl, which is built without CFI, from its instructions.
//!
//! What a function does on its way from an instruction to its return says where its frame ends, and
//! where its caller's registers are. Any one way will do, and the function's start need not be known.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use stackbraid_arch::abi::CALL_PUSHES;
use stackbraid_arch::{Effect, Register, Target, effects};

use crate::cfi::{Cfa, Rule, Saved};

const MAX_INSTRUCTIONS: usize = 5000;
const MAX_INSTRUCTIONS_OF_CALLEE: usize = 200;
/// The most stores and guesses on one way to a return.
const MAX_STEPS_KEPT: usize = 100;
/// From the call of a thread's function to that of `pthread_exit`.
const MAX_INSTRUCTIONS_TO_EXIT: usize = 4;

/// A value, in terms of the registers at the instruction that the rule is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    Sum(Register, i64),
    /// What the address that is such a sum held then.
    At(Register, i64),
    Unknown,
}

/// One way through a function, as far as it has come.
#[derive(Clone, Default)]
struct Path {
    address: u64,
    changed: Vec<(Register, Value)>,
    /// By address.
    stored: Vec<(Value, Value)>,
    /// The stack pointer wherever it went on though control may not: at each call and `switch`.
    guesses: Vec<Value>,
}

impl Path {
    fn get(&self, register: Register) -> Value {
        let found = self.changed.iter().find(|(changed, _)| *changed == register);
        found.map_or(Value::Sum(register, 0), |&(_, value)| value)
    }

    fn set(&mut self, register: Register, value: Value) {
        self.changed.retain(|(changed, _)| *changed != register);
        self.changed.push((register, value));
    }

    fn sum(&self, register: Register, offset: i64) -> Value {
        match self.get(register) {
            Value::Sum(base, before) => Value::Sum(base, before.wrapping_add(offset)),
            value if offset == 0 => value,
            _ => Value::Unknown,
        }
    }

    fn load(&self, address: Value) -> Value {
        let Value::Sum(base, offset) = address else { return Value::Unknown };
        let stored = self.stored.iter().rfind(|(at, _)| *at == address);
        stored.map_or(Value::At(base, offset), |&(_, value)| value)
    }

    /// The rule, once it has returned. `None` if it ran past a call that never returns and into the
    /// next function: then that call seems to have been made without a frame.
    fn rule(&self) -> Option<Rule> {
        let Value::Sum(base, cfa) = self.get(Register::SP) else { return None };
        if self.guesses.contains(&Value::Sum(base, cfa.wrapping_sub(CALL_PUSHES))) {
            return None;
        }
        let place = |value| match value {
            Value::At(from, offset) if from == base => Saved::AtCfa(offset.wrapping_sub(cfa)),
            Value::Sum(from, offset) if from == base => Saved::IsCfa(offset.wrapping_sub(cfa)),
            Value::Sum(from, 0) => Saved::In(from),
            _ => Saved::Nowhere,
        };
        let saved = self.changed.iter().map(|&(register, value)| (register, place(value)));
        let rule =
            Rule { cfa: Cfa::Register(base, cfa), saved: saved.collect(), is_signal_frame: false };
        rule.return_address().is_some().then_some(rule)
    }
}

/// A library's code.
pub(crate) struct Text<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
}

impl Text<'_> {
    fn decode(&self, address: u64) -> Option<(u64, Vec<Effect>)> {
        effects(self.bytes.get(address.checked_sub(self.start)? as usize..)?, address)
    }

    /// The start of the instruction that holds `address`. `known` is the start of an earlier one.
    pub fn instruction_at(&self, address: u64, mut known: u64) -> Option<u64> {
        for _ in 0..20 * MAX_INSTRUCTIONS {
            let next = known + self.decode(known)?.0;
            if next > address {
                return Some(known);
            }
            known = next;
        }
        None
    }

    /// The end of a small function: the first place that neither the instruction before nor a
    /// conditional branch leads past.
    pub fn end_of(&self, function: u64) -> Option<u64> {
        let (mut address, mut farthest) = (function, function);
        for _ in 0..MAX_INSTRUCTIONS_OF_CALLEE {
            let (length, effects) = self.decode(address)?;
            address += length;
            match effects[..] {
                [Effect::Branch(to)] => farthest = farthest.max(to),
                [.., Effect::End | Effect::Return] if address > farthest => return Some(address),
                _ => {}
            }
        }
        None
    }

    /// The rule at the instruction that starts here. `exits` are `exit` and `pthread_exit`.
    pub fn rule_at(&self, address: u64, exits: &[u64]) -> Option<Rule> {
        if self.is_first_call(address, exits) {
            return Some(Rule { saved: SmallVec::new(), ..Rule::at_entry() });
        }
        self.search(address, true)
    }

    /// Finds a way to the return, with as few guesses as it can. A call is a guess, since it may
    /// never return, unless its function has a way without any.
    fn search(&self, address: u64, may_guess: bool) -> Option<Rule> {
        let most = if may_guess { MAX_INSTRUCTIONS } else { MAX_INSTRUCTIONS_OF_CALLEE };
        let mut paths = VecDeque::from([Path { address, ..Path::default() }]);
        let mut seen = FxHashSet::default();
        while let Some(path) = paths.pop_front()
            && seen.len() < most
        {
            if path.stored.len() + path.guesses.len() <= MAX_STEPS_KEPT
                && seen.insert(path.address)
                && let Some(rule) = self.step(path, may_guess, &mut paths)
            {
                return Some(rule);
            }
        }
        None
    }

    /// Takes a path over one instruction, to its return or back into `paths`.
    fn step(&self, mut path: Path, may_guess: bool, paths: &mut VecDeque<Path>) -> Option<Rule> {
        let (length, effects) = self.decode(path.address)?;
        path.address += length;
        for effect in effects {
            match effect {
                Effect::Add(to, from, offset) => path.set(to, path.sum(from, offset)),
                Effect::Load(to, base, offset) => path.set(to, path.load(path.sum(base, offset))),
                Effect::Store(from, base, offset) => {
                    path.stored.push((path.sum(base, offset), path.get(from)));
                }
                Effect::Change(register) => path.set(register, Value::Unknown),
                Effect::Branch(address) => paths.push_front(Path { address, ..path.clone() }),
                Effect::Call(_) | Effect::Switch if !may_guess => return None,
                Effect::Call(Target::Direct(callee)) if self.search(callee, false).is_some() => {}
                Effect::Call(_) | Effect::Switch => {
                    path.guesses.push(path.get(Register::SP));
                    paths.push_back(path);
                    return None;
                }
                Effect::End => return None,
                Effect::Return => return path.rule(),
            }
        }
        paths.push_front(path);
        None
    }

    /// Whether this is the inner call of `exit(main(…))` or `pthread_exit(start(…))`, which are the
    /// first frames of threads.
    fn is_first_call(&self, mut address: u64, exits: &[u64]) -> bool {
        for index in 0..MAX_INSTRUCTIONS_TO_EXIT {
            let Some((length, effects)) = self.decode(address) else { break };
            match (index, &effects[..]) {
                (0, [Effect::Call(Target::Indirect)]) => {}
                (1.., [Effect::Add(..) | Effect::Change(_)]) => {}
                (1.., [Effect::Call(Target::Direct(callee))]) => return exits.contains(callee),
                _ => break,
            }
            address += length;
        }
        false
    }
}
