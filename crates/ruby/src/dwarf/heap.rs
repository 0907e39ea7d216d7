//! The collector and its pages (gc/default/default.c).

use super::reader::Reader;
use crate::gc::fields::FREE_PAGES_BEFORE_COUNT;
use crate::layout::values::{ShapeLayout, TooComplex};
use crate::layout::{Feature, GcFlags, Layout};

pub fn read(dwarf: &mut Reader<'_>, layout: &mut Layout) {
    dwarf.begin(Feature::Collector);
    collector(dwarf, layout);

    dwarf.begin(Feature::Heap);
    let heap = &mut layout.heap;
    let size = dwarf.enumerator("HEAP_PAGE_ALIGN").unwrap_or(heap.page_size);
    let is_plausible = size.is_power_of_two() && (1 << 12..1 << 24).contains(&size);
    dwarf.require(is_plausible, "HEAP_PAGE_ALIGN");
    heap.page_size = size;
    heap.page_start = dwarf.word("heap_page.start");
    heap.page_slot_size = dwarf.at_least(16, "heap_page.slot_size");
    heap.page_body = dwarf.optional("heap_page.body");
    dwarf.fixed(&[(heap.page_slot_size + 2, "heap_page.total_slots")]);
    heap.shared_flag = dwarf.enumerator("RUBY_ELTS_SHARED").unwrap_or(heap.shared_flag);
    heap.fields_imemo = dwarf.enumerator("imemo_fields");
    heap.generic_ivars_flags = match layout.values.shapes {
        Some(ShapeLayout { index_mask, too_complex: TooComplex::IdBit(bit), .. }) => {
            u64::from(index_mask | bit) << 32
        }
        _ => dwarf.enumerator("RUBY_FL_EXIVAR").unwrap_or(heap.generic_ivars_flags),
    };
    heap.ec_local_storage = dwarf.word("rb_execution_context_struct.local_storage");
    heap.ec_storage = dwarf.optional("rb_execution_context_struct.storage");
}

/// The address of its flags is asked of the code. One byte of them is watched.
fn collector(dwarf: &mut Reader<'_>, layout: &mut Layout) {
    layout.collects_by_ractor = dwarf.has("rb_ractor_struct.objspace");
    let mode = dwarf.bits("rb_objspace.flags.mode");
    dwarf
        .require(mode.bit_offset.is_multiple_of(8) && mode.bit_size == 2, "rb_objspace.flags.mode");
    let mut flag = |within: u64, path| {
        let bit = dwarf.bits(path).bit_offset.wrapping_sub(mode.bit_offset);
        dwarf.require(bit < within, path);
        1 << (bit % within)
    };
    layout.gc_flags = GcFlags {
        during_gc: flag(8, "rb_objspace.flags.during_gc") as u8,
        during_compacting: flag(32, "rb_objspace.flags.during_compacting"),
    };
    let count = dwarf.word("rb_heap_struct.total_pages");
    dwarf.fixed(&[(count.wrapping_sub(FREE_PAGES_BEFORE_COUNT), "rb_heap_struct.free_pages")]);
    dwarf.fixed_values(&[(1, "gc_mode_marking"), (2, "gc_mode_sweeping")]);
    dwarf.fixed_values(&[(0x100, "GPR_FLAG_NEWOBJ"), (0xff, "GPR_FLAG_MAJOR_MASK")]);
}
