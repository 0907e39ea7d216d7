//! Frames, and what debug information says about them.

use std::rc::Rc;

use serde::Serialize;

/// Frames, root first.
pub type Stack = Vec<Rc<Frame>>;

/// Makes `stack` a copy of `other`, and leaves alone the root end that they share, which is mostly
/// nearly all.
pub fn copy_stack(other: &[Rc<Frame>], stack: &mut Stack) {
    let shared = stack.iter().zip(other).take_while(|(old, new)| Rc::ptr_eq(old, new)).count();
    stack.truncate(shared);
    stack.extend_from_slice(&other[shared..]);
}

/// What runs in a frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Ruby code that has bytecode.
    Ruby,
    /// A Ruby method written in C.
    Cfunc,
    /// A machine frame of compiled code.
    Native,
    /// A machine frame of JIT code.
    Jit,
    /// A managed .NET method.
    Dotnet,
    /// A frame of the kernel.
    Kernel,
    /// Something that could not be read. Its name is the reason.
    Gap,
}

impl Kind {
    /// Whether it is a method of Ruby or .NET.
    pub fn is_method(self) -> bool {
        matches!(self, Self::Ruby | Self::Cfunc | Self::Dotnet)
    }
}

/// What decides the views in which a frame appears.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    /// Any ordinary frame.
    Work,
    /// The runtime's machinery for running and calling code.
    Plumbing,
    /// A `rescue` or `ensure` clause, which Ruby's backtraces merge with its method.
    Handler,
    /// A gap in the machine stack alone.
    MachineGap,
    /// A gap in the runtime's stack alone.
    RuntimeGap,
    /// Both stacks are whole, but their order around here is not known.
    OrderGap,
}

/// How an optimiser hid a frame that was put back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Recovered {
    /// Its code was merged into its caller's.
    Inlined,
    /// It left by a jump.
    TailCall,
}

/// How far a recovered frame can be trusted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Certainty {
    /// The compiler or the runtime said so.
    Recorded,
    /// It is on every path that fits.
    Inferred,
    /// It is on one of several paths that fit.
    Ambiguous,
}

/// An ELF file of the target.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Module {
    /// Its path as the target sees it.
    pub path: String,
    /// Its GNU build id in hexadecimal; empty if it has none.
    pub build_id: String,
}

impl Module {
    /// The last part of the path.
    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

/// A byte of machine code, in terms that hold on another machine.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct CodeAddress {
    /// The file that holds it.
    pub module: Rc<Module>,
    /// Its address as that file's symbols count. For a caller, this lies inside the call.
    pub offset: u64,
    /// What is at that address.
    pub spot: Spot,
}

/// What a frame's address stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Spot {
    /// The instruction that the frame is at.
    Instruction,
    /// The jump by which a function left the stack.
    Jump,
    /// The start of a function that left the stack, by which jump is not known.
    Function,
}

/// One frame of a stack.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Frame {
    /// What runs in it.
    pub kind: Kind,
    /// Which views show it.
    pub role: Role,
    /// A label, a symbol or a gap's reason.
    pub name: Rc<str>,
    /// Its source file.
    pub file: Option<Rc<str>>,
    /// Where that file really is, if the runtime knows better than `file`. A recording has this
    /// in a [`SourceFile`](crate::SourceFile).
    pub real_path: Option<Rc<str>>,
    /// The line that it is at.
    pub line: Option<u32>,
    /// Its machine code.
    pub code: Option<CodeAddress>,
    /// Ruby code that ran as JIT code.
    pub compiled: bool,
    /// The line may be that of an earlier call.
    pub line_approximate: bool,
    /// Set if the frame was not physically on the stack.
    pub recovered: Option<(Recovered, Certainty)>,
}

impl Frame {
    /// An ordinary frame with nothing but a name.
    pub fn new(kind: Kind, name: impl Into<Rc<str>>) -> Self {
        Self {
            kind,
            role: Role::Work,
            name: name.into(),
            file: None,
            real_path: None,
            line: None,
            code: None,
            compiled: false,
            line_approximate: false,
            recovered: None,
        }
    }

    /// Its machine code, if it is a native frame.
    pub fn native_code(&self) -> Option<&CodeAddress> {
        if self.kind == Kind::Native { self.code.as_ref() } else { None }
    }

    /// Whether it is native code without a symbol, which is called `libz.so+0x4a10`.
    pub fn is_unnamed(&self) -> bool {
        let rest = self.code.as_ref().and_then(|at| self.name.strip_prefix(at.module.file_name()));
        rest.is_some_and(|rest| rest.starts_with("+0x"))
    }

    /// Whether the mixed view has put it in the place of a run of unnamed frames.
    pub fn stands_for_library(&self) -> bool {
        self.native_code().is_some_and(|at| *self.name == *at.module.file_name())
    }

    pub(crate) fn offset(&self) -> u64 {
        self.code.as_ref().map_or(0, |at| at.offset)
    }

    /// The same function, at another line and offset.
    pub(crate) fn moved_to(&self, line: Option<u32>, offset: u64) -> Self {
        Self {
            line,
            code: self.code.clone().map(|at| CodeAddress { offset, ..at }),
            ..self.clone()
        }
    }

    /// A frame that stands for what could not be read.
    pub fn gap(role: Role, reason: &str) -> Rc<Self> {
        Rc::new(Self { role, ..Self::new(Kind::Gap, format!("[{reason}]")) })
    }
}

/// A function and a place in it, from debug information.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct SourceFrame {
    /// The function's demangled name.
    pub name: Option<String>,
    /// Its source file.
    pub file: Option<String>,
    /// The line that it is at.
    pub line: Option<u32>,
}

/// What debug information says about one [`CodeAddress`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Source {
    /// The physical function, then each function inlined in the one before.
    pub frames: Vec<SourceFrame>,
    /// The compiler recorded a tail call here.
    pub tail_call: bool,
}
