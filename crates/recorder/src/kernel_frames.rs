//! Naming the kernel's frames. A frame has a function and a module, and no address or offset, since
//! those would give away where the kernel is loaded.

use std::rc::Rc;

use stackbraid_cache::Cache;
use stackbraid_profile::{CodeAddress, Frame, Kind, Module, Spot, Stack};
use stackbraid_program::Loader;
use stackbraid_snapshot::{Address, KernelFrames};
use stackbraid_symbols::{KernelFunction, KernelSymbols, source_name};

/// It switches threads, and whatever lies leafward of it is there to call our program.
const SCHEDULER: &str = "__schedule";

pub struct KernelNames {
    /// `None` if the kernel hides them.
    symbols: Option<KernelSymbols>,
    by_address: Cache<Address, Rc<Frame>>,
    /// By name and module, so that a function is one frame wherever it was.
    by_function: Cache<(String, String), Rc<Frame>>,
    /// Stands for frames that have no name.
    unnamed: Rc<Frame>,
}

impl KernelNames {
    pub fn new(loader: &mut Loader) -> Self {
        let symbols = KernelSymbols::read().inspect_err(|reason| {
            loader.warn(format!(
                "the kernel hides its symbols, so its frames are shown as one, `[kernel]`: {reason}"
            ));
        });
        Self {
            symbols: symbols.ok(),
            by_address: Cache::new("kernel addresses", |_| 0),
            by_function: Cache::new("kernel frames", |frame| {
                size_of::<Frame>() + 2 * frame.name.len()
            }),
            unnamed: Rc::new(Frame::new(Kind::Kernel, "[kernel]")),
        }
    }

    fn frame(&self, function: Option<KernelFunction<'_>>) -> Rc<Frame> {
        let Some(KernelFunction { name, module }) = function else {
            return Rc::clone(&self.unnamed);
        };
        self.by_function.get_or_insert_with((name.into(), module.into()), || {
            let module = Rc::new(Module { path: module.into(), build_id: String::new() });
            let code = Some(CodeAddress { module, offset: 0, spot: Spot::Function });
            Rc::new(Frame { code, ..Frame::new(Kind::Kernel, source_name(name)) })
        })
    }

    /// Adds the frames of a thread that runs, or of one that `is_off` the CPU.
    pub fn append(
        &self,
        frames: &KernelFrames,
        is_off: bool,
        stack: &mut Stack,
        loader: &mut Loader,
    ) {
        let mut leaf_first: Stack = match (frames, &self.symbols) {
            (KernelFrames::None, _) => return,
            (KernelFrames::Addresses(addresses), Some(symbols)) => {
                let frame = |(&address, depth): (&Address, u64)| {
                    // A return address may lie just behind its function.
                    let inside = address - depth.min(1);
                    self.by_address.get_or_insert_with(inside, || self.frame(symbols.at(inside.0)))
                };
                addresses.iter().zip(0..).map(frame).collect()
            }
            (KernelFrames::Listing(lines), Some(_)) => {
                lines.lines().map(|line| self.frame(KernelFunction::listed(line))).collect()
            }
            (KernelFrames::Unreadable, Some(_)) => {
                loader.warn(
                    "some waits have `[kernel]` in place of the kernel's frames: those that began \
                     unseen are read from /proc, which takes CAP_SYS_ADMIN"
                        .into(),
                );
                vec![self.frame(None)]
            }
            (_, None) => vec![self.frame(None)],
        };
        if is_off && let Some(depth) = leaf_first.iter().position(|frame| &*frame.name == SCHEDULER)
        {
            leaf_first.drain(..depth);
        }
        leaf_first.dedup_by(|a, b| Rc::ptr_eq(a, b) && Rc::ptr_eq(a, &self.unnamed));
        stack.extend(leaf_first.into_iter().rev());
    }
}
