//! Continuous profiling: sending each segment to Pyroscope, as pprof.

mod error;
mod failure;
mod labels;
mod messages;
mod payload;
mod queue;
mod receiver;
mod sender;

use std::sync::Arc;
use std::time::{Duration, Instant};

use stackbraid_profile::text::counted;
use stackbraid_recorder::spawn_bystander;

pub use self::error::SetupError;
pub use self::labels::{Label, Series};
use self::queue::Queue;
pub use self::receiver::Receiver;
use self::sender::Sender;
use crate::segment::Segment;

/// How long the last profiles may hold up our exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// Sends segments on a thread of its own, so that a receiver can never stall sampling.
pub struct Pusher {
    queue: Arc<Queue<(Segment, Instant)>>,
    tell: fn(&str),
}

impl Pusher {
    /// `tell` takes messages for the user.
    pub fn start(receiver: Receiver, series: Series, tell: fn(&str)) -> Self {
        let queue = Arc::new(Queue::default());
        let mut sender = Sender::new(Arc::clone(&queue), receiver, series, tell);
        spawn_bystander(move || sender.run());
        Self { queue, tell }
    }

    /// Queues a segment, and returns at once.
    pub fn push(&self, segment: Segment) {
        let size = segment.size();
        if self.queue.push((segment, Instant::now()), size) {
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
