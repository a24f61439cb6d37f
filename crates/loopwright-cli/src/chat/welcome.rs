//! The first start, when no model is set up.

use super::console::Console;
use crate::assemble::models;
use crate::settings::{self, Home};
use crate::stop::{Result, Stop};
use crate::{input, question, terminal};

const MENU: &str = "\
Welcome to loopwright. Which model should it use?

  1  SmolLM3-3B on this machine: free and private, but small. It is a download of 6 GB, once.
  2  Claude, with an Anthropic key
  3  GPT, with an OpenAI key

A running Ollama is found by itself, and --model PROVIDER:NAME takes any other.
Your choice [1]: ";

/// Asks for a model, saves the answer, and gives the model's name.
pub async fn set_up(home: &Home) -> Result<String> {
    let choice = if Console::is_attended() { question::ask(MENU).await } else { None };
    let (model, variable) = match choice.as_deref() {
        Some("" | "1") => ("local", None),
        Some("2") => ("anthropic", Some("ANTHROPIC_API_KEY")),
        Some("3") => ("openai", Some("OPENAI_API_KEY")),
        _ => return Err(models::none_set_up()),
    };
    let mut text = format!("model = \"{model}\"\n{}", input::read_settings_file(&home.config)?.unwrap_or_default());
    if let Some(variable) = variable {
        let key = rpassword::prompt_password("Paste the key; it will not be shown: ").unwrap_or_default();
        if key.trim().is_empty() {
            return Err(models::none_set_up());
        }
        let line = format!("[env]\n{variable} = {}", serde_json::json!(key.trim()));
        text = if text.contains("[env]") { text.replacen("[env]", &line, 1) } else { format!("{text}\n{line}\n") };
    }
    let written = settings::write_private(&home.config, &text);
    written.map_err(|error| Stop::failed(format!("{error}; check the permissions there")).at(home.config.display()))?;
    terminal::note(&format!("Saved in {}", home.config.display()));
    Ok(model.to_owned())
}
