//! The sections that a server's summary opens with: its endpoints, and its slowest requests.

use std::io::{self, Write};

use stackbraid_profile::aggregate::{Category, Profile, SeenRequest, Spent, Stall};
use stackbraid_profile::text::{duration, printable};

use super::part::position;

const ENDPOINTS: usize = 8;
const REQUESTS: usize = 5;
const PARTS: &str = "      CPU       GC CPU wait GVL wait  blocked";

fn cell(ns: u64) -> String {
    format!("{:>9}", if ns == 0 { "-".to_owned() } else { duration(ns) })
}

fn cells(spent: &Spent) -> String {
    spent.parts().map(cell).concat()
}

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let endpoints = profile.time_by_endpoint();
    if endpoints.is_empty() {
        return Ok(());
    }
    let name = |endpoint: u32| printable(&profile.endpoints[endpoint as usize]);
    let slowest_of_each = profile.slowest_requests(1);
    writeln!(out, "\nEndpoints\n    total{PARTS}  slowest  endpoint")?;
    for &(endpoint, spent) in endpoints.iter().take(ENDPOINTS) {
        let slowest = slowest_of_each.iter().find(|request| request.endpoint == endpoint);
        let slowest = cell(slowest.map_or(0, |request| request.duration_ns));
        writeln!(out, "{}{}{slowest}  {}", cell(spent.total_ns()), cells(&spent), name(endpoint))?;
    }
    if endpoints.len() > ENDPOINTS {
        writeln!(out, "{:65}and {} more", "", endpoints.len() - ENDPOINTS)?;
    }

    let requests = match profile.selection.request {
        Some(_) => profile.requests.iter().collect(),
        // Each endpoint's slowest goes before another's second slowest.
        None => profile.slowest_requests(REQUESTS / slowest_of_each.len().clamp(1, REQUESTS)),
    };
    if !requests.is_empty() {
        writeln!(out, "\nSlowest requests (`--request ID` shows one alone)")?;
        writeln!(out, "     took{PARTS}       id  endpoint")?;
    }
    for request in requests.into_iter().take(REQUESTS) {
        let SeenRequest { id, duration_ns, spent, .. } = request;
        let mut title = name(request.endpoint).into_owned();
        title.extend(request.path.iter().map(|path| format!(" {}", printable(path))));
        if request.start_ns == 0 {
            title += " (began earlier)";
        }
        if !request.is_over {
            title += " (unfinished)";
        }
        writeln!(out, "{}{}{id:>9}  {title}", cell(*duration_ns), cells(spent))?;
        if let Some(stall) = profile.stall(request) {
            writeln!(out, "{:11}{}", "", describe(profile, &stall))?;
        }
    }
    Ok(())
}

/// `400 ms blocked in Kernel#sleep, from Stock.check (app/models/stock.rb:7)`
fn describe(profile: &Profile, stall: &Stall) -> String {
    let doing = match (stall.descriptor, stall.category) {
        (Some(index), _) => {
            format!("waiting for {}", printable(profile.descriptors[index as usize].name()))
        }
        (_, Category::Managed | Category::Native | Category::Kernel | Category::Gc) => {
            "on the CPU".into()
        }
        (_, Category::WaitingForCpu) => "waiting for a CPU".into(),
        (_, Category::WaitingForGvl) => "waiting for the GVL".into(),
        (_, Category::BlockedWithGvl) => "blocked while holding the GVL".into(),
        (_, Category::WaitingForLock) => "waiting for a lock".into(),
        (_, Category::Blocked) => "blocked".into(),
    };
    let mut text = format!("{} {doing}", duration(stall.ns));
    if let Some(own) = stall.own.map(|id| profile.frame(id)) {
        text += &format!(" at {} in {}", position(own), printable(&own.name));
    }
    if let Some(method) = stall.method.filter(|&method| Some(method) != stall.own) {
        text += &format!(" ({})", printable(&profile.frame(method).name));
    }
    text
}
