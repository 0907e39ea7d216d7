//! The truth comes from GNU's assembler and linker, and from running the code: under qemu on any
//! other CPU.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::decode::{call_ending, outline, plt_layout, stub_slot};
use super::interpreter::{Processor, store_ending};
use crate::overlay::Overlay;
use crate::{Address, Fault, Fields, Jump, Memory, Target};

/// Each case has so many bytes of code, and works on so many of data: see `cases.s`.
const CASE_SIZE: usize = 256;
const STATE_SIZE: usize = 256;
const STATES_FOR_A_CASE: usize = 40;
const CODE: Address = Address(0x10_0000);
const STATE: Address = Address(0x7000);
const RETURN: Address = Address(4);

struct Code(Vec<u8>);

impl Memory for Code {
    fn read_some(&self, at: Address, into: &mut [u8]) -> usize {
        let Some(rest) = self.0.get(at.above(CODE) as usize..) else { return 0 };
        into.iter_mut().zip(rest).for_each(|(to, from)| *to = *from);
        into.len()
    }
}

/// Runs shell commands in a directory, where `$GNU` begins the names of the tools for aarch64.
fn shell(directory: &Path, commands: &str) -> Vec<u8> {
    let mut shell = Command::new("sh");
    shell.args(["-ec", commands]).current_dir(directory).env("GNU", "aarch64-linux-gnu");
    shell.env("EMULATOR", if cfg!(target_arch = "aarch64") { "" } else { "qemu-aarch64" });
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn assemble(source: &str) -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("a.s"), format!("{source}\n")).unwrap();
    shell(directory.path(), "$GNU-as a.s -o a.o; $GNU-objcopy -O binary -j .text a.o a; cat a")
}

fn interpret(code: &Code, function: Address, state: &[u8]) -> Result<Vec<u8>, Fault> {
    let overlay = Overlay::new(code, STATE..STATE + 0x2000);
    let (mut processor, mut pc) = (Processor::new(overlay, Address::NULL), function);
    processor.overlay.write(STATE, state)?;
    processor.enter(STATE + 0x2000, &[STATE.0], RETURN)?;
    for _ in 0..20 {
        if pc == RETURN {
            let mut state = vec![0; STATE_SIZE];
            return processor.overlay.read(STATE, &mut state).map(|()| state);
        }
        pc = processor.decode_block(pc).and_then(|first| processor.run_block(first))?;
    }
    Err(Fault::OutOfFuel)
}

/// Words of any size, and those at which arithmetic goes wrong.
fn random_state(random: &mut fastrand::Rng) -> Vec<u8> {
    let edges = [0, 1, u64::MAX, 1 << 63, (1 << 63) - 1, 1 << 31, u32::MAX.into()];
    let word = |_| match random.u8(..4) {
        0 => random.choice(edges).unwrap(),
        1 => random.u64(..) >> random.u32(..64),
        _ => random.u64(..),
    };
    (0..STATE_SIZE / 8).map(word).flat_map(u64::to_le_bytes).collect()
}

#[test]
fn each_instruction_does_what_it_does_when_it_runs() {
    let (source, directory) = (include_str!("cases.s"), tempfile::tempdir().unwrap());
    let cases: Vec<_> = source.lines().filter(|line| line.starts_with("case ")).collect();
    let random = &mut fastrand::Rng::with_seed(5);
    let states: Vec<_> =
        (0..STATES_FOR_A_CASE * cases.len()).map(|_| random_state(random)).collect();
    fs::write(directory.path().join("a.s"), source).unwrap();
    fs::write(directory.path().join("states"), states.concat()).unwrap();
    let truth =
        shell(directory.path(), "$GNU-as a.s -o a.o; $GNU-ld a.o -o a; $EMULATOR ./a <states");
    assert_eq!(truth.len(), states.len() * STATE_SIZE);

    let (code, mut wrong) = (Code(assemble(source)), std::collections::BTreeMap::new());
    for (index, (state, truth)) in states.iter().zip(truth.chunks(STATE_SIZE)).enumerate() {
        let case = index % cases.len();
        match interpret(&code, CODE + (case * CASE_SIZE) as u64, state) {
            Ok(found) if found == truth => {}
            Ok(found) => {
                let differs = |&at: &u64| found.word_at(at) != truth.word_at(at);
                let at = (0..).step_by(8).find(differs).unwrap();
                let [found, truth] = [&found[..], truth].map(|state| state.word_at(at).unwrap());
                wrong.insert(cases[case], format!("{found:#x} at {at}, not {truth:#x}"));
            }
            Err(fault) => drop(wrong.insert(cases[case], fault.to_string())),
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn any_instruction_ends_without_a_panic() {
    let random = &mut fastrand::Rng::with_seed(7);
    let state = random_state(random);
    for _ in 0..20_000 {
        // After the instruction comes `ret`.
        let code = [random.u32(..), 0xd65f_03c0].map(u32::to_le_bytes).concat();
        let _ = (outline(&code, u64::MAX - 3), interpret(&Code(code), CODE, &state));
    }
}

#[test]
fn an_unknown_instruction_is_named() {
    let result = interpret(&Code(assemble("svc #0")), CODE, &[]);
    assert_eq!(result, Err(Fault::Unknown("svc".into())));
}

#[test]
fn only_a_store_of_general_registers_is_replayed() {
    let is_replayed = |text| store_ending(&assemble(text), 0).is_some();
    assert!(is_replayed("nop; strb w1, [x0, 16]") && is_replayed("stp x1, x2, [x0], 16"));
    assert!(!is_replayed("str q0, [x0]") && !is_replayed("str x1, [x0]; ldr x1, [x0]"));
}

#[test]
fn an_outline_has_calls_constants_and_only_the_jumps_that_leave() {
    let code = assemble(
        "0: bl 0b + 0x1000; cbz x0, 0b; blr x1; tbnz w0, 3, 0b - 0x100; b 0b + 0x2000
         mov w3, 0x83; mov w4, 7; movk w3, 0x5555, lsl 16; br x2; ret",
    );
    let outline = outline(&code, 0x1000);
    assert_eq!(outline.call_returning_to(0x1004), Some(Target::Direct(0x2000)));
    assert_eq!(outline.call_returning_to(0x1008), None);
    assert_eq!(outline.call_returning_to(0x100c), Some(Target::Indirect));
    let jump = |at, target, conditional| Jump { at, end: at + 4, target, conditional };
    let jumps = [
        jump(0x100c, Target::Direct(0xf00), true),
        jump(0x1010, Target::Direct(0x3000), false),
        jump(0x1020, Target::Indirect, false),
    ];
    assert_eq!((outline.jumps, outline.constants), (jumps.to_vec(), vec![0x5555_0083]));
}

#[test]
fn a_call_through_a_register_just_loaded_is_direct() {
    let code =
        assemble("mov x16, 0x1234; movk x16, 0x5678, lsl 16; movk x16, 0xffff, lsl 32; blr x16");
    assert_eq!(call_ending(&code, 0x1000), Some(Target::Direct(0xffff_5678_1234)));
    assert_eq!(call_ending(&code[4..], 0x1000), Some(Target::Indirect));
    assert_eq!(call_ending(&code[..12], 0x1000), None);
    assert_eq!(call_ending(&code, 0x1002), None);
}

#[test]
fn each_stub_of_each_kind_of_plt_leads_to_its_relocation() {
    for options in ["-shared", "-z force-bti", "-shared -z pac-plt", "-z force-bti -z pac-plt"] {
        let directory = tempfile::tempdir().unwrap();
        let listing = shell(
            directory.path(),
            &format!(
                "echo '.globl f, g; .type f, %function; .type g, %function; f: g: ret' | $GNU-as -o f.o
                 echo '.globl _start; _start: bl f; bl g' | $GNU-as -o a.o
                 $GNU-ld -shared f.o -o f.so; $GNU-ld {options} a.o f.so -o a
                 $GNU-objcopy -O binary -j .plt a plt
                 $GNU-objdump -h a | awk '$2 == \".plt\" {{ print $4 }}'
                 $GNU-readelf -rW a | awk '/JUMP_SLOT/ {{ print $1 }}'"
            ),
        );
        let hex = |line| u64::from_str_radix(line, 16).unwrap();
        let numbers: Vec<_> = str::from_utf8(&listing).unwrap().lines().map(hex).collect();
        let plt = fs::read(directory.path().join("plt")).unwrap();
        let layout = plt_layout(&plt);
        let starts = (layout.header..plt.len() as u64).step_by(layout.entry as usize);
        let slots = starts.map(|at| stub_slot(&plt[at as usize..], numbers[0] + at).unwrap());
        assert_eq!(slots.collect::<Vec<_>>(), numbers[1..], "{options}");
        assert_eq!((numbers.len(), stub_slot(&plt, numbers[0])), (3, None));
    }
}
