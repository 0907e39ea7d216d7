//! Our own privileges, and which one we lack when the kernel denies eBPF or a perf event.

use std::{fs, io};

use nix::libc;
use stackbraid_process::Process;

/// The capabilities that decide which backends work, by their bits in `linux/capability.h`.
const CAPABILITIES: [(&str, u32); 4] =
    [("CAP_SYS_ADMIN", 21), ("CAP_BPF", 39), ("CAP_PERFMON", 38), ("CAP_SYS_PTRACE", 19)];
/// From this `perf_event_paranoid` on, Debian's and Ubuntu's kernels may keep `perf_event_open` for
/// CAP_SYS_ADMIN. Upstream's treat it as 2.
const ONLY_FOR_ADMIN: i32 = 3;

/// What this process may do.
#[derive(Debug, Clone)]
pub struct Privileges {
    /// Its effective capabilities, as far as they matter here.
    pub capabilities: Vec<&'static str>,
    /// `bpf` and `perf_event_open` honour capabilities only in the first user namespace.
    pub is_in_user_namespace: bool,
    /// Whether it runs under a seccomp filter.
    pub is_filtered: bool,
    /// `kernel.perf_event_paranoid`, which only a kernel with perf events has.
    pub paranoid: Option<i32>,
}

/// What stands in the way of eBPF or of a perf event.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    /// We lack those that upstream's kernel asks for.
    #[error("it needs CAP_BPF and CAP_PERFMON; use sudo, or grant them")]
    Capabilities,
    /// We lack the one that this level asks for.
    #[error(
        "kernel.perf_event_paranoid is {0}, so it needs CAP_SYS_ADMIN; use sudo, or grant that. \
         At 2, CAP_BPF and CAP_PERFMON are enough"
    )]
    Paranoid(i32),
    /// Our capabilities don't count.
    #[error("capabilities don't count in a user namespace, such as a rootless container's")]
    UserNamespace,
    /// Nothing else explains it, and there is a filter.
    #[error("a seccomp filter forbids it, as a container's may without BPF, PERFMON and SYS_ADMIN")]
    Seccomp,
    /// Nothing else explains it.
    #[error("a security module such as SELinux forbids it, or the process is another user's")]
    SecurityModule,
    /// No privilege would help.
    #[error("the kernel is built without it")]
    NotBuilt,
}

impl Privileges {
    /// As they are now.
    pub fn now() -> Self {
        let status = |key| Process(std::process::id()).status_field(key).unwrap_or_default();
        let effective = u64::from_str_radix(&status("CapEff"), 16).unwrap_or(0);
        let held = CAPABILITIES.iter().filter(|(_, bit)| effective >> bit & 1 == 1);
        let paranoid = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid");
        Self {
            capabilities: held.map(|(name, _)| *name).collect(),
            is_in_user_namespace: fs::read_to_string("/proc/self/uid_map")
                .is_ok_and(|map| !map.split_whitespace().eq(["0", "0", "4294967295"])),
            is_filtered: status("Seccomp") == "2",
            paranoid: paranoid.ok().and_then(|level| level.trim().parse().ok()),
        }
    }

    /// Whether it has the capability of this name.
    pub fn has(&self, capability: &str) -> bool {
        self.capabilities.contains(&capability)
    }

    fn is_admin(&self) -> bool {
        self.has("CAP_SYS_ADMIN") && !self.is_in_user_namespace
    }

    /// The level of `perf_event_paranoid`, if it may keep us from all perf events.
    pub fn too_paranoid(&self) -> Option<Denial> {
        let level = self.paranoid.filter(|&level| level >= ONLY_FOR_ADMIN && !self.is_admin());
        level.map(Denial::Paranoid)
    }

    /// What it lacks to load an eBPF program. A cure must also get it the events that run one.
    pub fn lack_for_ebpf(&self) -> Option<Denial> {
        if self.is_in_user_namespace {
            Some(Denial::UserNamespace)
        } else if self.is_admin() || self.has("CAP_BPF") && self.has("CAP_PERFMON") {
            None
        } else {
            Some(self.too_paranoid().unwrap_or(Denial::Capabilities))
        }
    }

    /// Why `bpf` or `perf_event_open` failed thus, if it was denied. The kernel's own checks of a
    /// perf event give EACCES, and containers' filters give EPERM or ENOSYS.
    pub fn explain(&self, error: &io::Error) -> Option<Denial> {
        Some(match error.raw_os_error()? {
            libc::EACCES => self.too_paranoid().unwrap_or(Denial::SecurityModule),
            libc::EPERM | libc::ENOSYS if self.is_filtered => Denial::Seccomp,
            libc::EPERM => Denial::SecurityModule,
            libc::ENOSYS => Denial::NotBuilt,
            _ => return None,
        })
    }
}
