//! `models`.

use loopwright::model::{KnownModel, ollama_models};
use loopwright_config::{Error, Result, Settings};
use serde_json::json;

use crate::terminal;

/// The models whose `provider:name` has all of `words`. For `ollama`, the server is asked.
pub async fn models(words: &[String], json: bool) -> Result<()> {
    if words == ["ollama"] {
        let settings = Settings::load(Vec::new(), None, None)?;
        let served = ollama_models(settings.get("OLLAMA_HOST").map(|host| host.value())).await;
        let mut names =
            served.map_err(|failure| Error::failed(failure.message))?.into_iter().map(|name| format!("ollama:{name}"));
        return names.try_for_each(|name| {
            if json { terminal::print_json(&json!({"model": name})) } else { terminal::print_escaped(&name) }
        });
    }
    let named = KnownModel::all().map(|known| (format!("{}:{}", known.provider, known.name), known));
    let found: Vec<_> =
        named.filter(|(name, _)| words.iter().all(|word| name.contains(&word.to_lowercase()))).collect();
    let width = found.iter().map(|(name, _)| name.len()).max();
    let width = width.ok_or(Error::usage("no known model has those words; any other still works with --model"))?;
    if !json {
        terminal::print(&format!("{:width$}  {:>9}  dollars for a million in, out, cached", "model", "window"))?;
    }
    found.iter().try_for_each(|(name, known)| {
        let prices = known.price.map(|price| json!({"input": price.input, "output": price.output, "cache_read": price.cache_read, "cache_write": price.cache_write}));
        if json {
            return terminal::print_json(&json!({"model": name, "window": known.window, "max_output": known.max_output, "efforts": known.efforts, "price": prices}));
        }
        let window = known.window.map_or("unknown".to_owned(), |window| window.to_string());
        let price = known.price.map_or("unknown".to_owned(), |price| format!("{}, {}, {}", price.input, price.output, price.cache_read));
        terminal::print(&format!("{name:width$}  {window:>9}  {price}"))
    })
}
