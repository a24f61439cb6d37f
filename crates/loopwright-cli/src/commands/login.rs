//! `login` and `logout`.

use std::io::{self, IsTerminal};

use loopwright::model::Provider;
use loopwright_config::{Error, Home, Result, StoredKeys, files};

use crate::{question, terminal};

const MAX_KEY_MB: u64 = 1;

/// The key is typed unseen or piped in, so it never stands in a command line.
pub async fn login(provider: Option<String>) -> Result<()> {
    let asking = format!("Which provider? One of {}: ", names());
    let name = match provider {
        None if question::has_terminal() => question::ask(&asking).await,
        name => name,
    };
    let provider = find(&name.unwrap_or_default())?;
    let key = match io::stdin().is_terminal() {
        true => rpassword::prompt_password("Paste the key; it will not be shown: ").unwrap_or_default(),
        false => files::decode("stdin", &files::read_bytes("stdin", Ok(io::stdin()), MAX_KEY_MB)?)?,
    };
    let key = key.trim();
    if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Error::usage("that is no key, and nothing was stored; give the key alone, on one line"));
    }
    let path = StoredKeys::of(&Home::find()?).store(provider, key)?;
    terminal::note(&format!("Saved in {}. To try it: loopwright doctor --model {}", path.display(), provider.name));
    note_an_outranking_variable(provider);
    Ok(())
}

pub fn logout(provider: &str) -> Result<()> {
    let provider = find(provider)?;
    let was_there = StoredKeys::of(&Home::find()?).forget(provider)?;
    terminal::note(if was_there { "The key is forgotten." } else { "No key was stored." });
    note_an_outranking_variable(provider);
    Ok(())
}

fn note_an_outranking_variable(provider: &Provider) {
    let is_set = |name: &&&str| std::env::var_os(name).is_some_and(|key| !key.is_empty());
    if let Some(variable) = provider.key_variables.iter().find(is_set) {
        terminal::warning(&format!("{variable} is set, and is used while it is"));
    }
}

fn find(name: &str) -> Result<&'static Provider> {
    Provider::find(&name.trim().to_lowercase()).ok_or_else(|| Error::usage(format!("name a provider: {}", names())))
}

fn names() -> String {
    Provider::all().iter().map(|provider| provider.name).collect::<Vec<_>>().join(", ")
}
