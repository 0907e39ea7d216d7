//! A stand-in for Pyroscope's distributor, on loopback, with its default limits and its status codes.
//! It follows `pkg/distributor/distributor.go` and `pkg/validation` of August 2026, and shares no
//! code with what it tests.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use prost::Message;
use tiny_http::{Header, Request, Response, Server};

const MIB: f64 = (1 << 20) as f64;
const BURST_BYTES: f64 = 2.0 * MIB;
const BYTES_A_SECOND: f64 = 4.0 * MIB;

#[derive(Message)]
struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<Series>,
}

#[derive(Message)]
struct Series {
    /// On the wire, a map is a list of such pairs as `LabelPair`.
    #[prost(btree_map = "string, string", tag = "1")]
    labels: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<RawSample>,
}

#[derive(Message)]
struct RawSample {
    #[prost(bytes = "vec", tag = "1")]
    raw_profile: Vec<u8>,
    #[prost(string, tag = "2")]
    id: String,
}

#[derive(Message)]
struct Pprof {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<StringPair>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "9")]
    time_nanos: u64,
    #[prost(message, required, tag = "11")]
    period_type: StringPair,
}

/// A type and its unit, or a label and its text.
#[derive(Message)]
struct StringPair(#[prost(uint32, tag = "1")] u32, #[prost(uint32, tag = "2")] u32);

#[derive(Message)]
struct Sample {
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    label: Vec<StringPair>,
}

/// A request, as far as it was understood.
#[derive(Clone)]
pub struct Push {
    pub at: Instant,
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
    pub id: String,
    pub pprof: Vec<u8>,
    pub unpacked_bytes: usize,
    pub unix_ns: u64,
    /// What Grafana would list, such as `process_cpu:cpu:nanoseconds:cpu:nanoseconds`.
    pub profile_types: Vec<String>,
}

/// A token bucket, as Go's `rate.Limiter`. It never holds more than the burst.
struct Limiter {
    bytes: f64,
    at: Instant,
}

impl Limiter {
    fn allows(&mut self, bytes: usize) -> bool {
        let refill = std::mem::replace(&mut self.at, Instant::now()).elapsed().as_secs_f64();
        self.bytes = BURST_BYTES.min(self.bytes + refill * BYTES_A_SECOND);
        let allows = self.bytes >= bytes as f64;
        self.bytes -= if allows { bytes as f64 } else { 0.0 };
        allows
    }
}

fn require(holds: bool, status: u16) -> Result<(), u16> {
    if holds { Ok(()) } else { Err(status) }
}

impl Push {
    fn read(&mut self, request: &mut Request) -> Result<Pprof, u16> {
        require(request.url() == "/push.v1.PusherService/Push", 404)?;
        require(request.method().as_str() == "POST", 405)?;
        require(self.headers.get("content-type").is_some_and(|it| it == "application/proto"), 415)?;
        let (mut body, mut unpacked) = (Vec::new(), Vec::new());
        request.as_reader().read_to_end(&mut body).or(Err(400u16))?;
        let mut series =
            PushRequest::decode(&body[..]).or(Err(400u16))?.series.pop().ok_or(400u16)?;
        let sample = series.samples.pop().ok_or(400u16)?;
        (self.labels, self.id, self.pprof) = (series.labels, sample.id, sample.raw_profile);
        flate2::read::GzDecoder::new(&self.pprof[..]).read_to_end(&mut unpacked).or(Err(400u16))?;
        self.unpacked_bytes = unpacked.len();
        require(unpacked.len() <= 4 << 20, 400)?;
        Pprof::decode(&unpacked[..]).or(Err(400))
    }

    /// `ValidateProfile` and `ValidateLabels`.
    fn validate(&mut self, pprof: &Pprof) -> Result<(), u16> {
        let (now, text) =
            (SystemTime::UNIX_EPOCH.elapsed().unwrap(), |at: u32| &pprof.strings[at as usize]);
        let window = now - Duration::from_secs(3600)..now + Duration::from_secs(600);
        require(window.contains(&Duration::from_nanos(pprof.time_nanos)), 400)?;
        require(!pprof.sample_type.is_empty() && pprof.sample.len() <= 16_000, 400)?;
        let name = self.labels.get("__name__").ok_or(400u16)?;
        for sample in &pprof.sample {
            let own = sample.label.iter().filter(|label| label.1 != 0);
            let mut labels: BTreeMap<_, _> =
                own.map(|label| (text(label.0), text(label.1))).collect();
            labels.extend(&self.labels);
            let fits = labels.iter().all(|(key, value)| key.len() <= 1024 && value.len() <= 2048);
            require(
                fits && labels.len() <= 30 && sample.value.len() == pprof.sample_type.len(),
                400,
            )?;
        }
        let words = |pair: &StringPair| format!("{}:{}", text(pair.0), text(pair.1));
        let id = |pair| format!("{name}:{}:{}", words(pair), words(&pprof.period_type));
        (self.profile_types, self.unix_ns) =
            (pprof.sample_type.iter().map(id).collect(), pprof.time_nanos);
        Ok(())
    }
}

pub struct Pyroscope {
    server: Arc<Server>,
    pushes: Arc<Mutex<Vec<Push>>>,
}

impl Pyroscope {
    /// `trouble` gives the status for a sound request of each number. The body of a failure echoes
    /// the credentials. A 429 has `Retry-After` in seconds, and a 503 as a date.
    pub fn start(port: u16, mut trouble: impl FnMut(usize, &Push) -> u16 + Send + 'static) -> Self {
        let (server, pushes) =
            (Arc::new(Server::http(("127.0.0.1", port)).unwrap()), Arc::default());
        let pyroscope = Self { server: Arc::clone(&server), pushes: Arc::clone(&pushes) };
        let mut limiter = Limiter { bytes: BURST_BYTES, at: Instant::now() };
        std::thread::spawn(move || {
            for (number, mut request) in server.incoming_requests().enumerate() {
                let headers = request.headers().iter().map(|header| {
                    (header.field.to_string().to_lowercase(), header.value.to_string())
                });
                let (at, headers) = (Instant::now(), headers.collect());
                let (status, labels, id, pprof, unpacked_bytes, unix_ns, profile_types) =
                    Default::default();
                let mut push = Push {
                    at,
                    status,
                    headers,
                    labels,
                    id,
                    pprof,
                    unpacked_bytes,
                    unix_ns,
                    profile_types,
                };
                let checked = push.read(&mut request).and_then(|pprof| {
                    require(limiter.allows(push.unpacked_bytes), 429)?;
                    push.validate(&pprof)
                });
                push.status = checked.err().unwrap_or_else(|| trouble(number, &push));
                let (body, wait) = match push.status {
                    200 => (String::new(), String::new()),
                    status => (
                        format!("no room\x1b[2J for {:?}", push.headers.get("authorization")),
                        match status {
                            429 => "2".into(),
                            503 => {
                                httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3))
                            }
                            _ => "0".into(),
                        },
                    ),
                };
                let response = Response::from_string(body)
                    .with_status_code(push.status)
                    .with_header(Header::from_bytes("Retry-After", wait).unwrap());
                pushes.lock().unwrap().push(push);
                let _ = request.respond(response);
            }
        });
        pyroscope
    }

    pub fn port(&self) -> u16 {
        self.server.server_addr().to_ip().unwrap().port()
    }

    pub fn pushes(&self) -> Vec<Push> {
        self.pushes.lock().unwrap().clone()
    }

    /// Those that it has stored under this name.
    pub fn stored(&self, name: &str) -> Vec<Push> {
        let is_stored = |push: &Push| push.status == 200 && push.labels["__name__"] == name;
        self.pushes().into_iter().filter(is_stored).collect()
    }
}

impl Drop for Pyroscope {
    fn drop(&mut self) {
        self.server.unblock();
    }
}
