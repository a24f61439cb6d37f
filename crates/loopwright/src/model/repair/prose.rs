//! Telling apart the kinds of text in a reply: reasoning, code and prose.

use loopwright_core::Part;
use serde::de::IgnoredAny;

use super::Repairs;

/// Makes a thought of reasoning that a server left in the text, and drops text that is only blank.
pub(super) fn split_thoughts(parts: Vec<Part>) -> Vec<Part> {
    let mut split = Vec::new();
    for part in parts {
        let Part::Text { text, vendor } = part else {
            split.push(part);
            continue;
        };
        let (thought, text) = match text.trim_start().strip_prefix("<think>") {
            Some(rest) => {
                rest.split_once("</think>").map_or((rest, ""), |(thought, text)| (thought, text.trim_start()))
            }
            // The template wrote the opening tag, so only the closing one is in the reply.
            None => match text.split_once("\n</think>\n") {
                Some((thought, text)) if !thought.contains("<think>") && thought.matches("```").count() % 2 == 0 => {
                    (thought, text.trim_start())
                }
                _ => ("", text.as_str()),
            },
        };
        split.extend((!thought.trim().is_empty()).then(|| Part::thought(thought.trim())));
        split.extend((!text.trim().is_empty()).then(|| Part::Text { text: text.to_owned(), vendor }));
    }
    split
}

/// What is inside, if `text` is one fenced block and nothing else.
pub(super) fn unfenced(text: &str) -> Option<&str> {
    let (_language, inside) = text.trim().strip_prefix("```")?.strip_suffix("```")?.split_once('\n')?;
    (!inside.contains("\n```")).then_some(inside.trim())
}

/// Takes a typed answer out of the fence that models like to put round it.
pub(super) fn unfence_json(parts: &mut [Part], repairs: &mut Repairs) {
    for part in parts {
        if let Part::Text { text, .. } = part
            && let Some(json) = unfenced(text).filter(|json| serde_json::from_str::<IgnoredAny>(json).is_ok())
        {
            *text = json.to_owned();
            repairs.note("took the answer out of a code fence");
        }
    }
}

/// The length of the code or quotation that `rest` starts with, if it does. One that never closes runs
/// to the end, so that nothing in it can be taken for a call.
pub(super) fn quoted_length(rest: &str, at_line_start: bool) -> Option<usize> {
    let line_end = rest.find('\n').unwrap_or(rest.len());
    let indented = if at_line_start { rest[..line_end].trim_start() } else { rest };
    let mark = indented.chars().next()?;
    let run = indented.len() - indented.trim_start_matches(mark).len();
    match mark {
        '`' | '~' if at_line_start && run >= 3 && !indented[run..].contains('`') => {
            let closes = |line: &str| line.trim().len() >= run && line.trim().chars().all(|letter| letter == mark);
            let mut end = line_end;
            for line in rest[line_end..].split_inclusive('\n') {
                end += line.len();
                if closes(line) {
                    break;
                }
            }
            Some(end)
        }
        '`' if rest.starts_with('`') => {
            Some(rest[run..].find(&rest[..run]).map_or(rest.len(), |close| close + 2 * run))
        }
        '>' if at_line_start => Some(line_end),
        _ => None,
    }
}
