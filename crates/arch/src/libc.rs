//! What differs between C libraries, as data. Each CPU's folder has the values.

/// The facts about a C library that can't be asked of its code.
#[derive(Debug, PartialEq, Eq)]
pub struct Libc {
    /// Its name in messages.
    pub name: &'static str,
    /// How far from the thread pointer a thread keeps the address of its DTV, its table of TLS
    /// blocks. The distance wraps.
    pub dtv: u64,
    /// The size of an entry in that table.
    pub dtv_entry_size: u64,
}
