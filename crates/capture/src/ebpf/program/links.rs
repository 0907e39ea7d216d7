//! Following a plan's links, as [`crate::links`] does from outside.
//!
//! The copies gather in scratch memory, where they are also the queue of what is still to be
//! followed. The next root is taken when that queue is empty, so that each object is whole before
//! the room runs out.

use std::mem::offset_of;

use stackbraid_snapshot::WORD;
use stackbraid_snapshot::links::*;

use super::{Listing, PLAN, SCRATCH, TEMPORARY};
use crate::ebpf::assembler::Reg::*;
use crate::ebpf::assembler::{Helper, Is, Label, Reg};
use crate::ebpf::layout::{
    Copied, RECENT_FRAMES, ROOT_PLACES, RULES_IN_A_TABLE, Root, WITHIN_FRAME, global, kind,
};

macro_rules! link {
    ($($field:tt)+) => { offset_of!(Link, $($field)+) };
}

/// The link that is being followed.
const LINK: Reg = R7;
/// What [`Listing::take`] copies; the length is in scratch memory.
const TARGET: Reg = R8;
/// The copy that is being read or written.
const COPY: Reg = R9;
/// An item's offset in that copy.
const ITEM: Reg = R4;
/// While the frames are gone through: what one of them points at.
const OBJECT: Reg = R9;
/// An offset within a copy keeps its value under this mask.
const WITHIN_COPY: u64 = MAX_COPY - WORD;
/// A step takes a root or follows a link. The room for copies runs out before the steps do.
const MAX_STEPS: u64 = 1 << 15;
/// The verifier walks each turn of the search for an item.
const ITEMS_IN_A_STEP: u64 = 32;

impl Listing<'_> {
    /// Before the frames are gone through.
    pub(super) fn prepare_links(&mut self, missing: Label) {
        self.make_tags(missing);
        self.asm.store(SCRATCH, scratch!(roots_count), MAX_MARKS);
        self.asm.address(R2, SCRATCH, scratch!(roots));
        for index in 0..MAX_MARKS {
            let mark = index * size_of::<Mark>();
            for field in [offset_of!(Mark, low), offset_of!(Mark, count)] {
                self.asm.load(R1, PLAN, plan!(marks) + mark + field);
                self.asm.store(SCRATCH, scratch!(marks) + mark + field, R1);
            }
            self.asm.store(R2, index * size_of::<Root>(), 0);
        }
        self.asm.load(R1, PLAN, plan!(frame_code));
        self.asm.store(SCRATCH, scratch!(frame_code), R1);
    }

    /// Notes the frame at offset `frame` as the root of each mark that it passes, and its code as
    /// another. Frames come leaf first, so the rootmost stays. Overwrites R9 too.
    pub(super) fn note_frame(&mut self, frame: Reg) {
        let all_tested = self.asm.label();
        self.asm.address(R4, SCRATCH, frame);
        self.asm.load(R3, R4, scratch!(frames));
        for index in 0..MAX_MARKS {
            let (mark, next) = (scratch!(marks) + index * size_of::<Mark>(), self.asm.label());
            self.asm.load(R2, SCRATCH, mark + offset_of!(Mark, count));
            self.asm.jump_if(R2, Is::Equal, 0, all_tested);
            self.asm.load(R1, SCRATCH, mark + offset_of!(Mark, low));
            self.asm.mul(R1, -1);
            self.asm.add(R1, R3);
            self.asm.jump_if(R1, Is::AtLeast, R2, next);
            self.asm.load(R1, SCRATCH, scratch!(leaf_frame));
            self.asm.add(R1, frame);
            self.asm.address(R2, SCRATCH, scratch!(roots));
            self.asm.store(R2, index * size_of::<Root>(), R1);
            self.asm.here(next);
        }
        self.asm.here(all_tested);
        self.asm.load(R1, SCRATCH, scratch!(frame_code));
        self.asm.and(R1, WITHIN_FRAME);
        self.asm.add(R4, R1);
        self.asm.load(OBJECT, R4, scratch!(frames));
        self.asm.load(R1, SCRATCH, scratch!(frames_length));
        self.asm.sub(R1, frame);
        self.asm.load(R2, SCRATCH, scratch!(frame_size));
        self.asm.div(R1, R2);
        self.asm.store(SCRATCH, scratch!(depth), R1);
        self.note_unless_sent(0);
    }

    /// Notes the method of the environment at `words`, which is the frame's own or a parent.
    pub(super) fn note_method(&mut self, words: Reg, is_own: bool) {
        self.asm.load(OBJECT, words, 0);
        if is_own { self.note_unless_sent(WORD) } else { self.note_object(OBJECT) }
    }

    /// R2 = this word of what the last sample on this CPU had at the frame's depth.
    fn find_recent(&mut self, word: u64) {
        self.asm.load(R2, SCRATCH, scratch!(depth));
        self.asm.and(R2, RECENT_FRAMES - 1);
        self.asm.mul(R2, 2 * WORD);
        self.asm.add(R2, SCRATCH);
        self.asm.add(R2, scratch!(recent) as u64 + word);
    }

    /// Jumps if the entry that R0 points at says that `object` has been sent.
    fn jump_if_sent(&mut self, object: Reg, to: Label) {
        self.asm.load(R1, R0, 0);
        self.asm.sub(R1, object);
        for tag in [scratch!(old_tag), scratch!(young_tag)] {
            self.asm.load(R2, SCRATCH, tag);
            self.asm.jump_if(R1, Is::Equal, R2, to);
        }
    }

    /// The table of sent objects is too large for the CPU's caches, and the root end of a stack seldom
    /// changes. So each depth remembers the entry that it last had.
    fn note_unless_sent(&mut self, word: u64) {
        let [in_table, done] = std::array::from_fn(|_| self.asm.label());
        self.asm.jump_if(OBJECT, Is::Below, LOWEST_POINTER, done);
        self.find_recent(word);
        self.asm.mov(R0, R2);
        self.jump_if_sent(OBJECT, done);
        self.find_sent(OBJECT, done);
        self.jump_if_sent(OBJECT, in_table);
        self.note_object(OBJECT);
        self.asm.jump(done);
        self.asm.here(in_table);
        self.asm.add(R1, OBJECT);
        self.find_recent(word);
        self.asm.store(R2, 0, R1);
        self.asm.here(done);
    }

    /// Adds a root. Past the last place, they all go to one that is never read. Overwrites R1.
    fn note_object(&mut self, object: Reg) {
        self.asm.load(R1, SCRATCH, scratch!(roots_count));
        self.asm.at_most(R1, ROOT_PLACES);
        self.asm.add(R1, 1);
        self.asm.store(SCRATCH, scratch!(roots_count), R1);
        self.asm.mul(R1, size_of::<Root>());
        self.asm.add(R1, SCRATCH);
        self.asm.add(R1, scratch!(roots) - size_of::<Root>());
        self.asm.store(R1, 0, object);
    }

    /// After the frames have been gone through.
    pub(super) fn follow_links(&mut self, done: Label) {
        self.asm.load(R1, SCRATCH, scratch!(dropped));
        self.asm.jump_if(R1, Is::Not, 0, done);
        self.asm.load(R1, PLAN, plan!(table));
        self.asm.jump_if(R1, Is::Equal, 0, done);
        self.asm.sub(R1, 1);
        self.asm.mul(R1, RULES_IN_A_TABLE * MAX_LINKS);
        self.asm.store(SCRATCH, scratch!(table), R1);
        for field in
            [scratch!(next_root), scratch!(next_copy), scratch!(next_link), scratch!(next_item)]
        {
            self.asm.store(SCRATCH, field, 0);
        }
        self.asm.mov(R1, MAX_STEPS);
        self.repeat(self.link_step);

        self.asm.load(R3, SCRATCH, scratch!(copies_length));
        self.asm.jump_if(R3, Is::Equal, 0, done);
        self.asm.jump_if(R3, Is::Above, MAX_BYTES + COPY_OVERHEAD + MAX_COPY, done);
        self.asm.address(R2, SCRATCH, scratch!(copies_header));
        self.fill_header(R2, kind::COPIES, R3);
        self.send();
    }

    fn make_tags(&mut self, missing: Label) {
        let (spread, seed) = (R3, R4);
        let [has_phase, settled] = std::array::from_fn(|_| self.asm.label());
        self.asm.store(R10, TEMPORARY, global::LOST_WITH_OBJECTS);
        self.look_up(self.maps.globals);
        self.asm.jump_if(R0, Is::Equal, 0, missing);
        self.asm.constant(spread, SPREAD);
        self.asm.load(seed, R0, 0);
        self.asm.mul(seed, spread);
        // A fork has its parent's edition until we give it a plan.
        self.asm.load(R1, SCRATCH, scratch!(commit.pid));
        self.asm.add(seed, R1);
        self.asm.mul(seed, spread);
        self.asm.load(R1, PLAN, plan!(edition));
        self.asm.add(seed, R1);
        self.asm.mul(seed, spread);
        self.asm.store(SCRATCH, scratch!(seed), seed);
        for (count, is_old, tag) in
            [(plan!(young_count), 0, scratch!(young_tag)), (plan!(old_count), 1, scratch!(old_tag))]
        {
            self.planned_word(R1, count);
            self.asm.mul(R1, 2);
            self.asm.add(R1, is_old);
            self.asm.add(R1, seed);
            self.asm.mul(R1, spread);
            self.asm.store(SCRATCH, tag, R1);
        }
        self.asm.store(SCRATCH, scratch!(tag_for_old), R1);
        self.asm.load(R1, PLAN, plan!(old_flags));
        self.asm.store(SCRATCH, scratch!(old_flags), R1);

        self.planned_word(R1, plan!(collector_state));
        self.asm.load(R2, PLAN, plan!(busy_bits));
        self.asm.and(R2, R1);
        self.asm.jump_if(R2, Is::Equal, 0, settled);
        // What is sent now counts for this phase alone, or without a collector for this sample.
        self.asm.load(R2, PLAN, plan!(phase_bits));
        self.asm.and(R1, R2);
        self.asm.jump_if(R2, Is::Not, 0, has_phase);
        self.asm.load(R1, SCRATCH, scratch!(header.time_ns));
        self.asm.here(has_phase);
        self.asm.load(R2, SCRATCH, scratch!(young_tag));
        self.asm.add(R1, R2);
        self.asm.mul(R1, spread);
        self.asm.store(SCRATCH, scratch!(young_tag), R1);
        self.asm.store(SCRATCH, scratch!(tag_for_old), R1);
        self.asm.here(settled);
    }

    /// Points `LINK` at the link whose place in the process's table is R1.
    fn find_link(&mut self, missing: Label) {
        self.asm.load(R2, SCRATCH, scratch!(table));
        self.asm.add(R1, R2);
        self.asm.store(R10, TEMPORARY, R1);
        self.look_up(self.maps.links);
        self.asm.jump_if(R0, Is::Equal, 0, missing);
        self.asm.mov(LINK, R0);
    }

    /// Points `COPY` at the copy whose position is in this field of scratch memory.
    fn find_copy(&mut self, position: usize, past_end: Label) {
        self.asm.load(COPY, SCRATCH, position);
        self.asm.jump_if(COPY, Is::Above, MAX_BYTES, past_end);
        self.asm.add(COPY, SCRATCH);
        self.asm.add(COPY, scratch!(copies));
    }

    /// Follows the next link of the first copy in the queue, or else takes the next root.
    pub(super) fn link_step_body(&mut self) {
        let [take_root, rule_ended, next, stop] = std::array::from_fn(|_| self.asm.label());
        self.loop_body(self.link_step);
        self.asm.load(R1, SCRATCH, scratch!(next_copy));
        self.asm.load(R2, SCRATCH, scratch!(copies_length));
        self.asm.jump_if(R1, Is::AtLeast, R2, take_root);

        self.find_copy(scratch!(next_copy), stop);
        self.asm.load(R1, COPY, offset_of!(Copied, rule));
        self.asm.and(R1, MAX_RULES - 1);
        self.asm.mul(R1, MAX_LINKS);
        self.asm.load(R2, SCRATCH, scratch!(next_link));
        self.asm.add(R1, R2);
        self.find_link(stop);
        self.asm.load(R1, LINK, link!(items));
        self.asm.jump_if(R1, Is::Equal, 0, rule_ended);
        self.find_item(next);
        self.follow_item(next);
        self.asm.jump(next);

        self.asm.here(rule_ended);
        self.asm.store(SCRATCH, scratch!(next_link), 0);
        self.pass_copy(scratch!(next_copy));
        self.asm.jump(next);

        self.asm.here(take_root);
        self.asm.load(R1, SCRATCH, scratch!(next_root));
        self.asm.load(R2, SCRATCH, scratch!(roots_count));
        self.asm.jump_if(R1, Is::AtLeast, R2, stop);
        self.asm.jump_if(R1, Is::AtLeast, ROOT_PLACES, stop);
        self.asm.address(R2, R1, 1);
        self.asm.store(SCRATCH, scratch!(next_root), R2);
        self.asm.mov(R2, R1);
        self.asm.mul(R2, size_of::<Root>());
        self.asm.add(R2, SCRATCH);
        self.asm.add(R2, scratch!(roots));
        self.asm.load(TARGET, R2, 0);
        self.asm.jump_if(TARGET, Is::Below, LOWEST_POINTER, next);
        self.asm.jump_if(TARGET, Is::SharingBitsWith, WORD - 1, next);
        // The table's last rule has a link for each mark, and then one for the other roots.
        self.asm.at_most(R1, MAX_MARKS);
        self.asm.add(R1, MAX_RULES * MAX_LINKS);
        self.find_link(stop);
        self.asm.load(R1, LINK, link!(length));
        self.asm.store(SCRATCH, scratch!(target_length), R1);
        self.take(next);

        self.asm.here(next);
        self.asm.exit_with(0);
        self.asm.here(stop);
        self.asm.exit_with(1);
    }

    /// Moves the position in this field of scratch memory past `COPY`.
    fn pass_copy(&mut self, position: usize) {
        self.asm.load(R1, COPY, offset_of!(Copied, length));
        self.asm.add(R1, COPY_OVERHEAD + WORD - 1);
        self.asm.and(R1, -(WORD as i32));
        self.asm.load(R2, SCRATCH, position);
        self.asm.add(R1, R2);
        self.asm.store(SCRATCH, position, R1);
    }

    /// `to` = the word of `COPY` at `ITEM`, plus the offset in this field of `LINK`.
    fn word_of_item(&mut self, to: Reg, field: usize) {
        self.asm.load(to, LINK, field);
        self.asm.add(to, ITEM);
        self.asm.and(to, WITHIN_COPY);
        self.asm.add(to, COPY);
        self.asm.load(to, to, size_of::<Copied>());
    }

    fn pass_link(&mut self) {
        self.asm.store(SCRATCH, scratch!(next_item), 0);
        self.asm.load(R1, SCRATCH, scratch!(next_link));
        self.asm.add(R1, 1);
        self.asm.store(SCRATCH, scratch!(next_link), R1);
    }

    /// Sets `ITEM` to the next item of `COPY` that passes the test of `LINK`, and moves on past it.
    fn find_item(&mut self, none: Label) {
        let (tries, end) = (R0, R3);
        let [again, link_ended, passes, is_last, found] = std::array::from_fn(|_| self.asm.label());
        self.asm.load(end, COPY, offset_of!(Copied, length));
        self.asm.load(R1, LINK, link!(pointer_at));
        self.asm.add(R1, WORD - 1);
        self.asm.jump_if(end, Is::AtMost, R1, link_ended);
        self.asm.sub(end, R1);
        self.asm.load(R1, LINK, link!(items));
        self.asm.load(R5, LINK, link!(stride));
        self.asm.mul(R1, R5);
        self.asm.at_most(end, R1);
        self.asm.load(ITEM, SCRATCH, scratch!(next_item));
        self.asm.mov(tries, 0);

        self.asm.here(again);
        self.asm.jump_if(ITEM, Is::AtLeast, end, link_ended);
        self.word_of_item(R1, link!(test.at));
        self.asm.load(R2, LINK, link!(test.mask));
        self.asm.and(R1, R2);
        self.asm.load(R2, LINK, link!(test.low));
        self.asm.sub(R1, R2);
        self.asm.load(R2, LINK, link!(test.span));
        self.asm.jump_if(R1, Is::AtMost, R2, passes);
        self.asm.add(ITEM, R5);
        self.asm.add(tries, 1);
        self.asm.jump_if(tries, Is::Below, ITEMS_IN_A_STEP, again);
        self.asm.store(SCRATCH, scratch!(next_item), ITEM);
        self.asm.jump(none);

        self.asm.here(link_ended);
        self.pass_link();
        self.asm.jump(none);

        self.asm.here(passes);
        self.asm.add(R5, ITEM);
        self.asm.store(SCRATCH, scratch!(next_item), R5);
        self.asm.jump_if(R5, Is::AtLeast, end, is_last);
        self.asm.load(R1, LINK, link!(is_unique));
        self.asm.jump_if(R1, Is::Equal, 0, found);
        self.asm.here(is_last);
        self.pass_link();
        self.asm.here(found);
    }

    /// Copies what `LINK` leads to from `ITEM`.
    fn follow_item(&mut self, next: Label) {
        let has_pointer = self.asm.label();
        self.word_of_item(TARGET, link!(pointer_at));
        self.asm.load(R1, LINK, link!(is_inside));
        self.asm.jump_if(R1, Is::Equal, 0, has_pointer);
        self.asm.load(TARGET, COPY, offset_of!(Copied, address));
        self.asm.add(TARGET, ITEM);
        self.asm.here(has_pointer);
        self.asm.jump_if(TARGET, Is::Below, LOWEST_POINTER, next);
        self.asm.load(R1, LINK, link!(tag_bits));
        self.asm.jump_if(TARGET, Is::SharingBitsWith, R1, next);
        self.asm.load(R1, LINK, link!(urgency));
        self.asm.load(R2, SCRATCH, scratch!(urgency));
        self.asm.add(R1, R2);
        self.asm.store(SCRATCH, scratch!(urgency), R1);
        self.asm.load(R1, LINK, link!(offset));
        self.asm.add(TARGET, R1);

        self.word_of_item(R1, link!(count_at));
        self.asm.load(R2, LINK, link!(count_mask));
        self.asm.and(R1, R2);
        self.asm.load(R2, LINK, link!(bits_each));
        self.asm.mul(R1, R2);
        self.asm.shift_right(R1, 3);
        self.asm.load(R2, LINK, link!(length));
        self.asm.add(R1, R2);
        self.asm.load(R2, LINK, link!(limit));
        self.asm.at_most(R1, R2);
        self.asm.store(SCRATCH, scratch!(target_length), R1);
        self.take(next);
    }

    /// R0 = the entry that says whether `object` has been sent.
    fn find_sent(&mut self, object: Reg, missing: Label) {
        self.asm.mov(R1, object);
        self.asm.shift_right(R1, 4);
        self.asm.load(R2, SCRATCH, scratch!(seed));
        self.asm.add(R1, R2);
        self.asm.and(R1, SENT_ENTRIES - 1);
        self.asm.store(R10, TEMPORARY, R1);
        self.look_up(self.maps.sent);
        self.asm.jump_if(R0, Is::Equal, 0, missing);
    }

    /// Copies `TARGET` to the end of the queue, as `LINK` directs. Goes on at `done`, or after its end.
    fn take(&mut self, done: Label) {
        let [wanted, young] = std::array::from_fn(|_| self.asm.label());
        self.asm.load(R1, LINK, link!(is_once));
        self.asm.jump_if(R1, Is::Equal, 0, wanted);
        self.find_sent(TARGET, done);
        self.jump_if_sent(TARGET, done);

        self.asm.here(wanted);
        self.find_copy(scratch!(copies_length), done);
        self.asm.load(R2, SCRATCH, scratch!(target_length));
        self.asm.jump_if(R2, Is::Above, MAX_COPY, done);
        self.asm.store(COPY, offset_of!(Copied, address), TARGET);
        self.asm.store(COPY, offset_of!(Copied, length), R2);
        self.asm.address(R1, COPY, size_of::<Copied>());
        self.asm.mov(R3, TARGET);
        self.asm.call(Helper::ReadUser);
        self.asm.jump_if(R0, Is::Not, 0, done);
        self.asm.load(R3, SCRATCH, scratch!(copies_length));
        self.pass_copy(scratch!(copies_length));
        self.asm.load(R4, LINK, link!(rule));
        self.asm.store(COPY, offset_of!(Copied, rule), R4);
        self.asm.load(R1, LINK, link!(is_once));
        self.asm.jump_if(R1, Is::Equal, 0, done);

        self.asm.store(COPY, offset_of!(Copied, rule), NO_LINKS);
        self.asm.jump_if(R3, Is::Above, DEEP_BYTES, done);
        self.asm.or(R4, Copied::IS_OBJECT);
        self.asm.store(COPY, offset_of!(Copied, rule), R4);
        self.find_sent(TARGET, done);
        self.asm.load(R1, COPY, size_of::<Copied>());
        self.asm.load(R2, SCRATCH, scratch!(old_flags));
        self.asm.and(R1, R2);
        self.asm.load(R3, SCRATCH, scratch!(young_tag));
        self.asm.jump_if(R1, Is::Not, R2, young);
        self.asm.load(R3, SCRATCH, scratch!(tag_for_old));
        self.asm.here(young);
        self.asm.add(R3, TARGET);
        self.asm.store(R0, 0, R3);
    }
}
