//! Markdown as a list that the page builds elements from: a text, a tag that opens, or `null` to close one.
//!
//! It holds no HTML. What a model wrote as HTML stays text, and an image is only a link.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TextMergeStream};
use serde_json::{Value, json};

pub fn tokens(text: &str) -> Value {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let within = |tag: &str, text: &str| vec![json!({"tag": tag}), text.into(), Value::Null];
    // The parser cuts a text at each `[`, which would split an escape sequence.
    let tokens = TextMergeStream::new(Parser::new_ext(text, options)).flat_map(|event| match event {
        Event::Start(tag) => vec![opening(&tag)],
        Event::End(_) => vec![Value::Null],
        Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => vec![json!(&*text)],
        Event::Code(code) => within("code", &code),
        Event::SoftBreak | Event::HardBreak => vec!["\n".into()],
        Event::Rule => within("hr", ""),
        Event::TaskListMarker(is_done) => vec![if is_done { "☑ " } else { "☐ " }.into()],
        _ => Vec::new(),
    });
    tokens.collect()
}

fn opening(tag: &Tag<'_>) -> Value {
    let name = match tag {
        Tag::Heading { level, .. } => return json!({"tag": format!("h{}", (*level as usize + 2).min(6))}),
        Tag::CodeBlock(CodeBlockKind::Fenced(language)) => return json!({"tag": "pre", "language": &**language}),
        Tag::List(Some(start)) => return json!({"tag": "ol", "start": start}),
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => return json!({"tag": "a", "href": &**dest_url}),
        Tag::Paragraph | Tag::HtmlBlock => "p",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) => "pre",
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        _ => "span",
    };
    json!({"tag": name})
}
