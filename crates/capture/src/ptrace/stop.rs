//! Holding one thread for a moment: seize, interrupt, read, detach.

use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal};
use stackbraid_process::{LiveMemory, Process, ThreadWatch, now_ns};
use stackbraid_snapshot::{Pid, Tid};

use super::calls::Stopped;
use super::cpu::{read_stopped, restart_interrupted_call};
use super::sys::{self, Status};
use super::transfers::Methods;

/// A thread that is throttled or in an uninterruptible call is not waited for longer than this.
const PATIENCE: Duration = Duration::from_millis(40);

/// Why a thread could not be held.
#[derive(Debug, thiserror::Error)]
pub enum StopError {
    /// It has exited.
    #[error("the thread has exited")]
    Gone,
    /// It did not stop in time.
    #[error("the thread did not stop in time")]
    Slow,
    /// Only one tracer can hold a thread.
    #[error("process {0} is being traced by process {1}; detach that, or use eBPF")]
    Busy(Pid, Pid),
    /// The system forbids it.
    #[error(
        "no permission to trace process {0}; run stackbraid with sudo, or in a container add \
         CAP_SYS_PTRACE and allow ptrace in its seccomp profile"
    )]
    Denied(Pid),
}

/// Stops threads. Whatever it still holds is let go when the thread that used it ends.
pub struct Tracer {
    /// Our own child, whose exit status is not ours to take.
    child: Option<Pid>,
    /// Threads that were interrupted and had not yet stopped.
    pending: Vec<(Pid, Tid)>,
    /// A thread that has stopped stays among those, until they are released.
    keeps: bool,
    stopped_ns: u64,
    rested_ns: u64,
    pub(super) methods: Methods,
}

impl Tracer {
    /// A tracer for the calling thread.
    pub fn new(child: Option<Pid>) -> Self {
        // A stop is announced by this signal, which stays pending only if it is blocked.
        let _ = SigSet::from(Signal::SIGCHLD).thread_block();
        Self {
            child,
            pending: Vec::new(),
            stopped_ns: 0,
            rested_ns: 0,
            methods: Methods::default(),
            keeps: false,
        }
    }

    /// The same, but it lets no thread go before [`release_pending`](Self::release_pending).
    pub(super) fn keeping(self) -> Self {
        Self { keeps: true, ..self }
    }

    /// Whether a thread has been interrupted and not let go.
    pub(super) fn holds(&self, tid: Tid) -> bool {
        self.pending.iter().any(|&(_, pending)| pending == tid)
    }

    /// Interrupts a thread, and does not wait for it.
    pub(super) fn interrupt(&mut self, pid: Pid, tid: Tid) -> Result<(), StopError> {
        let _ = job_control().thread_block();
        seize(pid, tid)?;
        sys::interrupt(tid);
        self.pending.push((pid, tid));
        Ok(())
    }

    /// Waits a while for the interrupted threads to stop, and mends the calls that this ended.
    pub(super) fn await_stops(&self) {
        let deadline = now_ns() + PATIENCE.as_nanos() as u64;
        for &(_, tid) in &self.pending {
            while sys::status(tid) == Status::Running && now_ns() < deadline {
                sys::await_child_signal(Duration::from_millis(1));
            }
            restart_interrupted_call(tid);
        }
    }

    /// Checks that a process may be traced. Seizing alone does not disturb it, and ending the
    /// seizing thread lets it go without a stop.
    pub fn check(process: Process) -> Result<(), StopError> {
        let tid = process.living_thread();
        let seized = std::thread::spawn(move || seize(process.0, tid)).join();
        seized.unwrap_or(Err(StopError::Denied(process.0)))?;
        // `join` returns a moment before the kernel lets the tracee go.
        for _ in 0..100 {
            if process.tracer(tid).is_none() {
                break;
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        let watch = ThreadWatch::open(process, tid);
        watch.map(drop).map_err(|_| StopError::Denied(process.0))
    }

    /// Calls `read` while a thread is stopped.
    pub(super) fn while_stopped<T>(
        &mut self,
        pid: Pid,
        tid: Tid,
        read: impl FnOnce(Stopped) -> T,
    ) -> Result<T, StopError> {
        if self.pending.contains(&(pid, tid)) {
            return Err(StopError::Slow);
        }
        let _ = job_control().thread_block();
        let result = self.hold(pid, tid, read);
        self.allow_suspension();
        result
    }

    fn allow_suspension(&self) {
        if self.pending.is_empty() {
            let _ = job_control().thread_unblock();
        }
    }

    fn hold<T>(
        &mut self,
        pid: Pid,
        tid: Tid,
        read: impl FnOnce(Stopped) -> T,
    ) -> Result<T, StopError> {
        seize(pid, tid)?;
        sys::interrupt(tid);
        let deadline = now_ns() + PATIENCE.as_nanos() as u64;
        let mut status = sys::status(tid);
        while status == Status::Running && now_ns() < deadline {
            sys::await_child_signal(Duration::from_millis(1));
            status = sys::status(tid);
        }
        self.stopped_ns = now_ns();
        let result = match status {
            Status::Stopped { .. } => read_stopped(tid).map(read).ok_or(StopError::Gone),
            Status::Running => Err(StopError::Slow),
            Status::Exited | Status::Unknown => Err(StopError::Gone),
        };
        // Once it is let go, the thread may take our CPU for a while.
        self.rested_ns = now_ns() + 3 * (now_ns() - self.stopped_ns);
        if self.keeps && matches!(status, Status::Stopped { .. }) {
            // At once, so that its call is whole even if we are killed while we hold it.
            restart_interrupted_call(tid);
            self.pending.push((pid, tid));
        } else {
            self.release(pid, tid, status);
        }
        result
    }

    fn release(&mut self, pid: Pid, tid: Tid, status: Status) {
        if matches!(status, Status::Stopped { .. }) {
            restart_interrupted_call(tid);
        }
        match status {
            Status::Stopped { signal } if sys::detach(tid, signal) => {}
            // A thread that is killed while stopped can't be detached, and must be reaped.
            Status::Stopped { .. } => self.pending.push((pid, tid)),
            // Our own child seems to run even if `exec` has put a thread that we don't trace in its place.
            Status::Running if sys::interrupt(tid) => self.pending.push((pid, tid)),
            Status::Exited if self.child != Some(tid) => sys::reap(tid),
            // A thread that calls `exec` takes its process's id, and may have missed our interrupt.
            Status::Unknown if tid != pid && sys::interrupt(pid) => self.pending.push((pid, pid)),
            Status::Running | Status::Exited | Status::Unknown => {}
        }
    }

    /// Lets go of the threads that have stopped since we gave up waiting for them.
    pub fn release_pending(&mut self) {
        for (pid, tid) in std::mem::take(&mut self.pending) {
            self.release(pid, tid, sys::status(tid));
        }
        self.allow_suspension();
    }

    /// When we last found a thread stopped.
    pub(super) fn stopped_ns(&self) -> u64 {
        self.stopped_ns
    }

    /// When the last thread held will have had three times as long to run.
    pub(super) fn rested_ns(&self) -> u64 {
        self.rested_ns
    }
}

fn seize(pid: Pid, tid: Tid) -> Result<(), StopError> {
    // A first thread that another's `exec` ends is refused, and then its id is that other's.
    sys::seize(tid).or_else(|_| sys::seize(tid)).map_err(|error| match Process(pid).tracer(tid) {
        _ if error == Errno::ESRCH => StopError::Gone,
        Some(tracer) => StopError::Busy(pid, tracer),
        // A thread that is exiting is refused with the same error.
        None if LiveMemory(tid).is_gone() => StopError::Gone,
        None => StopError::Denied(pid),
    })
}

/// If we were suspended while we hold a thread, it would be too.
fn job_control() -> SigSet {
    Signal::SIGTSTP | Signal::SIGTTIN | Signal::SIGTTOU
}

/// Runs work that may use a [`Tracer`] on a thread of its own, whose end releases whatever it still
/// holds. It must start any further thread with [`spawn_bystander`].
pub fn on_tracing_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let _ = (job_control() | Signal::SIGCHLD).thread_block();
    let unblocked = || {
        sys::ask_for_short_turns();
        // With slack, our timer would fire together with a target's, and always find it awake.
        let _ = nix::sys::prctl::set_timerslack(1);
        let _ = job_control().thread_unblock();
        work()
    };
    let result = std::thread::scope(|scope| scope.spawn(unblocked).join());
    let _ = job_control().thread_unblock();
    result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Starts a thread that leaves the signals of job control to the tracing thread.
pub fn spawn_bystander(work: impl FnOnce() + Send + 'static) {
    let mask = job_control().thread_swap_mask(nix::sys::signal::SigmaskHow::SIG_BLOCK);
    std::thread::spawn(work);
    let _ = mask.and_then(|mask| mask.thread_set_mask());
}
