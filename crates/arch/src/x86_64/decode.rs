//! Decoding calls and jumps.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind};

use crate::{Call, Jump, Outline, PltLayout, Target};

/// The bytes that [`call_ending`] can use: a 64-bit load of a register, and a call through it.
pub const LONGEST_CALL_SEQUENCE: u64 = 13;

/// The bytes that [`stub_slot`] can use.
pub const LONGEST_STUB: u64 = 16;

pub(super) fn decoder(code: &[u8], address: u64) -> Decoder<'_> {
    Decoder::with_ip(64, code, address, DecoderOptions::NONE)
}

pub(super) fn target(instruction: &Instruction) -> Target {
    match instruction.op0_kind() {
        OpKind::NearBranch64 => Target::Direct(instruction.near_branch64()),
        OpKind::Memory if instruction.is_ip_rel_memory_operand() => {
            Target::Slot(instruction.ip_rel_memory_address())
        }
        _ => Target::Indirect,
    }
}

/// Decodes the function whose `code` lies at `start`.
pub fn outline(code: &[u8], start: u64) -> Outline {
    let inside = |address: u64| address.wrapping_sub(start) < code.len() as u64;
    let mut outline = Outline::default();
    for instruction in &mut decoder(code, start) {
        let (flow, target) = (instruction.flow_control(), target(&instruction));
        match flow {
            _ if instruction.mnemonic() == Mnemonic::Call => {
                outline.calls.push(Call { returns_to: instruction.next_ip(), target });
            }
            FlowControl::UnconditionalBranch
            | FlowControl::ConditionalBranch
            | FlowControl::IndirectBranch => {
                if !matches!(target, Target::Direct(address) if inside(address)) {
                    let conditional = flow == FlowControl::ConditionalBranch;
                    let (at, end) = (instruction.ip(), instruction.next_ip());
                    outline.jumps.push(Jump { at, end, target, conditional });
                }
            }
            _ => {
                let constant =
                    instruction.try_immediate(1).ok().and_then(|c| u32::try_from(c).ok());
                outline.constants.extend(constant.filter(|&constant| constant >= 1 << 24));
            }
        }
    }
    outline
}

/// The call with which `code` ends, for code whose start is unknown. Decoding backwards can
/// mistake other bytes for a call, so this is weaker evidence than an [`outline`].
pub fn call_ending(code: &[u8], end: u64) -> Option<Target> {
    let last = |length: usize| {
        let start = code.len().checked_sub(length)?;
        Some(decoder(&code[start..], end.wrapping_sub(length as u64)))
    };
    // JIT code reaches a distant function through a register that it has just loaded.
    for mut decoder in [12, 13].into_iter().filter_map(last) {
        let (load, call) = (decoder.decode(), decoder.decode());
        if load.op1_kind() == OpKind::Immediate64
            && call.is_call_near_indirect()
            && (call.op0_register(), call.next_ip()) == (load.op0_register(), end)
        {
            return Some(Target::Direct(load.immediate64()));
        }
    }
    let mut candidates =
        [5, 6, 2, 3, 4, 7, 8].into_iter().filter_map(last).map(|mut at| at.decode());
    let call =
        candidates.find(|call| call.mnemonic() == Mnemonic::Call && call.next_ip() == end)?;
    Some(target(&call))
}

/// The layout of a `.plt` that begins with `code`.
pub fn plt_layout(_code: &[u8]) -> PltLayout {
    PltLayout { header: 16, entry: 16 }
}

/// The slot that a PLT stub jumps through, if `code` begins with such a stub.
pub fn stub_slot(code: &[u8], address: u64) -> Option<u64> {
    let mut instructions = decoder(code, address).into_iter();
    let first = instructions.find(|instruction| instruction.mnemonic() != Mnemonic::Endbr64)?;
    match (first.mnemonic(), target(&first)) {
        (Mnemonic::Jmp, Target::Slot(slot)) => Some(slot),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outline_has_calls_and_only_the_jumps_that_leave() {
        let code = [
            0xe8, 0xfb, 0x0f, 0, 0, // 1000: call 2000
            0x74, 0xf9, // 1005: je 1000
            0xff, 0xd0, // 1007: call rax
            0xe9, 0xf2, 0x1f, 0, 0, // 1009: jmp 3000
        ];
        let outline = outline(&code, 0x1000);
        assert_eq!(outline.call_returning_to(0x1005), Some(Target::Direct(0x2000)));
        assert_eq!(outline.call_returning_to(0x1007), None);
        assert_eq!(outline.call_returning_to(0x1009), Some(Target::Indirect));
        let jump =
            Jump { at: 0x1009, end: 0x100e, target: Target::Direct(0x3000), conditional: false };
        assert_eq!(outline.jumps, [jump]);
    }

    #[test]
    fn a_call_through_a_register_just_loaded_is_direct() {
        // movabs rax, 0x0807060504030201; call rax
        let code = [0x48, 0xb8, 1, 2, 3, 4, 5, 6, 7, 8, 0xff, 0xd0];
        assert_eq!(call_ending(&code, 0x1000), Some(Target::Direct(0x0807_0605_0403_0201)));
        assert_eq!(call_ending(&code[4..], 0x1000), Some(Target::Indirect));
        assert_eq!(call_ending(&code[..10], 0x1000), None);
    }
}
