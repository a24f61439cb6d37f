//! The YAML between two lines of `---` at the top of a Markdown file.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use loopwright::text::one_line;

/// Its fields. Their names are in lower case, without `-` and `_`.
pub(crate) struct Fields(BTreeMap<String, Value>);

impl Fields {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).filter(|value| !value.is_null())
    }

    pub fn text(&self, name: &str) -> Option<String> {
        let text =
            self.get(name).map(|value| value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned()));
        text.filter(|text| !text.is_empty())
    }

    pub fn required(&self, name: &str) -> Result<String, String> {
        self.text(name).ok_or_else(|| format!("its front matter has no {name}; add `{name}: …`"))
    }
}

/// The fields, and the text after them.
pub(crate) fn split(text: &str) -> Result<(Fields, String), String> {
    let mut lines = text.trim_start_matches('\u{feff}').trim_start().lines();
    let is_fence = |line: &str| line.trim() == "---";
    if !lines.next().is_some_and(is_fence) || !lines.clone().any(is_fence) {
        return Err("it has no front matter; start it with its fields between two lines of ---".to_owned());
    }
    let yaml: Vec<String> = lines
        .by_ref()
        .take_while(|line| !is_fence(line))
        .map(|line| quote_prose(&line.replace('\u{a0}', " ")))
        .collect();
    let fields: Option<Map<String, Value>> = serde_saphyr::from_str(&yaml.join("\n")).map_err(|error| {
        format!(
            "its front matter is not valid YAML: {}",
            one_line(error.to_string().lines().next().unwrap_or_default(), 200)
        )
    })?;
    let fields = fields.into_iter().flatten().map(|(name, value)| (name.to_lowercase().replace(['-', '_'], ""), value));
    Ok((Fields(fields.collect()), lines.collect::<Vec<_>>().join("\n")))
}

/// People write `description: Use it when: …`, which YAML takes for a map within a map.
fn quote_prose(line: &str) -> String {
    match line.split_once(':').map(|(name, value)| (name, value.trim())) {
        Some((name, value))
            if name.eq_ignore_ascii_case("description")
                && (value.contains(": ") || value.contains(" #") || value.ends_with(':'))
                && !value.starts_with(['"', '\'', '|', '>']) =>
        {
            format!("{name}: {}", Value::from(value))
        }
        _ => line.to_owned(),
    }
}
