//! Markers for the GVL and the collector, and a track of memory.

use fxprof_processed_profile::{
    self as firefox, CategoryHandle, MarkerFieldFlags, MarkerFieldFormat, MarkerLocations,
    MarkerTiming, ProcessHandle, StaticSchemaMarker, StaticSchemaMarkerField, StringHandle,
    ThreadHandle,
};
use stackbraid_profile::aggregate::{Category, TimelineSample};
use stackbraid_profile::text::{duration, printable};

use super::builder::{Builder, time};

struct Note {
    name: StringHandle,
    category: CategoryHandle,
    text: StringHandle,
}

impl StaticSchemaMarker for Note {
    const UNIQUE_MARKER_TYPE_NAME: &str = "Note";
    const LOCATIONS: MarkerLocations = MarkerLocations::MARKER_CHART
        .union(MarkerLocations::MARKER_TABLE)
        .union(MarkerLocations::TIMELINE_OVERVIEW);
    const CHART_LABEL: Option<&str> = Some("{marker.data.text}");
    const TABLE_LABEL: Option<&str> = Some("{marker.data.text}");
    const FIELDS: &[StaticSchemaMarkerField] = &[StaticSchemaMarkerField {
        key: "text",
        label: "Details",
        format: MarkerFieldFormat::String,
        flags: MarkerFieldFlags::SEARCHABLE,
    }];

    fn name(&self, _: &mut firefox::Profile) -> StringHandle {
        self.name
    }

    fn category(&self, _: &mut firefox::Profile) -> CategoryHandle {
        self.category
    }

    fn string_field_value(&self, _: u32) -> StringHandle {
        self.text
    }

    fn number_field_value(&self, _: u32) -> f64 {
        unreachable!("its only field is text")
    }
}

impl Builder<'_> {
    fn note(&mut self, name: &str, category: Category, text: &str) -> Note {
        let [name, text] = [name, text].map(|text| self.output.intern_string(&printable(text)));
        Note { name, category: self.palette.states[&category], text }
    }

    fn mark(&mut self, thread: ThreadHandle, start_ns: u64, length_ns: u64, note: Note) {
        let timing = match length_ns {
            0 => MarkerTiming::Instant(time(start_ns)),
            _ => MarkerTiming::Interval(time(start_ns), time(start_ns.saturating_add(length_ns))),
        };
        self.output.add_marker(thread, timing, note);
    }

    pub(super) fn mark_gvl(&mut self, thread: ThreadHandle, samples: &[&TimelineSample]) {
        let profile = self.profile;
        for sample in samples {
            let category = self.categories[sample.row as usize];
            let name = match category {
                Category::WaitingForGvl => "Waiting for the GVL",
                Category::BlockedWithGvl => "Blocked holding the GVL",
                _ => continue,
            };
            let stack = profile.leaf_first(profile.rows[sample.row as usize].stack);
            let method = stack.map(|id| profile.frame(id)).find(|frame| frame.kind.is_method());
            let note = self.note(name, category, method.map_or("", |frame| &frame.name));
            self.mark(thread, sample.start_ns, sample.weights.wall_ns, note);
        }
    }

    /// A marker begins with its collection, and is as long as all of that one's pauses.
    pub(super) fn mark_collections(&mut self, thread: ThreadHandle, process: u32) {
        let profile = self.profile;
        for one in profile.gc.collections.iter().filter(|one| one.process == process) {
            let pauses = match one.pauses {
                0 if one.pause_ns == 0 => Some("found by polling".into()),
                0 => Some("all its pauses together".into()),
                1 => None,
                pauses => {
                    Some(format!("{pauses} pauses of up to {}", duration(one.longest_pause_ns)))
                }
            };
            let facts: Vec<_> =
                [one.reason.clone(), pauses, one.cause_text()].into_iter().flatten().collect();
            let name = if one.major { "Major GC" } else { "Minor GC" };
            let note = self.note(name, Category::Gc, &facts.join(", "));
            self.mark(thread, profile.timeline.place(process, one.start_ns), one.pause_ns, note);
        }
    }

    pub(super) fn count_memory(&mut self, handle: ProcessHandle, process: u32) {
        let (mut counter, mut last) = (None, 0.0);
        for size in self.profile.gc.sizes.iter().filter(|size| size.process == process) {
            let Some(bytes) = size.resident.map(|bytes| bytes as f64) else { continue };
            let counter = *counter.get_or_insert_with(|| {
                self.output.add_counter(handle, "Resident", "Memory", "Resident memory")
            });
            let at = time(self.profile.timeline.place(process, size.time_ns));
            self.output.add_counter_sample(counter, at, bytes - last, 0);
            last = bytes;
        }
    }
}
