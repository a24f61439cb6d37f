//! The first start, when no model is set up.

use loopwright_config::{Home, Result, files};

use crate::{question, terminal};

const MENU: &str = "\
Welcome to loopwright. Which model should it use?

  1  SmolLM3-3B on this machine: free and private, but small. It is a download of 6 GB, once.
  2  Claude, with an Anthropic key
  3  GPT, with an OpenAI key

A running Ollama is found by itself, and --model PROVIDER:NAME takes any other.
Your choice [1]: ";

/// Asks for a model, saves the answer, and gives the model's name. `None` if the user chooses none.
pub async fn set_up(home: &Home) -> Result<Option<&'static str>> {
    let choice = if terminal::is_interactive() { question::ask(MENU).await } else { None };
    let (model, variable) = match choice.as_deref() {
        Some("" | "1") => ("local", None),
        Some("2") => ("anthropic", Some("ANTHROPIC_API_KEY")),
        Some("3") => ("openai", Some("OPENAI_API_KEY")),
        _ => return Ok(None),
    };
    let mut text = format!("model = \"{model}\"\n{}", files::read_if_exists(&home.config)?.unwrap_or_default());
    if let Some(variable) = variable {
        let key = rpassword::prompt_password("Paste the key; it will not be shown: ").unwrap_or_default();
        if key.trim().is_empty() {
            return Ok(None);
        }
        let line = format!("[env]\n{variable} = {}", serde_json::json!(key.trim()));
        text = if text.contains("[env]") { text.replacen("[env]", &line, 1) } else { format!("{text}\n{line}\n") };
    }
    files::write_private(&home.config, &text)?;
    terminal::note(&format!("Saved in {}", home.config.display()));
    Ok(Some(model))
}
