//! Which time is idle: that of a thread which waits for work, and so holds nothing up.
//!
//! A wait in a request, or with the GVL held, is never idle. Nor, as a rule, is one that the
//! application's own code asked for.

use super::profile::Profile;
use super::row::Row;
use crate::{Kind, State};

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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Busy,
    Idle,
    /// It is idle only if others are at work for half of the time.
    Sleeper,
}

/// What the whole profile says about one of its waits.
struct Judge<'a> {
    profile: &'a Profile,
    has_own_code: bool,
    /// For each thread, its time on a CPU, and all of its time.
    times: Vec<(u64, u64)>,
}

impl Judge<'_> {
    fn verdict(&self, row: &Row) -> Verdict {
        let (profile, activity) = (self.profile, row.activity);
        let holds_up = row.endpoint.is_some() || activity.holds_gvl == Some(true);
        if activity.state != State::Blocked || holds_up {
            return Verdict::Busy;
        }
        let method = profile.leaf_method(row.stack).map(|id| profile.frame(id));
        let is_among = |starts: &[&str]| {
            method.is_some_and(|method| starts.iter().any(|start| method.name.starts_with(start)))
        };
        let is_server = !profile.endpoints.is_empty();
        let is_main = profile.threads[row.thread].tid == Some(profile.process_of(row).pid);
        let own = profile.own_frame(row.stack).map(|id| profile.frame(id));
        if is_among(&WAITS_FOR_WORK) {
            let is_held_up = is_main && !is_server && own.is_some_and(|own| &*own.name != "<main>");
            return if is_held_up { Verdict::Sleeper } else { Verdict::Idle };
        }
        let (cpu_ns, wall_ns) = self.times[row.thread];
        let hardly_runs = cpu_ns < wall_ns / HARDLY;
        let Some(own) = own else {
            // A program that is all gems, or a wait with no known stack, may well be at work.
            let is_command = profile.process_of(row).runtime.is_none();
            let is_idle =
                is_server || hardly_runs || self.has_own_code && (method.is_some() || is_command);
            return if is_idle { Verdict::Idle } else { Verdict::Busy };
        };
        let pauses = !is_main && is_among(&PAUSES);
        // `<main>`, `block in <top (required)>` and the like.
        let is_top_level =
            own.kind == Kind::Ruby && own.name.contains('<') && !own.name.contains("#<");
        match (hardly_runs, is_server) {
            (true, true) if pauses || is_top_level => Verdict::Idle,
            (true, false) if pauses && is_top_level => Verdict::Sleeper,
            _ => Verdict::Busy,
        }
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
    let judge = Judge { profile, has_own_code: profile.own_frames.contains(&true), times };
    let verdicts: Vec<_> = profile.rows.iter().map(|row| judge.verdict(row)).collect();
    let busy = profile.rows.iter().zip(&verdicts).filter(|&(_, &verdict)| verdict == Verdict::Busy);
    let Some(work_ns) = busy.map(|(row, _)| row.weights.wall_ns).reduce(u64::saturating_add) else {
        return;
    };
    let others_work = work_ns >= profile.duration_ns / 2;
    for (row, verdict) in profile.rows.iter_mut().zip(verdicts) {
        row.is_idle = verdict == Verdict::Idle || verdict == Verdict::Sleeper && others_work;
    }
}
