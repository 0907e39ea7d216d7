//! One request to Pyroscope's push API, in Connect's protocol.

use std::io::Read;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use stackbraid_https::tls_for;
use ureq::Agent;
use ureq::http::header::{AUTHORIZATION, RETRY_AFTER};
use ureq::http::{HeaderMap, HeaderValue, Uri};

use super::error::SetupError;
use super::failure::Failure;

const PATH: &str = "/push.v1.PusherService/Push";
const TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);
const LONGEST_ANSWER: u64 = 4096;
const LONGEST_QUOTATION: usize = 300;

const USER: &str = "PYROSCOPE_BASIC_AUTH_USER";
const PASSWORD: &str = "PYROSCOPE_BASIC_AUTH_PASSWORD";
const TOKEN: &str = "PYROSCOPE_AUTH_TOKEN";
const TENANT: &str = "PYROSCOPE_TENANT_ID";

/// A server, and how to be let in.
pub struct Receiver {
    agent: Agent,
    url: String,
    headers: HeaderMap,
}

/// A secret that was read from a file often ends in a newline.
fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim_end_matches(['\r', '\n']).to_owned();
    (!value.is_empty()).then_some(value)
}

fn headers() -> Result<HeaderMap, SetupError> {
    let value = |variable: &str, text: String| {
        HeaderValue::try_from(text)
            .map_err(|_| SetupError(format!("{variable} has a character that a header can't hold")))
    };
    let authorization = match (variable(USER), variable(PASSWORD), variable(TOKEN)) {
        (Some(user), Some(password), _) => Some(value(
            USER,
            format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))),
        )?),
        (None, None, token) => {
            token.map(|token| value(TOKEN, format!("Bearer {token}"))).transpose()?
        }
        _ => return Err(SetupError(format!("set both {USER} and {PASSWORD}, or neither"))),
    };
    let mut headers = HeaderMap::from_iter(authorization.map(|value| (AUTHORIZATION, value)));
    if let Some(tenant) = variable(TENANT) {
        headers.insert("x-scope-orgid", value(TENANT, tenant)?);
    }
    Ok(headers)
}

/// `Retry-After` is a number of seconds, or a date.
fn time_until(value: &HeaderValue) -> Option<Duration> {
    let text = value.to_str().ok()?;
    match text.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok(),
    }
}

impl Receiver {
    /// `url` is the server's, with or without an API's path. Credentials come from the environment.
    pub fn new(url: &str) -> Result<Self, SetupError> {
        if url.contains(['@', '?', '#']) {
            return Err(SetupError(format!(
                "--push takes no credentials and no query, since anyone can read our arguments; \
                 set {USER} and {PASSWORD}, or {TOKEN}, and give labels with --label"
            )));
        }
        let uri =
            url.parse::<Uri>().ok().filter(|uri| uri.host().is_some_and(|host| !host.is_empty()));
        if !matches!(uri.as_ref().and_then(Uri::scheme_str), Some("http" | "https")) {
            return Err(SetupError("--push takes a URL such as http://localhost:4040".into()));
        }
        let config = Agent::config_builder()
            .tls_config(tls_for(url).map_err(|error| SetupError(error.to_string()))?)
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false)
            // A redirect would turn the POST into a GET, or take the profile to another host.
            .max_redirects(0)
            .user_agent(concat!("stackbraid/", env!("CARGO_PKG_VERSION")));
        let base = url.trim_end_matches('/');
        let path = uri.as_ref().map_or("", |uri| uri.path().trim_end_matches('/'));
        let ending = [PATH, "/ingest"].into_iter().find(|ending| path.ends_with(ending));
        let url = format!("{}{PATH}", &base[..base.len() - ending.map_or(0, str::len)]);
        Ok(Self { agent: config.build().into(), url, headers: headers()? })
    }

    pub(super) fn url(&self) -> &str {
        &self.url
    }

    /// `body` is a `PushRequest`.
    pub(super) fn send(&self, body: &[u8]) -> Result<(), Failure> {
        let request = self.agent.post(&self.url).content_type("application/proto");
        let mut request = request.header("connect-protocol-version", "1");
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let mut response = request.send(body).map_err(|error| Failure {
            status: None,
            cause: error.to_string(),
            retry_after: None,
        })?;
        let (status, mut answer) = (response.status(), Vec::new());
        // Only the status counts, but a connection is used again only once its answer is read.
        let _ = response.body_mut().as_reader().take(LONGEST_ANSWER).read_to_end(&mut answer);
        if status.is_success() {
            return Ok(());
        }
        let explanation = match status.as_u16() {
            401 | 403 => format!(" (check {USER}, {PASSWORD}, {TOKEN} and {TENANT})"),
            _ => self.quotation(&String::from_utf8_lossy(&answer)),
        };
        let retry_after = response.headers().get(RETRY_AFTER).and_then(time_until);
        Err(Failure {
            status: Some(status.as_u16()),
            cause: format!("it answered {status}{explanation}"),
            retry_after: retry_after.map(|time| time.min(LONGEST_RETRY_AFTER)),
        })
    }

    /// The start of an answer, without the credentials that a server may echo.
    fn quotation(&self, answer: &str) -> String {
        let sent =
            self.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let secrets =
            [sent.map(|(_, secret)| secret.to_owned()), variable(PASSWORD), variable(TOKEN)];
        let hidden = secrets
            .iter()
            .flatten()
            .fold(answer.to_owned(), |text, secret| text.replace(secret, "[hidden]"));
        let start: String = hidden.trim().chars().take(LONGEST_QUOTATION).collect();
        if start.is_empty() { start } else { format!(" ({start})") }
    }
}
