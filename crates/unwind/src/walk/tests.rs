//! Walks of made-up stacks through this test program's own code.

use std::rc::Rc;

use stackbraid_process::Process;
use stackbraid_snapshot::{Address, Frozen, Registers};

use super::{Place, UnwindError, Walker};
use crate::{Binaries, Code, Object};

const SP: Address = Address(0x7000);

/// The reason for the gap in a walk from the first instruction of a function, whose return address
/// is all that was copied.
fn gap(return_address: Option<u64>) -> Option<UnwindError> {
    let (process, pc) = (Process(std::process::id()), Address(gap as *const () as u64));
    let mappings = process.mappings().unwrap();
    let mapping = mappings.iter().find(|mapping| mapping.range.contains(&pc)).unwrap();
    let file = process.open_mapped(mapping).unwrap();
    let binary = Binaries::default().get(file, "test".into(), Default::default()).unwrap();
    let mut code = Code::new(Rc::new(process.memory()));
    code.map(mapping, Object::mapped_at(binary, mapping));

    let (mut stack, mut frames) = (Frozen::default(), Vec::new());
    if let Some(word) = return_address {
        stack.insert(SP, &word.to_le_bytes());
    }
    let walker = Walker { code: &code, stack: &stack, anchors: &[], generated: None };
    walker.walk(Registers::at(pc, SP), None, &mut frames);
    assert_eq!(frames.last().unwrap().function(), Some(pc));
    frames.iter().find_map(|frame| match frame.place {
        Place::Gap(reason) => Some(reason),
        _ => None,
    })
}

#[test]
fn a_return_address_that_was_not_copied_is_a_cut() {
    assert_eq!(gap(None), Some(UnwindError::NotCopied));
}

#[test]
fn a_return_address_in_no_mapping_is_unknown_code() {
    assert_eq!(gap(Some(0x1234)), Some(UnwindError::UnknownCode));
}

#[test]
fn a_null_return_address_is_the_root() {
    assert_eq!(gap(Some(0)), None);
}
