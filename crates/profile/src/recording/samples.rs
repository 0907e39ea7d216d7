//! A sample in a few bytes: only what differs from the last one of its kind.

use super::layout::{StackId, tag};
use super::wire::{Decoded, Wire, take_scalar};
use crate::{Activity, Labels, Quality, Sample, State, Weights};

/// Bits of the tag: the sample's kind, and which fields follow.
const IS_TIMED: u8 = 1;
const THREAD: u8 = 2;
const ACTIVITY: u8 = 4;
const COUNTS: u8 = 8;
const WALL: u8 = 16;
const CPU: u8 = 32;
const STACK: u8 = 64;

const MICROSECOND: u64 = 1000;

/// What the writer and the reader both remember.
pub struct Recent {
    /// The last of the other samples, and the last timer sample.
    samples: [Sample; 2],
    stack: StackId,
    /// Those of the samples that follow. They have a record of their own.
    pub labels: Labels,
    /// So has this.
    pub memory_bytes: u64,
}

impl Default for Recent {
    fn default() -> Self {
        let activity =
            Activity { state: State::Running, holds_gvl: None, gc: None, quality: Quality::Exact };
        let (weights, labels) = Default::default();
        let sample = Sample { thread: 0, start_ns: 0, activity, weights, labels };
        Self { samples: [sample; 2], stack: 0, labels, memory_bytes: 0 }
    }
}

fn take_or<T: Wire>(is_present: bool, bytes: &mut &[u8], otherwise: T) -> Decoded<T> {
    if is_present { T::take(bytes) } else { Ok(otherwise) }
}

impl Recent {
    /// `newest` is the last stack that has been defined.
    pub fn write(&mut self, sample: &Sample, stack: StackId, newest: StackId, bytes: &mut Vec<u8>) {
        let (weights, is_timed) = (sample.weights, sample.weights.samples > 0);
        let last = std::mem::replace(&mut self.samples[usize::from(is_timed)], *sample);
        let counts = |weights: Weights| (weights.samples, weights.allocations);
        let tag_at = bytes.len();
        bytes.push(tag::SHORT_SAMPLE | if is_timed { IS_TIMED } else { 0 });
        let step_us = (sample.start_ns / MICROSECOND) as i64 - (last.start_ns / MICROSECOND) as i64;
        step_us.put(bytes);
        let mut field = |bit: u8, has_changed: bool, write: &dyn Fn(&mut Vec<u8>)| {
            if has_changed {
                bytes[tag_at] |= bit;
                write(bytes);
            }
        };
        field(THREAD, sample.thread != last.thread, &|bytes| sample.thread.put(bytes));
        field(ACTIVITY, sample.activity != last.activity, &|bytes| sample.activity.put(bytes));
        field(COUNTS, counts(weights) != counts(last.weights), &|bytes| counts(weights).put(bytes));
        field(WALL, weights.wall_ns != last.weights.wall_ns, &|bytes| weights.wall_ns.put(bytes));
        field(CPU, weights.cpu_ns != if is_timed { weights.wall_ns } else { 0 }, &|bytes| {
            weights.cpu_ns.put(bytes)
        });
        let code = if stack == newest { 0 } else { stack + 1 };
        field(STACK, stack != std::mem::replace(&mut self.stack, stack), &|bytes| code.put(bytes));
    }

    /// Takes a sample, with its tag, off the bytes.
    pub fn read(&mut self, bytes: &mut &[u8], newest: StackId) -> Decoded<(StackId, Sample)> {
        let (tag, step): (u8, i64) = take_scalar(bytes)?;
        let has = |bit: u8| tag & bit != 0;
        let last = &mut self.samples[usize::from(has(IS_TIMED))];
        let start_ns =
            (last.start_ns / MICROSECOND).saturating_add_signed(step).saturating_mul(MICROSECOND);
        let thread = take_or(has(THREAD), bytes, last.thread)?;
        let activity = take_or(has(ACTIVITY), bytes, last.activity)?;
        let (samples, allocations) =
            take_or(has(COUNTS), bytes, (last.weights.samples, last.weights.allocations))?;
        let wall_ns = take_or(has(WALL), bytes, last.weights.wall_ns)?;
        let cpu_ns = take_or(has(CPU), bytes, if has(IS_TIMED) { wall_ns } else { 0 })?;
        if has(STACK) {
            self.stack = StackId::take(bytes)?.checked_sub(1).unwrap_or(newest);
        }
        *last = Sample {
            thread,
            start_ns,
            activity,
            weights: Weights {
                samples,
                cpu_ns,
                wall_ns,
                allocations,
                memory_bytes: self.memory_bytes,
            },
            labels: self.labels,
        };
        Ok((self.stack, *last))
    }
}
