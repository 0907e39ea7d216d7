//! Continuous profiling: sending each segment to Pyroscope, as pprof.

mod error;
mod labels;
mod payload;
mod queue;
mod receiver;

use std::sync::Arc;
use std::time::Duration;

use stackbraid_profile::text::counted;
use stackbraid_recorder::spawn_bystander;

pub use self::error::SetupError;
pub use self::labels::{Label, Series};
use self::queue::Queue;
use self::receiver::Failure;
pub use self::receiver::Receiver;
use crate::segment::Segment;

const FIRST_BACK_OFF: Duration = Duration::from_millis(500);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);
/// How long the last profiles may hold up our exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// Sends segments on a thread of its own, so that a receiver can never stall sampling.
pub struct Pusher {
    queue: Arc<Queue<Segment>>,
    tell: fn(&str),
}

impl Pusher {
    /// `tell` takes messages for the user.
    pub fn start(receiver: Receiver, series: Series, tell: fn(&str)) -> Self {
        let queue = Arc::new(Queue::default());
        let mut sender =
            Sender { queue: Arc::clone(&queue), receiver, series, tell, last_failure: None };
        spawn_bystander(move || sender.run());
        Self { queue, tell }
    }

    /// Queues a segment, and returns at once.
    pub fn push(&self, segment: Segment) {
        let size = segment.size();
        if self.queue.push(segment, size) {
            (self.tell)(
                "warning: the queue of profiles to push is full, so the oldest are dropped",
            );
        }
    }

    /// Waits a little for what is queued, and prints how many were sent and dropped.
    pub fn finish(self) {
        let (sent, dropped) = self.queue.close(EXIT_TIMEOUT);
        let warning = if dropped > 0 { "warning: " } else { "" };
        (self.tell)(&format!(
            "{warning}pushed {}, and dropped {dropped}",
            counted(sent, "profile", "profiles")
        ));
    }
}

struct Sender {
    queue: Arc<Queue<Segment>>,
    receiver: Receiver,
    series: Series,
    tell: fn(&str),
    /// The kind of failure that the user has last been told of, while it lasts.
    last_failure: Option<Option<u16>>,
}

impl Sender {
    fn run(&mut self) {
        while let Some(segment) = self.queue.take() {
            let payloads = payload::encode(&segment);
            let is_sent = payloads.iter().all(|payload| self.deliver(payload));
            self.queue.count_as_done(is_sent);
        }
    }

    /// Tries until the receiver has taken it, or has refused it for good.
    fn deliver(&mut self, payload: &payload::Payload) -> bool {
        let mut back_off = FIRST_BACK_OFF;
        loop {
            let failure = match self.receiver.send(&self.series, payload) {
                Ok(()) if self.last_failure.take().is_some() => {
                    let dropped = self.queue.dropped();
                    (self.tell)(&format!("pushing works again; {dropped} dropped so far"));
                    return true;
                }
                Ok(()) => return true,
                Err(failure) => failure,
            };
            self.report(&failure);
            if !failure.may_pass() {
                return false;
            }
            // A fleet that failed together must not come back together.
            let jittered = back_off.mul_f64(0.5 + fastrand::f64() / 2.0);
            self.queue.back_off(jittered.max(failure.retry_after.unwrap_or_default()));
            back_off = LONGEST_BACK_OFF.min(back_off * 2);
        }
    }

    fn report(&mut self, failure: &Failure) {
        if self.last_failure.replace(failure.status) != Some(failure.status) {
            let then =
                if failure.may_pass() { "trying again" } else { "such profiles are dropped" };
            (self.tell)(&format!(
                "warning: can't push to {}: {}; {then}",
                self.receiver.url(),
                failure.cause
            ));
        }
    }
}
