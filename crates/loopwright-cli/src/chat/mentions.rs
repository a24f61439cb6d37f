//! `@NAME` in a message: which file, folder or lines it means, and what is attached for it.

use std::path::{Path, PathBuf};

use loopwright::Workspace;
use loopwright_config::{Error, Result};
use unicode_width::UnicodeWidthChar;

use crate::input::Attachment;
use crate::trace::figures::plural;

/// How many words a name without quotes may have.
const MOST_WORDS: usize = 16;
const MOST_LISTED: usize = 500;
/// A name may end before one of these, as in `@a.rs,@b.rs` and `@a.rs's end`.
const NAME_ENDS: &str = " \t,;'’";
const PUNCTUATION: [char; 13] = [',', '.', ';', ':', '?', '!', ')', ']', '"', '\'', '`', '，', '。'];

pub struct Mention {
    /// As it is shown.
    name: String,
    path: PathBuf,
    /// The first and the last, counted from 1.
    lines: Option<(usize, usize)>,
}

/// Whether an `@` after this letter starts a mention, and is no part of an address.
pub fn may_follow(before: Option<char>) -> bool {
    before.is_none_or(|letter| !letter.is_ascii() || letter.is_whitespace() || "([\"'`,".contains(letter))
}

/// What the mentions in `text` attach, and a warning for each that attaches nothing.
pub fn attachments(text: &str, workspace: &Workspace) -> (Vec<(String, Attachment)>, Vec<String>) {
    let (mut attached, mut warnings) = (Vec::<(String, Attachment)>::new(), Vec::new());
    for (at, _) in text.match_indices('@').filter(|(at, _)| may_follow(text[..*at].chars().next_back())) {
        let rest = text[at + 1..].lines().next().unwrap_or_default();
        let word = rest.split([' ', '\t']).next().unwrap_or_default();
        match Mention::starting(rest, workspace) {
            _ if word.is_empty() => {}
            Some(mention) if attached.iter().any(|(name, _)| *name == mention.name) => {}
            Some(mention) => match mention.read() {
                Ok(attachment) => attached.push((mention.name, attachment)),
                Err(error) => warnings.push(format!("@{} attaches nothing: {}", mention.name, error.message)),
            },
            None => warnings.push(format!("@{word} attaches nothing: there is no such file or folder")),
        }
    }
    warnings.dedup();
    (attached, warnings)
}

impl Mention {
    /// What `text`, which follows an `@`, starts with. The longest name of something that exists wins.
    pub fn starting(text: &str, workspace: &Workspace) -> Option<Self> {
        let quote = text.chars().next().filter(|first| ['"', '\''].contains(first));
        let text = quote.map_or(text.to_owned(), |quote| text.replacen(quote, "", 2));
        let ends = text.match_indices(|letter: char| NAME_ENDS.contains(letter) || letter.width() == Some(2));
        // Chinese and Japanese have no spaces, so there a name may end wherever their letters begin.
        let is_end =
            |(at, letter): &(usize, &str)| letter.is_ascii() || text[..*at].ends_with(|it: char| it.is_ascii());
        let ends = ends.filter(is_end).map(|(at, _)| at).chain([text.len()]);
        let ends: Vec<usize> = ends.take(MOST_WORDS).collect();
        let spellings = ends.into_iter().rev().flat_map(|end| {
            let (whole, bare) = (&text[..end], text[..end].trim_end_matches(PUNCTUATION));
            [whole, bare].into_iter().flat_map(|name| [name.to_owned(), unescaped(name)])
        });
        spellings.filter(|name| !name.is_empty()).find_map(|name| {
            let existing = |name: &str| workspace.resolve(name).ok().filter(|path| path.exists());
            let whole = existing(&name).map(|path| (path, None));
            let (path, lines) = whole.or_else(|| {
                name.rmatch_indices(['#', ':']).find_map(|(at, _)| {
                    let lines = line_range(&name[at + 1..])?;
                    Some((existing(&name[..at]).filter(|path| path.is_file())?, Some(lines)))
                })
            })?;
            Some(Self { name, path, lines })
        })
    }

    fn read(&self) -> Result<Attachment> {
        let name = self.name.clone();
        if self.path.is_dir() {
            return Ok(Attachment::Text { name, text: listing(&self.path) });
        }
        if !self.path.is_file() {
            return Err(Error::usage("it is no plain file"));
        }
        match (Attachment::of_file(&self.path)?, self.lines) {
            (Attachment::Text { text, .. }, Some((first, last))) => match text.lines().count() {
                count if first > count => {
                    Err(Error::usage(format!("the file has only {}", plural(count as u64, "line"))))
                }
                _ if first == 0 || last < first => Err(Error::usage("lines count upwards from 1")),
                _ => {
                    Ok(Attachment::Text { name, text: text.split_inclusive('\n').take(last).skip(first - 1).collect() })
                }
            },
            (whole, _) => Ok(whole.named(&name)),
        }
    }
}

/// `10-20`, `L10-L20`, `10`, `10-`, or a compiler's `10:5`.
fn line_range(range: &str) -> Option<(usize, usize)> {
    let number = |text: &str| text.trim_start_matches('L').parse().ok();
    let range = range.split_once(':').filter(|(_, column)| number(column).is_some()).map_or(range, |(line, _)| line);
    match range.split_once('-').unwrap_or((range, range)) {
        (first, "") => Some((number(first)?, usize::MAX)),
        (first, last) => number(first).zip(number(last)),
    }
}

/// Without the backslashes that a terminal puts into the name of a dropped file. Those of a Windows path stay.
pub fn unescaped(name: &str) -> String {
    let mut letters = name.chars().peekable();
    let next = || match letters.next()? {
        '\\' => letters.next_if(|next| !next.is_alphanumeric()).or(Some('\\')),
        letter => Some(letter),
    };
    std::iter::from_fn(next).collect()
}

/// What is under `folder` and not ignored, from there. A folder ends in `/`.
pub fn walk(folder: &Path) -> impl Iterator<Item = String> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.hidden(false).require_git(false).sort_by_file_name(Ord::cmp).filter_entry(|entry| entry.file_name() != ".git");
    walk.build().flatten().skip(1).filter_map(move |entry| {
        let name = entry.path().strip_prefix(folder).ok()?.to_str()?.replace(std::path::MAIN_SEPARATOR, "/");
        Some(if entry.file_type()?.is_dir() { name + "/" } else { name })
    })
}

fn listing(folder: &Path) -> String {
    let mut names: Vec<String> = walk(folder).take(MOST_LISTED + 1).collect();
    if names.len() > MOST_LISTED {
        names[MOST_LISTED] = format!("[Only the first {MOST_LISTED} entries are listed.]");
    }
    if names.is_empty() { "[The folder is empty.]".to_owned() } else { names.join("\n") }
}
