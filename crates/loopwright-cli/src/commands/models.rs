//! `models`.

use loopwright::model::KnownModel;
use loopwright_config::{Error, Result, Settings, models};
use serde_json::json;

use crate::terminal;

/// The models whose `provider:name` has all of `words`. If the first is a provider, its server may be asked.
pub async fn models(words: &[String], served: bool, json: bool) -> Result<()> {
    let settings = Settings::load(Vec::new(), None, None)?;
    settings.warnings().iter().for_each(|warning| terminal::warning(warning));
    let words: Vec<String> = words.iter().map(|word| word.to_lowercase()).collect();
    let provider = words.first().map(|word| word.trim_end_matches(':'));
    let provider = provider.filter(|provider| served || models::only_its_server_knows(provider, &settings));
    let mut found = match provider {
        Some(provider) => models::served(provider, &settings, &terminal::warning).await?,
        None if served => {
            return Err(Error::usage("name the provider to ask, as in `loopwright models --served groq`"));
        }
        None => models::known(&settings),
    };
    found.retain(|(name, _)| words.iter().all(|word| name.to_lowercase().contains(word)));
    match found.iter().map(|(name, _)| name.len()).max() {
        None if provider.is_some() => {
            terminal::note("The server lists no such model.");
            Ok(())
        }
        None => Err(Error::usage("no known model has those words; any other still works with --model")),
        Some(_) if json => found.iter().try_for_each(|(name, known)| print_json(name, known)),
        Some(width) => print_table(&found, width.min(80)),
    }
}

fn print_json(name: &str, known: &KnownModel) -> Result<()> {
    let price = known.price.map(|price| json!({"input": price.input, "output": price.output, "cache_read": price.cache_read, "cache_write": price.cache_write}));
    terminal::print_json(&json!({
        "model": name, "window": known.window, "max_output": known.max_output, "efforts": known.efforts,
        "max_images": known.max_images, "price": price,
    }))
}

fn print_table(models: &[(String, KnownModel)], width: usize) -> Result<()> {
    terminal::print(&format!("{:width$}  {:>9}  dollars for a million in, out, cached", "model", "window"))?;
    models.iter().try_for_each(|(name, known)| {
        let window = known.window.map_or("unknown".to_owned(), |window| window.to_string());
        let price = known
            .price
            .map_or("unknown".to_owned(), |price| format!("{}, {}, {}", price.input, price.output, price.cache_read));
        terminal::print_escaped(&format!("{:width$}  {window:>9}  {price}", name.replace('\n', " ")))
    })
}
