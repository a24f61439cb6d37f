//! `login` and `logout`.

use std::io::{self, IsTerminal};

use loopwright::async_trait;
use loopwright::model::Provider;
use loopwright::model::sign_in::{self, Browser, ChatGpt, SignInError};
use loopwright_config::{Error, Home, Result, Settings, StoredKeys, files, models};

use crate::{question, setup, terminal};

const MAX_KEY_MB: u64 = 1;

/// The providers that have a sign-in through the browser, each with the words that offer it.
pub const SIGN_INS: [(&str, &str); 2] =
    [("chatgpt", "Continue with ChatGPT"), ("openrouter", "Sign in with OpenRouter")];

/// The user's browser, which may be on another machine if there is a terminal to paste its last address into.
pub struct UsersBrowser {
    pub has_terminal: bool,
}

#[async_trait]
impl Browser for UsersBrowser {
    fn open(&self, url: &str) {
        setup::open_browser(url);
    }

    async fn pasted(&self) -> String {
        while self.has_terminal
            && let Some(line) =
                question::ask("If the browser is on another machine, paste the address at which it ends: ").await
        {
            if !line.is_empty() {
                return line;
            }
        }
        std::future::pending().await
    }
}

/// A key is typed unseen or piped in, so it never stands in a command line.
pub async fn login(provider: Option<String>, wants_a_key: bool) -> Result<()> {
    let names = names();
    let name = match provider {
        None if question::has_terminal() => {
            question::ask(&format!("Which provider? One of {}: ", names.join(", "))).await
        }
        name => name,
    };
    let name = find(&name.unwrap_or_default(), &names)?;
    let has_a_sign_in = !wants_a_key && SIGN_INS.iter().any(|(provider, _)| *provider == name);
    let key = match io::stdin().is_terminal() {
        _ if has_a_sign_in && name == "chatgpt" => String::new(),
        true if has_a_sign_in => String::new(),
        true => rpassword::prompt_password("Paste the key; it will not be shown: ").unwrap_or_default(),
        false => files::decode("stdin", &files::read_bytes("stdin", Ok(io::stdin()), MAX_KEY_MB)?)?,
    };
    // A script whose key turns out empty must not wait for a browser.
    let done = match key.trim() {
        "" if has_a_sign_in && (name == "chatgpt" || setup::browser().is_some()) => {
            sign_in(&name, &UsersBrowser { has_terminal: question::has_terminal() }).await?
        }
        key => store(&name, key)?,
    };
    let has_a_default = Provider::find(&name).is_some_and(|provider| provider.default_model.is_some());
    let model = if has_a_default { name.clone() } else { format!("{name}:MODEL") };
    terminal::note(&format!("{} To try it: loopwright doctor --model {model}", terminal::escape(&done)));
    note_an_outranking_variable(&name);
    Ok(())
}

/// Signs in to one of [`SIGN_INS`], and says what came of it. Its address is never taken from a project's file.
pub async fn sign_in(name: &str, browser: &dyn Browser) -> Result<String> {
    let failed = |error: SignInError| {
        Error::failed(format!("{error}; nothing was stored, so run `loopwright login {name}` again"))
    };
    let address =
        |variable, usual: &str| std::env::var(variable).ok().filter(|url| !url.is_empty()).unwrap_or(usual.to_owned());
    if let Some(provider) = Provider::find(name).filter(|_| name == "openrouter") {
        let base_url = address(provider.base_url_variable, provider.default_base_url);
        return store(name, &sign_in::openrouter(&base_url, browser).await.map_err(failed)?);
    }
    let (stored, issuer) = (StoredKeys::of(&Home::find()?).chatgpt(), address("CHATGPT_AUTH_URL", ChatGpt::ISSUER));
    let account = stored.sign_in(&issuer, browser).await.map_err(failed)?;
    Ok(format!(
        "Signed in as {account}. Requests count against your ChatGPT plan: see https://chatgpt.com/settings/usage."
    ))
}

fn store(name: &str, key: &str) -> Result<String> {
    if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Error::usage("that is no key, and nothing was stored; give the key alone, on one line"));
    }
    Ok(format!("Saved in {}.", StoredKeys::of(&Home::find()?).store(name, key)?.display()))
}

pub async fn logout(provider: &str) -> Result<()> {
    let (name, stored) = (provider.trim().to_lowercase(), StoredKeys::of(&Home::find()?));
    // A provider may have left the settings, and its key can still be forgotten.
    let had_a_key = stored.forget(&name)?;
    if !had_a_key {
        find(&name, &names())?;
    }
    let signed_out = if name == "chatgpt" { stored.chatgpt().sign_out().await } else { Ok(false) };
    let advice = "the sign-in may not have been revoked, so disconnect loopwright in ChatGPT's settings";
    terminal::note(match signed_out.map_err(|error| Error::failed(format!("{error}; {advice}")))? {
        true => "Signed out.",
        false if had_a_key => "The key is forgotten.",
        false => "No key was stored.",
    });
    note_an_outranking_variable(&name);
    Ok(())
}

fn note_an_outranking_variable(name: &str) {
    let is_set = |name: &&&str| std::env::var_os(name).is_some_and(|key| !key.is_empty());
    if let Some(variable) = Provider::find(name).and_then(|provider| provider.key_variables.iter().find(is_set)) {
        terminal::warning(&format!("{variable} is set, and is used while it is"));
    }
}

fn find(name: &str, names: &[String]) -> Result<String> {
    let name = name.trim().to_lowercase();
    names.contains(&name).then_some(name).ok_or_else(|| Error::usage(format!("name a provider: {}", names.join(", "))))
}

/// A mistake in the settings must not keep the user from signing in to a built-in provider.
fn names() -> Vec<String> {
    let own = Settings::load(Vec::new(), None, None).map(|settings| models::own_providers(&settings));
    Provider::all().iter().map(|provider| provider.name.to_owned()).chain(own.unwrap_or_default()).collect()
}
