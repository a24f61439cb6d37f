//! The first start, when no model is set up.

use loopwright_config::{Home, Result, files};

use crate::commands::login::login;
use crate::{question, terminal};

const MENU: &str = "\
Welcome to loopwright. Which model should it use?

  1  SmolLM3-3B on this machine: free and private, but small. It is a download of 2 GB, once.
  2  Claude, with an Anthropic key
  3  GPT, with an OpenAI key

A running Ollama is found by itself, and --model PROVIDER:NAME takes any other.
Your choice [1]: ";

/// Asks for a model, saves the answer, and gives the model's name. `None` if the user chooses none.
pub async fn set_up(home: &Home) -> Result<Option<&'static str>> {
    let choice = if terminal::is_interactive() { question::ask(MENU).await } else { None };
    let model = match choice.as_deref() {
        Some("" | "1") => "local",
        Some("2") => "anthropic",
        Some("3") => "openai",
        _ => return Ok(None),
    };
    if model != "local" {
        login(Some(model.to_owned()), true).await?;
    }
    let text = format!("model = \"{model}\"\n{}", files::read_if_exists(&home.config)?.unwrap_or_default());
    files::write_private(&home.config, &text)?;
    terminal::note(&format!("Saved in {}", home.config.display()));
    Ok(Some(model))
}
