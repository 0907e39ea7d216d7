//! Ruby's own heap walkers, interpreted over a copy. They run every mark function, those of
//! extensions and JITs too, so that no layout is needed for classes, code or `T_DATA`.

use rustc_hash::FxHashMap;
use stackbraid_arch::Libc;
use stackbraid_arch::{Fault, Interpreter, Stop};
use stackbraid_snapshot::{Address, WORD};
use stackbraid_unwind::{Code, Object};

/// Where our callback, and after it the functions that we play, pretend to lie.
const CALLBACK: Address = Address(0x5e00_0000_0000_0000);
/// Enough to mark a table of some tens of millions of entries.
const JUMPS: u64 = 1 << 30;
const LONGEST_COPY: u64 = 1 << 20;
const LONGEST_NAME: u64 = 256;

/// What we do in place of a function that takes a lock, makes a system call, or has a version for each CPU.
#[derive(Clone, Copy)]
enum Played {
    Nothing,
    Clock,
    Copy,
    Fill,
    Length,
    ThreadLocal,
    Failure,
}

const PLAYED: [(&str, Played); 22] = [
    ("pthread_mutex_lock", Played::Nothing),
    ("pthread_mutex_trylock", Played::Nothing),
    ("pthread_mutex_unlock", Played::Nothing),
    ("pthread_rwlock_rdlock", Played::Nothing),
    ("pthread_rwlock_wrlock", Played::Nothing),
    ("pthread_rwlock_unlock", Played::Nothing),
    ("free", Played::Nothing),
    ("ruby_xfree", Played::Nothing),
    ("setjmp", Played::Nothing),
    ("_setjmp", Played::Nothing),
    ("__sigsetjmp", Played::Nothing),
    ("clock_gettime", Played::Clock),
    ("memcpy", Played::Copy),
    ("__memcpy_chk", Played::Copy),
    ("memmove", Played::Copy),
    ("memset", Played::Fill),
    ("__memset_chk", Played::Fill),
    ("strlen", Played::Length),
    ("__tls_get_addr", Played::ThreadLocal),
    ("abort", Played::Failure),
    ("rb_bug", Played::Failure),
    ("rb_raise", Played::Failure),
];

/// Why a walker did not finish.
#[derive(Debug, thiserror::Error)]
pub enum WalkError {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error("it calls {0}")]
    Calls(&'static str),
    #[error("{0} is not exported")]
    Missing(&'static str),
}

pub struct Walkers<'a> {
    pub interpreter: Interpreter<'a>,
    library: &'a Object,
    libc: &'a Libc,
    thread_pointer: Address,
    played: FxHashMap<Address, (&'static str, Played)>,
    exports: FxHashMap<&'static str, Option<Address>>,
}

impl<'a> Walkers<'a> {
    /// They run as the thread with this thread pointer would.
    pub fn new(code: &'a Code, library: &'a Object, thread_pointer: Address) -> Self {
        let mut interpreter = Interpreter::new(code.memory(), thread_pointer);
        interpreter.allow_long_calls(JUMPS);
        interpreter.trap(CALLBACK);
        let (mut played, mut addresses) = (FxHashMap::default(), FxHashMap::default());
        for (distance, (name, role)) in (1..).zip(PLAYED) {
            let address = library.export(name).unwrap_or(CALLBACK + distance);
            interpreter.trap(address);
            played.insert(address, (name, role));
            addresses.insert(name, address);
        }
        for object in code.objects() {
            for (slot, name) in object.binary.slots() {
                let slot = object.base + slot;
                let target = addresses.get(&*name).copied();
                if let Some(target) = target.or_else(|| bind(code, library, object, slot, &name)) {
                    let _ = interpreter.poke(slot, &target.0.to_le_bytes());
                }
            }
        }
        Self {
            interpreter,
            library,
            libc: code.libc(),
            thread_pointer,
            played,
            exports: FxHashMap::default(),
        }
    }

    /// Appends all that an object marks. What was found before a failure is kept.
    pub fn references(
        &mut self,
        object: Address,
        into: &mut Vec<Address>,
    ) -> Result<(), WalkError> {
        let mut found = |[reference, _]: [u64; 2]| into.push(Address(reference));
        self.call("rb_objspace_reachable_objects_from", &[object.0, CALLBACK.0, 0], &mut found)?;
        Ok(())
    }

    /// `ObjectSpace.memsize_of`
    pub fn size(&mut self, object: Address) -> Result<u64, WalkError> {
        self.call("rb_obj_memsize_of", &[object.0], &mut |_| {})
    }

    /// The IDs and values of any object's instance variables.
    pub fn ivars(&mut self, object: Address) -> Vec<(u64, Address)> {
        let mut ivars = Vec::new();
        let mut found = |[id, value]: [u64; 2]| ivars.push((id, Address(value)));
        let _ = self.call("rb_ivar_foreach", &[object.0, CALLBACK.0, 0], &mut found);
        ivars
    }

    /// The String that is a class's name, or `nil`.
    pub fn class_path(&mut self, class: Address) -> Result<Address, WalkError> {
        self.call("rb_class_path_cached", &[class.0], &mut |_| {}).map(Address)
    }

    /// Each root, after the C string that is its category. The walker scans its own machine stack,
    /// so it runs below `sp`.
    pub fn roots(&mut self, sp: Address) -> Result<Vec<(Address, Address)>, WalkError> {
        let mut roots = Vec::new();
        let function = self.export("rb_objspace_reachable_objects_from_root")?;
        let stop = self.interpreter.call_on_stack(sp, function, &[CALLBACK.0, 0]);
        self.finish(stop, &mut |[category, root]| roots.push((Address(category), Address(root))))?;
        Ok(roots)
    }

    fn export(&mut self, name: &'static str) -> Result<Address, WalkError> {
        let address = self.exports.entry(name).or_insert_with(|| self.library.export(name));
        address.ok_or(WalkError::Missing(name))
    }

    fn call(
        &mut self,
        name: &'static str,
        arguments: &[u64],
        callback: &mut dyn FnMut([u64; 2]),
    ) -> Result<u64, WalkError> {
        let function = self.export(name)?;
        let stop = self.interpreter.call(function, arguments);
        self.finish(stop, callback)
    }

    fn finish(
        &mut self,
        mut stop: Result<Stop, Fault>,
        callback: &mut dyn FnMut([u64; 2]),
    ) -> Result<u64, WalkError> {
        loop {
            if stop == Err(Fault::OutOfFuel) {
                // In a damaged heap, many objects may lead into the same endless loop.
                self.interpreter.allow_long_calls(JUMPS >> 12);
            }
            let answer = match stop? {
                Stop::Returned(result) => return Ok(result),
                Stop::Trapped(CALLBACK) => {
                    callback([0, 1].map(|index| self.interpreter.argument(index)));
                    0
                }
                Stop::Trapped(function) => self.play(function)?,
            };
            stop = self.interpreter.answer(answer);
        }
    }

    fn play(&mut self, function: Address) -> Result<u64, WalkError> {
        let [first, second, third] = [0, 1, 2].map(|index| self.interpreter.argument(index));
        let (name, role) = self.played[&function];
        match role {
            Played::Nothing => Ok(0),
            Played::Clock => Ok(self.interpreter.poke(Address(second), &[0; 16]).map(|()| 0)?),
            Played::Copy | Played::Fill if third <= LONGEST_COPY => {
                let mut bytes = vec![second as u8; third as usize];
                if matches!(role, Played::Copy) {
                    self.interpreter.peek(Address(second), &mut bytes)?;
                }
                self.interpreter.poke(Address(first), &bytes)?;
                Ok(first)
            }
            Played::Length => {
                for length in 0..LONGEST_NAME {
                    let mut byte = [0];
                    self.interpreter.peek(Address(first) + length, &mut byte)?;
                    if byte == [0] {
                        return Ok(length);
                    }
                }
                Err(WalkError::Calls(name))
            }
            Played::ThreadLocal => {
                let (module, offset) =
                    (self.word(Address(first))?, self.word(Address(first) + WORD)?);
                let table = Address(self.word(self.thread_pointer + self.libc.dtv)?);
                Ok(self
                    .word(table + module.wrapping_mul(self.libc.dtv_entry_size))?
                    .wrapping_add(offset))
            }
            Played::Copy | Played::Fill | Played::Failure => Err(WalkError::Calls(name)),
        }
    }

    fn word(&mut self, at: Address) -> Result<u64, Fault> {
        let mut bytes = [0; 8];
        self.interpreter.peek(at, &mut bytes).map(|()| u64::from_le_bytes(bytes))
    }
}

/// The function for a slot that the loader has not filled yet, as it has never been called. Such a
/// slot leads into its own object's PLT.
fn bind(
    code: &Code,
    library: &Object,
    object: &Object,
    slot: Address,
    name: &str,
) -> Option<Address> {
    let now = code.memory().pointer(slot)?;
    if !code.object_at(now)?.is(object) || code.function_at(now).is_some() {
        return None;
    }
    [library, object].into_iter().chain(code.objects()).find_map(|object| object.export(name))
}
