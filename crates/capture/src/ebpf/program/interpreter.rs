//! Copying an interpreter's frames, its values, and the environments that have left its stack.
//! The first two go through scratch memory, so that finding the third needs no call for each frame.

use stackbraid_snapshot::WORD;
use stackbraid_snapshot::plan::{
    ENVIRONMENT_HOPS, ENVIRONMENT_SIZE, MAX_ENVIRONMENTS, MAX_INTERPRETER_STACK,
};

use super::{Listing, PLAN, SCRATCH};
use crate::ebpf::assembler::Reg::*;
use crate::ebpf::assembler::{Helper, Is, Label, Reg};
use crate::ebpf::layout::{ENVIRONMENT_ENTRY, Header, WITHIN_FRAME, kind};

/// The range that [`Listing::copy_through_scratch`] copies.
const START: Reg = R8;
const LENGTH: Reg = R9;

impl Listing<'_> {
    pub(super) fn copy_interpreter_stacks(&mut self) {
        let [no_values, copied] = std::array::from_fn(|_| self.asm.label());
        self.planned_word(START, plan!(frame));
        self.asm.store(SCRATCH, scratch!(leaf_frame), START);
        self.asm.load(R1, SCRATCH, scratch!(area));
        self.asm.jump_if(R1, Is::Equal, 0, copied);
        self.asm.jump_if(R1, Is::Above, START, copied);
        self.asm.load(LENGTH, SCRATCH, scratch!(area_end));
        self.asm.jump_if(START, Is::AtLeast, LENGTH, copied);
        self.asm.sub(LENGTH, START);
        self.asm.at_most(LENGTH, MAX_INTERPRETER_STACK);
        self.copy_through_scratch(scratch!(frames_header), copied);
        self.asm.store(SCRATCH, scratch!(frames_length), LENGTH);

        self.find_values();
        self.asm.store(SCRATCH, scratch!(values_length), 0);
        self.copy_through_scratch(scratch!(values_header), no_values);
        self.asm.store(SCRATCH, scratch!(values_start), START);
        self.asm.store(SCRATCH, scratch!(values_length), LENGTH);
        self.asm.here(no_values);

        self.prepare_links(copied);
        self.copy_single_environments(copied);
        self.follow_links(copied);
        self.asm.here(copied);
    }

    /// Copies a range to behind the header at this place in scratch memory, and sends it.
    fn copy_through_scratch(&mut self, header: usize, unreadable: Label) {
        self.asm.address(R1, SCRATCH, header + size_of::<Header>());
        self.asm.mov(R2, LENGTH);
        self.asm.mov(R3, START);
        self.asm.call(Helper::ReadUser);
        self.asm.jump_if(R0, Is::Not, 0, unreadable);
        self.asm.address(R2, SCRATCH, header);
        self.fill_header(R2, kind::MEMORY, START);
        self.asm.mov(R3, LENGTH);
        self.send();
    }

    /// Sets `START` and `LENGTH` to the values in use. A JIT may not yet have written the leaf's
    /// top, so this takes the highest of three candidates.
    fn find_values(&mut self) {
        let top = START;
        self.asm.load(top, SCRATCH, scratch!(area));
        for fields in [
            &[plan!(frame_top)][..],
            &[plan!(frame_environment)],
            &[plan!(frame_size), plan!(frame_top)],
        ] {
            let next = self.asm.label();
            self.asm.mov(R1, 0);
            for &field in fields {
                self.asm.load(R2, PLAN, field);
                self.asm.add(R1, R2);
            }
            self.asm.and(R1, WITHIN_FRAME);
            self.asm.add(R1, SCRATCH);
            self.asm.load(R1, R1, scratch!(frames));
            self.asm.add(R1, WORD);
            self.asm.load(R2, SCRATCH, scratch!(leaf_frame));
            self.asm.jump_if(R1, Is::Above, R2, next);
            self.asm.jump_if(R1, Is::AtMost, top, next);
            self.asm.mov(top, R1);
            self.asm.here(next);
        }
        self.asm.load(R1, SCRATCH, scratch!(area));
        self.asm.mov(LENGTH, top);
        self.asm.sub(LENGTH, R1);
        self.asm.at_most(LENGTH, MAX_INTERPRETER_STACK);
        self.asm.sub(START, LENGTH);
    }

    fn copy_single_environments(&mut self, copied: Label) {
        self.asm.store(SCRATCH, scratch!(environments_length), 0);
        for (from, to) in [
            (plan!(frame_environment), scratch!(frame_environment)),
            (plan!(outermost_flag), scratch!(outermost_flag)),
            (plan!(frame_size), scratch!(frame_size)),
        ] {
            self.asm.load(R2, PLAN, from);
            self.asm.store(SCRATCH, to, R2);
        }
        self.asm.load(R1, SCRATCH, scratch!(frames_length));
        self.asm.div(R1, R2);
        self.repeat(self.copy_environments);

        self.asm.load(R3, SCRATCH, scratch!(environments_length));
        self.asm.jump_if(R3, Is::Above, MAX_ENVIRONMENTS * ENVIRONMENT_ENTRY, copied);
        self.asm.address(R2, SCRATCH, scratch!(environments_header));
        self.fill_header(R2, kind::ENVIRONMENTS, R3);
        self.send();
    }

    /// Copies the environment of the frame whose index is R1, and its parents, as far as they are
    /// not among the values. A parent that is among them belongs to another frame. Also notes the
    /// roots of links.
    pub(super) fn copy_environments_body(&mut self) {
        let (start, words) = (R7, R8);
        let [next_frame, stop] = std::array::from_fn(|_| self.asm.label());
        self.loop_body(self.copy_environments);
        self.asm.load(start, SCRATCH, scratch!(frame_size));
        self.asm.mul(start, R1);
        self.asm.jump_if(start, Is::Above, MAX_INTERPRETER_STACK, stop);
        self.note_frame(start);
        self.asm.load(R1, SCRATCH, scratch!(frame_environment));
        self.asm.and(R1, WITHIN_FRAME);
        self.asm.add(R1, start);
        self.asm.add(R1, SCRATCH);
        self.asm.load(start, R1, scratch!(frames));

        for hop in 0..ENVIRONMENT_HOPS {
            let [elsewhere, found] = std::array::from_fn(|_| self.asm.label());
            self.asm.sub(start, ENVIRONMENT_SIZE - WORD);
            self.find_among_values(start, words, elsewhere);
            self.asm.jump(if hop == 0 { found } else { next_frame });
            self.asm.here(elsewhere);
            self.copy_environment(start, words, next_frame, stop);
            self.asm.here(found);
            self.note_method(words, hop == 0);
            self.asm.load(R1, words, 2 * WORD);
            self.asm.load(R2, SCRATCH, scratch!(outermost_flag));
            self.asm.jump_if(R1, Is::SharingBitsWith, R2, next_frame);
            self.asm.load(start, words, WORD);
            self.asm.and(start, -(WORD as i32));
        }
        self.asm.here(next_frame);
        self.asm.exit_with(0);
        self.asm.here(stop);
        self.asm.exit_with(1);
    }

    /// Points `words` at our copy of the environment that begins at `start`.
    fn find_among_values(&mut self, start: Reg, words: Reg, elsewhere: Label) {
        self.asm.load(R1, SCRATCH, scratch!(values_start));
        self.asm.mov(words, start);
        self.asm.sub(words, R1);
        self.asm.jump_if(words, Is::Above, MAX_INTERPRETER_STACK, elsewhere);
        self.asm.address(R1, words, ENVIRONMENT_SIZE);
        self.asm.load(R2, SCRATCH, scratch!(values_length));
        self.asm.jump_if(R1, Is::Above, R2, elsewhere);
        self.asm.add(words, SCRATCH);
        self.asm.add(words, scratch!(values));
    }

    /// Adds the environment that begins at `start` to the list, and points `words` at the copy.
    fn copy_environment(&mut self, start: Reg, words: Reg, unreadable: Label, full: Label) {
        self.asm.load(words, SCRATCH, scratch!(environments_length));
        self.asm.jump_if(words, Is::Above, (MAX_ENVIRONMENTS - 1) * ENVIRONMENT_ENTRY, full);
        self.asm.add(words, SCRATCH);
        self.asm.add(words, scratch!(environments));
        self.asm.store(words, 0, start);
        self.asm.add(words, WORD);
        self.asm.mov(R1, words);
        self.asm.mov(R2, ENVIRONMENT_SIZE);
        self.asm.mov(R3, start);
        self.asm.call(Helper::ReadUser);
        self.asm.jump_if(R0, Is::Not, 0, unreadable);
        self.asm.load(R1, SCRATCH, scratch!(environments_length));
        self.asm.add(R1, ENVIRONMENT_ENTRY);
        self.asm.store(SCRATCH, scratch!(environments_length), R1);
    }
}
