//! Sampling the page faults by which a process grows.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use stackbraid_snapshot::Tid;

use super::bpf::{self, Map, MapKind};
use super::btf::KernelOffsets;
use super::program::{COUNTS, FaultMaps, Maps, emit_after_fault, emit_before_fault};
use crate::Settings;
use crate::perf::PerfEvent;

/// The programs that choose the faults, and the events that run them.
pub struct Faults {
    before: OwnedFd,
    after: OwnedFd,
    /// The kernel empties such a map when its last descriptor is closed.
    _programs: Map,
    events: Vec<PerfEvent>,
}

impl Faults {
    /// `sampling` is the program that copies a thread, and `maps` are its maps.
    pub fn load(
        sampling: BorrowedFd<'_>,
        maps: Maps<'_>,
        kernel: &KernelOffsets,
    ) -> io::Result<Self> {
        let counts = Map::new(MapKind::Array, size_of::<u32>(), size_of::<u64>(), COUNTS)?;
        let programs = Map::new(MapKind::Programs, size_of::<u32>(), size_of::<u32>(), 1)?;
        programs.set(0u32, sampling.as_raw_fd())?;
        let own = FaultMaps { counts: counts.as_fd(), programs: programs.as_fd() };
        Ok(Self {
            before: bpf::load(&emit_before_fault(maps, own, kernel))?,
            after: bpf::load(&emit_after_fault(maps, own, kernel))?,
            _programs: programs,
            events: Vec::new(),
        })
    }

    /// Samples the faults of a thread, and of all that it starts.
    pub fn follow(&mut self, settings: &Settings, tid: Tid) -> io::Result<()> {
        self.events.extend(PerfEvent::faults(
            settings,
            tid,
            self.before.as_fd(),
            self.after.as_fd(),
        )?);
        Ok(())
    }
}
