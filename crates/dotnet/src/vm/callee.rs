//! Where a call or jump in managed code leads, past cells and stubs.

use std::rc::Rc;

use stackbraid_snapshot::Address;

use super::{Found, Vm};
use crate::arch::{LONGEST_STUB, Operand, leave_stub};
use crate::model::{Body, MapPlace, Method, MethodDesc};

const MAX_STUBS: usize = 6;

pub enum Callee {
    /// With the code that it would enter today, if it has any.
    Managed(MethodDesc, Option<Rc<Body>>),
    /// Code that the runtime has not listed, which is mostly native.
    Outside(Address),
    /// That depends on an object or a variable.
    Computed,
}

impl Vm<'_> {
    pub fn follow(self, target: Operand) -> Callee {
        let (mut next, mut argument) = (self.value(target), Operand::Computed);
        for _ in 0..MAX_STUBS {
            let Some(address) = next else { break };
            match self.body_at(address) {
                Found::Method(body) => return Callee::Managed(body.desc.clone(), Some(body)),
                Found::Unlisted => {
                    return match self
                        .value(argument)
                        .map(|method_desc| self.method_desc(method_desc))
                    {
                        Some(desc @ MethodDesc::Defined(_)) => Callee::Managed(desc, None),
                        _ => Callee::Outside(address),
                    };
                }
                Found::Stub => {
                    let Some(exit) = leave_stub(&self.memory.up_to(address, LONGEST_STUB), address)
                    else {
                        return Callee::Outside(address);
                    };
                    (next, argument) = (self.value(exit.target), exit.argument);
                }
            }
        }
        Callee::Computed
    }

    fn value(self, operand: Operand) -> Option<Address> {
        match operand {
            Operand::Direct(address) => Some(address),
            Operand::Cell(cell) => self.pointer(cell),
            Operand::Computed => None,
        }
    }

    /// The method that a transfer in a body's listing leads to, if that is fixed and known.
    pub fn callee(self, body: &Body, index: usize) -> Option<&Method> {
        let transfers = &body.listing(self).transfers;
        let known = &body.callees.get_or_init(|| vec![Default::default(); transfers.len()])[index];
        known.get().or_else(|| {
            let target = transfers[index].target;
            let imported = match (body.map_place, target) {
                (MapPlace::Precompiled(image, _), Operand::Cell(cell)) => {
                    self.imported_method(image, cell)
                }
                _ => None,
            };
            let method = imported.or_else(|| match self.follow(target) {
                Callee::Managed(MethodDesc::Defined(method), _) => Some(method),
                _ => None,
            })?;
            Some(known.get_or_init(|| method))
        })
    }
}
