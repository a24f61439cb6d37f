//! Syntax errors in source code.

use tree_sitter::Node;

use crate::features::grammars::{language, parse};

/// What is wrong, and where.
type Finding<'tree> = (String, Node<'tree>);

/// The language and the fault in `new`, if `old` had none.
pub(super) fn newly_broken(extension: &str, old: &str, new: &str) -> Option<(&'static str, String)> {
    let (name, language) = language(extension)?;
    let fault = |text: &str| {
        // Go's grammar wants a line's end after the last statement.
        let tree = parse(&language, &format!("{text}{}", if name == "Go" { "\n" } else { "" }))?;
        let (what, node) = match tree.root_node() {
            root if root.has_error() => first_error(root),
            root if name == "Python" => descendants(root).find_map(python_fault)?,
            _ => return None,
        };
        Some(format!("{what} near line {}", node.start_position().row + 1))
    };
    let found = fault(new)?;
    fault(old).is_none().then_some((name, found))
}

/// The innermost, since an error node can span the whole file.
fn first_error(mut node: Node<'_>) -> Finding<'_> {
    while let Some(child) = node.children(&mut node.walk()).find(Node::has_error) {
        node = child;
    }
    (if node.is_missing() { format!("a missing `{}`", node.kind()) } else { "a syntax error".to_owned() }, node)
}

fn descendants(root: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let mut cursor = root.walk();
    std::iter::successors(Some(root), move |_| {
        if !cursor.goto_first_child() {
            while !cursor.goto_next_sibling() {
                cursor.goto_parent().then_some(())?;
            }
        }
        Some(cursor.node())
    })
}

/// The grammar takes any indentation, a `try` with no handler, and Python 2.
fn python_fault(node: Node<'_>) -> Option<Finding<'_>> {
    let parts = || node.named_children(&mut node.walk()).filter(|part| !part.is_extra()).collect::<Vec<_>>();
    let is_clause =
        |part: &Node| ["elif", "else", "except", "finally"].iter().any(|word| part.kind().starts_with(word));
    let column = |node: &Node| node.start_position().column;
    let (what, place) = match node.kind() {
        "block" | "module" | "decorated_definition" => {
            let parts = parts();
            let Some(first) = parts.first() else {
                return (node.kind() == "block").then(|| ("no indented block".to_owned(), node));
            };
            let indent = if node.kind() == "module" { 0 } else { column(first) };
            let starts_line =
                |index: usize| index == 0 || parts[index - 1].end_position().row < parts[index].start_position().row;
            let stray = (0..parts.len()).find(|index| starts_line(*index) && column(&parts[*index]) != indent)?;
            ("wrong indentation", parts[stray])
        }
        "try_statement" if !parts().iter().any(is_clause) => ("a `try` with no `except` or `finally`", node),
        "if_statement" | "for_statement" | "while_statement" | "try_statement" => {
            ("wrong indentation", parts().into_iter().find(|part| is_clause(part) && column(part) != column(&node))?)
        }
        // `print >> file, text` is also an expression.
        "print_statement" if parts().iter().all(|part| part.kind() != "chevron") => {
            ("`print` with no parentheses", node)
        }
        _ => return None,
    };
    Some((what.to_owned(), place))
}
