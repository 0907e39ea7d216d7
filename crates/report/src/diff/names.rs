//! A function's name without what changes from one build, deploy or start to the next.

use std::sync::LazyLock;

use regex_lite::Regex;
use stackbraid_profile::aggregate::is_own;
use stackbraid_profile::{Frame, Kind};

/// Stands for all time in the garbage collector.
pub const COLLECTOR: &str = "[garbage collection]";

const RULES: [(&str, &str); 9] = [
    // Code without a symbol is known only by its library, whatever the version of that.
    (r"^([^ ]+?)(?:-[0-9.]+)?\.so[0-9.]*(?:\+0x[0-9a-f]+)?$", "$1.so"),
    (r"\+0x[0-9a-f]+$", ""),
    // Anonymous classes and singletons.
    (r":0x[0-9a-f]{4,}", ""),
    // A template that Rails or Tilt has compiled into a method.
    (r"((?:^|[#. ])_\w+?)_{2,3}[0-9]{4,}_[0-9]+$", "$1"),
    (r"__tilt_[0-9]+", "__tilt"),
    // An example's line.
    (r"(> \([^()]+):[0-9]+\)$", "$1)"),
    // What C# makes of lambdas, local functions, iterators and async methods.
    (r"(>[bd]_|__DisplayClass)_?[0-9]+(?:_[0-9]+)?", "$1"),
    (r"(>g__\w+)\|[0-9]+(?:_[0-9]+)?", "$1"),
    // Suffixes of compilers, as other tools leave them.
    (
        r"(?:::h[0-9a-f]{16}|\.cold|\.(?:llvm|lto_priv|part|isra|constprop)\.[0-9]+|_\[[kwij]\])+$",
        "",
    ),
];

pub fn stable(name: &str) -> String {
    static COMPILED: LazyLock<[(Regex, &str); RULES.len()]> =
        LazyLock::new(|| RULES.map(|(pattern, with)| (Regex::new(pattern).expect("tested"), with)));
    COMPILED.iter().fold(name.to_owned(), |name, (pattern, with)| {
        pattern.replace_all(&name, *with).into_owned()
    })
}

/// The name by which a function is matched between two profiles.
pub fn stable_name(frame: &Frame) -> String {
    let name = stable(&frame.name);
    distinguishing_file(frame).map_or(name.clone(), |file| format!("{name} ({file})"))
}

/// The last part of the path, for Ruby code whose name alone says little: `call`, `<class:Post>`.
fn distinguishing_file(frame: &Frame) -> Option<&str> {
    let has_owner = frame.name.contains(['#', '.'])
        || frame.name.ends_with("<main>")
        || frame.name.contains("<internal:");
    if frame.kind != Kind::Ruby || has_owner {
        return None;
    }
    frame.file.as_deref()?.rsplit('/').next()
}

/// How well a function serves to name a change that several have in common, best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    OwnMethod,
    /// A block, or a file's top level.
    OwnBlock,
    OtherMethod,
    Native,
    /// All of a library that has no symbols.
    Unnamed,
    /// A gap is our failure to read a stack, and no function of the program.
    Gap,
}

impl Tier {
    pub fn is_own(self) -> bool {
        self <= Self::OwnBlock
    }
}

pub fn tier(frame: &Frame) -> Tier {
    // Collapsed stacks may have no files, and then any method may be the application's.
    let is_own = is_own(frame) || frame.file.is_none() && frame.code.is_none();
    let is_named = !["block ", "<"].iter().any(|start| frame.name.starts_with(start));
    match frame.kind {
        Kind::Ruby | Kind::Dotnet if is_own && is_named => Tier::OwnMethod,
        Kind::Ruby | Kind::Dotnet if is_own => Tier::OwnBlock,
        Kind::Ruby | Kind::Dotnet | Kind::Cfunc => Tier::OtherMethod,
        Kind::Native if &*frame.name == COLLECTOR => Tier::OtherMethod,
        Kind::Native if frame.name.contains("+0x") || frame.stands_for_library() => Tier::Unnamed,
        Kind::Native | Kind::Jit | Kind::Kernel => Tier::Native,
        Kind::Gap => Tier::Gap,
    }
}

#[cfg(test)]
mod tests {
    use super::stable;

    #[test]
    fn names_of_two_deploys_match() {
        for (one, other) in [
            ("libz.so.1.2.13+0x4a10", "libz.so.1.3+0x51f0"),
            ("libruby-3.1.so.3.1.2+0x10", "libruby.so.3.4.8+0x20"),
            ("libz.so.1.2.13", "libz.so.1.3"),
            ("block in <main> (a_spec.rb:7)", "block in <main> (a_spec.rb:12)"),
            ("ruby+0x10", "ruby+0x2f"),
            ("#<Class:0x00007f3a12bc>#call", "#<Class:0x000055d0aa10>#call"),
            (
                "block in V#_app_views_posts_html_erb__4411298_1200",
                "block in V#_app_views_posts_html_erb___93311208_88",
            ),
            (
                "App.Cart.<>c__DisplayClass3_0.<Total>b__0",
                "App.Cart.<>c__DisplayClass12_1.<Total>b__4_1",
            ),
            ("App.Cart.<Load>d__7.MoveNext", "App.Cart.<Load>d__11.MoveNext"),
            ("App.<Main>g__Work|0_1", "App.<Main>g__Work|2_0"),
            ("gc_mark.isra.0.cold", "gc_mark"),
        ] {
            assert_eq!(stable(one), stable(other));
        }
    }

    #[test]
    fn ordinary_names_are_kept() {
        for name in [
            "Digest::SHA256#update",
            "sha1_block_2",
            "V2::Api#step_10_2",
            "block (2 levels) in A#+",
            "日本語",
        ] {
            assert_eq!(stable(name), name);
        }
    }
}
