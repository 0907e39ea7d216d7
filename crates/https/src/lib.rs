//! Which servers are trusted, for all that we send or fetch.

#![forbid(unsafe_code)]

use std::io;

use ureq::tls::{Certificate, TlsConfig};

/// Trusts the system's authorities, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`. Having none is a
/// failure only if the URL needs one.
pub fn tls_for(url: &str) -> io::Result<TlsConfig> {
    let found = rustls_native_certs::load_native_certs();
    if found.certs.is_empty() && url.to_ascii_lowercase().starts_with("https:") {
        let cause = found.errors.first().map(|error| format!(" ({error})")).unwrap_or_default();
        return Err(io::Error::other(format!(
            "no certificate authority was found{cause}; install ca-certificates, or set SSL_CERT_FILE"
        )));
    }
    let authorities = found.certs.iter().map(|der| Certificate::from_der(der).to_owned());
    Ok(TlsConfig::builder().root_certs(authorities.into()).build())
}
