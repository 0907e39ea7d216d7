//! The kernel's functions, from `/proc/kallsyms`.

use std::io::{self, BufRead};

/// The kernel's own code is called this, as in perf. A module's is called `[ext4]`.
const KERNEL: &str = "[kernel.kallsyms]";
const PAGE_SIZE: u64 = 4096;

/// Why the kernel's functions have no names.
#[derive(Debug, thiserror::Error)]
pub enum HiddenSymbols {
    /// The kernel is built without it, or a container masks it.
    #[error("/proc/kallsyms can't be read ({0})")]
    Unreadable(#[from] io::Error),
    /// Every address is zero.
    #[error(
        "/proc/kallsyms gives no addresses; that takes CAP_SYSLOG, and kernel.kptr_restrict below 2"
    )]
    NoAddresses,
}

/// A function of the kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KernelFunction<'a> {
    /// Its symbol.
    pub name: &'a str,
    /// In brackets.
    pub module: &'a str,
}

impl<'a> KernelFunction<'a> {
    /// From `name`, or `name [module]`.
    fn parse(text: &'a str) -> Self {
        let (name, module) = text.split_once(['\t', ' ']).unwrap_or((text, KERNEL));
        Self { name, module }
    }

    /// From a line of `/proc/TID/stack`, such as `[<0>] ep_poll+0x3a1/0x4c0`. `None` if the kernel
    /// has no symbol for it, and so gives its address.
    pub fn listed(line: &'a str) -> Option<Self> {
        let function = Self::parse(line.split_once("] ")?.1);
        Some(Self { name: function.name.split_once('+')?.0, ..function })
    }
}

/// The kernel's functions, as they were when it was read.
pub struct KernelSymbols {
    /// Each symbol's address and the start of its line in `text`, or `None` if it is no function.
    symbols: Vec<(u64, Option<u32>)>,
    text: String,
}

impl KernelSymbols {
    /// Those of the running kernel.
    pub fn read() -> Result<Self, HiddenSymbols> {
        Self::parse(io::BufReader::new(std::fs::File::open("/proc/kallsyms")?))
    }

    fn parse(kallsyms: impl BufRead) -> Result<Self, HiddenSymbols> {
        let (mut symbols, mut text) = (Vec::new(), String::new());
        for line in kallsyms.lines() {
            let line = line?;
            let [address, kind, name] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
                continue;
            };
            let Ok(address @ 1..) = u64::from_str_radix(address, 16) else { continue };
            // The padding before each function has a symbol too.
            if name.starts_with("__pfx_") {
                continue;
            }
            let is_function = matches!(kind, "t" | "T" | "w" | "W");
            symbols.push((address, is_function.then_some(text.len() as u32)));
            if is_function {
                text.extend([name, "\n"]);
            }
        }
        // Of several names for one address, the kernel lists the best first.
        symbols.sort_by_key(|&(address, _)| address);
        symbols.dedup_by_key(|&mut (address, _)| address);
        text.shrink_to_fit();
        if text.is_empty() { Err(HiddenSymbols::NoAddresses) } else { Ok(Self { symbols, text }) }
    }

    fn function(&self, index: usize) -> Option<KernelFunction<'_>> {
        let start = self.symbols.get(index)?.1? as usize;
        self.text[start..].lines().next().map(KernelFunction::parse)
    }

    /// The function that holds an address.
    pub fn at(&self, address: u64) -> Option<KernelFunction<'_>> {
        let index = self.symbols.partition_point(|&(start, _)| start <= address).checked_sub(1)?;
        let function = self.function(index)?;
        // No sizes are listed. What lies far behind a module's last function was loaded since.
        let is_bounded =
            self.function(index + 1).is_some_and(|next| next.module == function.module)
                && function.module != "[bpf]";
        (is_bounded || address / PAGE_SIZE == self.symbols[index].0 / PAGE_SIZE).then_some(function)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_the_name_of_its_function_or_none() {
        let listing = "ffffffff81000000 T tcp_sendmsg\nffffffff81000000 T _stext\n\
            ffffffff81002000 t __pfx_ep_poll\nffffffff81002010 t ep_poll\nffffffff81002800 D jiffies\n\
            ffffffffc0000100 t ext4_sync_file\t[ext4]\nffffffffc0900000 t nf_hook\t[nf]\n";
        let symbols = KernelSymbols::parse(listing.as_bytes()).unwrap();
        let at =
            |address: u64| symbols.at(0xffffffff_00000000 + address).map(|it| (it.name, it.module));
        assert_eq!(at(0x81001fff), Some(("tcp_sendmsg", "[kernel.kallsyms]")));
        assert_eq!(at(0x81002010), Some(("ep_poll", "[kernel.kallsyms]")));
        assert_eq!(at(0xc0000180), Some(("ext4_sync_file", "[ext4]")));
        assert_eq!([0x80ffffff, 0x81002808, 0xc0400000].map(at), [None; 3]);
    }

    #[test]
    fn zeros_and_an_empty_file_mean_that_the_symbols_are_hidden() {
        for listing in ["0000000000000000 T tcp_sendmsg\n", ""] {
            assert!(matches!(
                KernelSymbols::parse(listing.as_bytes()),
                Err(HiddenSymbols::NoAddresses)
            ));
        }
    }

    #[test]
    fn a_listed_frame_never_gives_its_address_for_a_name() {
        let listed = |line| KernelFunction::listed(line).map(|it| (it.name, it.module));
        assert_eq!(listed("[<0>] ep_poll+0x3a1/0x4c0"), Some(("ep_poll", "[kernel.kallsyms]")));
        assert_eq!(
            listed("[<0>] jbd2_log_wait+0xd8/0x140 [jbd2]"),
            Some(("jbd2_log_wait", "[jbd2]"))
        );
        assert_eq!(listed("[<0>] 0xffffffffc0400123"), None);
    }
}
