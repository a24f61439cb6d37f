//! The greeting, and each frame: the activity, the messages that wait and the status line.

use std::collections::HashSet;

use loopwright::Mode;
use loopwright::tools::Jobs;

use super::Chat;
use super::line::{Fit, Line, Size};
use super::ui::Surround;
use crate::terminal::{BAD, BOLD, CALL, DIM, PLAIN, WARN, one_line};
use crate::trace::figures;

/// From this share of the window on, the status line draws the eye to it.
const NEARLY_FULL: u64 = 75;

/// The conversation's jobs, as of the last frame.
#[derive(Default)]
pub struct JobsSeen {
    pub running: usize,
    pub ended: HashSet<u64>,
}

impl Chat {
    pub(super) fn greet(&mut self) {
        if self.console.is_interactive {
            let folder = self.session.workspace.root();
            let in_home = std::env::home_dir()
                .and_then(|home| Some(std::path::Path::new("~").join(folder.strip_prefix(home).ok()?)));
            let place = format!(" {} in {}", env!("CARGO_PKG_VERSION"), in_home.as_deref().unwrap_or(folder).display());
            let expanding = if self.console.has_ui() { " · Ctrl-O expands" } else { "" };
            let keys = &format!("/ for commands · @ for files · ! for the shell{expanding} · /help");
            self.console.print(vec![Line::new(BOLD, "loopwright").and(DIM, &place), Line::new(DIM, keys)]);
        }
        if let Some(problem) = self.session.settings.options.sandbox_problem() {
            self.view.say(WARN, &format!("there is no sandbox ({problem}), so every command will be asked about"));
        }
    }

    pub(super) fn draw(&mut self) {
        self.withdraw_a_closed_question();
        self.look_at_jobs();
        let lines = std::mem::take(&mut self.view.scrollback.unprinted);
        if !self.console.has_ui() {
            return self.console.print(lines);
        }
        let room = Size::now().room;
        let mut activity =
            if self.turn.is_some() && self.asked.is_none() { self.view.activity(room) } else { Vec::new() };
        activity.extend(self.side.iter().flat_map(|side| side.activity(room)));
        activity.extend(self.diffing.is_some().then(|| Line::new(DIM, "  Reading the changes · Esc stops")));
        let waiting = self.steering().map(|message| ("at the next step", message));
        let waiting: Vec<Line> = waiting
            .chain(self.queue.iter().map(|message| ("afterwards", message)))
            .map(|(when, message)| {
                Line::new(DIM, &format!("{when}: ")).and(PLAIN, &message.typed()).mark(DIM, "↳ ").fit(Fit::Cut)
            })
            .collect();
        let surround = Surround {
            has_waiting_messages: !waiting.is_empty(),
            activity: [activity, waiting].concat(),
            status: self.status(room.saturating_sub(2)),
            is_working: !self.is_idle(),
        };
        if let Some(mut ui) = self.console.ui() {
            ui.print(lines);
            ui.show(surround);
        }
    }

    fn look_at_jobs(&mut self) {
        let jobs = Jobs::of(&self.conversation).list();
        self.jobs.running = jobs.iter().filter(|job| job.ending.is_none()).count();
        for job in &jobs {
            if let Some(ending) = job.ending.as_ref().filter(|_| self.jobs.ended.insert(job.id)) {
                let command = self.session.agent.secrets().redact(job.console.script().to_owned());
                self.view.note("", DIM, &format!("job {} (`{}`) ended: {ending}", job.id, one_line(&command, 100)));
            }
        }
    }

    /// The longest form that fits.
    fn status(&self, room: usize) -> Line {
        let (mode, meter, model) = (self.mode(), &self.view.meter, self.session.model.1.name());
        let jobs = self.jobs.running;
        let mode_style = match mode {
            Mode::Full => BAD,
            Mode::Auto => DIM,
            _ => CALL,
        };
        let short_name = model.rsplit_once('/').or(model.split_once(':')).map_or(model, |(_, name)| name);
        let form = |name: &str, window: &str| {
            let parts = [
                Some((mode_style, mode.to_string())),
                self.effort().map(|effort| (DIM, format!("effort {effort}"))),
                (jobs > 0).then(|| (WARN, figures::plural(jobs as u64, "job"))),
                meter.window_used.map(|used| (if used < NEARLY_FULL { DIM } else { WARN }, format!("{used}%{window}"))),
                meter.cost().filter(|cost| *cost > 0.0).map(|cost| (DIM, figures::cost(Some(cost)))),
            ];
            let join = |line: Line, (style, text): (_, String)| {
                let separator = if line.width() > 0 { " · " } else { "" };
                line.and(DIM, separator).and(style, &text)
            };
            parts.into_iter().flatten().fold(Line::new(DIM, name), join)
        };
        let whole_name = if model.starts_with("local:") { short_name } else { model };
        let forms = [(whole_name, " of the window"), (short_name, " of the window"), (short_name, "")];
        forms
            .into_iter()
            .map(|(name, window)| form(name, window))
            .find(|line| line.width() <= room)
            .unwrap_or_else(|| form("", ""))
    }
}
