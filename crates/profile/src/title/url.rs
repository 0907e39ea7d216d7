//! Taking the credentials and the query out of a URL in a title. Such URLs are often not valid:
//! a password has a bare `/` or `@`, several are joined by commas, or there is no scheme. A parser
//! would refuse those, so this works on the text, and in doubt removes too much.

/// A word of a title, with neither.
pub fn without_secrets(word: &str) -> String {
    // Puma puts its URLs in brackets.
    let inner = word.trim_end_matches([')', ']', '>', '"', '\'']);
    let (address, query) = inner.split_at(query_start(inner).unwrap_or(inner.len()));
    let mut parts: Vec<_> = address.split("://").collect();
    for (index, part) in parts.iter_mut().enumerate() {
        let Some((before, host)) = part.rsplit_once('@') else { continue };
        // Not the `@` of `worker@host` or of `https://host/@name`.
        if before.contains(':') || index > 0 && !before.contains('/') {
            *part = host;
        }
    }
    // What looked like a query may be the rest of a password.
    if let Some(last) = parts.last_mut().filter(|last| query.contains('@') && !last.contains('/')) {
        *last = "";
    }
    parts.join("://") + &word[inner.len()..]
}

fn query_start(word: &str) -> Option<usize> {
    match word.find("://") {
        Some(scheme) if !word[..scheme].contains('?') => {
            Some(scheme + word[scheme..].find(['?', '#', ';'])?)
        }
        _ if word.contains(['/', '=']) => word.find('?'),
        _ => None,
    }
}
