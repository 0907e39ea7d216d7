//! How much more memory we can take before the kernel kills something for it.
//!
//! Our pages are charged to our own cgroup and those above it, which include all that we share with
//! the target. So those are the limits that matter, beside the machine's.

use std::fs;
use std::path::{Path, PathBuf};

/// A cgroup's files in one version of the interface: its limits, its usage, and the keys in
/// `memory.stat` of what can be reclaimed.
struct Files {
    limits: &'static [&'static str],
    usage: &'static str,
    cache: &'static str,
}

const VERSION_1: Files = Files {
    limits: &["memory.limit_in_bytes"],
    usage: "memory.usage_in_bytes",
    cache: "total_inactive_file ",
};
const VERSION_2: Files = Files {
    limits: &["memory.max", "memory.high"],
    usage: "memory.current",
    cache: "inactive_file ",
};

/// The memory that is left under the tightest limit.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Headroom {
    /// How much.
    pub bytes: u64,
    /// The cgroup that has that limit; `None` if it is the machine's.
    pub cgroup: Option<PathBuf>,
}

impl Headroom {
    /// As it is now.
    pub fn now() -> Self {
        let text = |path| fs::read_to_string(path).unwrap_or_default();
        let available = number_after(&text("/proc/meminfo"), "MemAvailable:");
        let machine = Self { bytes: available.map_or(u64::MAX, |kib| kib << 10), cgroup: None };
        let cgroups = Self::of_cgroups(&text("/proc/self/cgroup"), &text("/proc/self/mountinfo"));
        cgroups.into_iter().fold(machine, Self::min)
    }

    fn of_cgroups(memberships: &str, mounts: &str) -> Vec<Self> {
        let mut found = Vec::new();
        for (files, own, top) in mounts.lines().filter_map(|mount| directories(memberships, mount))
        {
            for cgroup in own.ancestors().take_while(|cgroup| cgroup.starts_with(top)) {
                let read = |name: &str, key| {
                    number_after(&fs::read_to_string(cgroup.join(name)).ok()?, key)
                };
                if let Some(limit) = files.limits.iter().filter_map(|name| read(name, "")).min() {
                    let cache = read("memory.stat", files.cache).unwrap_or(0);
                    let used = read(files.usage, "").unwrap_or(0).saturating_sub(cache);
                    found.push(Self {
                        bytes: limit.saturating_sub(used),
                        cgroup: Some(cgroup.into()),
                    });
                }
            }
        }
        found
    }
}

/// For a line of `mountinfo` that mounts the memory controller, our cgroup's directory and the mount's.
fn directories<'a>(memberships: &str, mount: &'a str) -> Option<(Files, PathBuf, &'a Path)> {
    let (place, kind) = mount.split_once(" - ")?;
    let (mut place, mut kind) = (place.split(' ').skip(3), kind.split(' '));
    let (root, top) = (place.next()?, Path::new(place.next()?));
    let (files, controller) = match (kind.next()?, kind.nth(1)?) {
        ("cgroup2", _) => (VERSION_2, ""),
        ("cgroup", options) if options.split(',').any(|name| name == "memory") => {
            (VERSION_1, "memory")
        }
        _ => return None,
    };
    let own = memberships.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        controllers.split(',').any(|name| name == controller).then_some(Path::new(path))
    })?;
    Some((files, top.join(own.strip_prefix(root).ok()?), top))
}

fn number_after(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_above_our_cgroup_counts_and_its_cache_is_free() {
        let mount = tempfile::tempdir().unwrap();
        let (pod, container) = (mount.path().join("pod"), mount.path().join("pod/ours"));
        fs::create_dir_all(&container).unwrap();
        fs::write(container.join("memory.max"), "max\n").unwrap();
        fs::write(pod.join("memory.max"), "1000\n").unwrap();
        fs::write(pod.join("memory.current"), "900\n").unwrap();
        fs::write(pod.join("memory.stat"), "anon 600\ninactive_file 250\n").unwrap();
        let mounts = format!("30 24 0:26 /node {} rw - cgroup2 cgroup2 rw", mount.path().display());
        let found = Headroom::of_cgroups("0::/node/pod/ours\n", &mounts);
        assert_eq!(found, [Headroom { bytes: 350, cgroup: Some(pod) }]);
    }
}
