//! `/export`: the conversation as a file.

use std::io::{ErrorKind, Write};

use loopwright::journal::Calls;
use loopwright::{Event, Inbox, Journal, Part, Record, Verdict};
use loopwright_config::{Error, Result};

use crate::chat::Chat;
use crate::terminal::{self, DIM};
use crate::trace::{call_title, fenced, file_changes};

impl Chat {
    pub(super) fn export(&mut self, name: &str) -> Result<()> {
        let (journal, id) = (self.session.agent.journal(), self.conversation.id());
        let now = jiff::ZonedDateTime::new(jiff::Timestamp::now(), jiff::tz::TimeZone::system());
        let usual = format!("conversation-{}.md", now.strftime("%Y-%m-%d-%H%M%S"));
        let name = if name.is_empty() { &usual } else { name.trim_matches(['"', '\'']) };
        let text = match name.to_lowercase().ends_with(".html") {
            true => crate::dashboard::export(journal, id)?,
            false => markdown(journal, &journal.records(id)?),
        };
        let written = self.session.workspace.resolve(name).and_then(|path| {
            std::fs::File::create_new(&path)?.write_all(text.as_bytes())?;
            Ok(path)
        });
        let path = written.map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => Error::usage(format!("{name} exists already; name another file")),
            _ => Error::failed(format!("cannot write {name}: {error}; name another file")),
        })?;
        self.view.say(DIM, &format!("Saved in {}", path.display()));
        Ok(())
    }
}

fn markdown(journal: &Journal, records: &[Record]) -> String {
    let (mut sections, mut calls, mut step) = (Vec::new(), Calls::default(), 0);
    for record in records {
        match (&record.event, calls.apply(record)) {
            (Event::TaskStarted { text, .. }, _) => sections.push(format!("## You\n\n{text}")),
            (Event::Checked { verdict: Verdict::Say { about, text }, .. }, _) if about == Inbox::FROM_THE_USER => {
                sections.push(format!("## You\n\n{text}"));
            }
            (Event::ModelReplied { parts, .. }, _) => {
                step += 1;
                sections.push(format!("## Step {step}\n\n{}", Part::text_of(parts)));
            }
            (Event::CallFinished { result, .. }, Some(known)) => {
                sections.push(fenced("text", &format!("{}\n\n{}", call_title(known.call()), result.text)));
                let changes = file_changes(journal, known).into_iter();
                sections.extend(
                    changes.map(|change| fenced("diff", &format!("{}\n{}", change.path.display(), change.diff()))),
                );
            }
            _ => {}
        }
    }
    sections.iter().map(|section| terminal::escape(section.trim_end()) + "\n").collect::<Vec<_>>().join("\n")
}
