//! What the mixed view makes of native frames, which depends on what called them.
//!
//! ```text
//! recorded                       mixed
//! Zlib.deflate                   Zlib.deflate
//! zlib.so+0x51f0                 zlib.so          a run of unnamed frames is its library
//! zlib.so+0x4a10
//! rb_str_modify_expand                            the interpreter's work counts for the method,
//! realloc                                         and so does what it has libc do
//! ```

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::{Frame, Kind, Module, Role};

/// How the libraries' names begin that the interpreter does its own work with.
const SUPPORT_LIBRARIES: [&str; 11] = [
    "libc.so",
    "libc-",
    "libm.so",
    "libm-",
    "libpthread",
    "libgmp",
    "libjemalloc",
    "libgcc_s",
    "ld-",
    "[vdso]",
    "linux-vdso",
];
/// Words in the names of libc's functions that wait or transfer. They say what a thread is blocked in.
const SYSTEM_CALL_WORDS: [&str; 31] = [
    "accept",
    "accept4",
    "clockwait",
    "connect",
    "fdatasync",
    "flock",
    "fsync",
    "futex",
    "getaddrinfo",
    "nanosleep",
    "poll",
    "ppoll",
    "pread64",
    "pwait",
    "pwrite64",
    "read",
    "readv",
    "recv",
    "recvfrom",
    "recvmsg",
    "select",
    "send",
    "sendmsg",
    "sendto",
    "syscall",
    "timedwait",
    "wait",
    "wait4",
    "waitpid",
    "write",
    "writev",
];

impl Module {
    /// Whether it is `libruby`, or a `ruby` that has that linked in.
    pub fn is_interpreter(&self) -> bool {
        let name = self.file_name();
        let rest = name.strip_prefix("libruby").or(name.strip_prefix("ruby"));
        let is_version = |text: &str| text.chars().all(|c| c.is_ascii_digit() || ".-".contains(c));
        rest.is_some_and(|rest| is_version(&rest.trim_end_matches(" (deleted)").replace(".so", "")))
    }

    /// Whether it is libc, or another library that the interpreter does its own work with.
    pub(crate) fn supports_interpreter(&self) -> bool {
        SUPPORT_LIBRARIES.iter().any(|start| self.file_name().starts_with(start))
    }
}

/// What the frames so far, from the root, mean for the next.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Callers {
    has_ruby: bool,
    /// The last frame was the interpreter's work.
    is_in_interpreter: bool,
    /// The library whose unnamed frames are being merged, as a hash of its path.
    merging: Option<u64>,
}

impl Callers {
    /// Takes the next frame, and makes it plumbing if the mixed view hides it. Returns the frame
    /// that stands for its library, if it begins a run of unnamed ones.
    pub(super) fn enter(&mut self, frame: &mut Frame) -> Option<Frame> {
        // `a or b`, for the paths of a tail call, has no library of its own.
        if frame.kind == Kind::Native && frame.code.is_none() && frame.recovered.is_some() {
            let mut names = frame.name.split(" or ");
            if self.is_in_interpreter || names.all(|name| name.contains("+0x") || name == "another")
            {
                frame.role = Role::Plumbing;
            }
            return None;
        }
        let Some(module) = frame.native_code().map(|at| &at.module) else {
            self.has_ruby |= matches!(frame.kind, Kind::Ruby | Kind::Cfunc);
            // A C method of Ruby's own may jump straight to libc.
            (self.is_in_interpreter, self.merging) = (self.has_ruby, None);
            return None;
        };
        let is_system_call = frame.name.split('_').any(|word| SYSTEM_CALL_WORDS.contains(&word));
        self.is_in_interpreter = self.has_ruby && module.is_interpreter()
            || self.is_in_interpreter && module.supports_interpreter() && !is_system_call;
        if self.is_in_interpreter || frame.role == Role::Plumbing {
            frame.role = Role::Plumbing;
            return None;
        }
        if !frame.is_unnamed() {
            self.merging = None;
            return None;
        }
        let library = Some(FxBuildHasher.hash_one(&module.path));
        let mut stand_in = None;
        if frame.recovered.is_none() && self.merging != library {
            self.merging = library;
            let named = Frame::new(Kind::Native, module.file_name());
            stand_in = Some(Frame { code: frame.code.clone(), ..named });
        }
        frame.role = Role::Plumbing;
        stand_in
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use crate::view::{FrameFilter, View};
    use crate::{Certainty, CodeAddress, Frame, Kind, Module, Recovered, Spot};

    /// A native frame is written `name@library`, and a doubtful tail call `name?`.
    fn shown(view: View, stack: &str) -> String {
        let frame = |text: &str| {
            if let Some(name) = text.strip_suffix('?') {
                let recovered = Some((Recovered::TailCall, Certainty::Ambiguous));
                return Rc::new(Frame { recovered, ..Frame::new(Kind::Native, name) });
            }
            let Some((name, library)) = text.split_once('@') else {
                return Rc::new(Frame::new(Kind::Ruby, text));
            };
            let module = Rc::new(Module { path: format!("/lib/{library}"), build_id: "".into() });
            let name = if name.is_empty() { format!("{library}+0x10") } else { name.into() };
            let code = Some(CodeAddress { module, offset: 16, spot: Spot::Instruction });
            Rc::new(Frame { code, ..Frame::new(Kind::Native, name) })
        };
        let stack: Vec<_> = stack.split(' ').map(frame).collect();
        let frames = FrameFilter { view, recovered: true }.apply(&stack, &mut |_| None);
        frames.iter().map(|frame| &*frame.name).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_interpreters_work_counts_for_its_method_with_or_without_symbols() {
        for (stack, mixed) in [
            ("a @libruby-3.1.so.3.1.2 rb_str_cmp@libruby-3.1.so.3.1.2 memcmp@libc.so.6", "a"),
            ("a sort@ruby qsort_r@libc.so.6 @libc.so.6 rb_yield@ruby b", "a b"),
            ("a to_s@ruby big2str? @ruby", "a"),
            ("a parse@oj.so scan? next@oj.so", "a parse scan next"),
            ("a rb_io_wait@ruby3.1 ppoll@libc.so.6", "a ppoll"),
            ("a parse@oj.so rb_str_new@libruby.so.3.4 malloc@libc.so.6", "a parse"),
            ("a parse@ruby_parser.so malloc@libc.so.6", "a parse malloc"),
            ("start_thread@libc.so.6 timer@ruby", "start_thread timer"),
        ] {
            assert_eq!(shown(View::Mixed, stack), mixed);
        }
    }

    #[test]
    fn a_run_of_unnamed_frames_is_one_frame_of_its_library() {
        let stack = "a @zlib.so @zlib.so deflate@libz.so @libz.so @libz.so";
        assert_eq!(shown(View::Mixed, stack), "a zlib.so deflate libz.so");
        assert_eq!(
            shown(View::All, stack),
            "a zlib.so+0x10 zlib.so+0x10 deflate libz.so+0x10 libz.so+0x10"
        );
    }
}
