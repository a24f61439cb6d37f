//! The one page, with its style and script inside it.

use loopwright::Journal;
use loopwright_config::Result;
use serde_json::{Map, Value, json};

use super::data;
use crate::loopback::new_token;
use crate::terminal;

const STYLE: &str = include_str!("web/style.css");
/// In this order: each uses only those before it.
const SCRIPTS: [&str; 6] = [
    include_str!("web/dom.js"),
    include_str!("web/fold.js"),
    include_str!("web/charts.js"),
    include_str!("web/step.js"),
    include_str!("web/run.js"),
    include_str!("web/main.js"),
];

pub fn live() -> Result<String> {
    page(&Value::Null)
}

/// One run and its sub-agents, in a page that needs no server.
pub fn export(journal: &Journal, id: &str) -> Result<String> {
    let (mut steps, mut waiting) = (Map::new(), vec![id.to_owned()]);
    while let Some(id) = waiting.pop() {
        waiting.extend(journal.children(&id)?.into_iter().map(|child| child.id));
        steps.insert(id.clone(), json!(data::steps(journal, &journal.records(&id)?, 1..=u64::MAX)));
    }
    page(&json!({"run": data::run(journal, id, u64::MAX)?, "steps": steps}))
}

fn page(exported: &Value) -> Result<String> {
    // With no `<` in it, nothing in the data can end its element.
    let (nonce, data) = (new_token()?, terminal::escape_json(&exported.to_string()).replace('<', "\\u003c"));
    // One module, so that the page is one file.
    let script: Vec<&str> =
        SCRIPTS.iter().flat_map(|script| script.lines()).filter(|line| !line.starts_with("import ")).collect();
    Ok(format!(
        r##"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; connect-src 'self'">
<title>loopwright</title>
<link rel="icon" href="data:,">
<style nonce="{nonce}">{STYLE}</style>
<header><a href="#/">loopwright</a><span id="problem" role="alert"></span><button id="theme">Light / dark</button></header>
<main></main>
<script id="exported" type="application/json">{data}</script>
<script nonce="{nonce}" type="module">{}</script>
</html>"##,
        script.join("\n"),
    ))
}
