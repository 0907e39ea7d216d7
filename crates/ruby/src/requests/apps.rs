//! Which Rack app a request goes to, when no Rails controller serves it.

use std::rc::Rc;

use stackbraid_cache::Cache;
use stackbraid_snapshot::Address;

use super::frames::Passage;
use crate::names::{Lookup, NamingError, ObjectCache};
use crate::object::{ClassName, Heap, Slot, Value, types};

/// No stack of middleware is taller, and no `map` longer.
const MAX_LAYERS: u64 = 256;
const RAILS: &str = "Rails::Railtie";
const MAP: &str = "Rack::URLMap";
const SINATRA: &str = "Sinatra::Base";
/// These choose among apps in ways that we can't follow.
const ROUTERS: [&str; 6] = [
    "ActionDispatch::Routing::RouteSet",
    "ActionDispatch::Routing::Mapper::Constraints",
    "ActionController::Metal",
    "Rack::Builder",
    "Rack::Cascade",
    "Sinatra::Wrapper",
];

/// What an object that takes an `env` does with it.
#[derive(Debug, PartialEq, Eq)]
enum Layer {
    /// It answers, and this is its class.
    App(String),
    /// The same, even if it passes other requests on.
    Sinatra(String),
    /// It passes the request on to its `@app`.
    Middleware(Address),
    /// A `Rack::URLMap`, with its paths and their apps in the order in which it tries them.
    Map(Vec<(String, Address)>),
    /// A Rails application or engine. All that it calls before its router is middleware.
    Rails,
    Router,
}

pub struct App {
    pub class: String,
    /// How many frames lead to it; 0 if it is only where the middleware leads.
    pub depth: u32,
    /// The application's own router has called it, and no engine's.
    pub is_mounted_in_rails: bool,
}

#[derive(Clone)]
pub struct Apps {
    layers: ObjectCache<Layer>,
    families: ObjectCache<Option<&'static str>>,
    /// What seemed to be an app, and has been seen to call another with its `env`.
    passing_on: Cache<String, ()>,
    pub has_rails: bool,
}

impl Default for Apps {
    fn default() -> Self {
        let passing_on = Cache::new("Rack apps that call others", |_| 64).lasting();
        let families = Cache::new("ancestors of Rack apps", |_| 0);
        Self { layers: Cache::new("Rack apps", |_| 128), families, passing_on, has_rails: false }
    }
}

fn read_map(heap: Heap<'_>, map: Address) -> Option<Vec<(String, Address)>> {
    let objects = heap.objects;
    let Value::Array(mapping) = objects.value(heap.ivar(map, "@mapping").ok()??).ok()? else {
        return None;
    };
    // Each is a host, a path, a pattern and an app. We don't read a request's host.
    let mounted = |entry| {
        if objects.element(entry, 0)?.0 != objects.layout.nil {
            return None;
        }
        Some((objects.string(objects.element(entry, 1)?)?, objects.element(entry, 3)?))
    };
    mapping.read(objects.memory, MAX_LAYERS).ok()?.into_iter().map(mounted).collect()
}

fn path_of(heap: Heap<'_>, class: Address, slot: &Slot) -> Option<String> {
    match heap.class_name(class, slot)? {
        ClassName::Path(path) => Some(path),
        _ => None,
    }
}

/// The nearest of a class's ancestors that has a meaning here. Most classes share most of theirs.
fn family(
    lookup: &mut Lookup<'_>,
    families: &ObjectCache<Option<&'static str>>,
    class: Address,
) -> Result<Option<&'static str>, NamingError> {
    let family = lookup.find(families, class, |lookup, heap, slot| {
        let path = path_of(heap, class, slot);
        let mut known = [RAILS, MAP, SINATRA].into_iter().chain(ROUTERS);
        if let Some(own) = known.find(|&known| Some(known) == path.as_deref()) {
            return Ok(Some(own));
        }
        let parent = heap.objects.superclass(class).or(Err(NamingError::Unreadable(class)))?;
        parent.non_null().map_or(Ok(None), |parent| family(lookup, families, parent))
    })?;
    Ok(*family)
}

/// `class` is the object's, or the object itself if it is a class.
fn read_layer(
    heap: Heap<'_>,
    (object, slot): (Address, &Slot),
    (class, family): (Address, Option<&str>),
) -> Option<Layer> {
    let objects = heap.objects;
    match family {
        Some(RAILS) => return Some(Layer::Rails),
        Some(MAP) => return Some(read_map(heap, object).map_or(Layer::Router, Layer::Map)),
        Some(SINATRA) | None => {}
        Some(_) => return Some(Layer::Router),
    }
    // A Sinatra app that is used as middleware answers its own routes.
    let may_pass_on = slot.ruby_type() == types::OBJECT && family != Some(SINATRA);
    let inner = if may_pass_on { heap.ivar(object, "@app").ok()? } else { None };
    Some(match inner {
        Some(inner) if Value::immediate(objects.layout, inner).is_none() => {
            Layer::Middleware(inner)
        }
        _ => {
            let path = path_of(heap, class, &objects.slot(class)?);
            let kind = if family == Some(SINATRA) { Layer::Sinatra } else { Layer::App };
            kind(path.unwrap_or_else(|| "(anonymous)".into()))
        }
    })
}

/// The rest of a path, if it lies under a mount point.
fn under<'a>(path: &'a str, mount: &str) -> Option<&'a str> {
    path.strip_prefix(mount).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Apps {
    fn layer(
        &mut self,
        lookup: &mut Lookup<'_>,
        object: Address,
    ) -> Result<Rc<Layer>, NamingError> {
        let layer = lookup.find(&self.layers, object, |lookup, heap, slot| {
            let unreadable = NamingError::Unreadable(object);
            let class = match slot.ruby_type() {
                types::CLASS | types::MODULE => object,
                _ => heap.objects.class_of(object).or(Err(unreadable))?,
            };
            let family = family(lookup, &self.families, class)?;
            read_layer(heap, (object, slot), (class, family)).ok_or(unreadable)
        })?;
        self.has_rails |= *layer == Layer::Rails;
        Ok(layer)
    }

    /// `passages` are the frames that were called with the request's `env`, root first.
    pub fn find(
        &mut self,
        lookup: &mut Lookup<'_>,
        passages: &[&Passage<'_>],
        path: &str,
    ) -> Result<Option<App>, NamingError> {
        let mut layers = Vec::new();
        for passage in passages {
            layers.push(match passage.iseq.identity.is_block() {
                true => Rc::new(Layer::App("Proc".into())),
                false => self.layer(lookup, passage.receiver(lookup))?,
            });
        }
        // Lambdas share a class, so each is known by its place.
        let key = |class: &str, at: Option<&&Passage<'_>>| match at.map(|at| &at.iseq.identity) {
            Some(block) if block.is_block() => block.code.start().to_string(),
            _ => class.to_owned(),
        };
        for (index, pair) in layers.windows(2).enumerate() {
            if let Layer::App(class) = &*pair[0]
                && (pair[0] != pair[1] || passages[index].iseq.identity.is_block())
            {
                self.passing_on.get_or_insert_with(key(class, passages.get(index)), || ());
            }
        }
        let last_router =
            layers.iter().rfind(|layer| matches!(***layer, Layer::Rails | Layer::Router));
        let Some((leafmost, outer)) = layers.split_last() else { return Ok(None) };
        if last_router.is_some_and(|router| **router == Layer::Rails) {
            return Ok(None);
        }
        // Once a router or a map has cut a mount point off the path, we don't know what is left.
        let is_mounted = outer.iter().any(|layer| matches!(**layer, Layer::Map(_) | Layer::Router));
        let mut rest = if is_mounted || path.contains("//") { None } else { Some(path) };
        let mut layer = Rc::clone(leafmost);
        for hops in 0..MAX_LAYERS {
            let inner = match &*layer {
                Layer::App(class)
                    if self
                        .passing_on
                        .get(&key(class, passages.last().filter(|_| hops == 0)))
                        .is_some() =>
                {
                    break;
                }
                Layer::App(class) | Layer::Sinatra(class) => {
                    let depth = if hops == 0 { layers.len() as u32 } else { 0 };
                    let engines = outer.iter().filter(|layer| ***layer == Layer::Rails).count();
                    let is_mounted_in_rails = engines == 1;
                    return Ok(Some(App { class: class.clone(), depth, is_mounted_in_rails }));
                }
                Layer::Middleware(inner) => *inner,
                Layer::Map(mounts) => {
                    let serves = |(mount, app): &(String, _)| Some((under(rest?, mount)?, *app));
                    let Some((left, app)) = mounts.iter().find_map(serves) else { break };
                    rest = Some(left);
                    app
                }
                Layer::Rails | Layer::Router => break,
            };
            layer = self.layer(lookup, inner)?;
        }
        Ok(None)
    }
}
