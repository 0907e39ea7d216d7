//! The request or job that a stack serves.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::time::Duration;

use stackbraid_snapshot::Address;

/// Tells a request from those before and after it in the same context.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RequestId {
    /// The context that runs it: a thread's, or a fiber's.
    pub context: Address,
    /// Of what stays the same while it lasts.
    pub digest: u64,
    /// An object that is made for each request, where the stack shows one.
    pub object: Option<Address>,
}

impl RequestId {
    /// `traits` are what stays the same.
    pub fn new(context: Address, traits: impl Hash, object: Option<Address>) -> Self {
        let mut hasher = DefaultHasher::new();
        traits.hash(&mut hasher);
        Self { context, digest: hasher.finish(), object }
    }

    /// Whether nothing tells the two apart.
    pub fn is(self, other: Self) -> bool {
        let is_other_object =
            self.object.zip(other.object).is_some_and(|(own, other)| own != other);
        (self.context, self.digest) == (other.context, other.digest) && !is_other_object
    }
}

/// A name from the program's code for a kind of work.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Endpoint {
    /// Such as `OrdersController#show`.
    pub name: String,
    /// An app may hand a request on to another, whose endpoint then has the higher rank.
    pub rank: u32,
}

impl Endpoint {
    /// One that no other outranks.
    pub fn certain(name: String) -> Self {
        Self { name, rank: u32::MAX }
    }
}

/// A request or job, as one stack shows it.
#[derive(Debug, Clone)]
pub struct Request {
    /// Which one it is.
    pub id: RequestId,
    /// `None` if this stack does not prove it.
    pub endpoint: Option<Endpoint>,
    /// Its path without the query. This is private.
    pub path: Option<String>,
}

/// The endpoints that requests have got since their stacks were read.
#[derive(Debug, Default)]
pub struct Routed {
    /// Each such request, with its endpoint.
    pub found: Vec<(RequestId, Endpoint)>,
    /// How soon more may be found, if any request still has none.
    pub retry_after: Option<Duration>,
}

/// What a stack says of requests and jobs.
#[derive(Debug, Default, Clone)]
pub enum Serving {
    /// It can't be told.
    #[default]
    Unknown,
    /// It can be told from a new copy, by the plan as it is now.
    NotCopied,
    /// This context serves none.
    Nothing(Address),
    /// It serves this one.
    Request(Rc<Request>),
}

impl Serving {
    /// The request, if there is one.
    pub fn request(&self) -> Option<&Request> {
        match self {
            Self::Request(request) => Some(request),
            _ => None,
        }
    }

    /// Whether the thread should be copied again, if it stands still.
    pub fn needs_new_copy(&self) -> bool {
        matches!(self, Self::NotCopied)
    }
}
