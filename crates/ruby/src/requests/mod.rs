//! Which request or job a stack serves.
//!
//! It begins at the rootmost frame that has a Rack `env` or a job. Once such a frame has been
//! seen, the plan marks it, and every sample brings the few values that identify and name the
//! request. They can't be read later: by then the same Hash may describe another one.

mod apps;
mod env;
mod frames;
mod keys;
mod marks;
mod mounts;
mod rack;
mod reuse;
mod unrouted;

use std::rc::Rc;

use stackbraid_cache::Cache;
use stackbraid_runtime::{Endpoint, Request, RequestId, Routed, Serving};
use stackbraid_snapshot::Address;
use stackbraid_snapshot::links::{Link, MAX_MARKS, Mark};

use self::frames::{Passage, Passages, Role};
use self::keys::{Key, Keys};
use self::marks::Marks;
use self::rack::Rack;
use crate::layout::Layout;
use crate::names::{Iseq, Lookup, Names, NamingError};
use crate::object::Heap;
use crate::stack::control::ControlFrame;

/// `None` if the frame turns out to have no request or job.
type Found = Result<Option<Request>, NamingError>;

#[derive(Clone)]
pub struct Requests {
    marks: Marks,
    keys: Keys,
    rack: Rack,
    /// Whether each iseq has had a request. Faraday's `call(env)`, for one, never has.
    verdicts: Cache<*const Iseq, (Rc<Iseq>, bool)>,
    /// The marks have changed since the plan was made.
    has_new_marks: bool,
    pub plan: (Rc<[Vec<Link>]>, [Mark; MAX_MARKS]),
}

impl Requests {
    pub fn new(layout: &Layout) -> Self {
        let (marks, keys, rack) = Default::default();
        let (rules, marked) = Marks::plan(&marks, layout, &keys, false);
        let verdicts = Cache::new("frames that begin requests", |_| 0);
        let plan = (rules.into(), marked);
        Self { marks, keys, rack, verdicts, has_new_marks: false, plan }
    }

    /// What a context's frames serve. They must reach its root. `is_late` says that it may have
    /// gone on before the objects were copied.
    pub fn read(
        &mut self,
        lookup: &mut Lookup<'_>,
        (context, is_late): (Address, bool),
        frames: &[ControlFrame],
        has_jit: bool,
    ) -> Serving {
        let before = (self.keys.count(), self.rack.has_rails());
        let found = self.find(lookup, (context, is_late), Passages { frames, has_jit });
        let has_new_marks = std::mem::take(&mut self.has_new_marks);
        if has_new_marks || (self.keys.count(), self.rack.has_rails()) != before {
            self.replan(lookup.heap.objects.layout);
        }
        match found {
            Ok(Some(request)) => Serving::Request(Rc::new(request)),
            Ok(None) => Serving::Nothing(context),
            Err(error) if has_new_marks || error == NamingError::NotCopied => Serving::NotCopied,
            Err(error) => {
                tracing::debug!("a sample has no request: {error}");
                Serving::Unknown
            }
        }
    }

    fn replan(&mut self, layout: &Layout) {
        let (rules, marks) = self.marks.plan(layout, &self.keys, self.rack.has_rails());
        self.plan = (rules.into(), marks);
    }

    pub fn take_routed(&mut self, names: &Names, heap: Heap<'_>) -> Routed {
        let keys_before = self.keys.count();
        let routed = self.rack.take_routed(&mut self.keys, names, heap);
        if self.keys.count() != keys_before {
            self.replan(heap.objects.layout);
        }
        routed
    }

    fn find(
        &mut self,
        lookup: &mut Lookup<'_>,
        (context, is_late): (Address, bool),
        mut inner: Passages<'_>,
    ) -> Found {
        while let Some(passage) = &inner.next(lookup) {
            let key = Rc::as_ptr(&passage.iseq);
            let verdict = self.verdicts.with(&key, |(_, has_had_one)| *has_had_one);
            if verdict == Some(false) || verdict.is_none() && !passage.may_begin(lookup) {
                continue;
            }
            self.has_new_marks |= self.marks.add(passage);
            let found = match passage.role {
                Role::Server | Role::Rack => {
                    let controller = inner.controller(lookup, self.marks.code_of(Role::Controller));
                    self.has_new_marks |= controller.as_ref().is_some_and(|it| self.marks.add(it));
                    let passages = (passage, inner, controller);
                    self.rack.request(&mut self.keys, lookup, passages, (context, is_late))?
                }
                Role::QueuedJob => self.queued_job(lookup, context, passage)?,
                _ => job(lookup, context, passage)?,
            };
            // A server makes its `env` a moment after its method has begun.
            if found.is_none() && passage.role == Role::Server {
                continue;
            }
            if verdict.is_none() {
                self.verdicts.insert(key, (Rc::clone(&passage.iseq), found.is_some()));
            }
            if found.is_some() || verdict.is_some() {
                return Ok(found);
            }
            self.marks.remove(passage);
            self.has_new_marks = true;
        }
        Ok(None)
    }

    fn queued_job(&mut self, lookup: &mut Lookup<'_>, context: Address, at: &Passage<'_>) -> Found {
        let (hash, entries) = at.argument_entries(lookup)?;
        let mut text = |keys: &[Key]| self.keys.text(lookup, &entries, keys);
        let class = text(&[Key::WrappedClass, Key::SidekiqClass, Key::ActiveJobClass])?;
        let id = RequestId::new(context, (hash, text(&[Key::SidekiqId, Key::ActiveJobId])?), None);
        Ok(class.map(|(_, class)| Request {
            id,
            endpoint: Some(Endpoint::certain(class)),
            path: None,
        }))
    }
}

fn job(lookup: &mut Lookup<'_>, context: Address, at: &Passage<'_>) -> Found {
    let job = at.receiver(lookup);
    // The class method makes a job, and calls the instance method.
    if lookup.class_or_own(job)? == job {
        return Ok(None);
    }
    let endpoint = lookup.class_path_of(job)?.map(Endpoint::certain);
    Ok(Some(Request { id: RequestId::new(context, job, None), endpoint, path: None }))
}
