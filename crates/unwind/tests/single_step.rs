//! Steps through a real Ruby one instruction at a time, keeping the true chain of jumps under each
//! call, and compares that with the frames that are recovered. Then the same for the callers in musl.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::rc::Rc;

use nix::libc::user_regs_struct;
use nix::sys::{ptrace, wait::waitpid};
use stackbraid_process::Process;
use stackbraid_profile::Certainty;
use stackbraid_snapshot::{Address, Frozen, Memory, Registers};
use stackbraid_unwind::{Binaries, Callee, Code, Object, Place, Walker};

const STEPS: usize = 400_000;
const LONGEST_INSTRUCTION: u64 = 15;
const SCRIPT: &str = r#"
    require "json"; require "erb"
    data = { "name" => "cart", "items" => [1, 2.5, nil, { "x" => "y" * 40 }], "at" => "2020-01-02" }
    work = -> do
      Marshal.load(Marshal.dump(JSON.parse(JSON.generate(data)))).sort_by { |key, _| key }.inspect
      ERB.new("<%= data['name'].upcase %> <%= '%05d' % 7 %>").result(binding).split.map(&:to_sym)
    end
    work.call; $stdout.sync = true; puts :ready; gets; loop(&work)"#;

/// A call that has not returned.
struct Call {
    returns_to: Address,
    sp: u64,
    /// The functions that it has been in.
    functions: Vec<Address>,
}

fn code_of(process: Process) -> Code {
    let (mut code, mut binaries) = (Code::new(Rc::new(process.memory())), Binaries::default());
    for mapping in process
        .mappings()
        .unwrap()
        .iter()
        .filter(|mapping| mapping.executable && mapping.has_file())
    {
        let binary = binaries.get(
            process.open_mapped(mapping).unwrap(),
            mapping.path.display().to_string(),
            Default::default(),
        );
        code.map(mapping, Object::mapped_at(binary.unwrap(), mapping));
    }
    code
}

/// Runs one instruction, and keeps `calls` true. `before` holds the registers, and gets the new ones.
fn step(process: Process, calls: &mut Vec<Call>, before: &mut user_regs_struct) {
    let pid = nix::unistd::Pid::from_raw(process.0 as i32);
    ptrace::step(pid, None).and_then(|()| waitpid(pid, None)).unwrap();
    let now = ptrace::getregs(pid).unwrap();
    calls.retain(|call| call.sp >= now.rsp);
    let pushed =
        (now.rsp == before.rsp - 8).then(|| process.memory().word(Address(now.rsp)).unwrap());
    if let Some(next) = pushed
        .filter(|&next| next.wrapping_sub(before.rip) <= LONGEST_INSTRUCTION && next != now.rip)
    {
        calls.push(Call { returns_to: Address(next), sp: now.rsp, functions: Vec::new() });
    }
    *before = now;
}

/// Starts a program that says when it is ready, and stops it as it waits for a line.
fn start(command: &mut Command) -> (Child, Process, user_regs_struct) {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let (process, pid) = (Process(child.id()), nix::unistd::Pid::from_raw(child.id() as i32));
    ptrace::seize(pid, ptrace::Options::PTRACE_O_EXITKILL)
        .and_then(|()| ptrace::interrupt(pid))
        .and_then(|()| waitpid(pid, None))
        .unwrap();
    writeln!(child.stdin.as_mut().unwrap()).unwrap();
    (child, process, ptrace::getregs(pid).unwrap())
}

/// Each return address with each chain of two or more functions that ran under it.
fn true_chains(
    process: Process,
    mut now: user_regs_struct,
    code: &Code,
) -> BTreeSet<(Address, Vec<Address>)> {
    let (mut calls, mut chains) = (Vec::<Call>::new(), BTreeSet::new());
    for _ in 0..STEPS {
        step(process, &mut calls, &mut now);
        let function = code.location(Address(now.rip)).and_then(|location| location.function);
        if let Some((call, function)) = calls
            .last_mut()
            .zip(function)
            .filter(|(call, function)| call.functions.last() != Some(function))
        {
            call.functions.push(function);
            chains.extend(
                (call.functions.len() > 1).then(|| (call.returns_to, call.functions.clone())),
            );
        }
    }
    chains
}

#[test]
fn no_recovered_frame_is_false_and_most_lost_ones_come_back() {
    let mut ruby = Command::new("/usr/bin/ruby");
    ruby.args(["--disable-gems", "-e", SCRIPT]).env("LD_BIND_NOW", "1");
    let (mut ruby, process, registers) = start(&mut ruby);
    let code = code_of(process);

    let (mut lost, mut rebuilt, mut wrong) = (0, 0, Vec::new());
    for (returns_to, functions) in true_chains(process, registers, &code) {
        let locations: Vec<_> =
            functions.iter().map(|&function| code.location(function).unwrap()).collect();
        let mut truth: Vec<_> =
            locations.iter().map(|location| location.frame(false).name.clone()).collect();
        truth.dedup();
        truth.pop();
        let hidden = match code.callee(returns_to) {
            Some(Callee::Known(called)) => code.tail_calls(called, locations.last().unwrap()),
            _ => None,
        };
        let frames = hidden.iter().flat_map(|hidden| hidden.frames(false, false));
        let claimed: Vec<_> = frames
            .filter(|frame| frame.recovered.unwrap().1 != Certainty::Ambiguous)
            .map(|frame| frame.name.clone())
            .collect();
        let mut rest = truth.iter();
        if !claimed.iter().all(|name| rest.any(|true_name| true_name == name)) {
            wrong.push((claimed.clone(), truth.clone()));
        }
        lost += usize::from(!truth.is_empty());
        rebuilt += usize::from(!truth.is_empty() && claimed == truth);
    }
    ruby.kill().unwrap();
    ruby.wait().unwrap();
    println!(
        "{rebuilt} of {lost} call edges that lost frames were rebuilt whole, and {} were wrong",
        wrong.len()
    );
    assert!(wrong.is_empty() && lost > 100 && rebuilt * 4 >= lost * 3, "{wrong:#?}");
}

#[test]
fn every_instruction_of_musl_unwinds_to_its_true_callers() {
    let program = format!("{}/libc_calls", env!("CARGO_TARGET_TMPDIR"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/libc_calls.c");
    // Its own frames then need the frame pointer that musl's have saved.
    let flags = ["-O0", "-fno-builtin", "-o", &program, source];
    assert!(Command::new("musl-gcc").args(flags).status().unwrap().success());
    let (mut child, process, mut now) = start(&mut Command::new(program));
    let (code, mut calls, mut frames) = (code_of(process), Vec::new(), Vec::new());

    let (mut exact, mut with_gap) = (BTreeSet::new(), BTreeSet::new());
    for _ in 0..STEPS / 4 {
        step(process, &mut calls, &mut now);
        if exact.contains(&now.rip) || !code.is_code(Address(now.rip)) {
            continue;
        }
        let (mut registers, mut stack) =
            (Registers::at(Address(now.rip), Address(now.rsp)), Frozen::default());
        registers.set(stackbraid_arch::Register::FP, Some(now.rbp));
        stack.insert(registers.sp(), &process.memory().up_to(registers.sp(), 32 << 10));
        Walker { code: &code, stack: &stack, anchors: &[], generated: None }.walk(
            registers,
            None,
            &mut frames,
        );
        if frames.iter().any(|frame| matches!(frame.place, Place::Gap(_))) {
            with_gap.insert(now.rip);
            continue;
        }
        let found: Vec<_> = frames.iter().filter_map(|frame| frame.returns_to).collect();
        let truth: Vec<_> = calls.iter().map(|call| call.returns_to).collect();
        assert!(found.ends_with(&truth), "at {:#x}: {found:?}, not {truth:?}", now.rip);
        exact.insert(now.rip);
    }
    child.kill().unwrap();
    child.wait().unwrap();
    println!("{} instructions unwound, and {} left a gap", exact.len(), with_gap.len());
    assert!(exact.len() > 4000 && with_gap.len() * 100 < exact.len(), "{with_gap:x?}");
}
