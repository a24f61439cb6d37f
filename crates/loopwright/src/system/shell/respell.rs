//! Valid Bash that the grammar cannot read is written in another way that runs the same commands.

use std::ops::Range;

use tree_sitter::{Node, Parser, Tree};

const MOST_ROUNDS: usize = 100;

pub(super) fn tree_of(text: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    parser.parse(text, None)
}

/// The text as the grammar can read it, and its tree. The commands in its here-documents go to `inner`.
pub(super) fn readable(text: &str, inner: &mut Vec<String>) -> Option<(String, Tree)> {
    // To the grammar a carriage return is white space, and to Bash part of a word.
    let mut text = text.replace('\r', "␍");
    for _ in 0..MOST_ROUNDS {
        let tree = tree_of(&text)?;
        let (tokens, has_error) = (tokens_of(tree.root_node()), tree.root_node().has_error());
        if let Some(operator) = tokens.iter().find(|token| is_here_document(token)) {
            inner.extend(take_out_here_document(&mut text, operator.start_byte())?);
        } else if let Some((range, spelling)) =
            (0..tokens.len()).find_map(|place| other_spelling(&tokens[place..], &text, has_error))
        {
            text.replace_range(range, spelling);
        } else {
            return (!has_error).then_some((text, tree));
        }
    }
    None
}

fn tokens_of(root: Node<'_>) -> Vec<Node<'_>> {
    let (mut tokens, mut cursor) = (Vec::new(), root.walk());
    loop {
        while cursor.goto_first_child() {}
        tokens.push(cursor.node());
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return tokens;
            }
        }
    }
}

fn is_here_document(token: &Node<'_>) -> bool {
    matches!(token.kind(), "<<" | "<<-") && token.parent().is_some_and(|parent| parent.kind() != "binary_expression")
}

fn other_spelling(tokens: &[Node<'_>], text: &str, has_error: bool) -> Option<(Range<usize>, &'static str)> {
    let (first, next) = (tokens.first()?, tokens.get(1));
    let (range, after) = (first.byte_range(), &text[first.end_byte()..]);
    let between = range.end..next.map_or(range.end, Node::start_byte);
    let is_before = |wanted: &str| {
        next.is_some_and(|next| text[next.byte_range()] == *wanted) && !text[between.clone()].contains('\n')
    };
    match first.kind() {
        // Bash joins the two sides of a line's continuation into one word, and the grammar does not.
        _ if text.get(between.clone()) == Some("\\\n") => Some((between, "")),
        _ if !has_error => None,
        "<" if after.starts_with('>') => Some((range, "")),
        // It is a plain command, for whose arguments the grammar has rules of its own.
        "[" if after.starts_with(' ') => Some((range, "\\[")),
        "for" if after.split_whitespace().nth(1) == Some("do") => {
            let name = range.end + after.find(|letter: char| !letter.is_whitespace())?;
            text[name..]
                .find(char::is_whitespace)
                .filter(|end| !text[..name + end].ends_with(';'))
                .map(|end| (name + end..name + end, ";"))
        }
        "done" | "fi" | "esac" if is_before("}") && !between.is_empty() => Some((between, "; ")),
        _ => None,
    }
}

/// The grammar loses its way when much follows `<<END` on its line. Gives the commands that the document runs.
fn take_out_here_document(text: &mut String, operator: usize) -> Option<Vec<String>> {
    let strips_tabs = text[operator..].starts_with("<<-");
    let word_start = text.len() - text[operator + 2 + usize::from(strips_tabs)..].trim_start_matches([' ', '\t']).len();
    let word_end = word_start + end_of(&text[word_start..], " \t\n;&|<>()")?;
    let word = &text[word_start..word_end];
    let (end_mark, expands) = (word.replace(['\'', '"', '\\'], ""), !word.contains(['\'', '"', '\\']));
    // Each of these makes it hard to say where the document starts or ends.
    (!word.is_empty() && !word.contains(['$', '`']) && word.len() - end_mark.len() <= 2).then_some(())?;
    (word.len() - end_mark.len() < 2 || !word.contains('\\')).then_some(())?;
    let start = word_end + end_of(&text[word_end..], "\n")? + 1;

    let (mut end, mut line) = (start, String::new());
    for piece in text.get(start..)?.split_inclusive('\n') {
        end += piece.len();
        let piece = piece.strip_suffix('\n').unwrap_or(piece);
        line += if strips_tabs && line.is_empty() { piece.trim_start_matches('\t') } else { piece };
        if expands && (line.len() - line.trim_end_matches('\\').len()) % 2 == 1 {
            line.pop();
            continue;
        }
        match std::mem::take(&mut line).strip_prefix(&end_mark) {
            Some("") => {
                let commands = if expands {
                    substitutions_in(&text[start..end].replace("\\\\", "").replace("\\\n", ""))?
                } else {
                    Vec::new()
                };
                text.replace_range(start..end, "");
                text.replace_range(operator..word_end, "</dev/null");
                return Some(commands);
            }
            // Inside `$(…)`, this ends the document too.
            Some(rest) if !end_mark.is_empty() && rest.trim_start().starts_with([')', '`']) => return None,
            _ => {}
        }
    }
    None
}

/// Where the first of `ends` is, outside quotes, comments and substitutions.
fn end_of(text: &str, ends: &str) -> Option<usize> {
    let (mut place, mut quote) = (0, None);
    while let Some(letter) = text[place..].chars().next() {
        let rest = &text[place..];
        place += match (letter, quote) {
            (_, None) if ends.contains(letter) => return Some(place),
            ('\'' | '"', _) if quote.is_none_or(|open| open == letter) => {
                quote = quote.xor(Some(letter));
                1
            }
            (_, Some('\'')) => letter.len_utf8(),
            ('\\', _) => 1 + rest[1..].chars().next()?.len_utf8(),
            ('#', None) if text[..place].ends_with([' ', '\t', ';', '&', '|']) => rest.find('\n')?,
            ('$', None) if rest.starts_with("$'") => return None,
            _ if rest.starts_with("$(") || letter == '`' => substitution_at(rest)?.0,
            _ => letter.len_utf8(),
        };
    }
    None
}

/// The scripts of the `$(…)` and backticks in a text where quotes hide nothing.
pub(super) fn substitutions_in(mut text: &str) -> Option<Vec<String>> {
    let mut scripts = Vec::new();
    while let Some(place) = text.find(['\\', '$', '`']) {
        text = &text[place..];
        let mut length = 1;
        if let Some(escaped) = text.strip_prefix('\\') {
            length += escaped.chars().next().map_or(0, char::len_utf8);
        } else if text.starts_with("$(") || text.starts_with('`') {
            let (whole, script) = substitution_at(text).filter(|_| scripts.len() < MOST_ROUNDS)?;
            scripts.push(script);
            length = whole;
        }
        text = &text[length..];
    }
    Some(scripts)
}

/// The length of the substitution that `text` starts with, and a script that runs the same.
fn substitution_at(text: &str) -> Option<(usize, String)> {
    if text.starts_with("$(") {
        let ends = text.match_indices(')').take(MOST_ROUNDS / 4).map(|(place, _)| place + 1);
        let is_whole =
            |end: &usize| tree_of(&format!(": {}", &text[..*end])).is_some_and(|tree| !tree.root_node().has_error());
        let end = ends.into_iter().find(is_whole)?;
        return Some((
            end,
            if text.starts_with("$((") { format!("sum={}", &text[..end]) } else { text[2..end - 1].to_owned() },
        ));
    }
    let (mut script, mut letters) = (String::new(), text.char_indices().skip(1));
    loop {
        match letters.next()? {
            (place, '`') => return Some((place + 1, script)),
            (_, '\\') => {
                let (_, escaped) = letters.next()?;
                script.extend((!"$`\\".contains(escaped)).then_some('\\').into_iter().chain([escaped]));
            }
            (_, letter) => script.push(letter),
        }
    }
}
