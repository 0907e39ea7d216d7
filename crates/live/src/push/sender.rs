//! The thread that takes segments from the queue, and sends each until it is taken or given up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use prost::Message;

use super::failure::{Failure, Tries};
use super::labels::Series;
use super::messages::{PushRequest, RawProfileSeries, RawSample};
use super::payload::{self, Payload};
use super::queue::Queue;
use super::receiver::Receiver;
use crate::segment::Segment;

const FIRST_BACK_OFF: Duration = Duration::from_millis(500);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);
/// Pyroscope takes 4 MiB a second by default, unpacked.
const BYTES_A_SECOND: f64 = (3 << 20) as f64;

pub struct Sender {
    /// Each with the time at which it was queued.
    queue: Arc<Queue<(Segment, Instant)>>,
    receiver: Receiver,
    series: Series,
    tell: fn(&str),
    /// The kind of failure that the user has last been told of, while it lasts.
    last_failure: Option<Option<u16>>,
    /// A profile has run out of tries, and none has been taken since.
    has_given_up: bool,
}

/// A random one (RFC 9562, version 4).
fn uuid() -> String {
    let bits = fastrand::u128(..) & !(0xf << 76 | 3 << 62) | 4 << 76 | 2 << 62;
    let digits = format!("{bits:032x}");
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-")
}

impl Sender {
    pub fn new(
        queue: Arc<Queue<(Segment, Instant)>>,
        receiver: Receiver,
        series: Series,
        tell: fn(&str),
    ) -> Self {
        Self { queue, receiver, series, tell, last_failure: None, has_given_up: false }
    }

    pub fn run(&mut self) {
        while let Some((segment, queued)) = self.queue.take() {
            let mut is_whole = true;
            for Payload { name, pprof, unpacked_bytes } in payload::encode(&segment) {
                let samples = vec![RawSample { raw_profile: pprof, id: uuid() }];
                let series = vec![RawProfileSeries { labels: self.series.pairs(name), samples }];
                is_whole &= self.deliver(&PushRequest { series }.encode_to_vec(), queued);
                self.queue
                    .back_off(Duration::from_secs_f64(unpacked_bytes as f64 / BYTES_A_SECOND));
            }
            self.queue.count_as_done(is_whole);
        }
    }

    /// Says whether the receiver has taken it.
    fn deliver(&mut self, request: &[u8], queued: Instant) -> bool {
        let (mut back_off, mut answered, mut first_answer) = (FIRST_BACK_OFF, 0, None);
        while let Err(failure) = self.receiver.send(request) {
            self.report(&failure);
            if !failure.is_unreachable() {
                answered += 1;
                first_answer.get_or_insert_with(Instant::now);
            }
            let answered_for = first_answer.map_or(Duration::ZERO, |first| first.elapsed());
            let (age, is_outage) = (queued.elapsed(), self.has_given_up);
            if !failure.is_worth_another(&Tries { answered, answered_for, age, is_outage }) {
                if failure.may_pass() && !std::mem::replace(&mut self.has_given_up, true) {
                    (self.tell)("warning: a profile is dropped, as each try to push it has failed");
                }
                return false;
            }
            // A fleet that failed together must not come back together.
            let jittered = back_off.mul_f64(0.5 + fastrand::f64() / 2.0);
            self.queue.back_off(jittered.max(failure.retry_after.unwrap_or_default()));
            back_off = LONGEST_BACK_OFF.min(back_off * 2);
        }
        self.has_given_up = false;
        if self.last_failure.take().is_some() {
            (self.tell)(&format!("pushing works again; {} dropped so far", self.queue.dropped()));
        }
        true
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
