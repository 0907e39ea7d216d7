//! Choosing a backend.

use stackbraid_capture::ebpf::{Ebpf, Loaded};
use stackbraid_capture::ptrace::Ptrace;
use stackbraid_capture::{Sampler, Settings};
use stackbraid_process::Process;
use stackbraid_profile::Clock;

use crate::error::Error;
use crate::options::{Backend, Options};

/// Above this, eBPF's interrupts would leave the target too little time to run.
const HIGHEST_EBPF_RATE: u32 = 10_000;

/// A backend that is sampling.
pub struct Attached {
    pub sampler: Box<dyn Sampler>,
    pub backend: Backend,
    pub settings: Settings,
    pub rate_hz: u32,
    pub fallback_reason: Option<String>,
}

fn attach_with(backend: Backend, root: Process, options: &Options) -> Result<Attached, Error> {
    let rate_hz = options.rate_hz.unwrap_or(backend.default_rate());
    let served_hz = if backend == Backend::Ebpf { rate_hz.min(HIGHEST_EBPF_RATE) } else { rate_hz };
    let period_ns = 1_000_000_000 / u64::from(served_hz);
    let settings = Settings {
        root,
        launched: options.launched,
        subprocesses: options.subprocesses,
        period_ns,
        waits: options.clock == Clock::Wall,
    };
    let sampler: Box<dyn Sampler> = match backend {
        // Allocations and page faults are sampled beside the clock, as often as they come.
        Backend::Ebpf => Box::new(Ebpf::attach(
            Loaded::new(
                if options.allocations || options.memory { HIGHEST_EBPF_RATE } else { served_hz },
                options.memory,
                options.kernel,
            )?,
            settings,
        )?),
        Backend::Ptrace => Box::new(Ptrace::attach(settings)?),
    };
    Ok(Attached { sampler, backend, settings, rate_hz, fallback_reason: None })
}

pub fn attach(root: Process, options: &Options) -> Result<Attached, Error> {
    match (attach_with(options.backend.unwrap_or(Backend::Ebpf), root, options), options.backend) {
        (Err(Error::Ebpf(reason)), None) => Ok(Attached {
            fallback_reason: Some(reason.to_string()),
            ..attach_with(Backend::Ptrace, root, options)?
        }),
        (result, _) => result,
    }
}
