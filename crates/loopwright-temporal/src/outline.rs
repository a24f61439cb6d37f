//! An event without its content: just what the core needs to move on. This is all that Temporal's history holds of it.

use std::path::{Path, PathBuf};

use loopwright::core::{Compaction, Epoch, Memo};
use loopwright::{Access, Call, Event, Part, Question, Record, ToolResult, Verdict};

/// Paths are counted from the worker's `home`, so that they can be compared between workers.
pub fn outline(record: &Record, home: &Path) -> Record {
    let mut event = record.event.clone();
    match &mut event {
        Event::EpochStarted(epoch) => *epoch = Epoch { models: epoch.models.clone(), ..Epoch::default() },
        Event::SettingsSaved { settings } => *settings = serde_json::Value::Null,
        Event::HistoryGiven { messages } => messages.clear(),
        Event::CallApproved { arguments, .. } => *arguments = None,
        Event::CallDeclined { words, .. } => *words = None,
        Event::TaskStarted { text, answer_schema, images, memo, .. } => {
            (*text, *answer_schema, *images, *memo) = Default::default();
        }
        Event::Checked { verdict, memo, .. } => {
            memo.clear();
            match verdict {
                Verdict::Say { text, .. } | Verdict::Rewrite { text } => text.clear(),
                Verdict::Compact(all) => {
                    *all = Compaction { summarize_before: all.summarize_before, ..Compaction::default() }
                }
                _ => {}
            }
        }
        Event::ModelReplied { parts, repairs, .. } => {
            let bare = |call: &Call| Part::Call(Call::new(&call.id, &call.name, serde_json::Value::Null));
            (*parts, *repairs) = (parts.iter().filter_map(Part::as_call).map(bare).collect(), Vec::new());
        }
        Event::Summarized { summary, .. } => summary.iter_mut().for_each(String::clear),
        Event::CallJudged { access, question, arguments, context, .. } => {
            let moved = |paths: &[PathBuf]| {
                paths.iter().map(|path| path.strip_prefix(home).unwrap_or(path).to_owned()).collect()
            };
            *access =
                Access { reads: moved(&access.reads), writes: moved(&access.writes), runs: None, ..access.clone() };
            (*question, *arguments, *context) = (question.as_ref().map(|_| Question::default()), None, None);
        }
        Event::CallFinished { result, memo, .. } => {
            (*result, *memo) = (ToolResult { text: String::new(), images: Vec::new(), ..result.clone() }, Memo::new());
        }
        Event::TaskEnded { ending, text, .. } => {
            text.clear();
            if let loopwright::Ending::Waiting { question, .. } = ending {
                *question = Question::default();
            }
        }
        // The rest have no content.
        _ => {}
    }
    Record { event, at: record.at }
}
