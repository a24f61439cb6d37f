//! Putting the code that a model wrote into a file. It may have written all of the file, or only what changes.

use std::ops::Range;

use super::definitions::{self, Item, Kind};
use crate::features::evidence::is_source;

/// The file `old` with `code` in it. `None` if that is neither the file nor definitions from it.
///
/// The file is replaced only if the model has `seen_it_all`.
pub(super) fn apply(path: &str, old: &str, code: &str, seen_it_all: bool) -> Option<String> {
    let code = &indented(code, "");
    let (before, after) = (definitions::of(path, old), definitions::of(path, code));
    let has = |items: &[Item], kind: Kind| items.iter().any(|item| item.kind == kind);
    let defines = |items: &[Item]| items.iter().any(Item::is_a_definition);
    let is_kept = |item: &Item| !item.is_a_definition() || after.iter().any(|new| new.name == item.name);

    // A script's fault may be outside its functions. Elsewhere, loose statements are only the model's trial of its code.
    let is_the_script = has(&before, Kind::Other) && has(&after, Kind::Other) && before.iter().all(is_kept);
    if defines(&after) && defines(&before) && !(is_the_script && seen_it_all) {
        return Some(merged(old, &before, code, &after));
    }
    let is_a_scrap = is_source(path) && (defines(&before) && !defines(&after) || code.len() * 3 < old.len());
    match defines(&after) && is_a_scrap {
        true => Some(merged(old, &before, code, &after)),
        false => (seen_it_all && !is_a_scrap).then(|| code.clone()),
    }
}

fn merged(old: &str, before: &[Item], code: &str, after: &[Item]) -> String {
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    let counterpart = |new: &Item| {
        let mut all = before.iter().chain(before.iter().flat_map(|class| &class.members));
        all.find(|item| {
            item.name == new.name && item.is_a_definition() == new.is_a_definition() && !item.name.is_empty()
        })
    };
    let head = before.iter().take_while(|item| matches!(item.kind, Kind::Import | Kind::Note));
    let imports_end = head.filter(|item| item.kind == Kind::Import).last().map(|item| item.span.end);
    let first_code = before.iter().find(|item| item.kind != Kind::Note).map_or(old.len(), |item| item.span.start);
    let definitions_end = before.iter().rfind(|item| item.is_a_definition()).map_or(old.len(), |item| item.span.end);

    let last_definition = after.iter().rposition(Item::is_a_definition).unwrap_or_default();
    for (place, new) in after.iter().enumerate() {
        let text = &code[new.span.clone()];
        match (new.kind, counterpart(new)) {
            (Kind::Import, _) if old.lines().any(|line| line.trim() == text.trim()) => {}
            (Kind::Import, _) => edits.push(match imports_end {
                Some(end) => (end..end, format!("\n{text}")),
                None => (first_code..first_code, format!("{text}\n\n")),
            }),
            (Kind::Note | Kind::Other, _) => {}
            (Kind::Class, Some(class)) if !class.members.iter().all(|member| has_member(new, member)) => {
                edits.extend(new.members.iter().filter_map(|member| member_edit(old, class, code, member)));
            }
            (_, Some(item)) => edits.push((item.span.clone(), in_place_of(old, item, code, new))),
            (Kind::Variable, None) if place > last_definition => {}
            // What is new goes before the first definition that may use it.
            (_, None) => edits.push(match after[place..].iter().find_map(counterpart) {
                Some(next) => {
                    let holder = before.iter().find(|item| item.span.contains(&next.span.start)).unwrap_or(next);
                    (holder.span.start..holder.span.start, format!("{text}\n\n\n"))
                }
                None => (definitions_end..definitions_end, format!("\n\n\n{text}")),
            }),
        }
    }
    edited(old, edits)
}

/// The text of `new` as it takes the place of `item`. A model that rewrites a function often leaves out its doc string,
/// or what makes it public.
fn in_place_of(old: &str, item: &Item, code: &str, new: &Item) -> String {
    let (was, mut text) = (old[item.span.clone()].trim_start(), code[new.span.clone()].to_owned());
    if let Some(doc) = item.doc.clone().filter(|_| new.doc.is_none() && new.kind == Kind::Function) {
        let (before, _) = code.split_at(new.body.start);
        let line = &before[before.rfind('\n').map_or(0, |end| end + 1)..];
        if line.trim().is_empty() {
            let doc = format!("{}\n", &old[doc]).replace(&format!("\n{}", indent_of(old, item)), "\n");
            text.insert_str(new.body.start - new.span.start, &format!("{}\n{line}", doc.trim_end()));
        }
    }
    let lost = ["export default ", "export ", "pub "].into_iter().find(|word| was.starts_with(word));
    indented(
        &format!("{}{text}", lost.filter(|word| !text.trim_start().starts_with(word)).unwrap_or_default()),
        indent_of(old, item),
    )
}

fn has_member(class: &Item, member: &Item) -> bool {
    !member.is_a_definition() || class.members.iter().any(|other| other.name == member.name)
}

fn member_edit(old: &str, class: &Item, code: &str, member: &Item) -> Option<(Range<usize>, String)> {
    let last = class.members.last().filter(|_| member.is_a_definition())?;
    Some(match class.members.iter().find(|item| item.name == member.name) {
        Some(item) => (item.span.clone(), in_place_of(old, item, code, member)),
        None => (
            last.span.end..last.span.end,
            format!("\n\n{}", indented(&code[member.span.clone()], indent_of(old, last))),
        ),
    })
}

/// `text` after `edits`. Of two that overlap, the first is made.
pub(super) fn edited(text: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(span, _)| (span.start, span.end));
    let (mut result, mut copied) = (String::new(), 0);
    for (span, new) in edits {
        if span.start >= copied {
            result += &text[copied..span.start];
            result += &new;
            copied = span.end;
        }
    }
    result + &text[copied..]
}

pub(super) fn indent_of<'a>(code: &'a str, item: &Item) -> &'a str {
    margin(&code[item.span.clone()])
}

fn margin(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// `code` with `indent` in place of the margin of its first line.
fn indented(code: &str, indent: &str) -> String {
    let old = margin(code.trim_start_matches('\n'));
    let shifted = |line: &str| match line.strip_prefix(old).filter(|_| !line.trim().is_empty()) {
        Some(rest) => format!("{indent}{rest}"),
        None => line.to_owned(),
    };
    code.split_inclusive('\n').map(shifted).collect()
}

/// Whether two texts differ only in comments, doc strings and blank lines.
pub(super) fn is_same_code(path: &str, one: &str, other: &str) -> bool {
    let bare = |code: &str| {
        let code: String = code.split("\"\"\"").step_by(2).collect();
        let lines = code.lines().filter_map(|line| line.split("# ").next()?.split("// ").next()).map(str::trim_end);
        lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
    };
    one == other || (is_source(path) && bare(one) == bare(other))
}
