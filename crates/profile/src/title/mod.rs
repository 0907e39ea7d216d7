//! What a process is called. A command's arguments can be secrets, so a title has none of them
//! unless they were asked for.

mod command;
#[cfg(test)]
mod tests;
mod url;

/// An argument shorter than this is in a title by chance, like the 1 of `worker 1`.
const SHORTEST_ARGUMENT: usize = 3;
const MAX_ARGUMENTS: usize = 100;

/// Gives one process its title, each time that its command line is read. A fork takes a clone.
#[derive(Debug, Clone)]
pub struct Titler {
    values: bool,
    /// Those that it had before it overwrote them with a title, which may repeat them.
    arguments: Vec<String>,
}

impl Titler {
    /// With `values`, a title is the whole command line.
    pub fn new(values: bool) -> Self {
        Self { values, arguments: Vec::new() }
    }

    /// `None` if there are no words, as when the process has exited.
    pub fn title(&mut self, command_line: &[String]) -> Option<String> {
        // `setproctitle` leaves one word, and fills the rest with NULs or spaces.
        let length = command_line.iter().rposition(|word| !word.trim().is_empty())? + 1;
        let words: Vec<_> = command_line[..length].iter().map(String::as_str).collect();
        if self.values {
            return Some(words.join(" ").trim_end().to_owned());
        }
        let arguments = &words[1..];
        if arguments.is_empty() {
            return Some(of_own_title(&self.without_arguments(words[0])));
        }
        let values = arguments.iter().filter_map(|word| Some(word.split_once('=')?.1));
        let all = arguments.iter().copied().chain(values);
        let long = all.filter(|word| word.len() >= SHORTEST_ARGUMENT).take(MAX_ARGUMENTS);
        self.arguments = long.map(str::to_owned).collect();
        // A program's name can be a title too, as with `exec -a`.
        let is_path = command::runs_scripts(words[0]);
        let program = if is_path { words[0].to_owned() } else { of_own_title(words[0]) };
        Some(of_words(&[&[program.as_str()], arguments].concat()))
    }

    fn without_arguments(&self, title: &str) -> String {
        if is_command(title) {
            return title.to_owned();
        }
        // An option must stay for now, since it tells that the words after it are arguments.
        let plain = self.arguments.iter().filter(|argument| !is_option(argument));
        plain.fold(format!("{title} "), |title, word| title.replace(&format!(" {word} "), " "))
    }
}

fn is_option(word: &str) -> bool {
    word.starts_with('-') && word.trim_start_matches('-').starts_with(char::is_alphanumeric)
}

/// Whether a title only repeats a command line, as Bundler's `/usr/bin/rake db:seed KEY=x` does.
fn is_command(title: &str) -> bool {
    let first = title.split_whitespace().next().unwrap_or_default();
    first.contains('/') && !first.contains("://")
        || first.ends_with(".rb")
        || command::runs_scripts(first)
}

fn of_words(words: &[&str]) -> String {
    let name: Vec<_> = command::name(words).into_iter().map(url::without_secrets).collect();
    name.join(" ")
}

/// The title of a command line whose words have been joined by spaces.
pub fn of_command(line: &str) -> String {
    of_words(&line.split_whitespace().collect::<Vec<_>>())
}

/// The length of a relative path with spaces at a title's start, as in Bundler's `my app/run KEY=x`.
fn words_in_path(title: &str) -> Option<usize> {
    let (before, after) = title.trim().split_once('/')?;
    let is_plain = before.chars().all(|c| c.is_alphanumeric() || " ._-".contains(c));
    let is_path = is_plain && !before.ends_with(' ') && after.starts_with(char::is_alphabetic);
    is_path.then(|| before.split(' ').count())
}

/// What may be shown of a title that a process gave itself.
pub fn of_own_title(title: &str) -> String {
    if is_command(title) {
        return of_command(title);
    }
    // Unicorn's is `unicorn worker[0]` and then its arguments. A login shell's is `-bash`.
    let words =
        title.trim().split(' ').enumerate().take(words_in_path(title).unwrap_or(usize::MAX));
    let own = words.take_while(|&(index, word)| index == 0 || !is_option(word));
    own.map(|(_, word)| url::without_secrets(word)).collect::<Vec<_>>().join(" ")
}
