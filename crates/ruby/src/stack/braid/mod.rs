//! The braid: one order for machine frames and control frames. It is a pure function.
//!
//! Each `vm_exec` keeps a tag in its machine frame, and began with a control frame marked as an
//! entry. Counted from the root, the n-th of the one belongs to the n-th of the other. So both
//! stacks fall into segments, and a call or return at the leaf can't shift any outer frame.
//!
//! ```text
//! machine frames            control frames         braided
//!
//! vm_exec (tag 1) ───────── <main> (entry 1)       vm_exec
//! vm_exec_core              Integer#times          vm_exec_core
//!                                                    <main>, Integer#times   after their engine
//! vm_call_cfunc ╌╌╌╌╌╌╌╌╌╌╌ Kernel#foo             vm_call_cfunc
//!                                                    Kernel#foo              after its caller
//! rb_foo                                           rb_foo
//! rb_yield                                         rb_yield
//! vm_exec (tag 2) ───────── block (entry 2)        vm_exec
//! JIT code                                         JIT code
//!                                                    block
//! ```

mod pairing;
#[cfg(test)]
mod tests;

use std::ops::Range;

use stackbraid_profile::Quality;

pub use self::pairing::Evidence;

/// In an unoptimised build, this many frames can lie between `vm_exec` and `vm_exec_core`.
const FRAMES_BEFORE_CORE: usize = 1;

/// A machine frame's part.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// `vm_exec`. It has no tag in its first and last instructions.
    Exec {
        is_tagged: bool,
    },
    /// `vm_exec_core`
    Core,
    Jit,
    /// A function that pushes a C method's frame and calls it.
    CallsC,
    Other,
}

/// A control frame's part.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Control {
    Ruby { is_entry: bool },
    C,
}

/// What the braid asks about machine code and bytecode. Frames are given by their indices.
pub trait Facts {
    fn evidence(&self, machine: usize, control: usize) -> Option<Evidence>;
    /// Whether it stands for machine frames that could not be unwound.
    fn is_gap(&self, machine: usize) -> bool;
    /// Whether the machine frame only passes a C method its arguments.
    fn is_invoker(&self, machine: usize, control: usize) -> bool;
    /// Whether a [`Part::CallsC`] was reached from bytecode, and not through `rb_funcall`.
    fn is_called_by_bytecode(&self, machine: usize) -> bool;
    /// Whether the control frame was pushed by one of these machine frames, and has yet to run.
    fn is_about_to_start(&self, control: usize, machines: Range<usize>) -> bool;
    /// Whether YJIT was entered at this control frame.
    fn enters_jit(&self, control: usize) -> bool;
    /// Whether each Ruby frame of JIT code has its own machine frame.
    fn jit_has_frame_for_each(&self) -> bool;
}

/// One place in the braided stack.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Strand {
    Machine {
        index: usize,
        is_plumbing: bool,
    },
    Ruby {
        index: usize,
        compiled: bool,
    },
    /// If `is_calling`, the next machine frame is where its function has got to.
    C {
        index: usize,
        is_calling: bool,
    },
    /// The control frames from here rootward were not copied.
    ControlsCut,
    /// How what comes after fits with what came before is not known.
    Unaligned(Mismatch),
}

/// Why the two stacks could not be put in one order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    #[error("one of the two stacks, or the chain of tags, was copied without its root")]
    NoRoot,
    #[error("a `vm_exec` runs without its tag, as during a switch of fibers")]
    FiberSwitch,
    #[error("the number of entry frames is not that of `vm_exec`s")]
    EntryCount,
    #[error("a Ruby frame lies among C methods, where no `vm_exec` runs it")]
    NoExec,
}

/// Both stacks, root first.
pub struct Stacks<'a, F> {
    pub machine: &'a [Part],
    pub controls: &'a [Control],
    /// All tags were found in machine frames.
    pub has_machine_root: bool,
    pub has_control_root: bool,
    pub facts: &'a F,
}

/// Puts the braided stack in `strands`, root first.
pub fn braid<F: Facts>(stacks: &Stacks<'_, F>, strands: &mut Vec<Strand>) -> Quality {
    strands.clear();
    let mut braid =
        Braid { stacks, strands, next_machine: 0, plumbing: 0..0, quality: Quality::Exact };
    braid.all_segments();
    braid.quality
}

struct Braid<'a, F> {
    stacks: &'a Stacks<'a, F>,
    strands: &'a mut Vec<Strand>,
    next_machine: usize,
    /// The machine frames of the current segment that are plumbing.
    plumbing: Range<usize>,
    quality: Quality,
}

fn positions<T: PartialEq>(
    items: &[T],
    range: Range<usize>,
    wanted: T,
) -> impl DoubleEndedIterator<Item = usize> {
    range.filter(move |&index| items[index] == wanted)
}

impl<F: Facts> Braid<'_, F> {
    fn degrade(&mut self, quality: Quality) {
        self.quality = self.quality.max(quality);
    }

    fn all_segments(&mut self) {
        let Stacks { machine, controls, has_machine_root, has_control_root, .. } = *self.stacks;
        let execs: Vec<_> =
            positions(machine, 0..machine.len(), Part::Exec { is_tagged: true }).collect();
        let mut entries: Vec<_> =
            positions(controls, 0..controls.len(), Control::Ruby { is_entry: true }).collect();
        let mut control_end = controls.len();
        if !has_machine_root || !has_control_root {
            return self.segments_from_leaf(&execs, entries);
        }
        let runs_untagged = |pair: &[Part]| {
            matches!(pair, [Part::Exec { is_tagged: false }, Part::Core | Part::Jit])
        };
        match entries.len() as isize - execs.len() as isize {
            // The thread's context is already another fiber's.
            _ if machine.windows(2).any(runs_untagged) => {
                return self.side_by_side(Mismatch::FiberSwitch);
            }
            0 => {}
            // An entry frame has been pushed, and its `vm_exec` has no tag yet.
            1 if entries.pop_if(|&mut entry| entry + 1 == control_end).is_some() => {
                control_end -= 1;
                self.degrade(Quality::Transitional);
            }
            // An entry frame has returned, and its `vm_exec` has not.
            -1 => {
                entries.push(control_end);
                self.degrade(Quality::Transitional);
            }
            _ => return self.side_by_side(Mismatch::EntryCount),
        }
        let first_exec = execs.first().copied().unwrap_or(machine.len());
        self.c_methods(
            0..first_exec,
            0..entries.first().copied().unwrap_or(control_end),
            execs.is_empty(),
        );
        self.segments(&execs, &entries, control_end);
    }

    /// A cut stack has lost the end that pairing counts from.
    fn segments_from_leaf(&mut self, execs: &[usize], mut entries: Vec<usize>) {
        let control_end = self.stacks.controls.len();
        self.degrade(Quality::Partial);
        if !self.stacks.has_control_root && entries.first() != Some(&0) {
            entries.insert(0, 0);
        }
        let pairs = execs.len().min(entries.len());
        let (execs, entries) = (&execs[execs.len() - pairs..], &entries[entries.len() - pairs..]);
        if pairs == 0 {
            return self.side_by_side(Mismatch::NoRoot);
        }
        self.machine_up_to(execs[0]);
        self.unplaced(0..entries[0], Mismatch::NoRoot);
        self.segments(execs, entries, control_end);
    }

    /// Neither stack says anything about the other.
    fn side_by_side(&mut self, mismatch: Mismatch) {
        self.degrade(Quality::Partial);
        self.machine_up_to(self.stacks.machine.len());
        self.unplaced(0..self.stacks.controls.len(), mismatch);
    }

    fn unplaced(&mut self, controls: Range<usize>, mismatch: Mismatch) {
        if !controls.is_empty() || self.stacks.has_control_root {
            self.strands.push(Strand::Unaligned(mismatch));
        }
        if !self.stacks.has_control_root {
            self.strands.push(Strand::ControlsCut);
        }
        self.controls(controls, false);
    }

    fn segments(&mut self, execs: &[usize], entries: &[usize], control_end: usize) {
        for (index, (&exec, &entry)) in execs.iter().zip(entries).enumerate() {
            let machine = exec..execs.get(index + 1).copied().unwrap_or(self.stacks.machine.len());
            self.segment(
                machine,
                entry..entries.get(index + 1).copied().unwrap_or(control_end),
                index + 1 == execs.len(),
            );
        }
    }

    /// One `vm_exec`: its Ruby frames after the engines that run them, then its C methods.
    fn segment(&mut self, machine: Range<usize>, mut controls: Range<usize>, is_last: bool) {
        let Stacks { machine: parts, facts, .. } = *self.stacks;
        let near = machine.start..machine.end.min(machine.start + FRAMES_BEFORE_CORE + 2);
        let core = positions(parts, near, Part::Core).next();
        let jits: Vec<_> = positions(parts, machine.clone(), Part::Jit).collect();
        let engine = jits.last().copied().or(core).unwrap_or(machine.start);
        let helper = positions(parts, engine..machine.end, Part::CallsC).next();
        self.plumbing = machine.start
            ..helper.filter(|&helper| facts.is_called_by_bytecode(helper)).unwrap_or(engine) + 1;

        // A frame that C code has pushed is marked as an entry only a moment later.
        if is_last
            && controls.len() > 1
            && facts.is_about_to_start(controls.end - 1, engine + 1..machine.end)
        {
            controls.end -= 1;
            self.degrade(Quality::Transitional);
        }
        let ruby = controls.start
            ..positions(self.stacks.controls, controls.clone(), Control::C)
                .next()
                .unwrap_or(controls.end);
        let first_compiled = match jits.len() {
            0 => ruby.end,
            count if facts.jit_has_frame_for_each() => ruby.end.saturating_sub(count - 1),
            _ if core.is_none() => ruby.start,
            _ => ruby
                .clone()
                .rfind(|&index| facts.enters_jit(index))
                .unwrap_or(ruby.end.saturating_sub(1)),
        };
        let mut compiled = first_compiled.max(ruby.start)..ruby.end;
        self.machine_up_to(core.or(jits.first().copied()).unwrap_or(machine.start) + 1);
        self.controls(ruby.start..compiled.start, false);
        for &jit in jits.iter().skip(1) {
            self.machine_up_to(jit + 1);
            self.controls(compiled.next().map_or(0..0, |index| index..index + 1), true);
        }
        self.machine_up_to(engine + 1);
        self.controls(compiled, true);
        self.c_methods(engine..machine.end, ruby.end..controls.end, is_last);
    }

    /// The rest of a segment: each C method goes after the machine frame that calls it.
    fn c_methods(&mut self, machine: Range<usize>, controls: Range<usize>, is_last: bool) {
        let Stacks { machine: parts, facts, .. } = *self.stacks;
        let callers: Vec<_> = machine
            .clone()
            .filter(|&index| matches!(parts[index], Part::CallsC | Part::Jit))
            .collect();
        let mut next = controls.start;
        for (caller, index, evidence) in
            pairing::best(&callers, controls.clone(), |m, c| facts.evidence(m, c))
        {
            let is_calling = evidence != Evidence::Nearby;
            next = self.called_in_gap(next..index, caller);
            self.machine_up_to(caller + 1);
            if is_calling && caller + 1 < machine.end && facts.is_invoker(caller + 1, index) {
                self.plumbing = caller + 1..caller + 2;
                self.machine_up_to(caller + 2);
            }
            self.without_caller(next..index);
            self.strands.push(Strand::C { index, is_calling });
            next = index + 1;
        }
        if !is_last {
            next = self.called_in_gap(next..controls.end, machine.end);
        }
        self.machine_up_to(machine.end);
        // JIT code pushes a method's frame before it prepares the arguments, which is the caller's work.
        let is_being_prepared = controls.len() == 1 && parts.get(machine.start) == Some(&Part::Jit);
        if !is_last {
            self.without_caller(next..controls.end);
        } else if next < controls.end && !is_being_prepared {
            // At the leaf they would take the time of whatever is really running.
            self.degrade(Quality::Transitional);
        }
    }

    /// If a gap comes before `machine_end`, it hides the callers of these methods, so the machine
    /// frames after it are their callees. Returns the first control frame that has no place yet.
    fn called_in_gap(&mut self, controls: Range<usize>, machine_end: usize) -> usize {
        let facts = self.stacks.facts;
        if !controls.is_empty()
            && let Some(gap) = (self.next_machine..machine_end).find(|&index| facts.is_gap(index))
        {
            self.machine_up_to(gap + 1);
            self.without_caller(controls.clone());
            return controls.end;
        }
        controls.start
    }

    /// After a `longjmp`, C methods whose machine frames are gone stay on the VM's stack while an
    /// ensure function runs, and Ruby's backtraces show them.
    fn without_caller(&mut self, controls: Range<usize>) {
        if self.stacks.controls[controls.clone()].iter().any(|&control| control != Control::C) {
            self.strands.push(Strand::Unaligned(Mismatch::NoExec));
            self.degrade(Quality::Partial);
        }
        self.controls(controls, false);
    }

    fn controls(&mut self, range: Range<usize>, compiled: bool) {
        self.strands.extend(range.map(|index| match self.stacks.controls[index] {
            Control::Ruby { .. } => Strand::Ruby { index, compiled },
            Control::C => Strand::C { index, is_calling: false },
        }));
    }

    fn machine_up_to(&mut self, end: usize) {
        self.strands.extend((self.next_machine..end).map(|index| {
            let is_engine =
                matches!(self.stacks.machine[index], Part::Exec { .. } | Part::Core | Part::Jit);
            Strand::Machine { index, is_plumbing: is_engine || self.plumbing.contains(&index) }
        }));
        self.next_machine = self.next_machine.max(end);
    }
}
