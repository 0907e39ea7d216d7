//! The request of a stack that has passed through Rack.

use stackbraid_cache::Cache;
use stackbraid_runtime::{Endpoint, Request, RequestId, Routed};
use stackbraid_snapshot::Address;

use super::apps::Apps;
use super::env::{Env, RequestLine};
use super::frames::{Passage, Passages, Role};
use super::keys::{self, Keys};
use super::mounts::Mounts;
use super::reuse::Reuse;
use super::unrouted::{self, Unrouted};
use crate::names::{Lookup, Names, NamingError};
use crate::object::Heap;

#[derive(Clone)]
pub struct Rack {
    apps: Apps,
    mounts: Mounts,
    reuse: Reuse,
    unrouted: Unrouted,
    /// Whether each action was first seen as Rails' `exceptions_app`.
    error_pages: Cache<String, bool>,
}

impl Default for Rack {
    fn default() -> Self {
        let (apps, mounts, reuse, unrouted) = Default::default();
        Self { apps, mounts, reuse, unrouted, error_pages: Cache::new("error pages", |_| 64) }
    }
}

impl Rack {
    pub fn has_rails(&self) -> bool {
        self.apps.has_rails
    }

    pub fn take_routed(&mut self, keys: &mut Keys, names: &Names, heap: Heap<'_>) -> Routed {
        self.unrouted.take_routed((keys, &self.mounts), names, heap)
    }

    /// `None` if the argument of `first` is no `env`. `inner` are the frames after it.
    pub fn request(
        &mut self,
        keys: &mut Keys,
        lookup: &mut Lookup<'_>,
        (first, mut inner, controller): (&Passage<'_>, Passages<'_>, Option<Passage<'_>>),
        (context, is_late): (Address, bool),
    ) -> Result<Option<Request>, NamingError> {
        let (address, entries) = first.argument_entries(lookup)?;
        let mut env = Env { keys, entries };
        let Some(line) = env.request_line(lookup)? else { return Ok(None) };
        let id = RequestId::new(context, (address, &line.path), line.string);
        if !self.reuse.is_sure(id, address, is_late) {
            return Err(NamingError::NotCopied);
        }
        let frames = inner;
        let endpoint = match controller {
            Some(controller) => self.in_controller(&mut env, lookup, &controller, frames),
            // This leaves the request open, since its body may yet be called.
            None if first.role == Role::Server && !frames.leave(lookup, first) => {
                return Err(NamingError::InServer);
            }
            None => {
                let inner: Vec<_> = std::iter::from_fn(|| inner.next(lookup)).collect();
                let has_env =
                    |it: &&Passage<'_>| it.role == Role::Rack && it.argument(lookup) == Ok(address);
                let mut called: Vec<_> =
                    [first].into_iter().chain(&inner).filter(has_env).collect();
                // A server has its app in `@app`, as middleware does.
                if called.is_empty() && first.role == Role::Server {
                    called.push(first);
                }
                self.outside_controllers(&mut env, lookup, &called, &line)
            }
        };
        let mut endpoint = endpoint.unwrap_or_else(|error| {
            tracing::debug!("a sample has no endpoint: {error}");
            None
        });
        // An error page is a part of the request that failed.
        if let Some(endpoint) = &mut endpoint
            && self.error_pages.get(&endpoint.name) == Some(true)
        {
            endpoint.rank -= 1;
        }
        let path = Some(line.path.clone());
        if endpoint.is_some() {
            self.unrouted.forget(id);
        } else if self.apps.has_rails {
            let (variable, in_use) = (first.argument_address(), lookup.sampled);
            self.unrouted.add(unrouted::Request { id, env: address, variable, line, in_use });
        }
        Ok(Some(Request { id, endpoint, path }))
    }

    fn in_controller(
        &mut self,
        env: &mut Env<'_>,
        lookup: &mut Lookup<'_>,
        at: &Passage<'_>,
        frames: Passages<'_>,
    ) -> Result<Option<Endpoint>, NamingError> {
        self.apps.has_rails = true;
        if let Ok(mount) = env.mount(lookup) {
            self.mounts.note(mount, None);
        }
        let (class, action) = (lookup.class_path_of(at.receiver(lookup))?, at.argument(lookup)?);
        let name = class.zip(keys::text(lookup, action)?);
        let Some(name) = name.map(|(class, action)| format!("{class}#{action}")) else {
            return Ok(None);
        };
        self.error_pages.get_or_insert_with(name.clone(), || frames.show_exception(lookup));
        Ok(Some(Endpoint::certain(name)))
    }

    /// Before a controller, after one, or in another app. `called` were called with this `env`.
    fn outside_controllers(
        &mut self,
        env: &mut Env<'_>,
        lookup: &mut Lookup<'_>,
        called: &[&Passage<'_>],
        line: &RequestLine,
    ) -> Result<Option<Endpoint>, NamingError> {
        let Some(app) = self.apps.find(lookup, called, &line.path)? else {
            return if self.apps.has_rails {
                env.routed(lookup, &self.mounts, line.method)
            } else {
                Ok(None)
            };
        };
        if app.is_mounted_in_rails {
            self.mounts.note(env.mount(lookup)?, Some(&app.class));
        }
        Ok(Some(Endpoint { name: format!("{} {}", app.class, line.method), rank: app.depth }))
    }
}
