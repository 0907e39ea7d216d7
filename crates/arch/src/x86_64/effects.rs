//! Decoding what instructions do to the stack.

use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register as Named,
};

use super::decode::{decoder, target};
use crate::{Effect, Register, Target};

const SP: Register = Register::SP;
const RETURN: [Effect; 3] =
    [Effect::Load(Register::PC, SP, 0), Effect::Add(SP, SP, 8), Effect::Return];

fn whole(register: Named) -> Option<Register> {
    register.is_gpr64().then(|| Register::encoded_as(register.number()))
}

/// The length and the effects of the instruction with which `code` begins.
pub fn effects(code: &[u8], address: u64) -> Option<(u64, Vec<Effect>)> {
    let mut decoder = decoder(code, address);
    let instruction = decoder.decode();
    if instruction.is_invalid() {
        return None;
    }
    // A `switch` adds its table's address to an entry, and jumps there.
    if instruction.mnemonic() == Mnemonic::Add
        && let jump = decoder.decode()
        && jump.is_jmp_near_indirect()
        && jump.op0_kind() == OpKind::Register
        && jump.op0_register() == instruction.op0_register()
    {
        return Some((jump.next_ip() - address, vec![Effect::Switch]));
    }
    let effects = match instruction.flow_control() {
        _ if instruction.mnemonic() == Mnemonic::Call => vec![Effect::Call(target(&instruction))],
        FlowControl::Return => RETURN.into(),
        // A PLT stub returns when the function that it jumps to does.
        FlowControl::IndirectBranch if instruction.is_ip_rel_memory_operand() => RETURN.into(),
        flow @ (FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch) => {
            let Target::Direct(to) = target(&instruction) else { return None };
            let end = (flow == FlowControl::UnconditionalBranch).then_some(Effect::End);
            [Effect::Branch(to)].into_iter().chain(end).collect()
        }
        FlowControl::IndirectBranch | FlowControl::Exception => vec![Effect::End],
        _ if instruction.mnemonic() == Mnemonic::Hlt => vec![Effect::End],
        _ => moves(&instruction).unwrap_or_else(|| changes(&instruction)),
    };
    Some((instruction.len() as u64, effects))
}

/// The instructions that compilers make frames with, and take them down with.
fn moves(instruction: &Instruction) -> Option<Vec<Effect>> {
    let [first, second] = [0, 1].map(|index| whole(instruction.op_register(index)));
    let immediate = || instruction.try_immediate(1).ok().map(|value| value as i64);
    let pop = |to| [Effect::Load(to, SP, 0), Effect::Add(SP, SP, 8)];
    Some(match instruction.mnemonic() {
        Mnemonic::Push | Mnemonic::Pop if instruction.op0_kind() != OpKind::Register => {
            vec![Effect::Add(SP, SP, instruction.stack_pointer_increment().into())]
        }
        Mnemonic::Push => vec![Effect::Add(SP, SP, -8), Effect::Store(first?, SP, 0)],
        Mnemonic::Pop => pop(first?).into(),
        Mnemonic::Leave => [&[Effect::Add(SP, Register::FP, 0)], &pop(Register::FP)[..]].concat(),
        Mnemonic::Mov => vec![Effect::Add(first?, second?, 0)],
        Mnemonic::Add => vec![Effect::Add(first?, first?, immediate()?)],
        Mnemonic::Sub => vec![Effect::Add(first?, first?, immediate()?.wrapping_neg())],
        Mnemonic::Lea if instruction.memory_index() == Named::None => {
            let offset = instruction.memory_displacement64() as i64;
            vec![Effect::Add(first?, whole(instruction.memory_base())?, offset)]
        }
        _ => return None,
    })
}

fn changes(instruction: &Instruction) -> Vec<Effect> {
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(instruction).used_registers().iter();
    let written = used.filter(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead));
    written.filter_map(|used| whole(used.register().full_register())).map(Effect::Change).collect()
}
