//! perf events. Each is bound to one thread; clocks and trackers also to what that thread starts.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
use nix::libc;
use perf_event_open_sys::bindings::{self, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};
use stackbraid_arch::kernel::PERF_REGISTERS;
use stackbraid_snapshot::{Address, Tid};

use crate::Settings;

pub struct PerfEvent(OwnedFd);

impl PerfEvent {
    fn attributes(kind: u32, config: u32) -> perf_event_attr {
        let size = size_of::<perf_event_attr>() as u32;
        perf_event_attr { type_: kind, size, config: config.into(), ..Default::default() }
    }

    /// Only a software event may be inherited: it takes nothing that a new thread could lack.
    fn inherited(settings: &Settings, config: u32) -> perf_event_attr {
        let mut attributes = Self::attributes(bindings::PERF_TYPE_SOFTWARE, config);
        attributes.set_inherit(1);
        attributes.set_inherit_thread((!settings.subprocesses).into());
        attributes
    }

    fn open(mut attributes: perf_event_attr, tid: Tid, cpu: Option<usize>) -> io::Result<Self> {
        let (cpu, flags) =
            (cpu.map_or(-1, |cpu| cpu as i32), bindings::PERF_FLAG_FD_CLOEXEC.into());
        // SAFETY: the attributes are live and carry their size; nothing else owns the descriptor.
        unsafe {
            let fd = Errno::result(perf_event_open(&mut attributes, tid as i32, cpu, -1, flags))?;
            Ok(Self(OwnedFd::from_raw_fd(fd)))
        }
    }

    /// Runs `program` each time that the thread has used `period_ns` of CPU time.
    pub fn clock(
        settings: &Settings,
        tid: Tid,
        period_ns: u64,
        program: BorrowedFd<'_>,
    ) -> io::Result<Self> {
        Self::counting(settings, tid, (bindings::PERF_COUNT_SW_CPU_CLOCK, period_ns), program)
    }

    /// Runs `program` each time that the thread leaves a CPU.
    pub fn switches(settings: &Settings, tid: Tid, program: BorrowedFd<'_>) -> io::Result<Self> {
        Self::counting(settings, tid, (bindings::PERF_COUNT_SW_CONTEXT_SWITCHES, 1), program)
    }

    /// Runs one program as each page fault of the thread begins, and another once it is handled.
    pub fn faults(
        settings: &Settings,
        tid: Tid,
        before: BorrowedFd<'_>,
        after: BorrowedFd<'_>,
    ) -> io::Result<[Self; 2]> {
        Ok([
            Self::counting(settings, tid, (bindings::PERF_COUNT_SW_PAGE_FAULTS, 1), before)?,
            Self::counting(settings, tid, (bindings::PERF_COUNT_SW_PAGE_FAULTS_MIN, 1), after)?,
        ])
    }

    fn counting(
        settings: &Settings,
        tid: Tid,
        (config, period): (u32, u64),
        program: BorrowedFd<'_>,
    ) -> io::Result<Self> {
        let mut attributes = Self::inherited(settings, config);
        attributes.__bindgen_anon_1.sample_period = period;
        attributes.set_disabled(1);
        attributes.set_enable_on_exec(settings.launched.into());
        let event = Self::running(attributes, tid, program)?;
        if !settings.launched {
            event.set_enabled(true)?;
        }
        Ok(event)
    }

    /// An event that does nothing, and that no other thread inherits. Without one, the kernel takes the
    /// events of a thread and of those that it starts for equal, and swaps them at a switch
    /// (`context_equiv` in `kernel/events/core.c`). A short thread then ends with its starter's clock.
    pub fn own(tid: Tid) -> io::Result<Self> {
        let mut attributes =
            Self::attributes(bindings::PERF_TYPE_SOFTWARE, bindings::PERF_COUNT_SW_DUMMY);
        attributes.set_exclude_kernel(1);
        attributes.set_disabled(1);
        Self::open(attributes, tid, None)
    }

    /// Reports the thread's registers and stack each time that it has used `period_ns` of CPU time,
    /// and the code that it maps.
    pub fn stack_clock(
        tid: Tid,
        period_ns: u64,
        stack_bytes: u32,
        in_kernel_too: bool,
    ) -> io::Result<Self> {
        let mut attributes =
            Self::attributes(bindings::PERF_TYPE_SOFTWARE, bindings::PERF_COUNT_SW_CPU_CLOCK);
        attributes.__bindgen_anon_1.sample_period = period_ns;
        attributes.sample_type = (bindings::PERF_SAMPLE_TIME
            | bindings::PERF_SAMPLE_REGS_USER
            | bindings::PERF_SAMPLE_STACK_USER)
            .into();
        (attributes.sample_regs_user, attributes.sample_stack_user) = (PERF_REGISTERS, stack_bytes);
        attributes.set_exclude_kernel((!in_kernel_too).into());
        attributes.clockid = libc::CLOCK_MONOTONIC;
        attributes.set_use_clockid(1);
        attributes.set_sample_id_all(1);
        attributes.set_mmap(1);
        attributes.set_mmap2(1);
        Self::open(attributes, tid, None)
    }

    fn breakpoint((at, length): (Address, u64)) -> perf_event_attr {
        let mut attributes = Self::attributes(bindings::PERF_TYPE_BREAKPOINT, 0);
        attributes.bp_type = bindings::HW_BREAKPOINT_W;
        attributes.__bindgen_anon_1.sample_period = 1;
        attributes.__bindgen_anon_3.bp_addr = at.0;
        attributes.__bindgen_anon_4.bp_len = length;
        attributes.set_exclude_kernel(1);
        attributes.set_remove_on_exec(1);
        attributes
    }

    /// Reports the thread's writes to a place on one CPU, with its registers.
    pub fn watchpoint(tid: Tid, cpu: usize, place: (Address, u64)) -> io::Result<Self> {
        use bindings::{
            PERF_SAMPLE_ADDR, PERF_SAMPLE_REGS_USER, PERF_SAMPLE_TID, PERF_SAMPLE_TIME,
        };
        let mut attributes = Self::breakpoint(place);
        attributes.sample_type =
            (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_REGS_USER).into();
        attributes.sample_regs_user = PERF_REGISTERS;
        attributes.clockid = libc::CLOCK_MONOTONIC;
        attributes.set_use_clockid(1);
        Self::open(attributes, tid, Some(cpu))
    }

    /// An event on the calling thread that reports nothing, and holds a ring for watchpoints.
    pub fn ring_owner(cpu: usize) -> io::Result<Self> {
        let mut attributes =
            Self::attributes(bindings::PERF_TYPE_SOFTWARE, bindings::PERF_COUNT_SW_DUMMY);
        attributes.clockid = libc::CLOCK_MONOTONIC;
        attributes.set_use_clockid(1);
        attributes.set_exclude_kernel(1);
        attributes.set_disabled(1);
        Self::open(attributes, nix::unistd::gettid().as_raw() as Tid, Some(cpu))
    }

    /// Whether the kernel rejects the `remove_on_exec` that every watchpoint has.
    pub fn lacks_remove_on_exec() -> bool {
        let mut attributes =
            Self::attributes(bindings::PERF_TYPE_SOFTWARE, bindings::PERF_COUNT_SW_DUMMY);
        attributes.set_exclude_kernel(1);
        attributes.set_remove_on_exec(1);
        let opened = Self::open(attributes, nix::unistd::gettid().as_raw() as Tid, None);
        opened.is_err_and(|error| error.raw_os_error() == Some(libc::EINVAL))
    }

    /// Runs `program` each time that the thread writes to a word.
    pub fn trigger(tid: Tid, at: Address, program: BorrowedFd<'_>) -> io::Result<Self> {
        Self::running(Self::breakpoint((at, stackbraid_snapshot::WORD)), tid, program)
    }

    fn running(attributes: perf_event_attr, tid: Tid, program: BorrowedFd<'_>) -> io::Result<Self> {
        let event = Self::open(attributes, tid, None)?;
        // SAFETY: the request takes a descriptor's number, and touches none of our memory.
        Errno::result(unsafe { ioctls::SET_BPF(event.0.as_raw_fd(), program.as_raw_fd() as u32) })?;
        Ok(event)
    }

    /// Reports the thread's forks, execs, names, exits and code mappings on one CPU.
    pub fn tracker(settings: &Settings, tid: Tid, cpu: usize) -> io::Result<Self> {
        let mut attributes = Self::inherited(settings, bindings::PERF_COUNT_SW_DUMMY);
        attributes.sample_type = bindings::PERF_SAMPLE_TIME.into();
        attributes.clockid = libc::CLOCK_MONOTONIC;
        attributes.__bindgen_anon_2.wakeup_watermark = 1;
        for set in [
            perf_event_attr::set_use_clockid,
            perf_event_attr::set_sample_id_all,
            perf_event_attr::set_exclude_kernel,
            perf_event_attr::set_watermark,
            perf_event_attr::set_task,
            perf_event_attr::set_comm,
            perf_event_attr::set_comm_exec,
            perf_event_attr::set_mmap,
            perf_event_attr::set_mmap2,
        ] {
            set(&mut attributes, 1);
        }
        Self::open(attributes, tid, Some(cpu))
    }

    /// Switches it on or off, with all its inherited copies.
    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        let request = if enabled { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: the request touches none of our memory.
        Ok(Errno::result(unsafe { request(self.0.as_raw_fd(), 0) }).map(drop)?)
    }

    /// Sends its records to another event's ring.
    pub fn share_ring(&self, owner: &Self) -> io::Result<()> {
        // SAFETY: the request takes a descriptor's number, and touches none of our memory.
        Ok(Errno::result(unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), owner.0.as_raw_fd()) })
            .map(drop)?)
    }
}

impl AsFd for PerfEvent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
