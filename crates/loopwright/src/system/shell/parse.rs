//! From text to a [`Script`], through tree-sitter's grammar of Bash.

use tree_sitter::Node;

use super::{Flow, Redirection, Script, Simple, UNKNOWN, is_among, respell};
use crate::system::process::{Shell, shell};

/// The kernel takes no longer argument, so no longer command could run.
const LONGEST: usize = 128 << 10;
const MOST_WORDS: usize = 1_000;
const MOST_COMMANDS: usize = 1_000;
const DEEPEST: usize = 100;
/// Scripts within scripts, as in `bash -c 'eval …'` or a here-document.
const MOST_SCRIPTS: usize = 200;

impl Script {
    /// `None` if the text is not Bash, or if the grammar and Bash could read it differently.
    pub fn parse(text: &str) -> Option<Self> {
        let text = if shell() == Shell::PowerShell { as_bash(text)? } else { text.to_owned() };
        let (mut script, mut waiting, mut room) = (Self::default(), vec![text], 4 * LONGEST);
        for _ in 0..MOST_SCRIPTS {
            let Some(text) = waiting.pop() else { return (script.commands.len() <= MOST_COMMANDS).then_some(script) };
            room = room.checked_sub(text.len()).filter(|_| text.len() <= LONGEST && !text.contains(UNKNOWN))?;
            let (known, (text, tree)) = (script.commands.len(), respell::readable(&text, &mut waiting)?);
            script.visit(tree.root_node(), &text, 0, &mut waiting)?;
            waiting.extend(script.commands[known..].iter().flat_map(inner_scripts));
        }
        None
    }

    fn visit(&mut self, node: Node<'_>, source: &str, depth: usize, inner: &mut Vec<String>) -> Option<()> {
        let text = &source[node.byte_range()];
        match node.kind() {
            _ if depth > DEEPEST => return None,
            "command" => self.commands.push(command(node, source)?),
            "declaration_command" | "unset_command" => {
                self.commands.push(Simple { assignments: vec![text.to_owned()], words: Vec::new() });
            }
            "variable_assignment" if node.parent()?.kind() != "command" => {
                self.commands.push(Simple { assignments: vec![word(node, source)], words: Vec::new() });
            }
            "file_redirect" => self.redirect(node, source)?,
            // The grammar misses substitutions in some patterns, and backticks within backticks.
            "word" | "regex" | "extglob_pattern" | "string_content" if node.named_child_count() == 0 => {
                inner.extend(respell::substitutions_in(text)?);
            }
            "command_substitution" if text.starts_with('`') && text.contains('\\') => {
                return respell::substitutions_in(text).map(|scripts| inner.extend(scripts));
            }
            _ => {}
        }
        node.named_children(&mut node.walk()).try_for_each(|child| self.visit(child, source, depth + 1, inner))
    }

    fn redirect(&mut self, node: Node<'_>, source: &str) -> Option<()> {
        let operator = node.children(&mut node.walk()).find(|child| !child.is_named())?.kind();
        let mut words = node.children_by_field_name("destination", &mut node.walk()).collect::<Vec<_>>().into_iter();
        let Some(target) = words.next() else { return Some(()) };
        // In `rm > log file`, the grammar gives `file` to the redirection, and Bash gives it to `rm`.
        for argument in words {
            self.commands.last_mut()?.words.push(word(argument, source));
        }
        let path = word(target, source);
        let is_descriptor =
            operator.ends_with('&') && path.chars().all(|letter| letter.is_ascii_digit() || letter == '-');
        let kind = match operator {
            _ if is_descriptor || target.kind() == "process_substitution" => return Some(()),
            _ if is_among(&path, "/dev/null /dev/stdout /dev/stderr") => return Some(()),
            "<" | "<&" => Flow::Read,
            ">>" | "&>>" => Flow::Append,
            _ => Flow::Overwrite,
        };
        self.redirections.push(Redirection { path, kind });
        Some(())
    }
}

/// PowerShell's text, if it is so plain that Bash finds the same commands in it.
fn as_bash(powershell: &str) -> Option<String> {
    let is_plain = |letter: char| letter.is_alphanumeric() || " \n\\/-_.:=,+*?~'\";|&>".contains(letter);
    powershell.chars().all(is_plain).then(|| powershell.replace('\\', "/"))
}

fn command(node: Node<'_>, source: &str) -> Option<Simple> {
    let (mut simple, mut end, mut word_end) = (Simple::default(), node.start_byte(), None);
    for child in node.named_children(&mut node.walk()) {
        // Bash joins the two sides of a line's continuation into one word, and the grammar does not.
        let gap = &source[end..child.start_byte()];
        if gap.contains('\\') && gap.replace("\\\n", "").is_empty() {
            return None;
        }
        // So it does in `'r'\m`.
        let goes_on = gap.is_empty() && Some(end) == word_end;
        end = child.end_byte();
        match child.kind() {
            "variable_assignment" => simple.assignments.push(word(child, source)),
            "file_redirect" | "herestring_redirect" | "comment" | "subshell" => {}
            _ => {
                let start = simple.words.pop_if(|_| goes_on).unwrap_or_default();
                simple.words.push(start + &word(child, source));
                word_end = Some(end);
            }
        }
    }
    (simple.words.len() <= MOST_WORDS).then_some(simple)
}

/// The word's value, with [`UNKNOWN`] for each part that is worked out at run time.
fn word(node: Node<'_>, source: &str) -> String {
    let text = &source[node.byte_range()];
    let parts = || node.children(&mut node.walk()).map(|child| word(child, source)).collect::<String>();
    match node.kind() {
        "\"" => String::new(),
        "command_name" | "string" | "variable_assignment" => parts(),
        "concatenation" => without_braces(parts(), text),
        "raw_string" => text[1..text.len() - 1].to_owned(),
        "word" | "number" | "variable_name" => unescaped(text, |_| true),
        "string_content" => unescaped(text, |letter| "$`\"\\\n".contains(letter)),
        "simple_expansion" | "expansion" if is_among(text.trim(), "$TMPDIR ${TMPDIR}") => "/tmp".to_owned(),
        _ if !node.is_named() => text.to_owned(),
        _ => UNKNOWN.to_string(),
    }
}

/// `{a,b}` is two words, and could be any of them.
fn without_braces(value: String, written: &str) -> String {
    match value.find('{').zip(value.rfind('}')) {
        Some((open, close))
            if open < close && written.contains([',', '.']) && close - open > 1 && !written.contains(['\'', '"']) =>
        {
            format!("{}{UNKNOWN}{}", &value[..open], &value[close + 1..])
        }
        _ => value,
    }
}

fn unescaped(text: &str, is_escapable: impl Fn(char) -> bool) -> String {
    let (mut value, mut letters) = (String::new(), text.chars().peekable());
    while let Some(letter) = letters.next() {
        match letters.next_if(|next| letter == '\\' && is_escapable(*next)) {
            Some('\n') => {}
            escaped => value.push(escaped.unwrap_or(letter)),
        }
    }
    value
}

/// The scripts that a command hands to a shell.
fn inner_scripts(command: &Simple) -> Vec<String> {
    let inner = command.invocations().filter_map(|invocation| {
        let operands = invocation.operands();
        match invocation.program {
            "eval" => Some(invocation.arguments.join(" ")),
            "trap" => operands.first().map(|script| (*script).to_owned()),
            shell if !is_among(shell, "sh bash dash zsh ksh") => None,
            _ if invocation.has_option("c", "") => Some(operands.join("\n")),
            // It reads its script from a pipe or a here-document.
            _ if operands.is_empty() && !invocation.has_option("", "version help") => Some(UNKNOWN.to_string()),
            _ => None,
        }
    });
    inner.map(|script| script.replace(UNKNOWN, "${unknown}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn powershell_hides_no_command_from_the_rules() {
        let programs = |text| {
            let commands = Script::parse(&as_bash(text)?)?.commands;
            Some(commands.iter().map(|command| command.words[0].as_str()).collect::<Vec<_>>().join(" "))
        };
        assert_eq!(programs(r#"git log "a\"; rm x; echo "\""#).unwrap(), "git rm echo");
        assert_eq!(programs(r"dir src\; rm x").unwrap(), "dir rm");
        for text in
            ["git log (rm x)", "echo \"$(rm x)\"", "echo 'a\u{2019}; rm x; \u{2019}'", "echo a\rrm x", "a `\"; b"]
        {
            assert_eq!(programs(text), None, "{text}");
        }
    }
}
