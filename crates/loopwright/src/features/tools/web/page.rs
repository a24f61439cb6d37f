//! Turns a response into text that a model can read.

use std::collections::HashMap;

use bstr::ByteSlice;
use encoding_rs::{Encoding, UTF_8};
use htmd::HtmlToMarkdown;
use htmd::options::{NestingDepthLimit, Options};
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;

use super::http;
use crate::features::tools::blocking::on_deep_stack;
use loopwright::ToolError;

/// As deep as browsers build a page.
const DEEPEST: usize = 512;
/// Far beyond a sloppy page. The parser's time grows with the square of this count.
const MOST_OPEN_TAGS: usize = 10_000;
/// Elements that have no end tag, or need none.
const NEVER_PILE_UP: [&str; 22] = [
    "area", "br", "circle", "col", "dd", "dt", "hr", "img", "input", "li", "link", "meta", "option", "p", "path",
    "rect", "source", "td", "th", "tr", "use", "wbr",
];
const META_BYTES: usize = 4096;

/// HTML as Markdown, and other text as it is.
pub(super) async fn read(response: Response) -> Result<String, ToolError> {
    let header = response.headers().get(CONTENT_TYPE).map(|value| value.as_bytes().to_ascii_lowercase());
    let header = header.unwrap_or_default().to_str_lossy().into_owned();
    let kind = header.split(';').next().unwrap_or_default().trim();
    let is_text = kind.is_empty()
        || kind.starts_with("text/")
        || ["json", "xml", "javascript", "yaml", "toml"].iter().any(|format| kind.ends_with(format));
    if !is_text {
        return Err(ToolError::new(format!(
            "The URL gives {kind}, which is not text. Look for a text or HTML version."
        )));
    }

    let (body, was_cut) = http::read_body(response).await?;
    let is_html = matches!(kind, "text/html" | "application/xhtml+xml");
    let encoding = charset(header.as_bytes()).or_else(|| is_html.then(|| meta_charset(&body)).flatten());
    let mut text = encoding.unwrap_or(UTF_8).decode(&body).0.into_owned();
    if is_html {
        text = on_deep_stack(move || to_markdown(&text)).await?;
    }
    if was_cut {
        text += &format!("\n[Only the first {} MB were fetched.]", http::MOST_BODY_BYTES >> 20);
    }
    Ok(text)
}

/// The encoding that follows `charset=` in a header or a tag.
fn charset(lowercase: &[u8]) -> Option<&'static Encoding> {
    let (_, after) = lowercase.split_once_str("charset=")?;
    Encoding::for_label(after.split(|byte| b"\"' ;/>".contains(byte)).find(|label| !label.is_empty())?)
}

fn meta_charset(html: &[u8]) -> Option<&'static Encoding> {
    let start = html[..html.len().min(META_BYTES)].to_ascii_lowercase();
    let mut tags = start.split_str("<meta").skip(1).filter_map(|rest| rest.split_str(">").next());
    // A tag that could be read as ASCII is wrong if it says UTF-16; `output_encoding` makes that UTF-8.
    tags.find_map(charset).map(Encoding::output_encoding)
}

fn to_markdown(html: &str) -> Result<String, ToolError> {
    let too_deep = || ToolError::new("The page's HTML is nested too deeply to read. Try another URL.");
    if piles_up_tags(html) {
        return Err(too_deep());
    }
    HtmlToMarkdown::builder()
        .options(Options { nesting_depth_limit: NestingDepthLimit::Error(DEEPEST), ..Options::default() })
        .skip_tags(vec!["script", "style", "noscript", "template", "svg", "iframe"])
        .build()
        .convert(html)
        .map_err(|_| too_deep())
}

/// A rough count of open elements, made before the parser can spend minutes on them.
fn piles_up_tags(html: &str) -> bool {
    let mut open = HashMap::<String, usize>::new();
    html.split('<').skip(1).any(|tag| {
        let name = tag.trim_start_matches('/').split(|next: char| !next.is_ascii_alphanumeric()).next();
        let name = name.unwrap_or_default().to_ascii_lowercase();
        if name.is_empty() || NEVER_PILE_UP.contains(&name.as_str()) {
            return false;
        }
        let count = open.entry(name).or_default();
        *count = if tag.starts_with('/') { count.saturating_sub(1) } else { *count + 1 };
        *count > MOST_OPEN_TAGS
    })
}
