//! Reusing the root end of a thread's last stack, which is most of the next one too.
//!
//! A segment that began before the last sample and has not ended has kept its tag, its return
//! addresses and its control frames. Those are compared, which is far cheaper than unwinding,
//! braiding and naming them again.

use std::rc::Rc;

use stackbraid_arch::abi::strip_signature;
use stackbraid_profile::{Frame, Stack, copy_stack};
use stackbraid_snapshot::{Address, Frozen};
use stackbraid_unwind::MachineFrame;

use super::control::{ControlFrame, FrameKind};
use crate::gc::Moment;

/// How much of each list lies rootward of one `vm_exec`'s segment.
#[derive(Debug, Default, Clone, Copy)]
pub struct Cut {
    /// The `vm_exec`'s tag.
    pub tag: Address,
    pub returns: usize,
    pub controls: usize,
    pub frames: usize,
}

/// A stack without gaps, and what it was made from. All lists are root first.
#[derive(Default, Clone)]
pub struct LastStack {
    /// Its machine stack was too deep to be copied, so it does begin with a gap.
    pub is_truncated: bool,
    /// When it was sampled, and the code's generation then.
    sampled: Option<(Moment, u64)>,
    /// So many of its control frames keep their names through a minor collection.
    old_controls: usize,
    /// Where the stack has each machine frame's return address, and that address.
    returns: Vec<(Address, Address)>,
    controls: Vec<ControlFrame>,
    frames: Vec<Rc<Frame>>,
    cuts: Vec<Cut>,
}

impl LastStack {
    pub fn empty(is_truncated: bool) -> Self {
        Self { is_truncated, ..Self::default() }
    }

    pub fn weight(&self) -> usize {
        let Self { returns, controls, frames, cuts, .. } = self;
        size_of_val(&returns[..])
            + size_of_val(&controls[..])
            + size_of_val(&frames[..])
            + size_of_val(&cuts[..])
    }

    /// Keeps what still holds for a new sample, and returns where that ends. `tags` are those of
    /// its `vm_exec`s, root first.
    pub fn keep_shared(
        &mut self,
        sampled: Option<(Moment, u64)>,
        memory: &Frozen,
        controls: &[ControlFrame],
        tags: impl Iterator<Item = Address>,
    ) -> Option<Cut> {
        let named_controls = match std::mem::replace(&mut self.sampled, sampled).zip(sampled) {
            Some(((_, before), (_, now))) if before != now => None,
            Some(((before, _), (now, _))) if before.epoch == now.epoch => Some(self.controls.len()),
            Some(((before, _), (now, _))) if before.keeps_old_until(now) => Some(self.old_controls),
            _ => None,
        };
        let gaps = usize::from(self.is_truncated);
        let returns = gaps
            + self
                .returns
                .iter()
                .skip(gaps)
                .take_while(|&&(slot, to)| {
                    memory.pointer(slot).map(|word| strip_signature(word, to)) == Some(to)
                })
                .count();
        let same_controls =
            self.controls.iter().zip(controls).take_while(|(old, new)| old.is_like(new)).count();
        // The entry frame of the segment after the cut may have moved on, but must be there.
        let holds = |(cut, tag): &(&Cut, Address)| {
            named_controls.is_some_and(|count| cut.controls <= count)
                && cut.tag == *tag
                && cut.returns <= returns
                && cut.controls <= same_controls
                && controls[cut.controls..]
                    .first()
                    .is_some_and(|entry| entry.kind == FrameKind::Ruby { is_entry: true })
        };
        let count = self.cuts.iter().zip(tags).take_while(holds).count();
        self.cuts.truncate(count);
        // The last cut is made again, with the segment after it.
        let cut = self.cuts.pop();
        let kept = cut.unwrap_or_default();
        self.returns.truncate(kept.returns);
        self.controls.truncate(kept.controls);
        self.old_controls = self.old_controls.min(kept.controls);
        self.frames.truncate(kept.frames);
        cut
    }

    /// Adds the rest of a sample, and puts all its frames in `stack`. Each of `execs` is a
    /// `vm_exec`'s tag, with its place among `machine` and among `frames`.
    pub fn complete(
        &mut self,
        machine: &[MachineFrame],
        (controls, old_controls): (&[ControlFrame], usize),
        execs: impl ExactSizeIterator<Item = (Address, (usize, usize))>,
        frames: Stack,
        stack: &mut Stack,
    ) {
        let entries = (0..controls.len())
            .filter(|&index| controls[index].kind == FrameKind::Ruby { is_entry: true });
        // The first entry frames of a truncated stack have no `vm_exec`.
        let unpaired =
            if self.is_truncated { entries.clone().count().saturating_sub(execs.len()) } else { 0 };
        let entries = entries.skip(unpaired);
        self.cuts.extend(execs.zip(entries).map(|((tag, (in_machine, in_stack)), entry)| Cut {
            tag,
            returns: self.returns.len() + in_machine,
            controls: self.controls.len() + entry,
            frames: self.frames.len() + in_stack,
        }));
        // A frame that a signal interrupted has no return address, and never compares equal.
        self.returns.extend(machine.iter().enumerate().map(|(index, frame)| {
            let call = frame.returns_to.zip(machine.get(index + 1));
            call.map_or_else(Default::default, |(to, callee)| (frame.return_slot(callee), to))
        }));
        if self.old_controls == self.controls.len() {
            self.old_controls += old_controls.min(controls.len());
        }
        self.controls.extend_from_slice(controls);
        self.frames.extend(frames);
        copy_stack(&self.frames, stack);
    }
}
