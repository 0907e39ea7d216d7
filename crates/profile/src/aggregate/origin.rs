//! Which gem, assembly or library a frame comes from, as far as its paths tell.

use serde::Serialize;

use crate::{Frame, Kind};

/// A kind of [`Origin`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum OriginKind {
    /// The program's own Ruby code.
    App,
    /// A gem, with its C extension.
    Gem,
    /// Ruby's standard library.
    Stdlib,
    /// A .NET assembly.
    Assembly,
    /// An ELF file.
    Library,
}

/// Where a frame comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub struct Origin<'a> {
    /// What it is.
    pub kind: OriginKind,
    /// Its name, without a version.
    pub name: &'a str,
}

const APP: Origin<'_> = Origin { kind: OriginKind::App, name: "(the program)" };
const STDLIB: Origin<'_> = Origin { kind: OriginKind::Stdlib, name: "stdlib" };

/// `rack` from `rack-3.1.0`, `nokogiri-1.16.0-x86_64-linux` or a checkout's `rack-0123456789ab`.
fn without_version(directory: &str) -> Option<&str> {
    let is_version = |rest: &str| {
        let word = rest.split('-').next().unwrap_or(rest);
        let is_number = word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.');
        is_number || rest.len() == 12 && rest.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    let mut dashes = directory.match_indices('-').map(|(dash, _)| dash);
    dashes.find(|&dash| is_version(&directory[dash + 1..])).map(|dash| &directory[..dash])
}

/// The gem that a path lies in, or the standard library.
fn installed(path: &str) -> Option<Origin<'_>> {
    let parts: Vec<&str> = path.trim_end_matches('>').split('/').collect();
    let is_series = |part: &str| part.starts_with(|c: char| c.is_ascii_digit());
    let gem = |name| Some(Origin { kind: OriginKind::Gem, name });
    let innermost = (0..parts.len()).rev().find_map(|index| match parts[index..] {
        ["gems", directory, _, ..] | ["extensions", _, _, directory, _, ..] => {
            gem(without_version(directory)?)
        }
        ["specifications", .., file] if file.ends_with(".gemspec") => gem("rubygems"),
        ["vendor_ruby" | "site_ruby", series, name, ..] if is_series(series) => {
            gem(name.split('.').next()?)
        }
        ["vendor_ruby" | "site_ruby", name, ..] => gem(name.split('.').next()?),
        [directory, "ruby", series, _, ..]
            if is_series(series)
                && (directory.starts_with("lib") || directory.ends_with("-gnu")) =>
        {
            Some(STDLIB)
        }
        _ => None,
    });
    innermost.or(path.starts_with("<internal:").then_some(STDLIB))
}

impl<'a> Origin<'a> {
    /// The gem or assembly of a frame. A C extension counts for its gem.
    pub fn package(frame: &'a Frame) -> Option<Self> {
        let module = frame.code.as_ref().map(|at| &*at.module);
        match frame.kind {
            Kind::Ruby => Some(installed(frame.file.as_deref()?).unwrap_or(APP)),
            Kind::Native => installed(&module?.path),
            Kind::Dotnet => {
                let file = module?.file_name();
                Some(Self { kind: OriginKind::Assembly, name: file.trim_end_matches(".dll") })
            }
            Kind::Cfunc | Kind::Jit | Kind::Kernel | Kind::Gap => None,
        }
    }

    /// The ELF file of a native frame, or the kernel's module.
    pub fn library(frame: &'a Frame) -> Option<Self> {
        let at =
            if frame.kind == Kind::Kernel { frame.code.as_ref() } else { frame.native_code() }?;
        Some(Self { kind: OriginKind::Library, name: at.module.file_name() })
    }

    /// Whether the program's author only uses it.
    pub fn is_framework(self) -> bool {
        match self.kind {
            OriginKind::App => false,
            OriginKind::Assembly => {
                matches!(self.name.split('.').next(), Some("System" | "Microsoft"))
            }
            OriginKind::Gem | OriginKind::Stdlib | OriginKind::Library => true,
        }
    }
}

/// Whether a frame is a method of the application itself: not of a gem or the standard library,
/// nor a launcher such as `bin/rails`.
pub fn is_own(frame: &Frame) -> bool {
    let is_launcher = || {
        let directory = frame.file.as_deref().and_then(|path| path.rsplit('/').nth(1));
        directory == Some("bin") && frame.name.starts_with('<')
    };
    frame.kind.is_method()
        && Origin::package(frame).is_some_and(|origin| !origin.is_framework())
        && !is_launcher()
}

/// The end of a Ruby file's path, which is the same wherever the program or its gems are installed.
pub fn short_file(path: &str) -> &str {
    // RubyGems hides its `require` from warnings as `<internal:/its/path.rb>`.
    let path = if path.starts_with("<internal:/") { path.trim_end_matches('>') } else { path };
    let starts = |directory: &str| {
        let found = path.rmatch_indices(directory).map(|(at, _)| at);
        found.into_iter().find(|&at| at == 0 || path[..at].ends_with('/'))
    };
    let after = |directory: &str| Some(&path[starts(directory)? + directory.len()..]);
    let short = match installed(path) {
        Some(STDLIB) => after("ruby/").and_then(|rest| Some(rest.split_once('/')?.1)),
        Some(_) => after("vendor_ruby/").or_else(|| {
            let (_, within_gem) = after("gems/")?.split_once('/')?;
            Some(within_gem.trim_start_matches("lib/"))
        }),
        None => {
            let directories = ["app/views/", "spec/", "test/", "config/", "lib/", "app/"];
            directories.into_iter().find_map(starts).map(|at| &path[at..])
        }
    };
    short.or(path.rsplit('/').next()).unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::{installed, short_file};

    #[test]
    fn a_short_file_has_nothing_of_where_it_is_installed() {
        for (path, expected) in [
            ("/usr/lib/ruby/gems/3.4.0/gems/rack-test-2.1.0/lib/rack/test.rb", "rack/test.rb"),
            ("/usr/lib/gems/puma-5.6.5/bin/puma", "bin/puma"),
            ("/usr/lib/ruby/3.1.0/net/http.rb", "net/http.rb"),
            ("/srv/releases/20260101/app/models/post.rb", "app/models/post.rb"),
            ("<internal:/usr/lib/ruby/3.1.0/rubygems/require.rb>", "rubygems/require.rb"),
            ("/app/config/boot.rb", "config/boot.rb"),
            ("/home/me/myapp/job.rb", "job.rb"),
        ] {
            assert_eq!(short_file(path), expected);
        }
    }

    #[test]
    fn a_path_tells_its_gem() {
        for (path, expected) in [
            ("/usr/lib/ruby/gems/3.4.0/gems/rack-test-2.1.0/lib/rack/test.rb", Some("rack-test")),
            ("/app/vendor/bundle/ruby/3.3.0/gems/pg-1.5.0-x86_64-linux/lib/pg.rb", Some("pg")),
            ("/usr/local/bundle/bundler/gems/http-2-0123456789ab/lib/a.rb", Some("http-2")),
            ("/gems/extensions/x86_64-linux/3.4.0/oj-3.16.1/oj/oj.so", Some("oj")),
            ("/usr/lib/ruby/vendor_ruby/rack/builder.rb", Some("rack")),
            ("/opt/ruby/lib/ruby/3.4.0/json/common.rb", Some("stdlib")),
            ("/usr/lib/x86_64-linux-gnu/ruby/3.1.0/zlib.so", Some("stdlib")),
            ("<internal:kernel>", Some("stdlib")),
            ("/home/me/gems/my-shop/app/post.rb", None),
            ("/home/me/ruby/2024/day.rb", None),
        ] {
            assert_eq!(installed(path).map(|origin| origin.name), expected, "{path}");
        }
    }
}
