//! Which Rack app Rails has mounted where.
//!
//! Rails' router leaves the mount point in `SCRIPT_NAME`. Once an app has been seen at work there,
//! that names it for the samples in middleware too.

use stackbraid_cache::Cache;

#[derive(Clone)]
pub struct Mounts(Cache<String, Option<String>>);

impl Default for Mounts {
    fn default() -> Self {
        Self(Cache::new("mount points", |_| 128).lasting())
    }
}

impl Mounts {
    /// Notes the class that was seen at a mount point; `None` for a controller. One that has been
    /// seen with two names nothing.
    pub fn note(&self, mount: String, app: Option<&str>) {
        let is_shared = self.0.get(&mount).is_some_and(|known| known.as_deref() != app);
        if !mount.is_empty() {
            self.0.insert(mount, if is_shared { None } else { app.map(str::to_owned) });
        }
    }

    pub fn app_at(&self, mount: &String) -> Option<String> {
        self.0.get(mount)?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mount_point_with_one_app_names_it() {
        let mounts = Mounts::default();
        for (mount, app) in [
            ("/health", Some("Health")),
            ("/health", Some("Health")),
            ("/api", Some("V1")),
            ("/api", Some("V2")),
            ("/api", Some("V2")),
            ("/shop", Some("Proc")),
            ("/shop", None),
            ("", Some("Proc")),
        ] {
            mounts.note(mount.into(), app);
        }
        let found = ["/health", "/api", "/shop", ""].map(|mount| mounts.app_at(&mount.into()));
        assert_eq!(found, [Some("Health".into()), None, None, None]);
    }
}
