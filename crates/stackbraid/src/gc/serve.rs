//! Serving the figures to Prometheus. They are read again for each scrape.

use std::time::Duration;

use anyhow::{Result, anyhow};
use stackbraid_export::prometheus;
use stackbraid_inspect::{HeapReader, Relatives};
use stackbraid_recorder::{Process, now_ns};
use tiny_http::{Header, Response, Server};

use crate::arguments::nanoseconds;
use crate::messages::{tell, warn};
use crate::signals::Signals;

/// How soon a signal or the target's exit is noticed.
const PATIENCE: Duration = Duration::from_millis(200);

pub fn run(
    pid: u32,
    relatives: Relatives,
    address: &str,
    duration: Option<Duration>,
    reader: &mut HeapReader,
) -> Result<()> {
    let signals = Signals::take_over()?;
    let address =
        address.parse::<u16>().map_or(address.to_owned(), |port| format!("127.0.0.1:{port}"));
    let server = Server::http(&address).map_err(|error| {
        anyhow!("can't listen on {address}: {error}; give a free PORT or HOST:PORT")
    })?;
    tell(format_args!("serving http://{}/metrics", server.server_addr()));
    let end_ns = now_ns().saturating_add(duration.map_or(u64::MAX, nanoseconds));
    while signals.sleep_until(0).is_none() && now_ns() < end_ns {
        if !Process(pid).is_alive() {
            tell(format_args!("process {pid} has exited"));
            break;
        }
        let Some(request) = server.recv_timeout(PATIENCE)? else { continue };
        let mut body = Vec::new();
        let status = match (request.url().split('?').next() == Some("/metrics"))
            .then(|| reader.family(pid, relatives))
        {
            Some(Ok(processes)) => prometheus::write(&processes, &mut body).map(|()| 200)?,
            Some(Err(error)) => {
                body = format!("{error}\n").into_bytes();
                503
            }
            None => {
                body = b"The metrics are at /metrics.\n".to_vec();
                404
            }
        };
        reader.take_warnings().iter().for_each(warn);
        let kind = Header::from_bytes("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            .expect("the header is ASCII");
        // A scraper that has hung up is no fault of ours.
        let _ =
            request.respond(Response::from_data(body).with_status_code(status).with_header(kind));
    }
    Ok(())
}
