use std::rc::Rc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::*;

/// A recording with one block for each stack.
fn write(stacks: &[Vec<String>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes).unwrap();
    let activity =
        Activity { state: State::Running, holds_gvl: None, gc: None, quality: Quality::Exact };
    let sample = Sample { thread: 0, start_ns: 0, activity, weights: Weights::default() };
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
            Record::Forget => (frames, nodes) = (Vec::new(), vec![Vec::new()]),
            Record::Event(_) => {}
        }
    }
    Ok((stacks, reader.defect()))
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
fn stacks_survive_the_tables_starting_afresh() {
    let stacks: Vec<Vec<String>> =
        (0..5000).map(|i| (0..10).map(|depth| format!("m{}", i * depth)).collect()).collect();
    assert_eq!(read(&write(&stacks)).unwrap(), (stacks, None));
}

#[test]
fn records_and_events_of_later_versions_are_skipped() {
    let stacks = vec![vec!["a".to_owned()]];
    let bytes = write(&stacks);
    let block = zstd::bulk::compress(&[200, 2, 9, 9, tag::EVENT, 2, 120, 9], 1).unwrap();
    let length = (block.len() as u32).to_le_bytes();
    let bytes = [&bytes[..12], &length, &block, &bytes[12..]].concat();
    assert_eq!(read(&bytes).unwrap(), (stacks, None));
}

#[test]
fn other_files_and_later_formats_are_refused() {
    assert!(matches!(read(b""), Err(ReadError::NotARecording)));
    assert!(matches!(read(b"puts 'hello, world'"), Err(ReadError::NotARecording)));
    assert!(matches!(read(b"\x89BRAID\r\n\x02\0\0\0"), Err(ReadError::TooNew(2))));
}
