use std::time::Duration;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Keeps the calling thread on one CPU, so that no other thread runs there while it does.
pub struct Pinned {
    pub cpu: usize,
    home: CpuSet,
}

impl Pinned {
    const CALLER: nix::unistd::Pid = nix::unistd::Pid::from_raw(0);

    pub fn to(cpu: usize) -> Option<Self> {
        let (home, mut only) = (sched_getaffinity(Self::CALLER).ok()?, CpuSet::new());
        only.set(cpu).and_then(|()| sched_setaffinity(Self::CALLER, &only)).ok()?;
        // Waking begins a new turn, so that we are not preempted in the next microseconds.
        std::thread::sleep(Duration::from_micros(50));
        Some(Self { cpu, home })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // This fails only if all those CPUs have been taken from us, and then the kernel has moved us.
        let _ = sched_setaffinity(Self::CALLER, &self.home);
    }
}
