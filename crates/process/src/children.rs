//! Which processes a process has started.

use std::fs::{self, File};
use std::sync::LazyLock;

use procfs_core::process::Stat;
use stackbraid_snapshot::{Pid, Tid};

use crate::Process;

/// Whether the kernel has `CONFIG_PROC_CHILDREN`. Without it, a child is known only by its parent's id.
pub fn kernel_lists_children() -> bool {
    static LISTS: LazyLock<bool> =
        LazyLock::new(|| File::open("/proc/thread-self/children").is_ok());
    *LISTS
}

impl Process {
    /// The processes that one of its threads started; none unless [`kernel_lists_children`].
    pub fn children_of(self, tid: Tid) -> Vec<Pid> {
        let text = self.text(&format!("task/{tid}/children"));
        text.split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
    }

    /// The process that started it, or has adopted it.
    pub fn parent(self) -> Option<Self> {
        self.parse("stat").map(|stat: Stat| Self(stat.ppid as Pid))
    }

    /// Every process, with its parent. This reads a file for each.
    pub fn all_with_parents() -> Vec<(Self, Self)> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let all = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Self);
        all.filter_map(|process| Some((process, process.parent()?))).collect()
    }

    /// Itself and its descendants, parents first. Our own process is left out.
    pub fn family(self) -> Vec<Self> {
        let all = (!kernel_lists_children()).then(Self::all_with_parents);
        let children = |parent: Self| -> Vec<Pid> {
            match &all {
                Some(all) => {
                    all.iter().filter(|(_, its)| *its == parent).map(|(child, _)| child.0).collect()
                }
                None => {
                    parent.threads().into_iter().flat_map(|tid| parent.children_of(tid)).collect()
                }
            }
        };
        let mut family = vec![self];
        let mut next = 0;
        while let Some(&parent) = family.get(next) {
            for child in children(parent).into_iter().map(Self) {
                if child.0 != std::process::id() && !family.contains(&child) {
                    family.push(child);
                }
            }
            next += 1;
        }
        family
    }
}
