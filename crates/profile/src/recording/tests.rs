use std::rc::Rc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::layout::tag;
use super::wire::Wire;
use super::*;
use crate::*;

/// A recording with one block for each stack.
fn write(stacks: &[Vec<String>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes).unwrap();
    let activity =
        Activity { state: State::Running, holds_gvl: None, gc: None, quality: Quality::Exact };
    let sample = Sample {
        thread: 0,
        start_ns: 0,
        activity,
        weights: Weights::default(),
        labels: Default::default(),
    };
    for names in stacks {
        let stack: Stack =
            names.iter().map(|name| Rc::new(Frame::new(Kind::Ruby, &**name))).collect();
        writer.sample(&sample, &stack);
        writer.flush().unwrap();
    }
    writer.event(Event::End(End { duration_ns: 1, reason: String::new() }));
    writer.flush().unwrap();
    drop(writer);
    bytes
}

fn read(bytes: &[u8]) -> Result<(Vec<Vec<String>>, Option<&'static str>), ReadError> {
    let mut reader = Reader::new(bytes)?;
    let (mut frames, mut nodes, mut stacks) = (Vec::new(), vec![Vec::new()], Vec::new());
    while let Some(record) = reader.next_record()? {
        match record {
            Record::Frame(frame) => frames.push(frame.name.to_string()),
            Record::Node { parent, frame } => {
                nodes.push([&nodes[parent as usize][..], &frames[frame as usize..][..1]].concat());
            }
            Record::Sample(_, stack) => stacks.push(nodes[stack as usize].clone()),
            Record::Reset => (frames, nodes) = (Vec::new(), vec![Vec::new()]),
            Record::Event(_) => {}
        }
    }
    Ok((stacks, reader.defect()))
}

fn records_of(bytes: &[u8]) -> Vec<u8> {
    let (mut unpacker, mut block, mut records) =
        (blocks::Unpacker::new(bytes).unwrap(), Vec::new(), Vec::new());
    while matches!(unpacker.next(&mut block).unwrap(), blocks::Next::Block) {
        records.extend(&block);
    }
    records
}

#[derive(Debug, Default, PartialEq)]
struct Samples(Vec<(Sample, Stack)>);

impl Sink for Samples {
    fn sample(&mut self, sample: &Sample, stack: &[Rc<Frame>]) {
        self.0.push((*sample, stack.to_vec()));
    }

    fn event(&mut self, _: Event) {}
}

impl Samples {
    fn written(&self) -> Vec<u8> {
        let mut writer = Writer::new(Vec::new()).unwrap();
        writer.event(Event::Thread(Thread::default()));
        self.0.iter().for_each(|(sample, stack)| writer.sample(sample, stack));
        writer.finish().unwrap()
    }

    fn read(bytes: &[u8]) -> Self {
        let mut samples = Self::default();
        Reader::new(bytes).unwrap().replay(&mut samples).unwrap();
        samples
    }
}

/// Values mostly repeat, as in a real recording, and are sometimes extreme.
fn any_samples() -> impl Strategy<Value = Samples> {
    let number = || prop_oneof![0..2u64, 0..2u64, Just(u64::MAX), any::<u64>()];
    let frame = ("[ab]", prop::option::of(0..3u32), prop::option::of(number())).prop_map(
        |(name, line, offset)| {
            let module = Rc::new(Module { path: "libc.so".into(), build_id: String::new() });
            let code = offset.map(|offset| CodeAddress { module, offset, spot: Spot::Instruction });
            Rc::new(Frame { line, code, ..Frame::new(Kind::Native, name) })
        },
    );
    let labels = (prop::option::of(number()), prop::option::of(0..2u32));
    let numbers = prop::array::uniform6(number());
    let sample = (0..2u32, any::<Option<bool>>(), numbers, labels).prop_map(
        |(thread, holds_gvl, numbers, (request, descriptor))| {
            let [time, samples, cpu_ns, wall_ns, allocations, memory_bytes] = numbers;
            let activity =
                Activity { state: State::Running, holds_gvl, gc: None, quality: Quality::Exact };
            Sample {
                thread,
                start_ns: time / 1000 * 1000,
                activity,
                weights: Weights { samples, cpu_ns, wall_ns, allocations, memory_bytes },
                labels: crate::Labels { request, descriptor },
            }
        },
    );
    prop::collection::vec((sample, prop::collection::vec(frame, 0..4)), 1..30).prop_map(Samples)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(2), ..Default::default() })]

    #[test]
    fn samples_and_frames_come_back_as_they_were_written(samples in any_samples()) {
        prop_assert_eq!(Samples::read(&samples.written()), samples);
    }

    /// The checksum is right, so the changes reach the decoder.
    #[test]
    fn garbled_records_never_refer_to_what_is_not_there(
        samples in any_samples(),
        changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..6),
    ) {
        let mut records = records_of(&samples.written());
        changes.into_iter().for_each(|(place, byte)| *place.get_mut(&mut records) = byte);
        let bytes = fuzzing::file_of(&records);
        prop_assert_eq!(fuzzing::read(&bytes).unwrap(), Samples::read(&bytes).0.len());
    }
}

fn any_stacks() -> impl Strategy<Value = Vec<Vec<String>>> {
    prop::collection::vec(prop::collection::vec("[abc]", 0..6), 1..6)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(2), ..Default::default() })]

    #[test]
    fn a_file_cut_anywhere_gives_its_whole_blocks(stacks in any_stacks()) {
        let bytes = write(&stacks);
        prop_assert_eq!(read(&bytes).unwrap(), (stacks.clone(), None));
        let mut last = Vec::new();
        for length in 1..bytes.len() {
            let (found, defect) = read(&bytes[..length]).unwrap();
            prop_assert!(stacks.starts_with(&found) && found.len() >= last.len() && defect.is_some());
            last = found;
        }
        prop_assert_eq!(last, stacks);
    }

    #[test]
    fn a_changed_byte_never_gives_a_wrong_stack(stacks in any_stacks(), flip in 1..=255u8) {
        let bytes = write(&stacks);
        for position in 12..bytes.len() {
            let mut bytes = bytes.clone();
            bytes[position] ^= flip;
            let (found, defect) = read(&bytes).unwrap();
            prop_assert!(found == stacks || stacks.starts_with(&found) && defect.is_some());
        }
    }
}

#[test]
fn stacks_survive_the_tables_being_reset() {
    let stacks: Vec<Vec<String>> =
        (0..5000).map(|i| (0..10).map(|depth| format!("m{}", i * depth)).collect()).collect();
    assert_eq!(read(&write(&stacks)).unwrap(), (stacks, None));
}

#[test]
fn records_and_events_of_later_versions_are_skipped() {
    let stacks = vec![vec!["a".to_owned()]];
    let records =
        [&[100, 2, 9, 9, tag::EVENT, 2, 120, 9], &records_of(&write(&stacks))[..]].concat();
    assert_eq!(read(&fuzzing::file_of(&records)).unwrap(), (stacks, None));
}

/// The bytes follow `docs/recording-format.md`.
#[test]
fn later_kinds_of_frames_keep_their_names_and_later_fields_are_skipped() {
    let frame = [tag::FRAME, 12, 40, 41, 1, b'k', 0, 0, 0, 0, 0, 0, 9, 9];
    let node = [tag::NODE, 3, 1, 0, 9];
    let (later_sample_field, sample) = ([100, 1, 9], [128 | 64, 0, 0]);
    let end = [tag::EVENT, 5, 1, 0, 0, 9, 9];
    let file = fuzzing::file_of(&[&frame[..], &node, &later_sample_field, &sample, &end].concat());
    assert_eq!(Samples::read(&file).0[0].1, [Rc::new(Frame::new(Kind::Gap, "k"))]);
    assert_eq!(read(&file).unwrap(), (vec![vec!["k".to_owned()]], None));
}

#[test]
fn other_files_and_later_formats_are_refused() {
    assert!(matches!(read(b""), Err(ReadError::NotARecording)));
    assert!(matches!(read(b"puts 'hello, world'"), Err(ReadError::NotARecording)));
    assert!(matches!(read(b"\x89BRAID\r\n\x03\0\0\0"), Err(ReadError::TooNew(3))));
}

fn record(tag: u8, body: &impl Wire) -> Vec<u8> {
    let mut bytes = Vec::new();
    body.put(&mut bytes);
    postcard::to_stdvec(&(tag, bytes)).unwrap()
}

#[test]
fn a_file_past_a_limit_is_refused_and_one_at_it_is_not() {
    let frame = |length| record(tag::FRAME, &Frame::new(Kind::Ruby, "x".repeat(length)));
    let nodes = |count| [frame(1), record(tag::NODE, &(1u32, 0u32)).repeat(count)].concat();
    let flat = |count| {
        (1..=count as u32).fold(frame(1), |mut all, distance| {
            all.extend(record(tag::NODE, &(distance, 0u32)));
            all
        })
    };
    let cases = [
        (&frame as &dyn Fn(usize) -> Vec<u8>, 65_536, "name"),
        (&nodes, 100_000, "deeper"),
        (&|count| frame(1).repeat(count), 200_000, "at once"),
        (&flat, 1_000_000, "at once"),
    ];
    for (records, limit, word) in cases {
        fuzzing::read(&fuzzing::file_of(&records(limit))).unwrap();
        let refusal =
            fuzzing::read(&fuzzing::file_of(&records(limit + 1))).unwrap_err().to_string();
        assert!(refusal.contains(word), "{refusal}");
    }
}

#[test]
fn a_small_file_that_unpacks_to_a_terabyte_is_refused_near_its_start() {
    let block = zstd::bulk::compress(&record(100, &"\0".repeat(10 << 20)), 1).unwrap();
    let (length, checksum) = (block.len() as u32, crc32fast::hash(&block));
    let block = [&length.to_le_bytes(), &block[..], &checksum.to_le_bytes()].concat();
    let bytes = [b"\x89BRAID\r\n\x02\0\0\0", &block.repeat(100_000)[..]].concat();
    let mut unread = &bytes[..];
    let refusal = Reader::new(&mut unread).unwrap().next_record().unwrap_err().to_string();
    assert!(
        refusal.contains("unpacks") && bytes.len() - unread.len() < 10 * block.len(),
        "{refusal}"
    );
}

#[test]
fn the_writer_keeps_within_the_limits_and_marks_what_it_cuts() {
    let activity =
        Activity { state: State::Running, holds_gvl: None, gc: None, quality: Quality::Exact };
    let sample = Sample {
        thread: 0,
        start_ns: 0,
        activity,
        weights: Weights::default(),
        labels: Default::default(),
    };
    let frame = Rc::new(Frame::new(Kind::Ruby, "語".repeat(30_000)));
    let stack = vec![frame; 100_001];
    let (_, stack) = &Samples::read(&Samples(vec![(sample, stack)]).written()).0[0];
    assert_eq!((stack.len(), stack[0].kind), (100_000, Kind::Gap));
    assert!(stack[1].name.len() > 65_000 && stack[1].name.ends_with("語…"));

    let mut writer = Writer::new(Vec::new()).unwrap();
    (0..100).for_each(|_| writer.event(Event::Warning("x".repeat(1 << 20))));
    writer.sample(&sample, &[]);
    assert_eq!(fuzzing::read(&writer.finish().unwrap()).unwrap(), 1);
}
