//! What counts as a secret. A setting is judged by its value as well as by its name.

use std::ops::Range;
use std::path::Path;

use crate::base::text::is_among;

const SECRET_WORDS: &str =
    "AUTH AUTHORIZATION COOKIE CREDENTIAL CREDENTIALS HEADERS MNEMONIC PASS PASSPHRASE PAT PW PWD SALT WEBHOOK";
/// These count at the end of a longer word too, as in `PGPASSWORD`.
const SECRET_ENDINGS: &str = "APIKEY PASSWD PASSWORD SECRET SECRETS TOKEN";
/// With one of these, `KEY` does not mean the name of a field.
const KINDS_OF_KEY: &str = "ACCESS API ENCRYPTION LICENSE MASTER PRIVATE SIGNING";
const KINDS_OF_PLAIN_KEY: &str = "CONFIG PUBLIC PUBLISHABLE";
/// A name that ends in one of these is about a secret, and does not hold one.
const ATTRIBUTES: &str = "ALGORITHM AUDIENCE BACKEND DIR DOMAIN EMAIL ENABLED ENDPOINT EXPIRES EXPIRY FILE HEADER HOST ID IN ISSUER \
                          LIFETIME METHOD MODE NAME PATH PORT PREFIX PROVIDER PROVIDERS REGION SCHEME SOCK TTL TYPE URI URL USER USERNAME";
/// Switches, and the passwords that development databases come with.
const WELL_KNOWN: &str = "0 1 admin changeme dev dummy example false guest no none null off on pass password postgres root secret \
                          test testing true yes";
const TOKEN_PREFIXES: &str = "AIza AKIA ASIA SG. dop_v1_ eyJ gho_ ghp_ ghs_ ghu_ github_pat_ glpat- hf_ npm_ pypi- rk_live_ sk- \
                              sk_live_ sk_test_ whsec_ xoxb- xoxp-";
const SHORTEST_TOKEN: usize = 20;
const SHORTEST_RANDOM_TEXT: usize = 32;

/// Whether a variable or a header holds a secret.
pub fn looks_secret(name: &str, value: &str) -> bool {
    !secret_parts(name, value).is_empty()
}

/// The parts of a value that are secret: all of it, or some, such as the password in a URL.
pub(super) fn secret_parts(name: &str, value: &str) -> Vec<Range<usize>> {
    let has_private_key = value.contains("PRIVATE KEY") || value.contains("private_key");
    let has_scheme = ["bearer ", "authorization:"].iter().any(|scheme| value.to_lowercase().contains(scheme));
    if is_named_secret(name, value) || has_private_key || has_scheme {
        return std::iter::once(0..value.len()).collect();
    }
    secrets_within(value)
}

/// The secrets in text of any kind.
pub(super) fn secrets_within(text: &str) -> Vec<Range<usize>> {
    let words = text.split(|letter: char| letter.is_whitespace() || "\"'`,;?&<>".contains(letter));
    let secrets = words.filter_map(|word| {
        let (name, value) =
            word.split_once('=').filter(|(_, value)| !value.trim_matches('=').is_empty()).unwrap_or(("", word));
        password_in_url(word).or((is_named_secret(name, value) || is_token(value)).then_some(value))
    });
    secrets.map(|secret| place_of(secret, text)).collect()
}

/// Where `part`, which was cut from `whole`, lies in it.
pub(super) fn place_of(part: &str, whole: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

fn is_named_secret(name: &str, value: &str) -> bool {
    let words = words_of(name);
    let Some(last) = words.last().filter(|_| !is_placeholder(value) && !is_path(value)) else { return false };
    let has = |list| words.iter().any(|word| is_among(word, list));
    let is_secret_word =
        |word: &String| is_among(word, SECRET_WORDS) || SECRET_ENDINGS.split(' ').any(|ending| word.ends_with(ending));
    let is_number = value.bytes().all(|byte| byte.is_ascii_digit());
    if (is_among(last, ATTRIBUTES) && !has("WEBHOOK")) || (is_number && !is_secret_word(last) && last != "KEY") {
        return false;
    }
    // No key is one or two plain words, as `user-settings` is.
    let is_field_name = value.split(['-', '_', '.', ':']).count() <= 2
        && value.len() < SHORTEST_TOKEN
        && value.bytes().all(|byte| byte.is_ascii_lowercase() || b"-_.:".contains(&byte));
    words.iter().any(is_secret_word)
        || (has("KEY") && !has(KINDS_OF_PLAIN_KEY) && (has(KINDS_OF_KEY) || !is_field_name))
}

/// The words of `DB_PASSWORD_2`, `x-api-key` or `npmAuthToken`, in upper case and without numbers.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, letter) in std::iter::once(' ').chain(name.chars()).zip(name.chars()) {
        spaced.extend((before.is_lowercase() && letter.is_uppercase()).then_some(' '));
        spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_uppercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

fn is_placeholder(value: &str) -> bool {
    let is_reference = [("${", "}"), ("$(", ")"), ("<", ">"), ("{{", "}}")]
        .iter()
        .any(|(open, close)| value.starts_with(open) && value.ends_with(close));
    let is_variable =
        value.strip_prefix('$').is_some_and(|name| name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_'));
    value.is_empty() || is_reference || is_variable || is_among(&value.to_lowercase(), WELL_KNOWN)
}

/// Base64 can start with a slash too, so the first folder must exist.
fn is_path(value: &str) -> bool {
    let has_folder = || Path::new(value).components().take(2).collect::<std::path::PathBuf>().exists();
    ["~/", "./", "../"].iter().any(|start| value.starts_with(start)) || (value.starts_with('/') && has_folder())
}

/// A long user name with no password is a token.
fn password_in_url(word: &str) -> Option<&str> {
    let (_, rest) = word.split_once("://")?;
    let (login, _) = rest.rsplit_once('@')?;
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    // As in `http://host:4873/@scope/name`.
    let is_port = password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    match () {
        () if user.contains('/') || is_port => None,
        () if user.len() >= SHORTEST_TOKEN && (password.is_empty() || is_token(user)) => Some(user),
        () => Some(password).filter(|password| !is_placeholder(password) && *password != user),
    }
}

fn is_token(word: &str) -> bool {
    let has = |test: fn(&u8) -> bool| word.as_bytes().iter().filter(|byte| test(byte)).count();
    let is_made_of = |others: &[u8]| word.bytes().all(|byte| byte.is_ascii_alphanumeric() || others.contains(&byte));
    let has_prefix = TOKEN_PREFIXES.split_whitespace().any(|prefix| word.starts_with(prefix));
    let is_mixed = has(u8::is_ascii_digit) > 1 && has(u8::is_ascii_uppercase) > 7 && has(u8::is_ascii_lowercase) > 7;
    (word.len() >= SHORTEST_TOKEN && has_prefix && is_made_of(b"-_.") && has(u8::is_ascii_digit) > 0)
        || (word.len() >= SHORTEST_RANDOM_TEXT && is_mixed && is_made_of(b"-_+/=") && !is_path(word))
}
