//! `record --kernel`. The names that are expected are Linux's own, from net/, mm/ and fs/.

use std::io::Read;

use crate::support::*;

fn start(workspace: &Workspace) -> Running {
    Running::ready(workspace, &Ruby::system().running(&fixture("kernel.rb"), &[]))
}

fn record<'a>(target: &'a Running, options: &[&'a str]) -> Vec<&'a str> {
    let (rate, duration) = if slowdown() > 1 { ("50", "30s") } else { ("1000", "1500ms") };
    let usual = ["record", "-f", "none", "-o", "out.braid", "--rate", rate, "--duration", duration];
    [&usual[..], &["--pid", &target.pid], options].concat()
}

fn kernel_frames(row: &Row) -> Vec<&str> {
    let first = row.frames.0.iter().position(|frame| frame.kind == "kernel");
    let frames = &row.frames.0[first.unwrap_or(row.frames.0.len())..];
    assert!(frames.iter().all(|frame| frame.kind == "kernel"), "{:?}", row.frames.names());
    frames.iter().map(|frame| frame.name.as_str()).collect()
}

#[test]
fn a_stack_runs_from_a_method_into_its_system_call_its_page_fault_or_its_wait() {
    if !has_ebpf() {
        return;
    }
    let workspace = Workspace::new();
    let target = start(&workspace);
    statistical(|bounds| {
        succeed(&mut workspace.stackbraid(&record(&target, &["--kernel"])));
        let report = workspace.report(&[]);
        for (method, state, word) in [
            ("Object#transmit", "running", "tcp_sendmsg"),
            ("Object#touch", "running", "handle_mm_fault"),
            ("Object#nap", "blocked", "poll futex"),
            ("Object#hibernate", "blocked", "poll pipe_read"),
        ] {
            let is_in = |row: &Row| row.frames.has(method) && row.state.starts_with(state);
            let is_named = |name: &&str| word.split(' ').any(|word| name.contains(word));
            let leads_there = |row: &Row| is_in(row) && kernel_frames(row).iter().any(is_named);
            let (part, whole) = (report.wall(leads_there), report.wall(is_in));
            bounds
                .require(part > whole / 3.0, &format!("{part} of {whole} s of {method} in {word}"));
        }
        for row in report.exact().filter(|row| kernel_frames(row).contains(&"tcp_sendmsg")) {
            assert!(row.frames.has("Object#transmit"), "{:?}", row.frames.names());
            let names = kernel_frames(row);
            let place = |word| names.iter().position(|name| name.contains(word)).unwrap();
            assert!(place("sys_") < place("tcp_sendmsg"), "{names:?}");
        }
    });
    let has_kernel = |view| {
        workspace
            .report(&["--frames", view])
            .stacks
            .iter()
            .any(|row| !kernel_frames(row).is_empty())
    };
    assert_eq!(["ruby", "native", "all"].map(has_kernel), [false, true, true]);

    let kallsyms = std::fs::read_to_string("/proc/kallsyms").unwrap();
    let address = &kallsyms.lines().find(|line| line.ends_with(" tcp_sendmsg")).unwrap()[..16];
    let decimal = u64::from_str_radix(address, 16).unwrap().to_string();
    for (format, mark) in [
        ("json", "[kernel.kallsyms]"),
        ("collapsed", ";tcp_sendmsg_[k]"),
        ("flamegraph", "brown: kernel"),
        ("speedscope", "[kernel.kallsyms]"),
        ("callgrind", "[kernel.kallsyms]"),
        ("pprof", "[kernel.kallsyms]"),
        ("firefox", "\"Kernel\""),
        ("summary", "[kernel.kallsyms]"),
    ] {
        succeed(&mut workspace.stackbraid(&["report", "out.braid", "-f", format, "-o", format]));
        let (mut bytes, mut unpacked) =
            (std::fs::read(workspace.path(format)).unwrap(), Vec::new());
        if flate2::read::GzDecoder::new(&bytes[..]).read_to_end(&mut unpacked).is_ok() {
            bytes = unpacked;
        }
        let text = String::from_utf8_lossy(&bytes);
        assert!(text.contains(mark), "{format} lacks {mark}");
        assert!(!text.contains(&address[..9]) && !text.contains(&decimal[..10]), "{format}");
    }
    assert_no_kernel_frame_has_an_offset(&workspace);

    succeed(&mut workspace.stackbraid(&record(&target, &[])));
    assert!(!has_kernel("all"));
}

fn assert_no_kernel_frame_has_an_offset(workspace: &Workspace) {
    use stackbraid_profile::{Event, Frame, Kind, Sample, Sink};
    struct Offsets(Vec<u64>);
    impl Sink for Offsets {
        fn sample(&mut self, _: &Sample, stack: &[std::rc::Rc<Frame>]) {
            let kernel = stack.iter().filter(|frame| frame.kind == Kind::Kernel);
            self.0.extend(kernel.filter_map(|frame| Some(frame.code.as_ref()?.offset)));
        }
        fn event(&mut self, _: Event) {}
    }
    let (file, mut offsets) =
        (std::fs::read(workspace.path("out.braid")).unwrap(), Offsets(Vec::new()));
    stackbraid_profile::recording::Reader::new(&file[..]).unwrap().replay(&mut offsets).unwrap();
    assert_eq!(offsets.0.iter().max(), Some(&0));
}

#[test]
fn hidden_symbols_give_a_warning_and_one_frame_and_ptrace_is_refused() {
    let workspace = Workspace::new();
    let target = start(&workspace);
    let output = workspace.run(&record(&target, &["--kernel", "--backend", "ptrace"]));
    assert_refused(&output, &["--kernel needs the eBPF backend"]);
    if !has_ebpf() {
        return;
    }
    // What the kernel shows to a reader without CAP_SYSLOG, in a mount namespace of our own.
    workspace.write("zeros", "0000000000000000 T tcp_sendmsg\n");
    let script = "mount --bind zeros /proc/kallsyms && exec \"$@\"";
    let mut command = workspace.command("unshare");
    command.args(["--mount", "sh", "-c", script, "sh", env!("CARGO_BIN_EXE_stackbraid")]);
    let log = stderr(&succeed(command.args(record(&target, &["--kernel"]))));
    assert!(log.contains("the kernel hides its symbols") && log.contains("CAP_SYSLOG"), "{log}");
    let report = workspace.report(&[]);
    assert!(report.stacks.iter().all(|row| matches!(kernel_frames(row)[..], [] | ["[kernel]"])));
    assert!(report.samples_in("[kernel]") > 0);
}
