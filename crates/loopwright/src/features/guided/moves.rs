//! What a guided model writes: some reasoning, and then one move. Only this frame is constrained, so a command or
//! code is written as in any chat, with nothing to escape.

use loopwright::Call;
use serde_json::Value;

pub(super) const ANSWER: &str = "Answer:";
const FILE: &str = "File:";
const CALL: &str = "Call:";
const FENCE: &str = "```";
/// A move's last letter and the line ends after it are often one token, which must be allowed.
const END: &str = r"\n{0,2}";
const SHELLS: [&str; 4] = ["bash", "sh", "shell", "console"];

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Move {
    /// A shell command.
    Run(String),
    /// A file's content, or the definitions in it that change. The path is missing where no frame held the model to it.
    Write {
        path: Option<String>,
        code: String,
    },
    /// Any other tool. The arguments may be no valid JSON.
    Call {
        tool: String,
        arguments: String,
    },
    Answer(String),
}

impl Move {
    /// The first move in `text`, and where it ends. Not every server holds a model to the frame, so this is lenient.
    pub fn find(text: &str) -> Option<(Self, usize)> {
        let (mut path, mut end) = (None, 0);
        for line in text.split_inclusive('\n') {
            let start = end;
            end += line.len();
            if let Some(name) = labelled(line, FILE) {
                path = Some(name.trim_matches(['`', '*', '"', ' ']).to_owned());
            } else if let Some(call) = labelled(line, CALL) {
                let (tool, arguments) = call.split_at(call.find([' ', '{', '(']).unwrap_or(call.len()));
                return Some((Self::Call { tool: tool.to_owned(), arguments: arguments.trim().to_owned() }, end));
            } else if let Some(words) = labelled(&text[start..], ANSWER) {
                return Some((Self::Answer(words.to_owned()), text.len()));
            } else if let Some(language) = line.trim().strip_prefix(FENCE) {
                let (code, length) = block(&text[end..])?;
                let found = match path {
                    None if SHELLS.contains(&language) => Self::Run(code.trim().to_owned()),
                    path => Self::Write { path, code },
                };
                return Some((found, end + length));
            }
        }
        None
    }
}

/// What follows `label` at the start of `text`.
pub(super) fn labelled<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    Some(text.trim_start_matches(['*', '#', ' ']).strip_prefix(label)?.trim_start_matches('*').trim())
}

/// The lines before the closing fence, and their length with it. A Markdown file has blocks of its own.
fn block(text: &str) -> Option<(String, usize)> {
    let (mut depth, mut length) = (1, 0);
    for line in text.split_inclusive('\n') {
        match line.trim_end().strip_prefix(FENCE) {
            Some("") => depth -= 1,
            Some(_) => depth += 1,
            None => {}
        }
        if depth == 0 {
            return Some((text[..length].to_owned(), length + line.trim_end().len()));
        }
        length += line.len();
    }
    None
}

pub(super) fn fenced(language: &str, code: &str) -> String {
    format!("{FENCE}{language}\n{}\n{FENCE}", code.trim_end())
}

/// A call as the move that would have made it.
pub(super) fn spell(call: &Call) -> String {
    match &call.arguments["command"] {
        Value::String(command) if call.name == "bash" => fenced("bash", command),
        _ => format!("{CALL} {} {}", call.name, call.arguments),
    }
}

/// The moves that are open in one step.
#[derive(Debug, Clone, Default)]
pub(super) struct Frame {
    pub may_run: bool,
    pub may_write: bool,
    /// If there are any, only these files may be written.
    pub paths: Vec<String>,
    pub tools: Vec<String>,
    pub may_answer: bool,
    /// The answer must start with a letter that English lacks, which sets its language.
    pub is_foreign: bool,
    /// The reasoning must start with these words, if there are any.
    pub opening: &'static str,
    /// The most lines of reasoning.
    pub lines: usize,
}

impl Frame {
    pub fn allows_only_an_answer(&self) -> bool {
        !self.may_run && !self.may_write && self.tools.is_empty()
    }

    /// The regular expression that a reply must match.
    pub fn pattern(&self) -> String {
        let any_of = |names: &[String]| names.iter().map(|name| regex::escape(name)).collect::<Vec<_>>().join("|");
        // Any line that is no fence.
        let line = r"(`{0,2}([^`\n][^\n]*)?\n)";
        let mut moves = Vec::new();
        if self.may_run {
            moves.push(format!(r"{FENCE}bash\n{line}+{FENCE}{END}"));
        }
        if self.may_write {
            let heading = match &self.paths[..] {
                [] => format!(r"{FILE} [^\n`]+\n"),
                [only] => format!(r"({FILE} {}\n)?", regex::escape(only)),
                paths => format!(r"{FILE} ({})\n", any_of(paths)),
            };
            let inner_block = format!(r"{FENCE}[a-z][^\n]*\n{line}*{FENCE}\n");
            moves.push(format!(r"{heading}{FENCE}[a-z+]*\n({line}|{inner_block})*{FENCE}{END}"));
        }
        if !self.tools.is_empty() {
            moves.push(format!(r#"{CALL} ({}) \{{("[^"\n]+": [^\n]+)?\}}{END}"#, any_of(&self.tools)));
        }
        if self.may_answer {
            let first = if self.is_foreign { r"[^\x00-\x7f]" } else { "" };
            moves.push(format!(r"{ANSWER} {first}[^\n]*(\n[^\n]*)*"));
            // A model that is kept from stopping rambles, so words with no label are an answer too.
            moves.push(if self.is_foreign { format!(r"{first}[^\n]*") } else { prose() });
        }
        let opening = if self.opening.is_empty() { String::new() } else { format!(r"{} [^\n]+\n", self.opening) };
        format!(r"{opening}(({})?\n){{0,{}}}({})", prose(), self.lines, moves.join("|"))
    }
}

/// A line that starts no move, as a regular expression: it leaves each opening at some letter.
fn prose() -> String {
    let openings = [ANSWER, FILE, CALL, FENCE];
    let firsts: String = openings.iter().map(|opening| &opening[..1]).collect();
    let departures =
        openings.iter().flat_map(|opening| (1..opening.len()).map(|at| (&opening[..at], &opening[at..=at])));
    let starts: Vec<String> = departures.map(|(same, next)| format!(r"{same}[^{next}\n]")).collect();
    format!(r"([^{firsts}\n]|{})[^\n]*", starts.join("|"))
}
