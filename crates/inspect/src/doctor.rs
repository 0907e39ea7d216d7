//! What works on this machine and for this process, why, and what would cure the rest.

use std::fs;

use stackbraid_capture::ebpf::{Ebpf, Loaded, Unavailable, check_kernel};
use stackbraid_capture::ptrace::Tracer;
use stackbraid_capture::{Privileges, Settings};
use stackbraid_process::{Process, ThreadWatch};
use stackbraid_program::{Error, Loader, Program};
use stackbraid_snapshot::Pid;
use stackbraid_symbols::DebugInfo;
use stackbraid_unwind::Binary;

/// One line of a diagnosis.
#[derive(Debug, Clone)]
pub struct Finding {
    /// What was looked at.
    pub subject: &'static str,
    /// What was found.
    pub found: String,
    /// What it stands in the way of, and what to do about that.
    pub cure: Option<String>,
}

fn finding(subject: &'static str, found: impl ToString, cure: Option<&str>) -> Finding {
    Finding { subject, found: found.to_string(), cure: cure.map(str::to_owned) }
}

fn outcome<T, E: ToString>(subject: &'static str, result: Result<T, E>) -> Finding {
    let cure = result.err().map(|error| error.to_string());
    Finding {
        subject,
        found: if cure.is_none() { "works" } else { "does not work" }.to_owned(),
        cure,
    }
}

fn setting(name: &str) -> Option<String> {
    Some(fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().to_owned())
}

/// The settings that decide which backends work.
pub fn examine_machine() -> Vec<Finding> {
    let privileges = Privileges::now();
    let may_trace = privileges.has("CAP_SYS_PTRACE");
    let (kernel_cure, btf_cure) = match check_kernel() {
        Ok(()) => (None, None),
        Err(error @ Unavailable::NoBtf) => (None, Some(format!("{error}, and /sys mounted"))),
        Err(error) => (Some(format!("{error}; upgrade, or use ptrace")), None),
    };
    let paranoid_cure = match privileges.paranoid {
        None => Some("the kernel has no perf events, which eBPF needs; use another kernel"),
        Some(_) if privileges.too_paranoid().is_some() => Some(
            "on Debian and Ubuntu, eBPF and the timing of GC pauses then need CAP_SYS_ADMIN; use sudo, or `sysctl kernel.perf_event_paranoid=2`",
        ),
        Some(_) => None,
    };
    let yama = setting("yama/ptrace_scope");
    let yama_cure = match yama.as_deref() {
        Some("1") if !may_trace => Some(
            "only commands that stackbraid starts can be read; for --pid, use sudo or `sysctl kernel.yama.ptrace_scope=0`",
        ),
        Some("2") if !may_trace => Some("no process can be read without CAP_SYS_PTRACE; use sudo"),
        Some("3") => {
            Some("no process can be read at all; lower it in the boot configuration, and restart")
        }
        _ => None,
    };
    let (held, is_filtered) = (&privileges.capabilities, privileges.is_filtered);
    let lack = privileges.lack_for_ebpf().map(|denial| format!("no eBPF: {denial}"));
    let paranoid = privileges.paranoid.map_or("missing".to_owned(), |level| level.to_string());
    vec![
        finding("kernel", setting("osrelease").unwrap_or_default(), kernel_cure.as_deref()),
        finding("BTF", if btf_cure.is_none() { "present" } else { "missing" }, btf_cure.as_deref()),
        finding(
            "capabilities",
            if held.is_empty() { "none that matter here".to_owned() } else { held.join(", ") },
            lack.as_deref(),
        ),
        finding("perf_event_paranoid", paranoid, paranoid_cure),
        finding("Yama ptrace_scope", yama.as_deref().unwrap_or("not in use"), yama_cure),
        finding(
            "seccomp",
            if is_filtered { "a filter is active" } else { "no filter" },
            is_filtered.then_some("if a backend fails, let the filter allow bpf, perf_event_open, ptrace and process_vm_readv"),
        ),
    ]
}

/// Tries each backend on a process, without taking a sample.
pub fn try_backends(pid: Pid) -> Vec<Finding> {
    // Told that the process has yet to `exec`, the clock never starts.
    let settings = Settings {
        waits: true,
        root: Process(pid),
        launched: true,
        subprocesses: false,
        period_ns: 1_000_000_000,
    };
    vec![
        outcome(
            "eBPF backend",
            Loaded::new(1, false, false).and_then(|loaded| Ebpf::attach(loaded, settings)),
        ),
        outcome("ptrace backend", Tracer::check(Process(pid))),
    ]
}

/// What can be read of a process.
pub fn examine_process(pid: Pid) -> Result<Vec<Finding>, Error> {
    let (process, mut loader) = (Process::open(pid)?, Loader::default());
    let (program, refusal) = match Program::open(process, &mut loader) {
        Ok(program) => (program, None),
        Err(error) => (Program::of(process).with_mappings(&mut loader), Some(error.to_string())),
    };
    let runtime = program.version().map(|runtime| format!("{} {}", runtime.name, runtime.version));
    let unknown = if refusal.is_some() {
        "can't be read"
    } else {
        "none that stackbraid knows; native frames are shown"
    };
    let title = stackbraid_profile::title::Titler::new(false).title(&process.command_line());
    let mut findings = vec![
        finding("process", format!("{pid}: {}", title.unwrap_or_default()), None),
        finding("runtime", runtime.as_deref().unwrap_or(unknown), refusal.as_deref()),
    ];
    findings.extend(
        program
            .runtime()
            .map(|runtime| finding("JIT", runtime.jit(&program.code).unwrap_or("none"), None)),
    );
    let watch = ThreadWatch::open(process, pid);
    findings.push(outcome(
        "sleeping threads",
        watch.map_err(|error| format!("{error}; run as its user, or add CAP_DAC_READ_SEARCH")),
    ));

    let mut debug = DebugInfo::new(Vec::new());
    let mut lacking = |subject, lacks: &mut dyn FnMut(&Binary) -> bool, cure| {
        let binaries = program
            .code
            .objects()
            .map(|object| &object.binary)
            .filter(|binary| binary.module.path != "[vdso]");
        let names: std::collections::BTreeSet<_> = binaries
            .filter(|binary| lacks(binary))
            .map(|binary| binary.module.file_name())
            .collect();
        findings.push(match names.is_empty() {
            true => finding(subject, "in every library", None),
            false => finding(
                subject,
                format!("missing in {}", Vec::from_iter(names).join(", ")),
                Some(cure),
            ),
        });
    };
    lacking(
        "symbols",
        &mut |binary| {
            !binary.has_symbols() && !debug.has_names(&binary.module, || Some(binary.origin()))
        },
        "their private functions show as library+0x1234; install their debug packages, set DEBUGINFOD_URLS, or pass --debug-dir",
    );
    lacking(
        "unwind information",
        &mut |binary| !binary.has_unwind_information(),
        "stacks through their code have a gap; build them with -fasynchronous-unwind-tables",
    );
    findings.extend(
        loader
            .warnings
            .into_iter()
            .map(|warning| finding("files", "one is unreadable", Some(&warning))),
    );
    Ok(findings)
}
