//! Whether a watchpoint may run a program.
//!
//! Where a watchpoint traps before its store, the kernel must step the thread over that. Older
//! kernels for aarch64 do not do so for a watchpoint that has a program, and the
//! thread would trap for ever. So we try it on a thread of our own first.

use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use stackbraid_arch::kernel::STORE_END_AFTER_TRAP;
use stackbraid_snapshot::{Address, Tid};

use super::assembler::Assembler;
use super::bpf;
use crate::perf::PerfEvent;
use crate::ptrace::spawn_bystander;

const PATIENCE: Duration = Duration::from_millis(300);

pub fn check() -> io::Result<()> {
    static ARE_HARMLESS: OnceLock<bool> = OnceLock::new();
    if STORE_END_AFTER_TRAP == 0 || *ARE_HARMLESS.get_or_init(|| steps_over_a_store().is_some()) {
        return Ok(());
    }
    Err(io::Error::other("this kernel can't run eBPF at a watchpoint"))
}

fn steps_over_a_store() -> Option<()> {
    static WORD: AtomicU64 = AtomicU64::new(0);
    let mut asm = Assembler::default();
    let main = asm.label();
    asm.function(main);
    asm.exit_with(0);
    let program = bpf::load(&asm.finish()).ok()?;

    let ((report, reports), (begin, began)) = (mpsc::channel(), mpsc::channel());
    spawn_bystander(move || {
        let tid = nix::unistd::gettid().as_raw() as Tid;
        if report.send(tid).is_ok() && began.recv().is_ok() {
            WORD.store(1, Ordering::Relaxed);
            let _ = report.send(tid);
        }
    });
    // Closing this frees a thread that is stuck.
    let at = Address(WORD.as_ptr() as u64);
    let _watchpoint = PerfEvent::trigger(reports.recv().ok()?, at, program.as_fd()).ok()?;
    begin.send(()).ok()?;
    reports.recv_timeout(PATIENCE).ok().map(drop)
}
