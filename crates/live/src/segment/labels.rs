//! The requests and descriptors that samples mention. Each segment must announce those of its own
//! samples, so they are kept from segment to segment, in bounded memory.

use rustc_hash::FxHashMap;
use stackbraid_profile::{Descriptor, DescriptorKey, Event, Labels, Request, RequestKey, Sink};

/// A request's last waits are written a little after its end.
const SEGMENTS_AFTER_END: u64 = 3;
/// One that lasts is announced every second, so this only forgets those whose process has died.
const SEGMENTS_OF_SILENCE: u64 = 100;
/// Past twice this, those that have been unused the longest are forgotten.
const MAX_DESCRIPTORS: usize = 10_000;

#[derive(Default)]
pub struct KnownLabels {
    /// Each with the last segment that announced it.
    requests: FxHashMap<RequestKey, (Request, u64)>,
    descriptors: FxHashMap<DescriptorKey, (Descriptor, u64)>,
    segment: u64,
}

impl KnownLabels {
    /// The caller announces it in this segment.
    pub fn add_request(&mut self, request: Request) {
        self.requests.insert(request.key, (request, self.segment));
    }

    /// The caller announces it in this segment.
    pub fn add_descriptor(&mut self, key: DescriptorKey, descriptor: Descriptor) {
        self.descriptors.insert(key, (descriptor, self.segment));
    }

    /// Announces what a sample mentions, unless this segment has it already.
    pub fn announce(&mut self, labels: Labels, sink: &mut impl Sink) {
        if let Some((request, segment)) = labels.request.and_then(|key| self.requests.get_mut(&key))
            && std::mem::replace(segment, self.segment) != self.segment
        {
            sink.event(Event::Request(request.clone()));
        }
        if let Some(key) = labels.descriptor
            && let Some((descriptor, segment)) = self.descriptors.get_mut(&key)
            && std::mem::replace(segment, self.segment) != self.segment
        {
            sink.event(Event::Descriptor(key, descriptor.clone()));
        }
    }

    pub fn begin_segment(&mut self) {
        self.segment += 1;
        self.requests.retain(|_, (request, segment)| {
            let kept = if request.is_over { SEGMENTS_AFTER_END } else { SEGMENTS_OF_SILENCE };
            *segment + kept >= self.segment
        });
        if self.descriptors.len() > 2 * MAX_DESCRIPTORS {
            let mut all: Vec<_> = self.descriptors.drain().collect();
            all.sort_unstable_by_key(|&(key, (_, segment))| std::cmp::Reverse((segment, key)));
            self.descriptors.extend(all.into_iter().take(MAX_DESCRIPTORS));
        }
    }
}

#[cfg(test)]
mod tests {
    use stackbraid_profile::aggregate::{Loader, Profile, Selection};
    use stackbraid_profile::*;

    use crate::flight::Flight;
    use crate::segment::Segmenter;

    const SECOND: u64 = 1_000_000_000;

    fn labelled(profile: &Profile) -> Vec<(&str, &str, u64)> {
        let rows = profile.rows.iter().map(|row| {
            let endpoint = &profile.endpoints[row.endpoint.unwrap() as usize];
            let descriptor = &profile.descriptors[row.descriptor.unwrap() as usize];
            (endpoint.as_str(), descriptor.name(), row.weights.wall_ns)
        });
        rows.collect()
    }

    #[test]
    fn a_later_segment_and_a_flight_know_what_was_announced_before_them() {
        let (mut segmenter, mut flight) = (Segmenter::default(), Flight::new(SECOND));
        let endpoint = Some("Orders#show".into());
        let request = Request { key: 7, endpoint, duration_ns: 3 * SECOND, ..Request::default() };
        segmenter.event(Event::Process(Process::default()));
        segmenter.event(Event::Thread(Thread::default()));
        segmenter.event(Event::Request(request));
        segmenter.event(Event::Descriptor(2, Descriptor::Socket("10.0.0.5:5432".into())));
        flight.add(segmenter.cut(2 * SECOND));

        let activity =
            Activity { state: State::Blocked, holds_gvl: None, gc: None, quality: Quality::Exact };
        let weights = Weights { wall_ns: SECOND, ..Weights::default() };
        let labels = Labels { request: Some(7), descriptor: Some(2) };
        segmenter
            .sample(&Sample { thread: 0, start_ns: 2 * SECOND, activity, weights, labels }, &[]);
        let segment = segmenter.cut(3 * SECOND);
        let expected = [("Orders#show", "10.0.0.5:5432", SECOND)];
        assert_eq!(labelled(&segment.profile(Selection::default())), expected);

        let (mut bytes, mut loader) = (Vec::new(), Loader::new(Selection::default()));
        flight.add(segment);
        flight.write("it was asked for", &mut bytes).unwrap();
        loader.add(std::io::Cursor::new(bytes), &mut |_| None).unwrap();
        let joined = loader.finish().unwrap();
        assert_eq!(labelled(&joined), expected);
        assert_eq!((joined.requests[0].start_ns, joined.requests[0].duration_ns), (0, SECOND));
    }
}
