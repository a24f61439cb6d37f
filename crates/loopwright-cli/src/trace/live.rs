//! The trace of a task under way, on stderr. A terminal also gets a last line that shows what is happening.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use loopwright::Update;
use loopwright::model::Delta;
use loopwright::subagent::ChildUpdate;
use loopwright::text::tail;

use super::{Detail, Trace, figures};
use crate::terminal::{self, DIM};

const FRAME: Duration = Duration::from_millis(100);
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const ERASE_LINE: &str = "\r\x1b[K";
/// How often a log hears of slow work.
const LOG_EVERY: Duration = Duration::from_secs(10);

pub struct Live {
    trace: Trace,
    children: HashMap<String, Trace>,
    /// The progress or the latest words of the reply under way, or a command's last line.
    doing: String,
    is_progress: bool,
    since: Instant,
    shown: Instant,
}

impl Live {
    pub fn new(trace: Trace) -> Self {
        let (children, now) = (HashMap::new(), Instant::now());
        Self { trace, children, doing: String::new(), is_progress: false, since: now, shown: now }
    }

    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    pub fn show(&mut self, update: &Update) {
        match update {
            Update::Event(record) => {
                let lines = self.trace.lines(record);
                (self.doing, self.since) = (String::new(), Instant::now());
                if !lines.is_empty() {
                    self.clear();
                    terminal::to_stderr(&lines);
                }
            }
            Update::Delta(Delta::Progress { label, done, total }) => self.progress(label, *done, *total),
            Update::Delta(Delta::Text { text } | Delta::Thought { text }) if self.trace.screen.is_live => {
                if std::mem::take(&mut self.is_progress) {
                    self.doing.clear();
                }
                self.doing = tail(&format!("{}{text}", self.doing), self.trace.columns - 15).to_owned();
            }
            Update::Delta(Delta::Output { tail, .. }) => {
                self.doing = tail.trim_end().lines().next_back().unwrap_or_default().to_owned();
            }
            Update::Child(child) => {
                let Update::Event(record) = &child.update else { return self.show(&child.update) };
                let (screen, margin) = (self.trace.screen, margin(child));
                let trace = self.children.entry(child.run.clone()).or_insert_with(|| Trace::new(screen, Detail::Live));
                trace.columns = self.trace.columns.saturating_sub(margin.chars().count()).max(20);
                let lines: String =
                    trace.lines(record).lines().map(|line| format!("{}{line}\n", screen.paint(DIM, &margin))).collect();
                self.clear();
                terminal::to_stderr(&lines);
            }
            _ => {}
        }
    }

    fn progress(&mut self, label: &str, done: u64, total: u64) {
        self.is_progress = true;
        self.doing = figures::progress(label, done, total);
        if !self.trace.screen.is_live && !self.doing.is_empty() && self.shown.max(self.since).elapsed() >= LOG_EVERY {
            self.shown = Instant::now();
            terminal::note(&format!("  {}", self.doing));
        }
    }

    /// Draws the last line when it is due. Never ready where there is no terminal.
    pub async fn tick(&mut self) {
        if !self.trace.screen.is_live {
            return std::future::pending().await;
        }
        tokio::time::sleep_until((self.shown + FRAME).into()).await;
        self.shown = Instant::now();
        self.trace.columns = terminal::columns();
        let waited = self.since.elapsed();
        let line = format!("{} {} s {}", spinner_frame(waited), waited.as_secs(), self.doing);
        let line = terminal::one_line(&line, self.trace.columns - 1);
        terminal::to_stderr(&format!("{ERASE_LINE}{}", self.trace.screen.paint(DIM, &line)));
    }

    pub fn clear(&self) {
        if self.trace.screen.is_live {
            terminal::to_stderr(ERASE_LINE);
        }
    }
}

pub fn spinner_frame(waited: Duration) -> char {
    SPINNER[(waited.as_millis() / FRAME.as_millis()) as usize % SPINNER.len()]
}

/// What stands before each line of a sub-agent.
pub fn margin(child: &ChildUpdate) -> String {
    format!("{}{} │ ", "  ".repeat(child.depth), terminal::one_line(&child.agent, 20))
}
