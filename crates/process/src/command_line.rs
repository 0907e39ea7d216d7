//! A process's arguments, or the title with which it has overwritten them.

use std::fs::File;
use std::io::Read;

use nix::libc::{AT_EXECFN, AT_PLATFORM};
use stackbraid_snapshot::{Address, Fields, Memory, WORD};

use crate::Process;
use crate::process::auxiliary_value;

const MAX_BYTES: u64 = 64 << 10;
/// The kernel leaves a random gap of up to 8 KiB below the arguments.
const MAX_GAP: u64 = 16 << 10;
/// The most pointers to arguments and environment variables that are searched.
const MAX_POINTERS: u64 = 8192;

fn words(bytes: &[u8]) -> Vec<String> {
    bytes.split(|&byte| byte == 0).map(|word| String::from_utf8_lossy(word).into_owned()).collect()
}

impl Process {
    /// The words of its command line, which may hold secrets. They are blank once it has exited.
    pub fn command_line(self) -> Vec<String> {
        let mut bytes = Vec::new();
        let _ = File::open(self.living().path("cmdline"))
            .and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes));
        words(&bytes)
    }
}

/// The same from a dump. Its own note has only 80 bytes, with nothing to tell the words apart, so
/// this reads what `create_elf_tables` of Linux's `binfmt_elf.c` put on the stack. Upwards, that is:
/// argc, argv, envp, the auxiliary vector, the platform's name, a gap, the arguments, the environment.
pub(crate) fn from_stack(memory: &dyn Memory, auxiliary_vector: &[u8]) -> Option<Vec<String>> {
    let platform = auxiliary_value(auxiliary_vector, AT_PLATFORM)?;
    let top = auxiliary_value(auxiliary_vector, AT_EXECFN)?;
    let above = memory.bytes(platform, top.0.checked_sub(platform.0)?.min(MAX_GAP + MAX_BYTES))?;
    let gap = above.iter().position(|&byte| byte == 0)?;
    let first = gap + above[gap..].iter().position(|&byte| byte != 0)?;
    let start = platform + first as u64;

    let pointer = |at: u64| memory.bytes(Address(at), WORD)?.word_at(0);
    let mut slots = (1..MAX_POINTERS).filter_map(|n| (platform.0 / WORD).checked_sub(n));
    let argv = slots.find(|slot| pointer(slot * WORD) == Some(start.0))? * WORD;
    let argc = pointer(argv.checked_sub(WORD)?).filter(|&argc| argc < MAX_POINTERS)?;
    let end = match pointer(argv.checked_add((argc + 1) * WORD)?)? {
        0 => top.0,
        environment => (start.0 + 1..top.0).contains(&environment).then_some(environment)?,
    };
    // A long title runs on into the environment.
    let text = &above[first..];
    let length = text.iter().position(|&byte| byte == 0)?.max((end - start.0) as usize);
    Some(words(&text[..length.min(text.len())]).into_iter().take(argc as usize).collect())
}
