//! Which time is idle: that of a thread which waits for work, and so holds nothing up.
//!
//! A wait in a request, or with the GVL held, is never idle. Nor, as a rule, is one that the
//! application's own code asked for.

use super::origin::is_own;
use super::profile::Profile;
use super::row::Row;
use crate::{Frame, Kind, State};

/// How the methods' names begin that wait for a job, a client, or a thread that does the work.
const WAITS_FOR_WORK: [&str; 17] = [
    "Thread::Queue#",
    "Thread::SizedQueue#pop",
    "Thread::SizedQueue#shift",
    "Thread::SizedQueue#deq",
    "Thread#join",
    "Thread#value",
    "Thread.stop",
    "Ractor.receive",
    "Ractor#take",
    "Ractor#value",
    "Ractor#join",
    "TCPServer#accept",
    "UNIXServer#accept",
    "Socket#accept",
    "Socket#__accept",
    "System.Threading.Thread.Join",
    "System.Threading.LowLevelLifoSemaphore.",
];
/// The methods with which a background thread passes the time between its rounds.
const PAUSES: [&str; 5] = [
    "Kernel#sleep",
    "Kernel.sleep",
    "Thread::Mutex#sleep",
    "IO.select",
    "System.Threading.Thread.Sleep",
];
/// A thread hardly runs if it is on a CPU for less than one part in this many of its time.
const HARDLY: u64 = 200;

/// What the whole profile says about one of its waits.
struct Judge<'a> {
    profile: &'a Profile,
    is_own: Vec<bool>,
    has_own_code: bool,
    /// For each thread, its time on a CPU, and all of its time.
    times: Vec<(u64, u64)>,
}

impl Judge<'_> {
    fn is_idle(&self, row: &Row) -> bool {
        let (profile, activity) = (self.profile, row.activity);
        let holds_up = row.endpoint.is_some() || activity.holds_gvl == Some(true);
        if activity.state != State::Blocked || holds_up {
            return false;
        }
        let method = profile.leaf_method(row.stack).map(|id| profile.frame(id));
        let is_among = |starts: &[&str]| {
            method.is_some_and(|method| starts.iter().any(|start| method.name.starts_with(start)))
        };
        if is_among(&WAITS_FOR_WORK) {
            return true;
        }
        let (cpu_ns, wall_ns) = self.times[row.thread];
        let hardly_runs = cpu_ns < wall_ns / HARDLY;
        let is_server = !profile.endpoints.is_empty();
        let own = || profile.leaf_first(row.stack).filter(|&id| self.is_own[id as usize]);
        if own().next().is_none() {
            // A program that is all gems, or a wait with no known stack, may well be at work.
            return is_server || hardly_runs || self.has_own_code && method.is_some();
        }
        let is_main = profile.threads[row.thread].tid == Some(profile.process_of(row).pid);
        let is_top_level = |frame: &Frame| frame.kind == Kind::Ruby && frame.name.contains('<');
        let has_no_method = own().all(|id| is_top_level(profile.frame(id)));
        let is_background = !is_main && is_among(&PAUSES);
        hardly_runs && (is_server && has_no_method || is_background && (is_server || has_no_method))
    }
}

/// Sets each row's `is_idle`. A program that only waits has none, since that is all there is to see.
pub(super) fn mark(profile: &mut Profile) {
    let mut times = vec![(0u64, 0u64); profile.threads.len()];
    for row in &profile.rows {
        let (cpu_ns, wall_ns) = &mut times[row.thread];
        *cpu_ns = cpu_ns.saturating_add(row.weights.cpu_ns);
        *wall_ns = wall_ns.saturating_add(row.weights.wall_ns);
    }
    let is_own: Vec<bool> = profile.frames.iter().map(is_own).collect();
    let judge = Judge { profile, has_own_code: is_own.contains(&true), is_own, times };
    let marks: Vec<bool> = profile.rows.iter().map(|row| judge.is_idle(row)).collect();
    if marks.contains(&false) {
        profile.rows.iter_mut().zip(marks).for_each(|(row, is_idle)| row.is_idle = is_idle);
    }
}
