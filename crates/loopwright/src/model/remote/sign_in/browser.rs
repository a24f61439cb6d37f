//! The way to a vendor's page and back.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use axum::Router;
use axum::http::{StatusCode, Uri};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::{Result, SignInError, random};

const PATIENCE: Duration = Duration::from_mins(10);

/// The user's side of a sign-in.
#[async_trait]
pub trait Browser: Send + Sync {
    /// Shows the vendor's page.
    fn open(&self, url: &str);

    /// The address at which a browser on another machine has ended, once the user pastes it. By default, never.
    async fn pasted(&self) -> String {
        std::future::pending().await
    }
}

/// One attempt, with its secrets and its port.
pub(super) struct Attempt {
    /// Tells the browser's return from any other visit to the port.
    pub state: String,
    pub verifier: String,
    pub origin: String,
    listener: TcpListener,
}

pub(super) fn random_word() -> Result<String> {
    Ok(BASE64_URL_SAFE_NO_PAD.encode(random::<32>()?))
}

impl Attempt {
    pub async fn new() -> Result<Self> {
        let failed = |error| SignInError::new(format!("cannot wait for the browser: {error}"));
        let listener = TcpListener::bind(("127.0.0.1", 0)).await.map_err(failed)?;
        let origin = format!("http://{}", listener.local_addr().map_err(failed)?);
        Ok(Self { state: random_word()?, verifier: random_word()?, origin, listener })
    }

    /// Sends the user to `page`, and gives the query with which the browser comes back. It has a `code`.
    pub async fn visit(self, mut page: Url, browser: &dyn Browser) -> Result<HashMap<String, String>> {
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, self.verifier.as_bytes()));
        page.query_pairs_mut().append_pair("code_challenge", &challenge).append_pair("code_challenge_method", "S256");
        let ((sender, mut returns), state) = (tokio::sync::mpsc::channel(1), self.state.clone());
        let answer = async move |uri: Uri| match uri.to_string().contains(&state) {
            true => (
                sender.try_send(uri.to_string()).map_or(StatusCode::GONE, |()| StatusCode::OK),
                "You can close this page and go back to loopwright.",
            ),
            false => (StatusCode::NOT_FOUND, "This is not the sign-in that loopwright waits for."),
        };
        let _serving = AbortOnDropHandle::new(tokio::spawn(
            axum::serve(self.listener, Router::new().fallback(answer)).into_future(),
        ));
        browser.open(page.as_str());
        let returned = tokio::select! {
            Some(returned) = returns.recv() => returned,
            pasted = browser.pasted() => pasted,
            () = tokio::time::sleep(PATIENCE) => return Err(SignInError::new("nobody signed in within ten minutes")),
        };
        if !returned.contains(&self.state) {
            return Err(SignInError::new("that address is not of this sign-in"));
        }
        let query = returned.trim().split(['?', '#']).nth(1).unwrap_or_default();
        let query: HashMap<String, String> = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        match query.get("error_description").or(query.get("error")) {
            Some(reason) => Err(SignInError::new(format!("the sign-in was declined: {reason}"))),
            None if query.contains_key("code") => Ok(query),
            None => Err(SignInError::new("the browser came back without a code")),
        }
    }
}
