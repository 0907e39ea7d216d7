//! Walking a thread's machine stack through managed code, and naming what is on it.

use std::cell::Cell;
use std::rc::Rc;

use stackbraid_cache::Cache;
use stackbraid_profile::{Frame, Kind, Quality, Role, Stack};
use stackbraid_snapshot::{Address, Snapshot, WORD};
use stackbraid_unwind::{
    Code, Cursor, GeneratedCode, MachineFrame, Object, Place, Walker, push_hidden_callers,
};

use crate::arch::{Rule, STUB_PUSHES};
use crate::hidden::{self, Next};
use crate::model::Body;
use crate::vm::{Found, Vm};

/// A program counter, and whether it is a return address.
type SiteKey = (Address, bool);

/// A place at which a managed frame has been seen.
struct Site {
    body: Rc<Body>,
    rule: Option<Rule>,
}

/// What has been worked out about such places.
pub struct Sites {
    sites: Cache<SiteKey, Rc<Site>>,
    /// The frames for each callee, and the code that they hold for.
    frames: Cache<(SiteKey, Next), (Rc<Body>, Stack)>,
}

impl Default for Sites {
    fn default() -> Self {
        Self {
            sites: Cache::new(".NET sites", |_| 2 * size_of::<Site>()),
            frames: Cache::new(".NET frames", |(_, frames)| frames.len() * size_of::<Frame>()),
        }
    }
}

/// Reads the stacks of one process.
pub struct Stacks<'a> {
    pub vm: Vm<'a>,
    pub code: &'a Code,
    pub sites: &'a Sites,
    /// The file that holds the runtime.
    pub runtime: &'a Object,
    pub met_new_code: Cell<bool>,
}

impl GeneratedCode for Stacks<'_> {
    fn caller(&self, walker: &Walker<'_>, cursor: &Cursor) -> Option<Cursor> {
        let registers = &cursor.registers;
        match self.site(registers.pc(), cursor.is_calling) {
            Found::Method(site) => {
                // To stop a thread, the runtime swaps a return address for the start of a function.
                let is_hijacked = |caller: &Cursor| {
                    self.code
                        .location(caller.address())
                        .is_some_and(|at| self.code.callee_at(&at).is_none())
                };
                site.rule
                    .as_ref()?
                    .apply(registers, walker.stack)
                    .filter(|caller| !is_hijacked(caller))
            }
            _ if cursor.is_calling => None,
            // The runtime lists only some of its stubs, but code that has been freed is no stub.
            Found::Unlisted if !self.vm.may_be_stub(registers.pc()) => None,
            _ => (0..STUB_PUSHES).map(|pushed| registers.sp() + pushed * WORD).find_map(|slot| {
                let returns_to =
                    walker.stack.pointer(slot).filter(|&word| self.code.callee(word).is_some())?;
                Some(cursor.returning_to(returns_to, slot + WORD))
            }),
        }
    }

    fn knows(&self, cursor: &Cursor) -> bool {
        matches!(self.site(cursor.registers.pc(), cursor.is_calling), Found::Method(_))
    }
}

impl Stacks<'_> {
    fn site(&self, pc: Address, is_calling: bool) -> Found<Rc<Site>> {
        let sites = &self.sites.sites;
        if let Some(site) =
            sites.get(&(pc, is_calling)).filter(|site| site.body.is_current(self.vm))
        {
            return Found::Method(site);
        }
        let body = match self.vm.body_at(pc - u64::from(is_calling)) {
            Found::Method(body) => body,
            Found::Stub => return Found::Stub,
            Found::Unlisted => return Found::Unlisted,
        };
        let site = Rc::new(Site { rule: body.rule(self.vm, pc, is_calling), body });
        sites.insert((pc, is_calling), Rc::clone(&site));
        Found::Method(site)
    }

    fn site_of(&self, frame: &MachineFrame) -> Option<Rc<Site>> {
        let Place::Generated { pc, is_calling } = frame.place else { return None };
        let Found::Method(site) = self.site(pc, is_calling) else { return None };
        Some(site)
    }

    fn is_in_runtime(&self, frame: &MachineFrame) -> bool {
        frame.location().is_some_and(|location| location.is_in(self.runtime))
    }

    /// A snapshot's machine frames, root first.
    pub fn walk(&self, snapshot: &Snapshot) -> Vec<MachineFrame> {
        let (code, stack, mut frames) = (self.code, &snapshot.memory, Vec::new());
        Walker { code, stack, anchors: &[], generated: Some(self) }.walk(
            snapshot.registers,
            None,
            &mut frames,
        );
        frames
    }

    /// Puts the frames that they stand for in `stack`.
    pub fn name(&self, frames: &[MachineFrame], stack: &mut Stack) -> Quality {
        let sites: Vec<_> = frames.iter().map(|frame| self.site_of(frame)).collect();
        // The host and the runtime start a thread's first method.
        let first = sites.iter().position(Option::is_some);
        let start_up = first
            .filter(|&first| frames[..first].last().is_some_and(|frame| self.is_in_runtime(frame)))
            .unwrap_or(0);

        stack.clear();
        let mut quality = Quality::Exact;
        for (index, frame) in frames.iter().enumerate() {
            match (&frame.place, &sites[index]) {
                (Place::Compiled(location), _) => {
                    if let Some(caller) =
                        frames[..index].last().filter(|caller| caller.location().is_some())
                    {
                        push_hidden_callers(self.code, caller, frame, index < start_up, stack);
                    }
                    stack.push(location.frame(index < start_up));
                }
                (Place::Gap(reason), _) => stack.push(Frame::gap(Role::Work, reason.label())),
                (Place::Generated { .. }, None) => {
                    quality = Quality::Transitional;
                    stack.push(Rc::new(Frame {
                        role: Role::Plumbing,
                        ..Frame::new(Kind::Dotnet, "[stub]")
                    }));
                }
                (&Place::Generated { pc, is_calling }, Some(site)) => {
                    let callee =
                        sites.get(index + 1).and_then(Option::as_deref).map(|callee| &*callee.body);
                    // A method calls its own `finally`, which then stands for it.
                    if !callee.is_some_and(|callee| {
                        callee.is_funclet() && callee.method_start == site.body.method_start
                    }) {
                        let next = match frame.returns_to {
                            Some(_) => self.next(frames.get(index + 1), callee),
                            None => Next::Nothing,
                        };
                        self.push_managed(site, pc, is_calling, next, stack);
                    }
                }
            }
        }
        if stack.iter().any(|frame| frame.kind == Kind::Gap) { Quality::Partial } else { quality }
    }

    fn next(&self, frame: Option<&MachineFrame>, body: Option<&Body>) -> Next {
        match (frame, body) {
            (None, _) => Next::Nothing,
            (_, Some(body)) => Next::Managed(body.desc.clone()),
            (Some(frame), None) if frame.location().is_some() => Next::Native {
                function: frame.function(),
                is_in_runtime: self.is_in_runtime(frame),
            },
            _ => Next::Stub,
        }
    }

    fn push_managed(
        &self,
        site: &Site,
        pc: Address,
        is_calling: bool,
        next: Next,
        stack: &mut Stack,
    ) {
        let key = ((pc, is_calling), next);
        let push_if_current = |(body, frames): &mut (Rc<Body>, Stack)| {
            Rc::ptr_eq(body, &site.body).then(|| stack.extend_from_slice(frames))
        };
        if self.sites.frames.with(&key, push_if_current).flatten().is_none() {
            self.met_new_code.set(true);
            let frames = hidden::frames(self.vm, &site.body, pc, is_calling, &key.1);
            let frames: Stack = frames.into_iter().map(Rc::new).collect();
            stack.extend_from_slice(&frames);
            self.sites.frames.insert(key, (Rc::clone(&site.body), frames));
        }
    }
}
