//! What is known of threads as they leave their CPUs.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use stackbraid_process::Schedule;
use stackbraid_snapshot::{Registers, Tid};

use super::bpf::{self, Map, MapKind};
use super::btf::KernelOffsets;
use super::program::{Maps, Switch, SwitchMaps, WANTED_PLACES, emit_for_switches};
use crate::SwitchedOut;

/// The threads that switched last; the others are most likely asleep, which `/proc` tells.
const MAX_THREADS: usize = 2048;

/// The program that runs at each switch, and its maps.
pub struct Switches {
    pub program: OwnedFd,
    latest: Map,
    wanted: Map,
    /// The kernel empties such a map when its last descriptor is closed.
    _programs: Map,
}

impl Switches {
    /// `sampling` is the program that copies a thread, and `maps` are its maps. `None` if the kernel
    /// does not count a thread's runs.
    pub fn load(
        sampling: BorrowedFd<'_>,
        maps: Maps<'_>,
        kernel: &KernelOffsets,
        pid_namespace: u64,
    ) -> io::Result<Option<Self>> {
        let (key, word) = (size_of::<u32>(), size_of::<u64>());
        let latest = Map::new(MapKind::LruHash, word, size_of::<Switch>(), MAX_THREADS)?;
        let wanted = Map::new(MapKind::Array, key, word, WANTED_PLACES as usize)?;
        let programs = Map::new(MapKind::Programs, key, key, 1)?;
        programs.set(0u32, sampling.as_raw_fd())?;
        let own = SwitchMaps {
            latest: latest.as_fd(),
            wanted: wanted.as_fd(),
            programs: programs.as_fd(),
        };
        let Some(program) = emit_for_switches(maps, own, kernel, pid_namespace) else {
            return Ok(None);
        };
        Ok(Some(Self { program: bpf::load(&program)?, latest, wanted, _programs: programs }))
    }

    pub fn switched_out(&self, tid: Tid, schedule: Schedule) -> Option<SwitchedOut> {
        let switch: Switch = self.latest.get(u64::from(tid)).ok()?;
        (switch.runs == schedule.runs).then(|| SwitchedOut {
            time_ns: switch.time_ns,
            was_preempted: switch.state == 0,
            registers: Registers::from_kernel(&switch.registers),
        })
    }

    pub fn sample_next_sleep(&self, tid: Tid) -> io::Result<()> {
        self.wanted.set(tid % WANTED_PLACES, u64::from(tid))
    }
}
