//! A recording that is made up, so that all its sums are known. At 1000 Hz, a sample is 1 ms.
//!
//! | thread | ms | what it does |
//! |---|---|---|
//! | main | 0-1000 | `Shop#price`, called by Rack |
//! | | 1000-1500 | `Shop#pack` in zlib, called by Rack; it allocates 3000 objects |
//! | | 1500-1700 | Rack's own `Array#each` |
//! | | 1700-2000 | `Shop#walk`, three deep and in a `rescue` |
//! | | 2000-2100 | a collection under `Shop#price` |
//! | | 2100-4000 | sleeps |
//! | worker | 0-2000 | waits for the GVL in `Shop#wait` |
//! | | 2000-2450 | a method with a hostile name: 400 blocked with the GVL, 50 running |
//! | | 2450-2500 | runs with an empty stack |
//! | a .NET process | 0-700 | `Cart.Sum`, inlined in `Program.Main` |
//! | | 700-1000 | `memcpy` under LINQ |

#[path = "../../../../export/tests/formats/script.rs"]
mod script;

use std::fs::File;

use stackbraid_profile::*;

pub use self::script::{MS, RUNNING, Script, compiled, ruby};
use crate::support::Workspace;

pub const HOSTILE: &str =
    "</script><!--<img src=x onerror=alert(1)>{{data}};\n\u{1b}[2J\u{fffd} 12";
const RACK: &str = "/gems/rack-3.1.0/lib/rack/builder.rb";
const SOURCE: &str = "\
def price
  items.sum(&:price) # </script>\u{1b}[2J
end
def pack
  Zlib.deflate(items)
end
def walk = walk
def wait = nil
run Shop
";

fn inlined(frame: Frame) -> Frame {
    Frame { recovered: Some((Recovered::Inlined, Certainty::Recorded)), ..frame }
}

impl Script<File> {
    /// Writes `out.braid`.
    pub fn begin(workspace: &Workspace) -> Self {
        Self::begin_as(workspace, Start { rate_hz: 1000, allocations: true, ..Start::default() })
    }

    pub fn begin_as(workspace: &Workspace, start: Start) -> Self {
        let unix_ns = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
        Self::new(File::create(workspace.path("out.braid")).unwrap(), Start { unix_ns, ..start })
    }

    /// Says that this text of a file ran.
    pub fn ran(&mut self, path: &str, text: &str) {
        let checksum = Ok(Checksum::of(text.as_bytes()));
        self.event(Event::SourceFile(SourceFile { path: path.into(), real_path: None, checksum }));
    }

    pub fn end(self) {
        self.finish(4000, "the script ended");
    }
}

fn collect_garbage(script: &mut Script<File>) {
    let cause = SourceFrame { name: Some(HOSTILE.into()), file: None, line: None };
    script.event(Event::Collection(Collection {
        process: 100,
        count: 7,
        collections: 1,
        start_ns: 2000 * MS,
        pauses: 1,
        pause_ns: 100 * MS,
        longest_pause_ns: 100 * MS,
        major: true,
        reason: Some("newobj".into()),
        cause: Some(cause),
        generation: None,
    }));
    for (ms, mebibytes) in [(0, 40), (3900, 64)] {
        let figures = HeapFigures { resident_bytes: Some(mebibytes << 20), ..Default::default() };
        script.event(Event::Heap(HeapReading { process: 100, time_ns: ms * MS, figures }));
    }
}

pub fn shop() -> Workspace {
    let workspace = Workspace::new();
    let file = workspace.write("shop.rb", SOURCE);
    workspace.write("deflate.c", "while (*scan++ == *match++);");
    let mut script = Script::begin(&workspace);
    script.ran(&file, SOURCE);
    script.thread((100, "shop"), 100, "main");
    script.thread((100, "shop"), 101, HOSTILE);
    script.thread((200, HOSTILE), 200, "cart");

    let native = |name, library| compiled(Kind::Native, name, library);
    let cfunc = |name| Frame::new(Kind::Cfunc, name);
    let vm = &Frame { role: Role::Plumbing, ..native("vm_exec_core", "/lib/libruby.so") };
    let (main, rack, each) =
        (&ruby("<main>", &file, 9), &ruby("Rack::Builder#call", RACK, 30), &cfunc("Array#each"));
    let price = &Frame { compiled: true, ..ruby("Shop#price", &file, 2) };
    let (pack, walk) = (&ruby("Shop#pack", &file, 5), &ruby("Shop#walk", &file, 7));
    let rescue = &Frame { role: Role::Handler, ..ruby("rescue in Shop#walk", &file, 7) };
    let c_file = Some(workspace.path("deflate.c").into());
    let matching =
        Frame { file: c_file, line: Some(1), ..native("longest_match", "/lib/libz.so.1") };
    let zlib = [native("deflate", "/lib/libz.so.1"), inlined(matching)];
    let packing = [vm, main, rack, each, pack, &cfunc("Zlib.deflate"), &zlib[0], &zlib[1]];
    let marking = Activity { gc: Some(GcPhase::Marking), ..RUNNING };
    let off_cpu = |state, holds| Activity { state, holds_gvl: Some(holds), ..RUNNING };

    script.spend(100, 0..1000, RUNNING, &[vm, main, rack, each, price]);
    script.spend(100, 1000..1500, RUNNING, &packing);
    script.add(100, 1200, RUNNING, Weights { allocations: 3000, ..Weights::default() }, &packing);
    script.spend(100, 1500..1700, RUNNING, &[vm, main, rack, each]);
    script.spend(100, 1700..2000, RUNNING, &[vm, main, walk, walk, walk, rescue]);
    script.spend(
        100,
        2000..2100,
        marking,
        &[vm, main, price, &native("gc_mark", "/lib/libruby.so")],
    );
    script.spend(
        100,
        2100..4000,
        off_cpu(State::Blocked, false),
        &[vm, main, &cfunc("Kernel#sleep")],
    );
    collect_garbage(&mut script);

    let hostile = &ruby(HOSTILE, HOSTILE, 1);
    script.spend(
        101,
        0..2000,
        off_cpu(State::WaitingForGvl, false),
        &[vm, &ruby("Shop#wait", &file, 8)],
    );
    script.spend(101, 2000..2400, off_cpu(State::Blocked, true), &[vm, hostile]);
    script.spend(101, 2400..2450, RUNNING, &[vm, hostile]);
    script.spend(101, 2450..2500, RUNNING, &[]);

    let managed = |name, assembly| compiled(Kind::Dotnet, name, assembly);
    let (program, linq) = (
        &managed("Program.Main", "/app/Cart.dll"),
        &managed("Enumerable.Sum", "/net/System.Linq.dll"),
    );
    let running = Activity { holds_gvl: None, ..RUNNING };
    script.spend(200, 0..700, running, &[program, &inlined(managed("Cart.Sum", "/app/Cart.dll"))]);
    script.spend(200, 700..1000, running, &[program, linq, &native("memcpy", "/lib/libc.so.6")]);
    script.end();
    workspace
}
