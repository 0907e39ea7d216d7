//! Where a recorder's results go.

use stackbraid_profile::{
    Activity, Event, Frame, Quality, Role, Sample, Sink, State, ThreadKey, Weights,
};

use crate::requests::Requests;

/// A sink, and the keys that have been given out in it.
pub struct Output<S: ?Sized> {
    /// When the recording began, on the monotonic clock.
    pub start_ns: u64,
    next_key: u32,
    pub requests: Requests,
    pub sink: S,
}

impl<S: Sink> Output<S> {
    pub fn new(sink: S, start_ns: u64) -> Self {
        Self { start_ns, next_key: 0, requests: Requests::default(), sink }
    }
}

/// An [`Output`] with any sink.
pub type Out<'a> = Output<dyn Sink + 'a>;

impl<S: Sink + ?Sized> Output<S> {
    /// A key for a new process or thread.
    pub fn new_key(&mut self) -> u32 {
        self.next_key += 1;
        self.next_key
    }

    pub fn event(&mut self, event: Event) {
        self.sink.event(event);
    }

    pub fn warn(&mut self, warnings: impl IntoIterator<Item = String>) {
        warnings.into_iter().for_each(|warning| self.event(Event::Warning(warning)));
    }

    /// Time that is known to have passed in this state, but not where.
    pub fn unseen(&mut self, thread: ThreadKey, time_ns: u64, state: State, wall_ns: u64) {
        let (cpu_ns, reason) = match state {
            State::Running => (wall_ns, "CPU time that no sample saw"),
            _ => (0, "waits too short to be seen"),
        };
        let activity = Activity { state, holds_gvl: None, gc: None, quality: Quality::Partial };
        let weights = Weights { cpu_ns, wall_ns, ..Weights::default() };
        let (start_ns, labels) = (time_ns.saturating_sub(self.start_ns), Default::default());
        let sample = Sample { thread, start_ns, activity, weights, labels };
        self.sink.sample(&sample, &[Frame::gap(Role::Work, reason)]);
    }
}
