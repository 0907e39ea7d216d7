//! The page's tables of frames, functions, files and origins. `page/src/types.d.ts` describes them.

use serde::Serialize;
use stackbraid_profile::aggregate::{
    Fold, FunctionIndex, Origin, OriginKind, Profile, SourceText, Table, is_own, number,
};
use stackbraid_profile::collapsed::EMPTY_STACK;
use stackbraid_profile::text::printable;
use stackbraid_profile::view::{FrameFilter, View};
use stackbraid_profile::{Certainty, Frame, Kind, Recovered, Role};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PageFunction {
    name: String,
    kind: Kind,
    file: Option<u32>,
    package: Option<u32>,
    library: Option<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_own: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_framework: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_folded: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<&'static str>,
}

#[derive(Serialize)]
struct PageFrame {
    func: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    views: u8,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    compiled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    recovered: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    merged: Option<usize>,
}

#[derive(Serialize)]
struct PageFile<'a> {
    path: String,
    #[serde(flatten)]
    text: Option<&'a SourceText>,
}

#[derive(Serialize)]
struct PageOrigin {
    kind: OriginKind,
    name: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Code<'a> {
    origins: Vec<PageOrigin>,
    files: Vec<PageFile<'a>>,
    funcs: Vec<PageFunction>,
    frames: Vec<PageFrame>,
    empty_frame: usize,
    language: Option<&'static str>,
}

fn recovery(frame: &Frame) -> Option<&'static str> {
    frame.recovered.map(|recovered| match recovered {
        (_, Certainty::Ambiguous) => "on one of several paths that fit",
        (Recovered::Inlined, _) => "inlined",
        (Recovered::TailCall, _) => "tail call",
    })
}

fn views(frame: &Frame) -> u8 {
    let shows = |view| u8::from(FrameFilter { view, recovered: true }.shows(frame));
    View::EACH.into_iter().enumerate().map(|(bit, view)| shows(view) << bit).sum()
}

impl<'a> Code<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        // After the profile's frames: what the Ruby view makes of each handler, and the empty stack.
        let handlers = profile.frames.iter().filter(|frame| frame.role == Role::Handler);
        let ruby_view = FrameFilter { view: View::Ruby, recovered: true };
        let merged = handlers.flat_map(|frame| ruby_view.show(frame.clone(), None).frames);
        let added: Vec<Frame> = merged.chain([Frame::new(Kind::Gap, EMPTY_STACK)]).collect();
        let all: Vec<Frame> = [&profile.frames[..], &added].concat();
        let index = FunctionIndex::of(&all);

        let (mut files, mut origins) = (Table::default(), Table::default());
        let mut next_merged = profile.frames.len()..;
        let frames = all.iter().zip(&index.of_frame).map(|(frame, &func)| PageFrame {
            func,
            file: frame.file.as_deref().map(|path| number(&mut files, path)),
            line: frame.line,
            views: views(frame),
            compiled: frame.compiled,
            recovered: recovery(frame),
            merged: (frame.role == Role::Handler).then(|| next_merged.next()).flatten(),
        });
        let frames: Vec<_> = frames.collect();

        let functions: Vec<Frame> = index.functions.iter().map(|&frame| frame.clone()).collect();
        let patterns = &profile.selection.fold;
        let fold = Fold::new(patterns, &functions);
        let funcs = index.functions.iter().zip(0..).map(|(frame, id)| {
            let package = Origin::package(frame);
            let is_installed = package.is_some_and(Origin::is_framework);
            PageFunction {
                name: printable(&frame.name).into(),
                kind: frame.kind,
                file: frame.file.as_deref().map(|path| number(&mut files, path)),
                package: package.map(|origin| number(&mut origins, origin)),
                library: Origin::library(frame).map(|origin| number(&mut origins, origin)),
                is_own: is_own(frame),
                change: None,
                is_framework: is_installed && frame.kind != Kind::Native,
                is_folded: if patterns.is_empty() { is_installed } else { fold.matches(id) },
            }
        });
        let funcs = funcs.collect();
        let origin = |Origin { kind, name }| PageOrigin { kind, name: printable(name).into() };
        let file =
            |path| PageFile { path: printable(path).into(), text: profile.sources.get(path) };
        let has = |kind| profile.frames.iter().any(|frame| frame.kind == kind);
        Self {
            language: match (has(Kind::Ruby), has(Kind::Dotnet)) {
                (true, true) => Some("Managed"),
                (is_ruby, is_dotnet) => is_ruby.then_some("Ruby").or(is_dotnet.then_some(".NET")),
            },
            origins: origins.into_iter().map(origin).collect(),
            files: files.into_iter().map(file).collect(),
            funcs,
            empty_frame: frames.len() - 1,
            frames,
        }
    }

    pub fn function_of(&self, frame: usize) -> usize {
        self.frames[frame].func
    }

    /// Marks a frame's function as a significant change.
    pub fn mark_change(&mut self, frame: usize, has_grown: bool) {
        let func = self.function_of(frame);
        self.funcs[func].change.get_or_insert(if has_grown { "grown" } else { "shrunk" });
    }
}
