//! The checks against running Rubies, and the tables against the DWARF of those that have it.

use std::io::Read;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::rc::Rc;

use stackbraid_process::{Process, ProgramMemory, Root};
use stackbraid_unwind::{Binaries, Code, Object};

use crate::layout::heap::ClassTable;
use crate::layout::values::HashTable;
use crate::layout::{ClassFields, Feature, Layout, Pthread, Version, tables};
use crate::{choice, differences_from_table};

/// One that `scripts/install-test-tools` has installed.
fn installed(name: &str) -> Option<PathBuf> {
    let home = || PathBuf::from(std::env::var_os("HOME").unwrap()).join(".cache");
    let cache = std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from);
    let path = cache.join(format!("stackbraid/rubies/{name}/bin/ruby"));
    if !path.exists() {
        assert!(std::env::var_os("CI").is_none(), "{name} is missing");
        eprintln!("skipped: {name} is missing; scripts/test installs it");
        return None;
    }
    Some(path)
}

struct Sleeper {
    child: Child,
    code: Code,
    library: Object,
    version: Version,
}

impl Sleeper {
    fn start(ruby: PathBuf) -> Self {
        let script = "def rest = (print 'ready'; $stdout.flush; $stdin.read); rest";
        let mut command = Command::new(ruby);
        command.args(["--disable-gems", "-e", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0; 5]).unwrap();
        let process = Process(child.id());
        let (mut code, mut found) = (Code::new(Rc::new(ProgramMemory::new(process))), None);
        for mapping in process.mappings().unwrap().iter().filter(|mapping| mapping.executable) {
            let Ok(file) = std::fs::File::open(&mapping.path) else { continue };
            let binary = Binaries::default().get(file, String::new(), Root::default()).unwrap();
            let object = Object::mapped_at(binary, mapping).unwrap();
            found = found.or(Version::of(&object.binary).map(|version| (object.clone(), version)));
            code.map(mapping, Some(object));
        }
        let (library, version) = found.unwrap();
        Self { child, code, library, version }
    }

    /// All features, if the stacks fail.
    fn switched_off(&self, layout: Layout) -> Vec<Feature> {
        match choice::check(&self.code, &self.library, layout) {
            Ok(found) => found.layout.faults.switched_off().map(|(feature, _)| feature).collect(),
            Err(_) => Feature::ALL.to_vec(),
        }
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        self.child.wait().unwrap();
    }
}

/// The fields of each struct that a table places, with the feature that reads each.
fn structs(layout: &mut Layout) -> Vec<(&'static str, Vec<(Feature, &mut u64)>)> {
    use Feature::*;
    let (Pthread::InThread(pthread) | Pthread::InNativeThread(pthread)) =
        &mut layout.thread_pthread;
    let mut thread = vec![
        (Stacks, &mut layout.thread_ec),
        (ThreadStates, &mut layout.thread_status),
        (ThreadStates, &mut layout.thread_ready_node),
        (ThreadStates, &mut layout.thread_group),
        (ThreadStates, &mut layout.thread_locking_mutex),
        (ThreadStates, &mut layout.thread_join_list),
        (ThreadStates, &mut layout.thread_root_fiber),
        (ThreadStates, &mut layout.thread_blocking),
        (ThreadStates, &mut layout.thread_name),
    ];
    let reason = layout.thread_waiting_reason.iter_mut().flat_map(|it| [&mut it.flags, &mut it.fd]);
    thread.extend(reason.chain(&mut layout.thread_coroutine).map(|field| (ThreadStates, field)));
    let body = vec![
        (Stacks, &mut layout.iseq_type),
        (Stacks, &mut layout.iseq_size),
        (Stacks, &mut layout.iseq_encoded),
        (Values, &mut layout.iseq_param_flags),
        (Values, &mut layout.iseq_param_block),
        (Stacks, &mut layout.iseq_path),
        (Stacks, &mut layout.iseq_label),
        (Stacks, &mut layout.iseq_info),
        (Stacks, &mut layout.iseq_info_count),
        (Stacks, &mut layout.iseq_info_index),
        (Stacks, &mut layout.iseq_local_table),
        (Stacks, &mut layout.iseq_parent),
        (TailCalls, &mut layout.iseq_call_data),
        (Stacks, &mut layout.iseq_local_count),
    ];
    let ractor = vec![
        (Stacks, &mut layout.ractor_threads),
        (ThreadStates, &mut layout.ractor_gvl_owner),
        (ThreadStates, &mut layout.ractor_main_thread),
    ];
    let mut context = vec![(Heap, &mut layout.heap.ec_local_storage)];
    context.extend(layout.heap.ec_storage.iter_mut().map(|field| (Heap, field)));
    context.push((Stacks, &mut layout.ec_stack_start));
    let st = &mut layout.values.st;
    let table = [&mut st.count, &mut st.entries_start, &mut st.entries_bound, &mut st.entries];
    let page = [&mut layout.heap.page_start, &mut layout.heap.page_slot_size];
    let vm = [&mut layout.vm_main_ractor, &mut layout.vm_main_thread];
    let mut all = vec![
        ("thread", thread),
        ("body", body),
        ("ractor", ractor),
        ("context", context),
        ("st_table", table.map(|field| (Values, field)).into()),
        ("page", page.map(|field| (Heap, field)).into()),
        ("vm", vm.map(|field| (Stacks, field)).into()),
        ("frame", vec![(Stacks, &mut layout.frame_jit_return), (Stacks, &mut layout.frame_size)]),
        ("native thread", vec![(Stacks, pthread)]),
        ("fiber", vec![(Fibers, &mut layout.fiber_ec)]),
        ("iseq", vec![(Stacks, &mut layout.iseq_body)]),
        ("line", vec![(Stacks, &mut layout.iseq_info_entry_size)]),
        ("superclass", vec![(Values, &mut layout.values.superclass)]),
    ];
    let (ClassTable::Inline(at) | ClassTable::InExtension(_, at)) = &mut layout.values.constants;
    all.push(("constants", vec![(Values, at)]));
    let (HashTable::Behind(at) | HashTable::Embedded { pairs: at, .. }) =
        &mut layout.values.hash_table;
    all.push(("hash", vec![(Values, at)]));
    if let ClassFields::Inline { path, attached } = &mut layout.class_fields {
        all.push(("class", vec![(Stacks, path), (Stacks, attached)]));
    }
    if let Some(shape) = &mut layout.values.shapes {
        let fields = [&mut shape.parent, &mut shape.count, &mut shape.kind, &mut shape.size];
        all.push(("shape", fields.map(|field| (Values, field)).into()));
    }
    all
}

#[test]
fn a_word_that_is_added_or_removed_before_any_field_switches_its_feature_off() {
    let others = ["conda-3.2.2", "conda-3.3.6", "conda-3.4.8", "conda-4.0.6"];
    let mut missed = Vec::new();
    for ruby in others.into_iter().filter_map(installed).chain(["/usr/bin/ruby".into()]) {
        let ruby = Sleeper::start(ruby);
        let mut table = *choice::find(&ruby.code, &ruby.library, ruby.version).unwrap().layout;
        assert_eq!(table.faults.switched_off().collect::<Vec<_>>(), [], "{}", ruby.version);
        let sound = table;
        for (index, (name, fields)) in structs(&mut table).into_iter().enumerate() {
            for ((feature, first), by) in fields.iter().flat_map(|field| [(field, 8), (field, -8)])
            {
                if first.checked_add_signed(by).is_none() {
                    continue;
                }
                let mut moved = sound;
                for (_, field) in structs(&mut moved).swap_remove(index).1 {
                    *field = field.wrapping_add_signed(if *field >= **first { by } else { 0 });
                }
                if !ruby.switched_off(moved).contains(feature) {
                    missed.push(format!("{}: {name} from {first} by {by}", ruby.version));
                }
            }
        }
    }
    assert!(missed.is_empty(), "{missed:#?}");
}

#[test]
fn the_table_of_4_0_5_reads_the_stacks_of_4_0_6_and_not_its_threads() {
    let Some(ruby) = installed("conda-4.0.6").map(Sleeper::start) else { return };
    let (earlier, _) = tables::nearest(Version(4, 0, 5)).unwrap();
    let off = ruby.switched_off(*earlier);
    assert!(off.contains(&Feature::ThreadStates) && !off.contains(&Feature::Stacks), "{off:?}");
}

#[test]
fn a_table_says_what_the_dwarf_of_gcc_and_of_clang_says() {
    for (name, has_dwarf) in
        [("built-unoptimised", true), ("built-clang", true), ("built-lto", false)]
    {
        let Some(ruby) = installed(name).map(Sleeper::start) else { continue };
        let differences = differences_from_table(&ruby.library.binary);
        assert_eq!(differences, has_dwarf.then(Vec::new), "{name}");
    }
}
