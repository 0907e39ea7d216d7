//! The requests and jobs of a recording. A request is a run of stacks in one context that nothing
//! tells apart, and it lasts from just before the first of them was seen until just after the last.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use stackbraid_profile::{Event, Request, RequestKey, Sink, ThreadKey};
use stackbraid_runtime::{Endpoint, RequestId, Serving};
use stackbraid_snapshot::Address;

const SECOND: u64 = 1_000_000_000;
const WRITE_EVERY_NS: u64 = SECOND / 4;
/// A request's last samples are written a little after its end.
const KEPT_AFTER_END_NS: u64 = 3 * SECOND;
/// The end of a fiber is not seen, and one that is suspended has no samples.
const KEPT_IN_SILENCE_NS: u64 = 60 * SECOND;
/// No more requests than this begin between a wait's copy and its reading.
const RECENT: usize = 256;

struct Entry {
    request: Request,
    process: u32,
    id: RequestId,
    /// That of its endpoint.
    rank: u32,
    /// One of its samples has been written.
    is_announced: bool,
    has_changed: bool,
    heard_of_ns: u64,
}

impl Entry {
    /// Says whether the endpoint can be this request's.
    fn offer(&mut self, endpoint: &Endpoint) -> bool {
        if self.request.endpoint.is_none() || endpoint.rank > self.rank {
            (self.request.endpoint, self.rank) = (Some(endpoint.name.clone()), endpoint.rank);
            self.has_changed = true;
        }
        endpoint.rank < self.rank || self.request.endpoint.as_ref() == Some(&endpoint.name)
    }

    fn end(&mut self) {
        self.has_changed |= !std::mem::replace(&mut self.request.is_over, true);
    }

    fn write(&mut self, sink: &mut (impl Sink + ?Sized)) {
        sink.event(Event::Request(self.request.clone()));
        (self.is_announced, self.has_changed) = (true, false);
    }
}

#[derive(Default)]
pub struct Requests {
    /// Paths are private.
    pub keeps_paths: bool,
    entries: BTreeMap<RequestKey, Entry>,
    /// What each context of each process was last seen serving.
    latest: FxHashMap<(u32, Address), RequestKey>,
    /// Each fork's parent, and the request that it was forked in if that is known.
    forks: FxHashMap<u32, (u32, Option<RequestId>)>,
    last_key: RequestKey,
    now_ns: u64,
    next_write_ns: u64,
}

impl Requests {
    /// The request that a thread's stack belongs to.
    pub fn key(
        &mut self,
        process: u32,
        thread: ThreadKey,
        serving: &Serving,
    ) -> Option<RequestKey> {
        let (context, seen) = match serving {
            Serving::Unknown | Serving::NotCopied => return None,
            Serving::Nothing(context) => (*context, None),
            Serving::Request(seen) => (seen.id.context, Some(seen)),
        };
        let last = self.latest.get(&(process, context)).and_then(|key| self.entries.get_mut(key));
        if let Some(entry) = last {
            if let Some(seen) = seen
                && !entry.request.is_over
                && entry.id.is(seen.id)
                && seen.endpoint.as_ref().is_none_or(|endpoint| entry.offer(endpoint))
            {
                entry.heard_of_ns = self.now_ns;
                return Some(entry.request.key);
            }
            entry.end();
        }
        let seen = seen.filter(|seen| !self.is_inherited(process, seen.id))?;
        self.last_key += 1;
        let request = Request {
            key: self.last_key,
            thread,
            endpoint: seen.endpoint.as_ref().map(|endpoint| endpoint.name.clone()),
            path: if self.keeps_paths { seen.path.clone() } else { None },
            ..Request::default()
        };
        let entry = Entry {
            request,
            process,
            id: seen.id,
            rank: seen.endpoint.as_ref().map_or(0, |endpoint| endpoint.rank),
            is_announced: false,
            has_changed: false,
            heard_of_ns: self.now_ns,
        };
        self.entries.insert(self.last_key, entry);
        self.latest.insert((process, context), self.last_key);
        Some(self.last_key)
    }

    pub fn forked(&mut self, process: u32, parent: u32) {
        self.forks.insert(process, (parent, None));
    }

    /// Whether it is the parent's request, whose frames a fork keeps.
    fn is_inherited(&mut self, process: u32, id: RequestId) -> bool {
        let Some((parent, inherited)) = self.forks.get_mut(&process) else { return false };
        let parents = self.latest.get(&(*parent, id.context)).and_then(|key| self.entries.get(key));
        if parents.is_some_and(|entry| entry.id == id && id.object.is_some()) {
            *inherited = Some(id);
        }
        *inherited == Some(id)
    }

    /// The same for a stack that is older than its thread's last, and so begins and ends nothing.
    pub fn earlier_key(&self, process: u32, serving: &Serving) -> Option<RequestKey> {
        let id = serving.request()?.id;
        let mut recent = self.entries.values().rev().take(RECENT);
        recent.find(|entry| entry.process == process && entry.id.is(id)).map(|it| it.request.key)
    }

    /// Takes the endpoint of a recent request, which none of its stacks has shown.
    pub fn routed(&mut self, process: u32, id: RequestId, endpoint: &Endpoint) {
        let is_it = |entry: &&mut Entry| entry.process == process && entry.id == id;
        if let Some(entry) = self.entries.values_mut().rfind(is_it) {
            entry.offer(endpoint);
        }
    }

    /// Notes that a request was there for this span, as far as can be told.
    pub fn extend(&mut self, key: RequestKey, span: Range<u64>) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        let Request { start_ns, duration_ns, .. } = entry.request;
        let known = if duration_ns > 0 { start_ns..start_ns + duration_ns } else { span.clone() };
        entry.request.start_ns = known.start.min(span.start);
        entry.request.duration_ns = known.end.max(span.end) - entry.request.start_ns;
        (entry.has_changed, entry.heard_of_ns) = (true, self.now_ns);
    }

    /// Must come before each sample of a request is written.
    pub fn announce(&mut self, key: RequestKey, sink: &mut (impl Sink + ?Sized)) {
        if let Some(entry) = self.entries.get_mut(&key).filter(|entry| !entry.is_announced) {
            entry.write(sink);
        }
    }

    /// Ends what a process was serving, since it has exited or called `exec`.
    pub fn end_process(&mut self, process: u32) {
        self.forks.remove(&process);
        self.entries.values_mut().filter(|entry| entry.process == process).for_each(Entry::end);
    }

    /// Is due in each round.
    pub fn tick(&mut self, now_ns: u64, sink: &mut (impl Sink + ?Sized)) {
        self.now_ns = now_ns;
        if now_ns >= self.next_write_ns {
            self.next_write_ns = now_ns + WRITE_EVERY_NS;
            self.flush(sink);
        }
    }

    /// Writes those that have changed, and forgets those that will change no more.
    pub fn flush(&mut self, sink: &mut (impl Sink + ?Sized)) {
        self.entries.retain(|_, entry| {
            if entry.is_announced && entry.has_changed {
                entry.write(sink);
            }
            let kept_ns =
                if entry.request.is_over { KEPT_AFTER_END_NS } else { KEPT_IN_SILENCE_NS };
            self.now_ns < entry.heard_of_ns + kept_ns
        });
        self.latest.retain(|_, key| self.entries.contains_key(key));
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use stackbraid_profile::{Frame, Sample};

    use super::*;

    /// The last announcement of each request.
    #[derive(Default)]
    struct Announced(BTreeMap<RequestKey, Request>);

    impl Sink for Announced {
        fn sample(&mut self, _: &Sample, _: &[Rc<Frame>]) {}

        fn event(&mut self, event: Event) {
            if let Event::Request(request) = event {
                self.0.insert(request.key, request);
            }
        }
    }

    fn id(context: u64, object: u64) -> RequestId {
        RequestId { context: Address(context), digest: 0, object: Some(Address(object)) }
    }

    fn serving(id: RequestId, endpoint: Option<(&str, u32)>) -> Serving {
        let endpoint = endpoint.map(|(name, rank)| Endpoint { name: name.into(), rank });
        let path = Some("/private".into());
        Serving::Request(Rc::new(stackbraid_runtime::Request { id, endpoint, path }))
    }

    /// Each stack lasts 10 ns. Returns each request's endpoint, span, and whether it is over.
    fn play(
        stacks: &[Serving],
        then: impl FnOnce(&mut Requests),
    ) -> Vec<(String, Range<u64>, bool)> {
        let (mut requests, mut sink) = (Requests::default(), Announced::default());
        for (stack, start) in stacks.iter().zip((0..).step_by(10)) {
            if let Some(key) = requests.key(1, 2, stack) {
                requests.extend(key, start..start + 10);
                requests.announce(key, &mut sink);
            }
        }
        then(&mut requests);
        requests.flush(&mut sink);
        let summary = |it: Request| {
            assert_eq!(it.path, None);
            (it.endpoint.unwrap_or_default(), it.start_ns..it.start_ns + it.duration_ns, it.is_over)
        };
        sink.0.into_values().map(summary).collect()
    }

    #[test]
    fn middleware_counts_under_the_endpoint_that_the_request_reaches() {
        let at = |endpoint| serving(id(1, 1), endpoint);
        let stacks = [
            at(None),
            at(Some(("Outer", 1))),
            Serving::Unknown,
            at(Some(("A#b", 9))),
            at(Some(("Outer", 1))),
        ];
        assert_eq!(play(&stacks, |_| {}), [("A#b".into(), 0..50, false)]);
    }

    #[test]
    fn a_request_ends_when_its_own_context_moves_on() {
        let (first, other_fiber) = (serving(id(1, 1), None), serving(id(2, 2), None));
        let stacks = [
            first.clone(),
            other_fiber,
            Serving::Nothing(Address(3)),
            first.clone(),
            Serving::Nothing(Address(1)),
            first,
            serving(id(1, 3), None),
        ];
        let spans: Vec<_> = play(&stacks, |_| {}).into_iter().map(|it| (it.1, it.2)).collect();
        assert_eq!(spans, [(0..40, true), (10..20, false), (50..60, true), (60..70, false)]);
    }

    #[test]
    fn a_wait_that_is_read_after_the_next_request_still_finds_its_own() {
        let stacks = [serving(id(1, 1), None), serving(id(1, 2), None)];
        play(&stacks, |all| {
            assert_eq!(all.earlier_key(1, &stacks[0]), Some(1));
            assert_eq!(all.earlier_key(1, &Serving::Nothing(Address(1))), None);
            assert_eq!(all.key(1, 2, &stacks[1]), Some(2));
        });
    }

    #[test]
    fn a_fork_does_not_serve_the_request_that_it_was_forked_in() {
        let stacks = [serving(id(1, 1), None)];
        play(&stacks, |all| {
            all.forked(5, 1);
            assert_eq!(all.key(5, 6, &stacks[0]), None);
            assert_eq!(all.key(5, 6, &serving(id(1, 2), None)), Some(2));
        });
    }

    #[test]
    fn an_endpoint_that_is_found_later_goes_to_its_own_request() {
        let stacks = [serving(id(1, 1), None), serving(id(1, 2), None)];
        let found = play(&stacks, |all| all.routed(1, id(1, 1), &Endpoint::certain("A#b".into())));
        assert_eq!(found, [("A#b".into(), 0..10, true), (String::new(), 10..20, false)]);
    }
}
