//! Finding values in the Hashes that describe a request or job.
//!
//! A key's hash value is seeded anew by each Ruby. Once it has been seen, a sample can pick that
//! key's entry out of a table without reading any key.

use stackbraid_cache::Cache;
use stackbraid_snapshot::Address;

use crate::names::{Lookup, NamingError, ObjectCache};
use crate::object::{Entry, Heap, MAX_SEARCHED, Value};

/// Which Hash a key belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Env,
    /// What Rails' router has found.
    Parameters,
    Job,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Key {
    RequestMethod,
    RequestPath,
    ScriptName,
    PathInfo,
    ControllerInstance,
    PathParameters,
    Controller,
    Action,
    WrappedClass,
    SidekiqClass,
    SidekiqId,
    ActiveJobClass,
    ActiveJobId,
}

impl Key {
    fn spelling(self) -> (Kind, &'static str) {
        match self {
            Self::RequestMethod => (Kind::Env, "REQUEST_METHOD"),
            Self::RequestPath => (Kind::Env, "REQUEST_PATH"),
            Self::ScriptName => (Kind::Env, "SCRIPT_NAME"),
            Self::PathInfo => (Kind::Env, "PATH_INFO"),
            Self::ControllerInstance => (Kind::Env, "action_controller.instance"),
            Self::PathParameters => (Kind::Env, "action_dispatch.request.path_parameters"),
            Self::Controller => (Kind::Parameters, ":controller"),
            Self::Action => (Kind::Parameters, ":action"),
            Self::WrappedClass => (Kind::Job, "wrapped"),
            Self::SidekiqClass => (Kind::Job, "class"),
            Self::SidekiqId => (Kind::Job, "jid"),
            Self::ActiveJobClass => (Kind::Job, "job_class"),
            Self::ActiveJobId => (Kind::Job, "job_id"),
        }
    }
}

#[derive(Clone)]
pub struct Keys {
    hashes: Vec<(Key, u64)>,
    /// A String's text, or a Symbol's after a colon.
    spellings: ObjectCache<String>,
    /// The keys that have been passed over, by their hash values. Servers make most anew each time.
    others: Cache<u64, String>,
}

impl Default for Keys {
    fn default() -> Self {
        Self {
            hashes: Vec::new(),
            spellings: Cache::new("Hash keys", |(_, text)| text.len()),
            others: Cache::new("hashed Hash keys", String::len),
        }
    }
}

/// A Hash's entries; `None` if the value is no Hash.
pub fn entries(heap: Heap<'_>, hash: Address) -> Result<Option<Vec<Entry>>, NamingError> {
    let objects = heap.objects;
    let read = || match objects.value(hash)? {
        Value::Hash(hash) => objects.table(hash)?.entries(objects.memory, MAX_SEARCHED).map(Some),
        _ => Ok(None),
    };
    read().or(Err(NamingError::Unreadable(hash)))
}

/// A String's text, or a Symbol's name; `None` for any other value.
pub fn text(lookup: &mut Lookup<'_>, value: Address) -> Result<Option<String>, NamingError> {
    lookup.proven(|_, heap| {
        let text = match heap.objects.value(value) {
            Ok(Value::String(_)) => heap.objects.string(value),
            Ok(Value::Symbol(symbol)) => heap.symbol_name(symbol),
            Ok(_) => return Ok(None),
            Err(_) => None,
        };
        text.map(Some).ok_or(NamingError::Unreadable(value))
    })
}

impl Keys {
    pub fn count(&self) -> usize {
        self.hashes.len()
    }

    pub fn hashes(&self, kind: Kind) -> impl Iterator<Item = (Key, u64)> {
        self.hashes.iter().copied().filter(move |(key, _)| key.spelling().0 == kind)
    }

    fn spell(&self, lookup: &mut Lookup<'_>, entry: &Entry) -> Result<String, NamingError> {
        if let Some(known) = entry.hash.and_then(|hash| self.others.get(&hash)) {
            return Ok(known);
        }
        let read = |heap: Heap<'_>| match heap.objects.value(entry.key) {
            Ok(Value::String(_)) => heap.objects.string(entry.key),
            Ok(Value::Symbol(symbol)) => heap.symbol_name(symbol).map(|name| format!(":{name}")),
            other => other.ok().map(|_| String::new()),
        };
        let unreadable = NamingError::Unreadable(entry.key);
        let spelling = match Value::immediate(lookup.heap.objects.layout, entry.key) {
            Some(_) => read(lookup.heap).ok_or(unreadable)?,
            None => {
                let decode =
                    |_: &mut Lookup<'_>, heap: Heap<'_>, _: &_| read(heap).ok_or(unreadable);
                String::clone(&*lookup.find(&self.spellings, entry.key, decode)?)
            }
        };
        if let Some(hash) = entry.hash {
            self.others.insert(hash, spelling.clone());
        }
        Ok(spelling)
    }

    /// The value of a key; `None` only if the key is sure to be absent.
    pub fn value(
        &mut self,
        lookup: &mut Lookup<'_>,
        entries: &[Entry],
        key: Key,
    ) -> Result<Option<Address>, NamingError> {
        let known = self.hashes.iter().find(|(known, _)| *known == key).map(|&(_, hash)| hash);
        if known.is_some() && entries.first().is_some_and(|entry| entry.hash.is_some()) {
            return Ok(entries.iter().find(|entry| entry.hash == known).map(|entry| entry.value));
        }
        let mut absent = Ok(None);
        for entry in entries {
            match self.spell(lookup, entry) {
                Ok(spelling) if spelling == key.spelling().1 => {
                    self.hashes.extend(entry.hash.map(|hash| (key, hash)));
                    return Ok(Some(entry.value));
                }
                Ok(_) => {}
                Err(error) => absent = Err(error),
            }
        }
        absent
    }

    /// The text of the first of these keys that has any.
    pub fn text(
        &mut self,
        lookup: &mut Lookup<'_>,
        entries: &[Entry],
        keys: &[Key],
    ) -> Result<Option<(Address, String)>, NamingError> {
        for &key in keys {
            if let Some(value) = self.value(lookup, entries, key)?
                && let Some(text) = text(lookup, value)?
            {
                return Ok(Some((value, text)));
            }
        }
        Ok(None)
    }
}
