//! `/jobs`: the commands in the background.

use loopwright::tools::{JobInfo, Jobs};
use loopwright_config::{Error, Result};

use crate::chat::Chat;
use crate::chat::line::{Detail, Line};
use crate::chat::view::{call, seconds};
use crate::terminal::{self, BOLD, DIM, PLAIN};

const LINES_IN_THE_LIST: usize = 3;
const LINES_OF_ONE_JOB: usize = 40;

impl Chat {
    pub(super) fn jobs(&mut self, words: &str) -> Result<()> {
        let jobs = Jobs::of(&self.conversation).list();
        let (number, stops) = words.strip_prefix("stop").map_or((words, false), |number| (number.trim(), true));
        match jobs.iter().find(|job| job.id.to_string() == number) {
            None if words.is_empty() && jobs.is_empty() => self.view.say(DIM, "No command runs in the background."),
            None if words.is_empty() => jobs.iter().for_each(|job| self.show_job(job, LINES_IN_THE_LIST)),
            None => {
                return Err(Error::usage(format!(
                    "there is no job {number:?}; /jobs lists them, and /jobs stop N ends one"
                )));
            }
            Some(job) if stops && job.ending.is_none() => job.console.stop(),
            Some(job) => self.show_job(job, LINES_OF_ONE_JOB),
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
}
