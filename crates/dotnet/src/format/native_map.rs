//! What the JIT records of where a method's machine code came from. This is the format of .NET 10.

use stackbraid_snapshot::Address;

use super::Reader;

/// IL offsets are stored this much higher, since -1 to -3 mean no statement, prologue and epilogue.
const OFFSET_BIAS: u32 = 3;
const EPILOGUE: u32 = 0;

/// From where on the machine code comes from one place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Boundary {
    pub native: u32,
    /// The IL offset of a statement of the method itself.
    pub statement: Option<u32>,
    pub is_epilogue: bool,
}

/// A statement of the method, or of one that was inlined into it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    /// A node of the inline tree; 0 is the method itself.
    pub node: usize,
    pub statement: u32,
}

/// A method in the inline tree. Nodes are numbered in the order in which they were inlined.
#[derive(Debug, Clone, Copy)]
pub struct Node {
    pub method_desc: Address,
    pub parent: Option<usize>,
}

/// What `DOTNET_RichDebugInfo` adds.
#[derive(Debug, Default)]
pub struct InlineRecord {
    pub nodes: Vec<Node>,
    /// By the offset at which their machine code starts.
    pub origins: Vec<(u32, Origin)>,
}

/// Numbers in groups of three bits, each with a fourth that says whether more follow.
struct Nibbles<'a> {
    bytes: &'a [u8],
    next: usize,
}

impl<'a> Nibbles<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, next: 0 }
    }

    fn nibble(&mut self) -> Option<u8> {
        let nibble = self.bytes.get(self.next / 2)? >> (self.next % 2 * 4) & 15;
        self.next += 1;
        Some(nibble)
    }

    fn unsigned(&mut self) -> Option<u32> {
        let mut value = 0u32;
        loop {
            let nibble = self.nibble()?;
            value = value.checked_mul(8)? | u32::from(nibble & 7);
            if nibble & 8 == 0 {
                return Some(value);
            }
        }
    }

    /// Moves `value` by a signed difference.
    fn step(&mut self, value: &mut u32) -> Option<u32> {
        let coded = self.unsigned()?;
        *value = match coded & 1 {
            0 => value.wrapping_add(coded >> 1),
            _ => value.wrapping_sub(coded >> 1),
        };
        Some(*value)
    }

    fn bytes_used(&self) -> usize {
        self.next.div_ceil(2)
    }
}

/// The header that comes before the boundaries is shorter than this.
pub const LONGEST_HEADER: usize = 24;

/// How far past the header's start the boundaries begin, and their size.
pub fn boundaries_extent(header: &[u8]) -> Option<(u64, u64)> {
    const HAS_TWO_MAPS: u32 = u32::MAX;
    let mut sizes = Nibbles::new(header);
    let size = match sizes.unsigned()? {
        HAS_TWO_MAPS => sizes.unsigned().zip(sizes.unsigned())?.0,
        size => size,
    };
    let _variables = sizes.unsigned()?;
    Some((sizes.bytes_used() as u64, size.into()))
}

pub fn boundaries(bytes: &[u8]) -> Option<Vec<Boundary>> {
    const SOURCE_BITS: u32 = 2;
    let mut header = Nibbles::new(bytes);
    let count = header.unsigned()?;
    let mut width = || header.unsigned().filter(|&bits| bits < 32).map(|bits| bits + 1);
    let (native_bits, il_bits) = (width()?, width()?);
    let mut position = header.bytes_used() * 8;
    let mut bits = |width: u32| {
        let field =
            Reader::at(bytes, position / 8)?.take((position % 8 + width as usize).div_ceil(8))?;
        let word = field.iter().rfold(0u64, |high, &byte| high << 8 | u64::from(byte));
        let value = word >> (position % 8) & ((1 << width) - 1);
        position += width as usize;
        Some(value as u32)
    };
    let mut native = 0u32;
    let boundary = |_| {
        bits(SOURCE_BITS)?;
        native = native.checked_add(bits(native_bits)?)?;
        let il = bits(il_bits)?;
        Some(Boundary {
            native,
            statement: il.checked_sub(OFFSET_BIAS),
            is_epilogue: il == EPILOGUE,
        })
    };
    (0..count).map(boundary).collect()
}

pub fn inline_record(bytes: &[u8]) -> Option<InlineRecord> {
    const FIRST_OFFSET: u32 = -2i32 as u32;
    let mut reader = Nibbles::new(bytes);
    let (node_count, origin_count) = (reader.unsigned()?, reader.unsigned()?);
    let (mut record, mut links) = (InlineRecord::default(), Vec::new());
    let (mut child, mut sibling) = (0, 0);
    for _ in 0..node_count {
        let pointer =
            (0..16).try_fold(0, |low, at| Some(low | u64::from(reader.nibble()?) << (4 * at)))?;
        // The offset of the call that was inlined is often garbage, so IL is asked instead.
        reader.unsigned()?;
        links.push((reader.step(&mut child)? as usize, reader.step(&mut sibling)? as usize));
        record.nodes.push(Node { method_desc: Address(pointer), parent: None });
    }
    for (parent, &(mut child, _)) in links.iter().enumerate() {
        while child != 0 {
            let node = record
                .nodes
                .get_mut(child)
                .filter(|node| child > parent && node.parent.is_none())?;
            (node.parent, child) = (Some(parent), links[child].1);
        }
    }
    let (mut native, mut node, mut statement) = (0u32, 0, FIRST_OFFSET);
    for _ in 0..origin_count {
        native = native.checked_add(reader.unsigned()?)?;
        let node = reader.step(&mut node).filter(|&node| node < node_count)? as usize;
        record.origins.push((native, Origin { node, statement: reader.step(&mut statement)? }));
        let _source = reader.unsigned()?;
    }
    record.nodes.iter().skip(1).all(|node| node.parent.is_some()).then_some(record)
}
