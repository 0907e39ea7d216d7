//! Finding room for a copy of a process, without getting anything killed for memory.

use std::io;
use std::path::{Path, PathBuf};

use stackbraid_capture::image::Room;
use stackbraid_heap::{BYTES_FOR_EACH_REFERENCE, BYTES_FOR_EACH_SLOT};
use stackbraid_process::{Headroom, unnamed_file_on_disk};
use stackbraid_profile::text::bytes;

/// For the interpreter, symbol tables and names.
const BESIDES: u64 = 48 << 20;

/// Why there is no room.
#[derive(Debug, thiserror::Error)]
pub enum RoomError {
    /// Not even with the copy on disk.
    #[error(
        "walking this heap takes {}, and {} has only {} to spare, so the process could be killed; \
         run stackbraid outside that limit, or use `gcore` and `heap --core` on another machine",
        bytes(*.0), limit(.1), bytes(.1.bytes)
    )]
    Memory(u64, Headroom),
    /// That showed only during the walk.
    #[error(
        "its objects have more references than fit in the {} of memory that is to spare; \
         run stackbraid where there is more, or use `gcore` and `heap --core` on another machine",
        bytes(*.0)
    )]
    References(u64),
    /// The copy must go to a disk, and none takes it.
    #[error(
        "the copy of {} does not fit in what {} has to spare, nor in a temporary file ({}); \
         set TMPDIR to a directory on a disk with that much space",
        bytes(*.0), limit(.1), .2
    )]
    Disk(u64, Headroom, io::Error),
}

fn limit(headroom: &Headroom) -> String {
    match &headroom.cgroup {
        Some(cgroup) => format!("the cgroup {}", cgroup.display()),
        None => "this machine".into(),
    }
}

/// Room for a copy, and the memory that is left for references beside it.
pub struct Found {
    pub room: Room,
    pub spare_bytes: u64,
}

/// Finds room for `copy` bytes that have so many slots. `warn` hears of a file.
pub fn find(copy: u64, slots: u64, warn: &mut dyn FnMut(String)) -> Result<Found, RoomError> {
    let (headroom, for_objects) = (Headroom::now(), slots * BYTES_FOR_EACH_SLOT + BESIDES);
    // Few heaps have more than three references for each object.
    let walk = for_objects + slots * 2 * BYTES_FOR_EACH_REFERENCE;
    // The process goes on, and may grow.
    let usable = headroom.bytes / 5 * 4;
    if walk > usable {
        return Err(RoomError::Memory(walk, headroom));
    }
    if copy + walk <= usable
        && let Ok(room) = Room::in_memory(copy)
    {
        return Ok(Found { room, spare_bytes: usable - copy - for_objects });
    }
    let in_file = |directory: &Path| Room::in_file(&unnamed_file_on_disk(directory)?, copy);
    let mut directory = std::env::temp_dir();
    let room = in_file(&directory).or_else(|error| {
        directory = PathBuf::from("/var/tmp");
        in_file(&directory).map_err(|_| error)
    });
    let room = room.map_err(|error| RoomError::Disk(copy, headroom.clone(), error))?;
    warn(format!(
        "{} has only {} to spare, so the copy went to a private, unnamed file in {}, which makes the pause longer",
        limit(&headroom),
        bytes(headroom.bytes),
        directory.display()
    ));
    Ok(Found { room, spare_bytes: usable - for_objects })
}
