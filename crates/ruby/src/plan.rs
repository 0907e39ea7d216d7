//! What a sample of a Ruby thread must copy.

use std::rc::Rc;

use stackbraid_arch::Libc;
use stackbraid_snapshot::links::{Link, Links, MAX_MARKS, Mark, RuleId};
use stackbraid_snapshot::plan::{Base, Interpreter, LockReads};
use stackbraid_snapshot::{Address, CapturePlan, WORD};

use crate::accessors::ThreadLocal;
use crate::gc::Collector;
use crate::layout::{Feature, Layout, RACTOR_ID, cfp, ec, thread};
use crate::links::Rule;
use crate::object::SLOT_SIZE;
use crate::stack::control::LOCAL_FLAG;

/// What is known of a process so far.
pub struct Planner<'a> {
    pub layout: &'a Layout,
    pub libc: &'a Libc,
    pub collector: Option<Collector>,
    pub rules: Rc<[Vec<Link>]>,
    pub marks: [Mark; MAX_MARKS],
    pub edition: u64,
}

impl Planner<'_> {
    /// The plan for whichever thread is running.
    pub fn for_running(&self, variable: ThreadLocal) -> CapturePlan {
        let mut plan = CapturePlan::default();
        let read = match variable {
            ThreadLocal::Static(offset) => plan.read(Base::ThreadPointer, offset, WORD),
            ThreadLocal::Dynamic { module, offset } => {
                let table = plan.read(Base::ThreadPointer, self.libc.dtv, WORD);
                let block = plan.read(
                    Base::Pointer { read: table, at: 0 },
                    module * self.libc.dtv_entry_size,
                    WORD,
                );
                plan.read(Base::Pointer { read: block, at: 0 }, offset, WORD)
            }
        };
        self.complete(plan, Base::Pointer { read, at: 0 }, 0)
    }

    /// The plan for one execution context.
    pub fn for_context(&self, context: Address) -> CapturePlan {
        self.complete(CapturePlan::default(), Base::Absolute, context.0)
    }

    fn complete(&self, mut plan: CapturePlan, base: Base, offset: u64) -> CapturePlan {
        let Self { layout, collector, .. } = *self;
        let context = plan.read(base, offset, layout.ec_length());
        let thread =
            plan.read(Base::Pointer { read: context, at: ec::THREAD }, 0, layout.thread_length());
        if layout.has(Feature::ThreadStates) {
            let [_, owner] = [RACTOR_ID, layout.ractor_gvl_owner].map(|field| {
                plan.read(Base::Pointer { read: thread, at: thread::RACTOR }, field, WORD)
            });
            let released_at = layout.ec_stack_start + ec::STACK_END;
            plan.lock = Some(LockReads { thread, owner, released_at });
        }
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
            frame_code: cfp::ISEQ,
            frame_environment: cfp::EP,
            outermost_flag: LOCAL_FLAG,
        });
        plan.links = Some(Links {
            rules: Rc::clone(&self.rules),
            object_length: SLOT_SIZE as u64,
            object_rule: Rule::Imemo as RuleId,
            marks: self.marks,
            lifetimes: collector.map(|collector| collector.lifetimes(layout)),
            edition: self.edition,
        });
        plan
    }
}
