//! Fetching debug files from the servers in `DEBUGINFOD_URLS`, into the cache that other tools share.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs, io};

const TIME_TO_ANSWER: Duration = Duration::from_secs(10);
const TIME_TO_SEND: Duration = Duration::from_secs(300);
const LARGEST_FILE: u64 = 4 << 30;

pub struct Debuginfod {
    /// Those that have not failed.
    servers: Vec<String>,
    cache: Option<PathBuf>,
}

impl Debuginfod {
    pub fn from_environment() -> Self {
        let servers = env::var("DEBUGINFOD_URLS").unwrap_or_default();
        let servers = servers
            .split_whitespace()
            .filter(|url| url.contains("://"))
            .map(|url| url.trim_end_matches('/').to_owned());
        let caches = env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".cache")));
        let cache = env::var_os("DEBUGINFOD_CACHE_PATH")
            .map(PathBuf::from)
            .or_else(|| Some(caches?.join("debuginfod_client")));
        Self { servers: servers.collect(), cache }
    }

    /// The path of the debug file with this id. A server that fails is not asked again.
    pub fn fetch(&mut self, build_id: &str) -> Result<Option<PathBuf>, (String, io::Error)> {
        let Some(cache) = &self.cache else {
            return Ok(None);
        };
        let path = cache.join(build_id).join("debuginfo");
        let mut outcome = Ok(None);
        self.servers.retain(|server| {
            // An empty file is how other clients note that a server had none.
            let is_cached = fs::metadata(&path).is_ok_and(|cached| cached.len() > 0);
            match if is_cached {
                Ok(true)
            } else {
                download(&format!("{server}/buildid/{build_id}/debuginfo"), &path)
            } {
                Ok(true) => outcome = Ok(Some(path.clone())),
                Ok(false) => {}
                Err(error) => {
                    outcome = Err((server.clone(), error));
                    return false;
                }
            }
            true
        });
        outcome
    }
}

/// Returns whether the server has it.
fn download(url: &str, path: &std::path::Path) -> io::Result<bool> {
    let request = ureq::get(url)
        .config()
        .tls_config(stackbraid_https::tls_for(url)?)
        .timeout_connect(Some(TIME_TO_ANSWER))
        .timeout_recv_response(Some(TIME_TO_ANSWER));
    let response = match request.timeout_recv_body(Some(TIME_TO_SEND)).build().call() {
        Err(ureq::Error::StatusCode(404)) => return Ok(false),
        response => response.map_err(ureq::Error::into_io)?,
    };
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    io::copy(&mut response.into_body().into_with_config().limit(LARGEST_FILE).reader(), &mut file)?;
    file.persist(path)?;
    Ok(true)
}
