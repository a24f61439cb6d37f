//! `/diff`, `/jobs`, `/tools` and `/copy`.

use std::sync::Arc;

use loopwright::tools::{JobInfo, Jobs};
use loopwright_config::{Error, Result};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use crate::chat::line::{Block, Detail, Line, Size};
use crate::chat::ui::Pager;
use crate::chat::view::diff::FileDiff;
use crate::chat::view::{call, seconds};
use crate::chat::{Chat, clipboard};
use crate::commands::tools;
use crate::terminal::{self, BOLD, DIM, PLAIN, Screen, WARN};
use crate::trace::figures;

const JOB_LINES: usize = 3;
const ONE_JOBS_LINES: usize = 40;

impl Chat {
    /// What does not fit the screen opens in the pager, and leaves only the files' names in the scrollback.
    pub(super) fn diff(&mut self) -> Result<()> {
        let patch = self.is_stored().then(|| self.session.agent.journal().patch(self.conversation.id()));
        let (patch, doubts) = patch.transpose()?.unwrap_or_default();
        let (patch, screen) = (String::from_utf8_lossy(&patch), self.view.screen);
        let files = FileDiff::of_patch(&patch);
        let names: Vec<Line> = files.iter().map(|file| file.heading().margin(PLAIN, "  ")).collect();
        let block = |file: FileDiff| {
            let lines = move || [file.heading()].into_iter().chain(file.lines(usize::MAX, screen).0);
            Arc::new(move |_| lines().map(|line| line.margin(PLAIN, "  ")).collect()) as Block
        };
        let blocks: Vec<Block> = files.into_iter().map(block).collect();
        match self.console.ui().filter(|_| patch.lines().count() > Size::now().height) {
            _ if blocks.is_empty() => {
                self.view.say(DIM, "This conversation has changed no file. For git's view: !git diff")
            }
            Some(mut ui) => {
                ui.page(Pager::new("Changes", blocks, false));
                self.view.scrollback.add_lines(names);
            }
            None => blocks.into_iter().for_each(|block| self.view.scrollback.add(move |detail| block(detail))),
        }
        self.view.say(WARN, &doubts.join("\n"));
        Ok(())
    }

    pub(super) fn jobs(&mut self, words: &str) -> Result<()> {
        let jobs = Jobs::of(&self.conversation).list();
        let (number, stops) = words.strip_prefix("stop").map_or((words, false), |number| (number.trim(), true));
        match jobs.iter().find(|job| job.id.to_string() == number) {
            None if words.is_empty() && jobs.is_empty() => self.view.say(DIM, "No command runs in the background."),
            None if words.is_empty() => jobs.iter().for_each(|job| self.show_job(job, JOB_LINES)),
            None => {
                return Err(Error::usage(format!(
                    "there is no job {number:?}; /jobs lists them, and /jobs stop N ends one"
                )));
            }
            Some(job) if stops && job.ending.is_none() => job.console.stop(),
            Some(job) => self.show_job(job, ONE_JOBS_LINES),
        }
        Ok(())
    }

    fn show_job(&mut self, job: &JobInfo, count: usize) {
        let redacted = |text: String| self.session.agent.secrets().redact(text);
        let (command, output) = (redacted(job.console.script().to_owned()), redacted(job.console.latest()));
        let state = job.ending.clone().unwrap_or_else(|| format!("running for {}", seconds(job.started.elapsed())));
        let title = Line::new(BOLD, &format!("job {} ", job.id)).and(PLAIN, &terminal::one_line(&command, 200));
        let title = title.and(DIM, &format!(" · {state}"));
        self.view.scrollback.add(move |detail| {
            let output =
                if detail == Detail::Whole { call::whole_output(&output) } else { call::tail_lines(&output, count) };
            [title.clone()].into_iter().chain(output).map(|line| line.margin(PLAIN, "  ")).collect()
        });
    }

    pub(super) async fn tools(&mut self) {
        let tools = self.session.agent.epoch().await.tools;
        let lines = tools.iter().flat_map(|tool| {
            let described = tools::describe(tool, Screen::default());
            let title =
                Line::new(PLAIN, described.lines().next().unwrap_or_default()).restyle(0..tool.name.len(), |_| BOLD);
            let about = Line::each(DIM, &tool.description).into_iter().map(|line| line.margin(PLAIN, "    "));
            [title.margin(PLAIN, "  ")].into_iter().chain(about)
        });
        self.view.scrollback.add_lines(lines.collect());
    }

    pub(super) fn copy(&mut self, what: &str) -> Result<()> {
        let words = self.view.last_words.trim();
        let text = match what {
            _ if words.is_empty() => return Err(Error::usage("the model has said nothing yet")),
            "" => words.to_owned(),
            "code" => last_code(words).ok_or_else(|| Error::usage("the last answer has no block of code"))?,
            _ => return Err(Error::usage("write /copy for the last answer, or /copy code for its last block of code")),
        };
        // What is copied may well be pasted into a terminal.
        let text = terminal::escape(&text);
        let size = figures::plural(text.lines().count() as u64, "line");
        let is_copied = clipboard::copy(&text);
        self.console.ui().iter().for_each(|ui| ui.copy(&text));
        match (is_copied, self.console.has_ui()) {
            (true, _) => self.view.say(DIM, &format!("Copied {size}.")),
            (false, true) => {
                self.view.say(DIM, &format!("Asked the terminal to copy {size}. If it does not, use /export."))
            }
            (false, false) => return Err(Error::failed("no program for the clipboard works here; use /export")),
        }
        Ok(())
    }
}

fn last_code(markdown: &str) -> Option<String> {
    let (mut last, mut is_inside) = (None, false);
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => (last, is_inside) = (Some(String::new()), true),
            Event::End(TagEnd::CodeBlock) => is_inside = false,
            Event::Text(text) if is_inside => last.iter_mut().for_each(|code: &mut String| code.push_str(&text)),
            _ => {}
        }
    }
    // With its last line end, a command would run as soon as it is pasted.
    last.map(|code| code.trim_end().to_owned())
}
