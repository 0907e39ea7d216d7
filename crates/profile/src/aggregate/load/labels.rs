//! Names for the Ruby frames whose labels say too little, or differ between processes.

use crate::aggregate::{is_own, short_file};
use crate::{Frame, Kind};

const TOP: &str = "<top (required)>";
const LOADERS: [&str; 3] = ["require", "require_relative", "load"];
const TEST_RUNNERS: [&str; 2] = ["RSpec::Core::Example#", "Minitest::Test#run"];

/// What the frames so far, from the root, mean for the next one's name.
#[derive(Default, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Labels {
    /// The last method loads a file.
    is_loading: bool,
    is_in_test: bool,
}

/// `block (2 levels) in `, and the method that the block is in.
fn split_block(label: &str) -> (&str, &str) {
    let start = label.rfind(" in ").map_or(0, |at| at + " in ".len());
    label.split_at(start)
}

/// Rails and Tilt compile a template into a method whose name ends in a number of that process.
pub fn name_template(frame: &mut Frame) {
    let Some(file) = frame.file.as_deref() else { return };
    let (block, method) = split_block(&frame.name);
    let method = method.rsplit(['#', '.']).next().unwrap_or(method);
    let stem = method.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_compiled = method.starts_with('_') && stem.ends_with('_') && stem != method;
    if frame.kind == Kind::Ruby && is_compiled && method.contains("__") && !file.ends_with(".rb") {
        frame.name = format!("{block}{}", short_file(file)).into();
    }
}

impl Labels {
    /// Takes the next frame. A file's top level gets that file in its name, and an example its line too.
    pub fn enter(&mut self, frame: &mut Frame) {
        if !frame.kind.is_method() {
            return;
        }
        let Self { is_loading, is_in_test } = *self;
        let (block, method) = split_block(&frame.name);
        self.is_loading =
            method.rsplit(['#', '.']).next().is_some_and(|end| LOADERS.contains(&end));
        self.is_in_test |= TEST_RUNNERS.iter().any(|runner| method.starts_with(runner));
        let Some(file) = frame.file.as_deref().map(short_file) else { return };
        let is_example =
            is_in_test && !block.is_empty() && method.starts_with('<') && is_own(frame);
        frame.name = match frame.line {
            Some(line) if is_example => format!("{} ({file}:{line})", frame.name).into(),
            _ if method == TOP => format!("{} ({file})", frame.name).into(),
            // Bootsnap compiles each file as if it were the main script.
            _ if is_loading && &*frame.name == "<main>" => format!("{TOP} ({file})").into(),
            _ => return,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The name of the last of these labels, which runs at line 7 of `file`.
    fn name(callers: &[&str], label: &str, file: &str) -> String {
        let mut labels = Labels::default();
        callers.iter().for_each(|&caller| labels.enter(&mut Frame::new(Kind::Cfunc, caller)));
        let mut frame =
            Frame { file: Some(file.into()), line: Some(7), ..Frame::new(Kind::Ruby, label) };
        name_template(&mut frame);
        labels.enter(&mut frame);
        frame.name.to_string()
    }

    #[test]
    fn a_template_is_named_for_its_file() {
        let file = "/app/app/views/posts/index.html.erb";
        for (label, expected) in [
            ("_app_views_posts_index_html_erb__4411298_1200", "app/views/posts/index.html.erb"),
            ("block in V#_app_views_posts___93_88", "block in app/views/posts/index.html.erb"),
            ("Tilt::CompiledTemplates#__tilt_920", "app/views/posts/index.html.erb"),
        ] {
            assert_eq!(name(&[], label, file), expected);
        }
        assert_eq!(name(&[], "Parser#_reduce__12", "/app/parser.rb"), "Parser#_reduce__12");
        assert_eq!(name(&[], "Parser#_reduce_12", "parser.y"), "Parser#_reduce_12");
    }

    #[test]
    fn a_required_file_and_an_example_say_which_they_are() {
        let gem = "/gems/rack-3.1.0/lib/rack/utils.rb";
        assert_eq!(name(&["Kernel#require"], TOP, gem), "<top (required)> (rack/utils.rb)");
        assert_eq!(name(&["Kernel#require"], "<main>", gem), "<top (required)> (rack/utils.rb)");
        assert_eq!(name(&[], "<main>", "job.rb"), "<main>");
        assert_eq!(
            name(&["RSpec::Core::Example#run"], "block in <top (required)>", "/x/spec/a_spec.rb"),
            "block in <top (required)> (spec/a_spec.rb:7)"
        );
        assert_eq!(
            name(&["block in Minitest::Test#run"], "block in <class:ATest>", "test/a_test.rb"),
            "block in <class:ATest> (test/a_test.rb:7)"
        );
    }
}
