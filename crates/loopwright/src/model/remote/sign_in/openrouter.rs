//! OpenRouter's sign-in, which ends in an ordinary API key.

use serde_json::json;

use super::browser::Attempt;
use super::{Browser, Content, Result, SignInError, call, web_address};

/// Has the user make a key for loopwright at the OpenRouter whose API is at `base_url`, and gives that key.
pub async fn openrouter(base_url: &str, browser: &dyn Browser) -> Result<String> {
    let (attempt, mut page) = (Attempt::new().await?, web_address(base_url)?);
    page.set_path("/auth");
    let callback = format!("{}/callback/{}", attempt.origin, attempt.state);
    page.query_pairs_mut().clear().append_pair("callback_url", &callback).append_pair("key_label", "loopwright");
    let verifier = attempt.verifier.clone();
    let code = &attempt.visit(page, browser).await?["code"];
    let proof = json!({"code": code, "code_verifier": verifier, "code_challenge_method": "S256"});
    let answer = call(&format!("{}/auth/keys", base_url.trim_end_matches('/')), Content::Json(proof)).await?;
    let key = answer["key"].as_str().filter(|key| !key.is_empty());
    key.map(str::to_owned).ok_or_else(|| SignInError::new("OpenRouter's answer holds no key"))
}
