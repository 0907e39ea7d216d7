//! Finding the collector's fields to watch, by changing a word in private and seeing which figure
//! follows it.

use stackbraid_profile::{Figure, Figures};
use stackbraid_runtime::AllocationSite;
use stackbraid_snapshot::Address;
use stackbraid_unwind::Object;

use super::pauses::REASONS;
use super::stat::GcStatReader;
use super::state::Collector;

/// The collector's own fields lie this near its flags.
const NEARBY: u64 = 16 << 10;
/// A heap's list of pages with free slots lies this far before its count of pages. It is written
/// whenever the allocator takes the next page.
pub const FREE_PAGES_BEFORE_COUNT: u64 = 56;
/// A number that no counter has by chance.
const MARKER: u64 = 0x5eed_5eed;

/// The fields that are worth a watchpoint.
#[derive(Clone)]
pub struct CollectorFields {
    /// The code that writes to them.
    pub library: Object,
    pub collector: Collector,
    /// Why the last collection ran.
    pub reason: Address,
    pub heaps: Vec<AllocationSite>,
}

/// The field of this size whose change to `value` makes `ask` give `expected` under `key`.
fn field_behind(
    reader: &mut GcStatReader<'_>,
    near: Address,
    value: &[u8],
    ask: impl Fn(&mut GcStatReader<'_>) -> Option<Figures>,
    (key, expected): (&str, Figure),
) -> Option<Address> {
    let pair = ask(reader)?.0.iter().position(|(known, _)| known == key)?;
    let loads = reader.accessors.interpreter.loads()[..reader.loads_before[pair]].to_vec();
    let is_candidate =
        |at: &Address| at.above(near) < NEARBY && at.0.is_multiple_of(value.len() as u64);
    // Each try runs the accessor again, so the last load before the figure was given goes first.
    loads.into_iter().rev().map(|load| load.at).filter(is_candidate).find(|&at| {
        let mut original = vec![0; value.len()];
        let _ = reader
            .accessors
            .interpreter
            .peek(at, &mut original)
            .and_then(|()| reader.accessors.interpreter.poke(at, value));
        let follows = ask(reader).is_some_and(|figures| figures.get(key) == Some(&expected));
        let _ = reader.accessors.interpreter.poke(at, &original);
        follows
    })
}

/// The collector, with those of its counts that can be found.
pub fn with_counts(reader: &mut GcStatReader<'_>, collector: Collector) -> Collector {
    const MILLISECOND: u64 = 1_000_000;
    let mut behind = |key, unit: u64| {
        let (value, ask) = (MARKER * unit, |reader: &mut GcStatReader<'_>| reader.stat().ok());
        let expected = (key, Figure::Number(MARKER));
        field_behind(reader, collector.flags, &value.to_le_bytes(), ask, expected)
    };
    let major_count = behind("major_gc_count", 1);
    let clocks = match ["marking_time", "sweeping_time"].map(|key| behind(key, MILLISECOND)) {
        both @ [Some(_), Some(_)] => both,
        _ => [behind("time", MILLISECOND), None],
    };
    Collector { major_count, reason: find_reason(reader, collector), clocks, ..collector }
}

fn find_reason(reader: &mut GcStatReader<'_>, collector: Collector) -> Option<Address> {
    // The rarest reason, so that it is not the answer already.
    let by = |index: usize| {
        (REASONS[index].0.to_le_bytes(), ("gc_by", Figure::Symbol(REASONS[index].1.into())))
    };
    let is_latest = |figures: Figures| figures.get("gc_by") == Some(&by(3).1.1);
    let (value, expected) = by(if is_latest(reader.latest_gc_info().ok()?) { 1 } else { 3 });
    field_behind(reader, collector.flags, &value, |reader| reader.latest_gc_info().ok(), expected)
}

pub fn find(
    reader: &mut GcStatReader<'_>,
    collector: Collector,
    stat_heap: Option<Address>,
) -> Option<CollectorFields> {
    let library = reader.library.clone();
    let site = |index| {
        let ask = |reader: &mut GcStatReader<'_>| match stat_heap {
            Some(function) => reader.stat_heap(function, index).ok()?,
            None if index == 0 => reader.stat().ok(),
            None => None,
        };
        let count = field_behind(
            reader,
            collector.flags,
            &MARKER.to_le_bytes(),
            ask,
            ("heap_eden_pages", Figure::Number(MARKER)),
        )?;
        Some(AllocationSite(count - FREE_PAGES_BEFORE_COUNT))
    };
    Some(CollectorFields {
        library,
        collector,
        reason: collector.reason?,
        heaps: (0..32).map_while(site).collect(),
    })
}
