//! Writes a made-up recording of a busy server to standard output, for `bench/page.mjs`.
//!
//! `large_recording SAMPLES STACKS`

use std::error::Error;
use std::rc::Rc;

use stackbraid_profile::recording::Writer;
use stackbraid_profile::*;

const FUNCTIONS: usize = 10_000;
const THREADS: u32 = 16;
const THREADS_IN_A_PROCESS: u32 = 4;
const RATE_HZ: u32 = 1000;
const PERIOD_NS: u64 = 1_000_000;
/// Every stack begins with the same middleware.
const SHARED_DEPTH: usize = 40;
const MAX_DEPTH: usize = 140;

fn frame(number: usize) -> Rc<Frame> {
    let gem = number % 50;
    let file = format!("/gems/gem{gem}-1.0.0/lib/gem{gem}/file{}.rb", number % 1000);
    let name = format!("Gem{gem}::Class{}#method{number}", number % 1000);
    let line = Some(number as u32 % 200 + 1);
    Rc::new(Frame { file: Some(file.into()), line, ..Frame::new(Kind::Ruby, name) })
}

/// Each stack leaves an earlier one near its leaf, and goes on for a few frames of its own.
fn stacks(count: usize, random: &mut fastrand::Rng) -> Vec<Stack> {
    let frames: Stack = (0..FUNCTIONS).map(frame).collect();
    let mut stacks = vec![frames[..SHARED_DEPTH].to_vec()];
    while stacks.len() < count {
        let earlier = &stacks[random.usize(..stacks.len())];
        let kept = (earlier.len() - random.usize(..4)).clamp(SHARED_DEPTH, MAX_DEPTH);
        let own = (0..random.usize(2..12)).map(|_| &frames[random.usize(..FUNCTIONS)]);
        stacks.push(earlier[..kept].iter().chain(own).cloned().collect());
    }
    stacks
}

fn main() -> Result<(), Box<dyn Error>> {
    let numbers = std::env::args().skip(1).map(|word| word.parse());
    let [samples, count] = numbers.collect::<Result<Vec<usize>, _>>()?[..] else {
        return Err("give the number of samples and the number of stacks".into());
    };
    let mut random = fastrand::Rng::with_seed(1);
    let stacks = stacks(count, &mut random);
    let mut writer = Writer::new(std::io::stdout().lock())?;
    writer.event(Event::Start(Start {
        backend: "ebpf".into(),
        rate_hz: RATE_HZ,
        ..Start::default()
    }));
    for key in 0..THREADS {
        let process = key / THREADS_IN_A_PROCESS;
        let (title, name) = (format!("worker {process}"), format!("thread {key}"));
        writer.event(Event::Process(Process {
            key: process,
            pid: 100 + process,
            title,
            runtime: None,
        }));
        writer.event(Event::Thread(Thread {
            key,
            process,
            tid: Some(200 + key),
            name,
            ractor: None,
        }));
    }
    let activity = Activity {
        state: State::Running,
        holds_gvl: Some(true),
        gc: None,
        quality: Quality::Exact,
    };
    let start_ns = |number: usize| number as u64 * PERIOD_NS / u64::from(THREADS);
    for number in 0..samples {
        let ns = PERIOD_NS - 5000 + random.u64(..10_000);
        let weights = Weights { samples: 1, cpu_ns: ns, wall_ns: ns, ..Weights::default() };
        let start_ns = start_ns(number) + random.u64(..10_000);
        // Each stack comes once, and after that all are equally likely, which is the worst case.
        let stack = stacks.get(number).unwrap_or_else(|| &stacks[random.usize(..count)]);
        writer.sample(
            &Sample {
                thread: number as u32 % THREADS,
                start_ns,
                activity,
                weights,
                labels: Default::default(),
            },
            stack,
        );
    }
    writer
        .event(Event::End(End { duration_ns: start_ns(samples), reason: "it was made up".into() }));
    Ok(writer.flush()?)
}
