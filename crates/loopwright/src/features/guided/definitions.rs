//! The named parts of a source file. Without a grammar for its language, a file has none.

use std::ops::Range;

/// A statement at the top of a file, or a member of a class.
#[derive(Debug, Clone)]
pub(super) struct Item {
    pub kind: Kind,
    pub name: String,
    /// Its bytes, from the start of its first line.
    pub span: Range<usize>,
    /// A function's statements, without its doc string.
    pub body: Range<usize>,
    pub doc: Option<Range<usize>>,
    pub members: Vec<Item>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "syntax"), expect(dead_code))]
pub(super) enum Kind {
    Function,
    Class,
    Variable,
    Import,
    /// A comment or a doc string.
    Note,
    Other,
}

impl Item {
    pub fn is_a_definition(&self) -> bool {
        matches!(self.kind, Kind::Function | Kind::Class)
    }
}

/// The functions among `items` and their members.
pub(super) fn functions(items: &[Item]) -> impl Iterator<Item = &Item> {
    items.iter().flat_map(|item| [item].into_iter().chain(&item.members)).filter(|item| item.kind == Kind::Function)
}

#[cfg(not(feature = "syntax"))]
pub(super) fn of(_path: &str, _code: &str) -> Vec<Item> {
    Vec::new()
}

#[cfg(feature = "syntax")]
pub(super) use parsed::of;

#[cfg(feature = "syntax")]
mod parsed {
    use tree_sitter::Node;

    use super::{Item, Kind};
    use crate::features::grammars;

    pub fn of(path: &str, code: &str) -> Vec<Item> {
        grammars::tree(path, code).map_or_else(Vec::new, |tree| children(tree.root_node(), code, true))
    }

    fn children(parent: Node, code: &str, is_top: bool) -> Vec<Item> {
        parent.named_children(&mut parent.walk()).map(|node| item(node, code, is_top)).collect()
    }

    fn item(node: Node, code: &str, is_top: bool) -> Item {
        let inner = unwrapped(node);
        let field = |name: &str| inner.child_by_field_name(name);
        let name = field("name").or(field("left")).or(field("type"));
        let body = field("body").or_else(|| field("value")?.child_by_field_name("body"));
        let is_a = |words: &[&str]| words.iter().any(|word| inner.kind().contains(word));
        let kind = match (name, body) {
            _ if is_a(&["import", "use_declaration", "package_clause"]) => Kind::Import,
            _ if is_a(&["comment", "string"]) => Kind::Note,
            (Some(_), Some(_)) if is_a(&["function", "method", "declarator"]) => Kind::Function,
            (Some(_), Some(_)) if is_a(&["class", "impl", "struct", "enum", "interface", "trait"]) => Kind::Class,
            (Some(_), _) if is_a(&["assignment", "declarator", "const", "static"]) => Kind::Variable,
            _ => Kind::Other,
        };
        let line_start = code[..node.start_byte()].trim_end_matches([' ', '\t']).len();
        let doc_string = body.and_then(|body| body.named_child(0)).filter(|first| unwrapped(*first).kind() == "string");
        Item {
            kind,
            name: name.map_or("", |name| &code[name.byte_range()]).to_owned(),
            span: line_start..node.end_byte(),
            body: body.map_or(0..0, |body| doc_string.map_or(body.start_byte(), |doc| doc.end_byte())..body.end_byte()),
            doc: doc_string.map(|doc| doc.byte_range()),
            members: body
                .filter(|_| is_top && kind == Kind::Class)
                .map_or_else(Vec::new, |body| children(body, code, false)),
        }
    }

    /// What a decorator, an `export` or a `const` stands before.
    fn unwrapped(node: Node) -> Node {
        let inner = node.child_by_field_name("definition").or(node.child_by_field_name("declaration"));
        let node = inner.unwrap_or(node);
        let holds_one = ["expression_statement", "lexical_declaration", "variable_declaration"].contains(&node.kind());
        node.named_child(0).filter(|_| holds_one).unwrap_or(node)
    }
}
