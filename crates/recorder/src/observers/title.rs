//! Keeping a process's title and runtime up to date in the recording.

use stackbraid_capture::next_check;
use stackbraid_profile::title::Titler;
use stackbraid_profile::{Event, Process};

use crate::context::{Context, Subject};
use crate::pace::MILLISECOND;

pub struct Title {
    titler: Titler,
    /// As it was last written.
    written: Process,
    read_ns: u64,
    next_ns: u64,
}

impl Title {
    /// A fork has its parent's title until its own is read, which it may not live to see.
    pub fn new(
        subject: &Subject,
        parent: Option<&Self>,
        values: bool,
        cx: &mut Context<'_>,
    ) -> Self {
        let mut titler = parent.map_or(Titler::new(values), |parent| parent.titler.clone());
        let title = match parent {
            Some(parent) => parent.written.title.clone(),
            None => titler.title(&cx.system.command_line(subject.process)).unwrap_or_default(),
        };
        let written = Process { key: subject.key, pid: subject.process.0, title, runtime: None };
        cx.out.event(Event::Process(written.clone()));
        Self { titler, written, read_ns: 0, next_ns: 0 }
    }

    pub fn forget_program(&mut self) {
        self.next_ns = 0;
    }

    /// Reads the title often in a program that began just now, and at last once a second.
    pub fn tick(&mut self, began_ns: u64, subject: &Subject, cx: &mut Context<'_>) {
        let now_ns = cx.system.now_ns();
        if now_ns >= self.next_ns && subject.ran_ns >= self.read_ns {
            self.read_ns = now_ns;
            self.update(subject, cx);
            self.next_ns =
                next_check(began_ns, now_ns, 1000 * MILLISECOND).max(now_ns + 5 * MILLISECOND);
        }
    }

    pub fn update(&mut self, subject: &Subject, cx: &mut Context<'_>) {
        let title = self.titler.title(&cx.system.command_line(subject.process));
        let title = title.unwrap_or_else(|| self.written.title.clone());
        let runtime = subject.program.version().or_else(|| self.written.runtime.clone());
        let now = Process { title, runtime, ..self.written };
        if now != self.written {
            cx.out.event(Event::Process(now.clone()));
            self.written = now;
        }
    }
}
