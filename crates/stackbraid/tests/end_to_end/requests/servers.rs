//! Real servers, on loopback.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use nix::sys::signal::Signal;

use super::{labelled_share, read_log};
use crate::support::*;

const CLIENTS: usize = 2;
const PLACES: [&str; 5] = ["orders", "pages", "admin/users", "health", "orders"];

/// Records a server under load, with each backend.
fn check(name: &str, command: impl Fn(u16) -> Vec<String>) {
    let (workspace, port) = (Workspace::new(), free_port());
    let words = command(port);
    let mut server =
        Running::spawn(workspace.command(&words[0]).args(&words[1..]).stderr(Stdio::null()));
    wait_until("it serves", || {
        get(port, "/pages/0").is_ok_and(|response| response.contains("200 OK"))
    });
    let count = AtomicU64::new(1);
    let load = |stop: &AtomicBool| {
        while !stop.load(Relaxed) {
            let number = count.fetch_add(1, Relaxed);
            let path = format!("/{}/{number}?secret=1", PLACES[number as usize % PLACES.len()]);
            assert!(get(port, &path).unwrap().contains("200 OK"), "{path}");
            pause(1);
        }
    };
    let run = |backend: &str, bounds: &mut Bounds| {
        let (context, stop) = (format!("{name} on {backend}"), AtomicBool::new(false));
        let options = ["--backend", backend, "--pid", &server.pid, "--duration", "5s", "--values"];
        let report = std::thread::scope(|scope| {
            (0..CLIENTS).for_each(|_| drop(scope.spawn(|| load(&stop))));
            let report = scope.spawn(|| workspace.record(&options, &[]).0).join();
            stop.store(true, Relaxed);
            report.unwrap()
        });
        let log = read_log(&workspace);
        let share = labelled_share(&report, &log, &context);
        bounds.require(share >= 0.95, &format!("{context}: {share}"));
        check_stalls(&report, &log, bounds, &context);
    };
    let check_all = || {
        for backend in backends() {
            statistical(|bounds| run(backend, bounds));
            if name != "fibers" {
                statistical(|bounds| {
                    check_whole_requests(&workspace, (&server.pid, port), backend, bounds)
                });
            }
        }
    };
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check_all));
    // Its workers would outlive a kill.
    server.send(Signal::SIGTERM);
    server.wait();
    outcome.unwrap();
}

/// A streamed body and an error page are parts of their requests, each of which takes 200 ms.
fn check_whole_requests(
    workspace: &Workspace,
    (pid, port): (&str, u16),
    backend: &str,
    bounds: &mut Bounds,
) {
    let options = ["--backend", backend, "--pid", pid, "--duration", "2s"];
    let report = std::thread::scope(|scope| {
        let recording = scope.spawn(|| workspace.record(&options, &[]).0);
        while !recording.is_finished() {
            ["/export", "/broken"].iter().for_each(|path| drop(get(port, path).unwrap()));
        }
        recording.join().unwrap()
    });
    for endpoint in ["OrdersController#export", "OrdersController#broken"] {
        let own = report.requests.iter().filter(|request| request.endpoint == endpoint);
        let mut lengths: Vec<_> = own.map(|request| request.duration_s).collect();
        lengths.sort_by(f64::total_cmp);
        let median = lengths.get(lengths.len() / 2).copied().unwrap_or(0.0);
        bounds.near(median, 0.21, 0.04, &format!("{endpoint} on {backend}: {lengths:?}"));
    }
}

/// Every stall between the first and the last that we saw is there, with its length.
fn check_stalls(report: &Report, log: &super::Log, bounds: &mut Bounds, context: &str) {
    let number = |path: &str| path.strip_prefix("/orders/")?.parse::<u64>().ok();
    let mut stalls: Vec<_> = report
        .requests
        .iter()
        .filter_map(|request| Some((number(request.path.as_ref()?)?, request)))
        .filter(|(number, _)| number % 50 == 0)
        .collect();
    stalls.sort_by_key(|(number, _)| *number);
    bounds.require(stalls.len() >= 5, &format!("{context}: {} stalls", stalls.len()));
    let steps: Vec<_> = stalls.windows(2).map(|pair| pair[1].0 - pair[0].0).collect();
    bounds.require(steps.iter().all(|&step| step == 50), &format!("{context}: {steps:?}"));
    let period_s = 1.0 / f64::from(report.rate_hz);
    // The recording cuts the first and the last.
    for (_, request) in stalls.iter().rev().skip(2).rev().skip(2) {
        let (_, length) = log[request.path.as_ref().unwrap()];
        bounds.near(request.duration_s, length, (2.0 * period_s).max(0.02), context);
    }
}

fn words(line: String) -> Vec<String> {
    line.split(' ').map(str::to_owned).chain([fixture("servers/config.ru")]).collect()
}

#[test]
fn a_puma_cluster() {
    check("puma", |port| words(format!("puma -q -w 2 -t 3:3 -b tcp://127.0.0.1:{port}")));
}

#[test]
fn unicorn() {
    check("Unicorn", |port| words(format!("unicorn -E none -l 127.0.0.1:{port}")));
}

#[test]
fn a_server_that_runs_requests_as_fibers() {
    let command =
        |port: u16| Ruby::system().running(&fixture("servers/fibers.rb"), &[&port.to_string()]);
    check("fibers", command);
}

#[test]
fn sidekiq() {
    let (workspace, port) = (Workspace::new(), free_port().to_string());
    // Debian's server is this program under another name, in a package that would start a service.
    let mut redis = workspace.command("redis-check-rdb");
    redis.arg0("redis-server").args(["--bind", "127.0.0.1", "--port", &port, "--save", ""]);
    let mut redis = Running::spawn(&mut redis);
    while !redis.line().contains("Ready to accept") {}
    let mut sidekiq = workspace.command("sidekiq");
    sidekiq.args(["-e", "production", "-c", "3", "-r", &fixture("servers/jobs.rb")]);
    sidekiq.env("REDIS_URL", format!("redis://127.0.0.1:{port}")).stderr(Stdio::null());
    let sidekiq = Running::spawn(&mut sidekiq).when_ready();
    for backend in backends() {
        statistical(|bounds| {
            let options =
                ["--backend", backend, "--pid", &sidekiq.pid, "-d", "1.5s", "--rate", "500"];
            let (report, _) = workspace.record(&options, &[]);
            for (method, class) in
                [("for_report_worker", "ReportWorker"), ("for_mail_job", "MailJob")]
            {
                let works = |row: &Row| row.frames.has(&format!("Object#{method}"));
                for row in report.stacks.iter().filter(|row| works(row)) {
                    assert!(row.endpoint.as_ref().is_none_or(|found| found == class), "{row:?}");
                }
            }
            let is_in_job = |row: &Row| row.frames.has("Sidekiq::Processor#dispatch");
            let share =
                report.cpu(|row| is_in_job(row) && row.endpoint.is_some()) / report.cpu(is_in_job);
            println!(
                "Sidekiq on {backend}: {} jobs, {:.1}% labelled",
                report.requests.len(),
                100.0 * share
            );
            bounds.require(share >= 0.95, &format!("{backend}: {share}"));
        });
    }
}
