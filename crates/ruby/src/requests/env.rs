//! What Rack's `env` says of a request, and what Rails adds to it.

use stackbraid_runtime::Endpoint;
use stackbraid_snapshot::Address;

use super::keys::{self, Key, Keys};
use super::mounts::Mounts;
use crate::names::{Lookup, NamingError};
use crate::object::Entry;

/// A client may send any word as a method, so the others share one name.
const METHODS: [&str; 9] =
    ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RequestLine {
    pub method: &'static str,
    /// Without the query.
    pub path: String,
    /// The String that the path came as, which is new in each request even if `env` is not.
    pub string: Option<Address>,
}

pub struct Env<'a> {
    pub keys: &'a mut Keys,
    pub entries: Vec<Entry>,
}

type Text = Result<Option<(Address, String)>, NamingError>;

impl Env<'_> {
    fn text(&mut self, lookup: &mut Lookup<'_>, key: Key) -> Text {
        self.keys.text(lookup, &self.entries, &[key])
    }

    pub fn mount(&mut self, lookup: &mut Lookup<'_>) -> Result<String, NamingError> {
        Ok(self.text(lookup, Key::ScriptName)?.unwrap_or_default().1)
    }

    /// `None` if the Hash is no `env`.
    pub fn request_line(
        &mut self,
        lookup: &mut Lookup<'_>,
    ) -> Result<Option<RequestLine>, NamingError> {
        let Some((_, method)) = self.text(lookup, Key::RequestMethod)? else { return Ok(None) };
        let method = METHODS.into_iter().find(|&known| known == method).unwrap_or("OTHER");
        // Mounting an app moves part of `PATH_INFO` to `SCRIPT_NAME`, so the server's own
        // `REQUEST_PATH` is better. Rack does not require it.
        let (string, mut path) = match self.text(lookup, Key::RequestPath)? {
            Some((string, path)) => (Some(string), path),
            None => {
                let mount = self.mount(lookup)?;
                let (string, rest) = self.text(lookup, Key::PathInfo)?.unwrap_or_default();
                (mount.is_empty().then_some(string), mount + &rest)
            }
        };
        path.truncate(path.find(['?', '#']).unwrap_or(path.len()));
        Ok(Some(RequestLine { method, path, string }))
    }

    /// Where Rails' router has sent the request, if it has yet.
    pub fn routed(
        &mut self,
        lookup: &mut Lookup<'_>,
        mounts: &Mounts,
        method: &str,
    ) -> Result<Option<Endpoint>, NamingError> {
        let Some(controller) = self.keys.value(lookup, &self.entries, Key::ControllerInstance)?
        else {
            let app = mounts.app_at(&self.mount(lookup)?);
            return Ok(app.map(|app| Endpoint { name: format!("{app} {method}"), rank: 0 }));
        };
        let Some(hash) = self.keys.value(lookup, &self.entries, Key::PathParameters)? else {
            return Ok(None);
        };
        let parameters = lookup.proven(|_, heap| keys::entries(heap, hash))?.unwrap_or_default();
        let routed = self.keys.text(lookup, &parameters, &[Key::Controller])?;
        let action = self.keys.text(lookup, &parameters, &[Key::Action])?;
        Ok(match (lookup.class_path_of(controller)?, routed, action) {
            (Some(class), Some((_, routed)), Some((_, action))) if is_class_of(&class, &routed) => {
                Some(Endpoint::certain(format!("{class}#{action}")))
            }
            _ => None,
        })
    }
}

/// An error page is routed with the same `env`, and has its parameters before it has its controller.
fn is_class_of(class: &str, controller: &str) -> bool {
    let letters = |text: &str| text.replace(['_', '/', ':'], "").to_lowercase();
    letters(class) == letters(controller) + "controller"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_controllers_class_is_known_by_the_name_in_its_route() {
        assert!(is_class_of("Admin::LineItemsController", "admin/line_items"));
        assert!(is_class_of("API::V1::UsersController", "api/v1/users"));
        assert!(!is_class_of("OrdersController", "errors"));
    }
}
