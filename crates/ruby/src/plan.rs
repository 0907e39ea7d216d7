//! What a sample of a Ruby thread must copy.

use stackbraid_arch::glibc::{DTV_ENTRY_SIZE, TCB_DTV};
use stackbraid_snapshot::plan::{Base, Interpreter, LockReads};
use stackbraid_snapshot::{Address, CapturePlan, WORD};

use crate::accessors::ThreadLocal;
use crate::gc::Collector;
use crate::layout::{Layout, RACTOR_ID, cfp, ec, thread};
use crate::stack::control::LOCAL_FLAG;

/// The plan for whichever thread is running.
pub fn for_running(
    layout: &Layout,
    variable: ThreadLocal,
    collector: Option<Collector>,
) -> CapturePlan {
    let mut plan = CapturePlan::default();
    let read = match variable {
        ThreadLocal::Static(offset) => plan.read(Base::ThreadPointer, offset, WORD),
        ThreadLocal::Dynamic { module, offset } => {
            let table = plan.read(Base::ThreadPointer, TCB_DTV, WORD);
            let block =
                plan.read(Base::Pointer { read: table, at: 0 }, module * DTV_ENTRY_SIZE, WORD);
            plan.read(Base::Pointer { read: block, at: 0 }, offset, WORD)
        }
    };
    complete(plan, layout, (Base::Pointer { read, at: 0 }, 0), collector)
}

/// The plan for one execution context.
pub fn for_context(layout: &Layout, context: Address, collector: Option<Collector>) -> CapturePlan {
    complete(CapturePlan::default(), layout, (Base::Absolute, context.0), collector)
}

fn complete(
    mut plan: CapturePlan,
    layout: &Layout,
    (base, offset): (Base, u64),
    collector: Option<Collector>,
) -> CapturePlan {
    let context = plan.read(base, offset, layout.ec_length());
    let thread =
        plan.read(Base::Pointer { read: context, at: ec::THREAD }, 0, layout.thread_length());
    let [_, owner] = [RACTOR_ID, layout.ractor_gvl_owner]
        .map(|field| plan.read(Base::Pointer { read: thread, at: thread::RACTOR }, field, WORD));
    plan.lock =
        Some(LockReads { thread, owner, released_at: layout.ec_stack_start + ec::STACK_END });
    if let Some(collector) = collector {
        collector.add_to(&mut plan);
    }
    plan.interpreter = Some(Interpreter {
        context,
        area: ec::VM_STACK,
        area_words: ec::VM_STACK_SIZE,
        frame: ec::CFP,
        native_anchor: ec::TAG,
        native_end: layout.ec_stack_start,
        native_size: layout.ec_stack_start + ec::STACK_MAXSIZE,
        frame_size: layout.frame_size,
        frame_top: cfp::SP,
        frame_environment: cfp::EP,
        outermost_flag: LOCAL_FLAG,
    });
    plan
}
