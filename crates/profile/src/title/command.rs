//! Which words of a command line are its program and its script. After an option that is not known
//! here, the next word may be that option's value, so there is then no script.

/// How an interpreter's options are written.
struct Syntax {
    /// Letters that take no value.
    flags: &'static str,
    /// Letters whose value is the rest of the word.
    attached: &'static str,
    /// Letters whose value is the rest of the word, or else the next word.
    valued: &'static str,
    /// The beginnings of long options that take no value from the next word.
    long_flags: &'static [&'static str],
    /// Long options that do.
    long_valued: &'static [&'static str],
}

const NO_OPTIONS: Syntax =
    Syntax { flags: "", attached: "", valued: "", long_flags: &[], long_valued: &[] };

/// As in `proc_options` of CRuby's `ruby.c`. `-e` is left out, since no script follows it. More
/// letters can follow the digits of `-0777` and `-W0`; `-W:` takes the rest of the word.
const RUBY: Syntax = Syntax {
    flags: "01234567acdlnpsSUvwWy",
    attached: ":Fix",
    valued: "CEIrX",
    long_flags: &["debug", "disable-", "enable-", "jit", "mjit", "rjit", "verbose", "yjit", "zjit"],
    long_valued: &[
        "backtrace-limit",
        "crash-report",
        "disable",
        "enable",
        "encoding",
        "external-encoding",
        "internal-encoding",
        "parser",
    ],
};

/// No script follows `-c` or `-s`.
const SHELL: Syntax = Syntax {
    flags: "abefhilmnpuvxBCE",
    valued: "oO",
    long_flags: &["login", "noprofile", "norc", "posix"],
    ..NO_OPTIONS
};

const PYTHON: Syntax = Syntax { flags: "bBEIOsSu", valued: "WX", ..NO_OPTIONS };

const DOTNET: Syntax = Syntax {
    long_valued: &[
        "additional-deps",
        "additionalprobingpath",
        "depsfile",
        "fx-version",
        "roll-forward",
        "runtimeconfig",
    ],
    ..NO_OPTIONS
};

const BUNDLE_EXEC: Syntax = Syntax {
    long_flags: &["keep-file-descriptors", "no-keep-file-descriptors"],
    long_valued: &["gemfile"],
    ..NO_OPTIONS
};

impl Syntax {
    /// How many words an option takes up, itself included.
    fn length_of(&self, option: &str) -> Option<usize> {
        if let Some(name) = option.strip_prefix("--") {
            if self.long_valued.contains(&name) {
                return Some(2);
            }
            let is_flag = self.long_flags.iter().any(|flag| name.starts_with(flag));
            let has_value =
                name.split_once('=').is_some_and(|(name, _)| self.long_valued.contains(&name));
            return (is_flag || has_value).then_some(1);
        }
        let mut rest = option[1..].trim_start_matches(|letter| self.flags.contains(letter)).chars();
        match rest.next() {
            // A lone `-` stands for standard input.
            None => (option.len() > 1).then_some(1),
            Some(letter) if self.attached.contains(letter) => Some(1),
            Some(letter) if self.valued.contains(letter) => {
                Some(if rest.as_str().is_empty() { 2 } else { 1 })
            }
            Some(_) => None,
        }
    }

    /// The words from the script on.
    fn skip_options<'a, 'b>(&self, mut words: &'a [&'b str]) -> Option<&'a [&'b str]> {
        loop {
            match *words.first()? {
                "--" => return Some(&words[1..]),
                word if word.starts_with(['-', '+']) => {
                    words = words.get(self.length_of(word)?..)?;
                }
                _ => return Some(words),
            }
        }
    }
}

/// `ruby` for `/usr/bin/ruby3.1`.
fn family(program: &str) -> &str {
    let name = program.rsplit('/').next().unwrap_or_default();
    name.trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c))
}

fn syntax_of(program: &str) -> Option<&'static Syntax> {
    match family(program) {
        "ruby" => Some(&RUBY),
        "sh" | "ash" | "bash" | "dash" | "ksh" | "zsh" => Some(&SHELL),
        "python" => Some(&PYTHON),
        "node" | "perl" | "php" => Some(&NO_OPTIONS),
        "dotnet" => Some(&DOTNET),
        "bundle" | "bundler" => Some(&BUNDLE_EXEC),
        _ => None,
    }
}

pub fn runs_scripts(program: &str) -> bool {
    syntax_of(program).is_some()
}

/// The program, then its script, and so on: `ruby /usr/bin/bundle exec puma`.
pub fn name<'a>(mut words: &[&'a str]) -> Vec<&'a str> {
    let mut name = Vec::new();
    while let [program, arguments @ ..] = words {
        name.push(*program);
        let Some(syntax) = syntax_of(program) else { break };
        let arguments = match (family(program), arguments) {
            ("bundle" | "bundler", ["exec", rest @ ..]) => {
                name.push("exec");
                // Bundler gives a shell whatever is more than a program's name.
                let rest = syntax.skip_options(rest).unwrap_or_default();
                if rest.first().is_some_and(|word| word.contains([' ', '='])) {
                    break;
                }
                rest
            }
            ("bundle" | "bundler", _) => break,
            ("dotnet", ["exec", rest @ ..]) => rest,
            _ => arguments,
        };
        words = syntax.skip_options(arguments).unwrap_or_default();
    }
    name
}
