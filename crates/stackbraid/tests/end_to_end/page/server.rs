//! A made-up recording of a server with two workers. At 1000 Hz, a sample is 1 ms.
//!
//! | thread | ms | what it does |
//! |---|---|---|
//! | puma 1 | 0-1000 | request 1, `OrdersController#show`: runs for 100, then reads from a database |
//! | | 1000-1700 | request 2, the same: waits 600 for the GVL, then runs |
//! | puma 2 | 900-1800 | request 3, `PostsController#index`: `Post#render` for 400 and a collection |
//! | | | of 100, then nothing for 100, then it waits 300 for a CPU in `Post#sort` |
//! | other worker | 0-2000 | `Report#build` on 40 lines, outside any request; the last is the hottest |
//! | | 2000-2100 | a gem's C extension |
//!
//! The two puma threads are idle after that.

use std::fs::File;
use std::ops::Range;

use stackbraid_profile::*;

use crate::formats::shop::{MS, RUNNING, Script, compiled, ruby};
use crate::support::Workspace;

const DATABASE: DescriptorKey = 1;
const ACTIONPACK: &str = "/gems/actionpack-7.1.0/lib/action_dispatch/stack.rb";

/// An action's stack: a server, a long chain of middleware, and then these frames.
fn under_middleware(frames: &[&Frame]) -> Vec<Frame> {
    let server = ruby("Puma::Server#serve", "/gems/puma-6.4.0/lib/puma/server.rb", 1);
    let layers = (1..=8).map(|line| ruby(&format!("Layer{line}#call"), ACTIONPACK, line));
    [server].into_iter().chain(layers).chain(frames.iter().copied().cloned()).collect()
}

fn act(script: &mut Script<File>, thread: u32, ms: Range<u64>, doing: Activity, frames: &[&Frame]) {
    script.spend(thread, ms, doing, &Vec::from_iter(&under_middleware(frames)));
}

fn collect_garbage(script: &mut Script<File>, process: u32, ms: Range<u64>) {
    let pause_ns = (ms.end - ms.start) * MS;
    script.event(Event::Collection(Collection {
        generation: None,
        process,
        count: 7,
        collections: 1,
        start_ns: ms.start * MS,
        pauses: 1,
        pause_ns,
        longest_pause_ns: pause_ns,
        major: true,
        reason: Some("newobj".into()),
        cause: None,
    }));
}

pub fn server() -> Workspace {
    let workspace = Workspace::new();
    let text = "work\n".repeat(40);
    let report = workspace.write("report.rb", &text);
    let mut script = Script::begin_as(&workspace, Start { rate_hz: 1000, ..Start::default() });
    script.ran(&report, &text);
    script.thread((300, "worker 0"), 301, "puma 1");
    script.thread((300, "worker 0"), 302, "puma 2");
    script.thread((400, "worker 1"), 401, "reporter");
    script.event(Event::Descriptor(DATABASE, Descriptor::Socket("10.0.0.5:5432".into())));
    let off_cpu = |state| Activity { state, holds_gvl: Some(false), ..RUNNING };
    let cfunc = |name| Frame::new(Kind::Cfunc, name);

    let show = &ruby("OrdersController#show", "/app/orders_controller.rb", 3);
    let load = &ruby("Order.load", "/app/order.rb", 12);
    let query = ruby("PG::Connection#exec", "/gems/pg-1.5.0/lib/pg/connection.rb", 9);
    script.serve(301, 1, &show.name, 0..1000, |script| {
        act(script, 301, 0..100, RUNNING, &[show]);
        script.labels.descriptor = Some(DATABASE);
        let reading = [show, load, &query, &cfunc("IO#read")];
        act(script, 301, 100..1000, off_cpu(State::Blocked), &reading);
    });
    script.serve(301, 2, &show.name, 1000..1700, |script| {
        act(script, 301, 1000..1600, off_cpu(State::WaitingForGvl), &[show]);
        act(script, 301, 1600..1700, RUNNING, &[show]);
    });

    let index = &ruby("PostsController#index", "/app/posts_controller.rb", 5);
    let render = &ruby("Post#render", "/app/post.rb", 2);
    let sort = &ruby("Post#sort", "/app/post.rb", 7);
    script.serve(302, 3, &index.name, 900..1800, |script| {
        let marking = Activity { gc: Some(GcPhase::Marking), ..RUNNING };
        act(script, 302, 900..1300, RUNNING, &[index, render]);
        act(script, 302, 1300..1400, marking, &[index, render]);
        act(script, 302, 1500..1800, off_cpu(State::Runnable), &[index, sort]);
    });

    let pool = &ruby("Puma::ThreadPool#work", "/gems/puma-6.4.0/lib/puma/thread_pool.rb", 1);
    for (thread, ms) in [(301, 1700), (302, 1800)] {
        script.spend(
            thread,
            ms..4000,
            off_cpu(State::Blocked),
            &[pool, &cfunc("Thread::Queue#pop")],
        );
    }
    for line in 1..=40 {
        let from = u64::from(line - 1) * 10;
        let to = if line == 40 { 2000 } else { from + 10 };
        script.spend(401, from..to, RUNNING, &[&ruby("Report#build", &report, line)]);
    }
    let extension = compiled(Kind::Native, "pg_decode", "/gems/pg-1.5.0/lib/pg_ext.so");
    script.spend(401, 2000..2100, RUNNING, &[&ruby("Report#save", &report, 1), &query, &extension]);
    collect_garbage(&mut script, 300, 1300..1400);
    collect_garbage(&mut script, 400, 3000..3020);
    script.end();
    workspace
}
