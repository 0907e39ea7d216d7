//! The little of BTF that we need: field offsets in the running kernel, and a description of our
//! own functions, which tells the verifier that it can check each by itself.

use stackbraid_snapshot::Fields;

const MAGIC_AND_VERSION: u32 = 0x0001_eb9f;
const HEADER_SIZE: u32 = 24;
const INTEGER: u32 = 1;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const FUNCTION: u32 = 12;
const PROTOTYPE: u32 = 13;
const GLOBAL_LINKAGE: u32 = 1;

/// The types in [`function_description`].
pub const MAIN_FUNCTION: u32 = 3;
pub const GLOBAL_FUNCTION: u32 = 5;

/// BTF for `static long sample(void)`, and for `long turn(long, long, long)` with global linkage.
pub fn function_description() -> Vec<u8> {
    let strings = b"\0long\0sample\0turn\0a\0b\0c\0";
    let types = [
        [1, INTEGER << 24, 8, 64].as_slice(),
        &[0, PROTOTYPE << 24, 1],
        &[6, FUNCTION << 24, 2],
        &[0, PROTOTYPE << 24 | 3, 1, 18, 1, 20, 1, 22, 1],
        &[13, FUNCTION << 24 | GLOBAL_LINKAGE, 4],
    ]
    .concat();
    let length = size_of_val(&types[..]) as u32;
    let header = [MAGIC_AND_VERSION, HEADER_SIZE, 0, length, length, strings.len() as u32];
    [bytemuck::cast_slice(&header), bytemuck::cast_slice(&types), &strings[..]].concat()
}

/// Whether the kernel has the newest helper that the program calls. Its release can't tell, since
/// RHEL's kernels take eBPF from far later ones. This needs no privilege, so it is asked first.
pub fn has_newest_helper(btf: &[u8]) -> bool {
    memchr::memmem::find(btf, b"\0BPF_FUNC_task_pt_regs\0").is_some()
}

/// Where the running kernel keeps what the program reads.
#[derive(Debug)]
pub struct KernelOffsets {
    pub task_thread_pointer: u64,
    pub task_mm: u64,
    pub task_pid: u64,
    pub task_leader: u64,
    pub task_state: u64,
    /// Only a kernel that has `/proc/PID/schedstat` counts them.
    pub task_runs: Option<u64>,
    pub mm_start_stack: u64,
    pub mm_anonymous_pages: Option<u64>,
    pub pid_numbers: u64,
    pub upid_size: u64,
    pub upid_number: u64,
    pub upid_namespace: u64,
    pub namespace_inode: u64,
}

impl KernelOffsets {
    pub fn from_btf(btf: &[u8]) -> Option<Self> {
        let btf = Btf::parse(btf)?;
        let (task, upid) = (btf.find("task_struct")?, btf.find("upid")?);
        Some(Self {
            task_thread_pointer: btf.offset(task, stackbraid_arch::kernel::TASK_THREAD_POINTER)?,
            task_mm: btf.offset(task, &["mm"])?,
            task_pid: btf.offset(task, &["thread_pid"])?,
            task_leader: btf.offset(task, &["group_leader"])?,
            task_state: btf.offset(task, &["__state"])?,
            task_runs: btf.offset(task, &["sched_info", "pcount"]),
            mm_start_stack: btf.offset(btf.find("mm_struct")?, &["start_stack"])?,
            mm_anonymous_pages: btf.anonymous_pages(),
            pid_numbers: btf.offset(btf.find("pid")?, &["numbers"])?,
            upid_size: upid.size.into(),
            upid_number: btf.offset(upid, &["nr"])?,
            upid_namespace: btf.offset(upid, &["ns"])?,
            namespace_inode: btf.offset(btf.find("pid_namespace")?, &["ns", "inum"])?,
        })
    }
}

struct Btf<'a> {
    types: Vec<Type<'a>>,
    strings: &'a [u8],
}

#[derive(Clone, Copy)]
struct Type<'a> {
    name: u32,
    kind: u32,
    size: u32,
    members: &'a [u8],
}

impl<'a> Btf<'a> {
    fn parse(btf: &'a [u8]) -> Option<Self> {
        let section = |at| {
            let start = btf.u32_at(4)? as usize + btf.u32_at(at)? as usize;
            btf.get(start..start + btf.u32_at(at + 4)? as usize)
        };
        let (mut rest, strings) = (section(8)?, section(16)?);
        let mut types = Vec::new();
        while let (Some(name), Some(info), Some(size)) =
            (rest.u32_at(0), rest.u32_at(4), rest.u32_at(8))
        {
            let (kind, count) = (info >> 24 & 0x1f, (info & 0xffff) as usize);
            let length = match kind {
                2 | 7..=12 | 16 | 18 => 0,
                INTEGER | 14 | 17 => 4,
                3 => 12,
                6 | PROTOTYPE => 8 * count,
                STRUCT | UNION | 15 | 19 => 12 * count,
                // What follows a kind from a later kernel can't be found; our structs come early.
                _ => break,
            };
            let members;
            (members, rest) = rest[12..].split_at_checked(length)?;
            types.push(Type { name, kind, size, members });
        }
        Some(Self { types, strings })
    }

    fn is_named(&self, offset: u32, name: &str) -> bool {
        let rest =
            self.strings.get(offset as usize..).and_then(|text| text.strip_prefix(name.as_bytes()));
        rest.is_some_and(|rest| rest.first() == Some(&0))
    }

    fn find(&self, name: &str) -> Option<Type<'a>> {
        self.types
            .iter()
            .copied()
            .find(|found| found.kind == STRUCT && self.is_named(found.name, name))
    }

    /// `rss_stat[MM_ANONPAGES]` in `mm_struct`: a plain number, and since Linux 6.2 a `percpu_counter`.
    fn anonymous_pages(&self) -> Option<u64> {
        let mm = self.find("mm_struct")?;
        self.offset(mm, &["rss_stat", "count"]).map(|counts| counts + 8).or_else(|| {
            let counter = self.find("percpu_counter")?;
            let second = self.offset(mm, &["rss_stat"])? + u64::from(counter.size);
            Some(second + self.offset(counter, &["count"])?)
        })
    }

    /// The offset of a nested field. Fields of unnamed structs and unions count as the parent's.
    fn offset(&self, within: Type<'a>, path: &[&str]) -> Option<u64> {
        let [field, rest @ ..] = path else { return Some(0) };
        let members = matches!(within.kind, STRUCT | UNION).then_some(within.members)?;
        members.chunks_exact(12).find_map(|member| {
            let (name, id, bits) = (member.u32_at(0)?, member.u32_at(4)?, member.u32_at(8)?);
            let path = if name == 0 { path } else { self.is_named(name, field).then_some(rest)? };
            let inner = self.offset(*self.types.get((id as usize).checked_sub(1)?)?, path)?;
            Some(u64::from(bits & 0xff_ffff) / 8 + inner)
        })
    }
}
