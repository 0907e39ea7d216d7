use crate::Address;

/// The part of a thread's stack that is the kernel's, leaf first.
#[derive(Debug, Default, Clone)]
pub enum KernelFrames {
    /// It ran in user mode, or they are not wanted.
    #[default]
    None,
    /// Where it was, and then the return addresses.
    Addresses(Vec<Address>),
    /// The lines of `/proc/TID/stack`.
    Listing(String),
    /// It is off the CPU, and neither could be had.
    Unreadable,
}
