//! The frames through which a request or job passes.

use std::ops::RangeInclusive;
use std::rc::Rc;

use stackbraid_snapshot::{Address, WORD};

use super::keys;
use crate::layout::cfp;
use crate::names::{Iseq, Lookup, NamingError};
use crate::object::Entry;
use crate::stack::control::{ControlFrame, FrameKind};

/// `VM_FRAME_FLAG_LAMBDA`.
const LAMBDA_FLAG: u64 = 0x100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The method in which puma or Unicorn calls the app, and then has its body stream the response.
    Server,
    /// A `call` method or a lambda, whose first argument may be Rack's `env`.
    Rack,
    /// `ActionController::Metal#dispatch`, whose first argument is the action's name.
    Controller,
    /// A method whose first argument is a job as a Hash, in Sidekiq or Active Job.
    QueuedJob,
    /// `perform_now`, whose `self` is a job.
    Job,
}

pub struct Passage<'a> {
    pub frame: &'a ControlFrame,
    pub iseq: Rc<Iseq>,
    pub role: Role,
    /// Which of its variables has what the role says.
    variable: u64,
    /// It is the top frame and may be JIT code's, which writes its pc and variables only for a call.
    may_be_stale: bool,
}

/// A stack's frames from some depth to the top. Each takes a lookup, so only those that matter are tried.
#[derive(Clone, Copy)]
pub struct Passages<'a> {
    pub frames: &'a [ControlFrame],
    pub has_jit: bool,
}

impl<'a> Passages<'a> {
    fn at(self, lookup: &mut Lookup<'_>, index: usize) -> Option<Passage<'a>> {
        Passage::of(lookup, &self.frames[index], self.has_jit && index + 1 == self.frames.len())
    }

    /// Moves on past the rootmost.
    pub fn next(&mut self, lookup: &mut Lookup<'_>) -> Option<Passage<'a>> {
        let (index, passage) =
            (0..self.frames.len()).find_map(|index| Some((index, self.at(lookup, index)?)))?;
        self.frames = &self.frames[index + 1..];
        Some(passage)
    }

    /// Whether Rails has called them to show an exception's page.
    pub fn show_exception(self, lookup: &mut Lookup<'_>) -> bool {
        self.any(lookup, |scope, file| {
            scope == "render_exception" && file.ends_with("/show_exceptions.rb")
        })
    }

    /// Whether any of them runs Ruby code that is not from this server's directory, or Ruby's own.
    pub fn leave(self, lookup: &mut Lookup<'_>, server: &Passage<'_>) -> bool {
        let file = &server.iseq.identity.file;
        let directory = &file[..file.rfind('/').unwrap_or(0)];
        self.any(lookup, |_, file| !file.starts_with(directory) && !file.starts_with("<internal:"))
    }

    /// Tests the scope and the file of each Ruby frame.
    fn any(self, lookup: &mut Lookup<'_>, test: impl Fn(&str, &str) -> bool) -> bool {
        let passes = |iseq: Rc<Iseq>| test(&iseq.identity.scope, &iseq.identity.file);
        let mut frames = self.frames.iter().filter(|it| matches!(it.kind, FrameKind::Ruby { .. }));
        frames.any(|frame| lookup.iseq(frame.iseq).is_ok_and(passes))
    }

    /// The rootmost that dispatches to a controller. `likely` is the bytecode that did so before.
    pub fn controller(
        self,
        lookup: &mut Lookup<'_>,
        likely: Option<&RangeInclusive<Address>>,
    ) -> Option<Passage<'a>> {
        let first =
            likely.and_then(|code| self.frames.iter().position(|frame| code.contains(&frame.pc)));
        let mut passages = first
            .into_iter()
            .chain(0..self.frames.len())
            .filter_map(|index| self.at(lookup, index));
        passages.find(|passage| passage.role == Role::Controller)
    }
}

impl<'a> Passage<'a> {
    fn of(lookup: &mut Lookup<'_>, frame: &'a ControlFrame, may_be_stale: bool) -> Option<Self> {
        let FrameKind::Ruby { .. } = frame.kind else { return None };
        let iseq = lookup.iseq(frame.iseq).ok()?;
        let (identity, file) = (&iseq.identity, &*iseq.identity.file);
        let is_lambda =
            || lookup.frozen.word(frame.ep).is_some_and(|flags| flags & LAMBDA_FLAG != 0);
        let role = match &*identity.scope {
            _ if identity.is_block() && (is_lambda() || file.ends_with(".ru")) => Role::Rack,
            _ if !identity.is_method() => return None,
            "call" => Role::Rack,
            "dispatch" if file.ends_with("/action_controller/metal.rb") => Role::Controller,
            "dispatch" if file.ends_with("/sidekiq/processor.rb") => Role::QueuedJob,
            "execute" if file.ends_with("/active_job/execution.rb") => Role::QueuedJob,
            "perform_now" if file.ends_with("/configured_job.rb") => return None,
            "perform_now" if file.contains("/active_job/") => Role::Job,
            "handle_request" if file.contains("/puma/") => Role::Server,
            "process_client" if file.ends_with("/unicorn/http_server.rb") => Role::Server,
            _ => return None,
        };
        let is_env = |&id: &u64| lookup.heap.id_name(id).as_deref() == Some("env");
        let variable = match role {
            Role::Server => iseq.first_locals.iter().position(is_env)? as u64,
            _ => 0,
        };
        let has_argument = role == Role::Job || iseq.local_count > 0;
        let is_whole = may_be_stale || identity.code.contains(&frame.pc);
        (has_argument && is_whole).then_some(Self { frame, iseq, role, variable, may_be_stale })
    }

    /// Whether a request or job may begin here.
    pub fn may_begin(&self, lookup: &Lookup<'_>) -> bool {
        let name = || lookup.heap.id_name(self.iseq.first_locals[0]);
        match self.role {
            Role::Rack => matches!(name().as_deref(), Some("env" | "_env")),
            Role::Controller => false,
            Role::Server | Role::QueuedJob | Role::Job => true,
        }
    }

    /// How far below `ep` its variable lies. The frame's own three words come after the last.
    pub fn argument_depth(&self) -> u64 {
        (self.iseq.local_count + 2 - self.variable) * WORD
    }

    pub fn argument_address(&self) -> Address {
        self.frame.ep - self.argument_depth()
    }

    pub fn argument(&self, lookup: &mut Lookup<'_>) -> Result<Address, NamingError> {
        if self.may_be_stale {
            return Err(NamingError::InRegisters);
        }
        let at = self.argument_address();
        lookup.proven(|_, heap| heap.objects.memory.pointer(at).ok_or(NamingError::Unreadable(at)))
    }

    /// Its first argument, and the entries that came with the sample if that is a Hash.
    pub fn argument_entries(
        &self,
        lookup: &mut Lookup<'_>,
    ) -> Result<(Address, Vec<Entry>), NamingError> {
        let hash = self.argument(lookup)?;
        Ok((hash, lookup.copied(|heap| keys::entries(heap, hash))?.unwrap_or_default()))
    }

    pub fn receiver(&self, lookup: &Lookup<'_>) -> Address {
        lookup.frozen.pointer(self.frame.address + cfp::SELF).unwrap_or_default()
    }
}
