//! OpenAI's "Sign in with ChatGPT" for open-source programs, by which the user's plan pays for requests.
//!
//! The first sign-in registers this installation as a client of its own, under loopwright's name.

use std::fs::File;
use std::path::PathBuf;

use async_trait::async_trait;
use jiff::Timestamp;
use loopwright_core::{Failure, FailureKind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::browser::{Attempt, random_word};
use super::id_token::{Expected, verified};
use super::{Browser, Content, Result, SignInError, call, random, web_address};
use crate::base::storage::{private_folder, wait_for_lock, write_private};
use crate::model::remote::KeySource;
use crate::model::remote::format::text;

/// Stands for a client's id until one has been issued.
const NEW_CLIENT: &str = "dynamic_agent_client";
const RESOURCE: &str = "https://api.openai.com/v1";
const PLAN_SCOPE: &str = "chatgpt.tokens.use.direct";
const OTHER_SCOPES: &str = "openid profile email offline_access resource.invoke";
/// A token is renewed this many seconds before it expires.
const MARGIN: i64 = 120;

/// The sign-in that is kept in one file. As the [`KeySource`] of the provider `chatgpt`, it renews its token.
#[derive(Debug, Clone)]
pub struct ChatGpt(PathBuf);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    /// Names this installation, and outlasts a sign-out.
    host_id: String,
    session: Option<Session>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Session {
    issuer: String,
    client_id: String,
    token_endpoint: String,
    revocation_endpoint: String,
    access_token: String,
    /// Empty once it has been refused. The client is then signed in again, and not registered anew.
    refresh_token: String,
    expires_at: i64,
}

impl ChatGpt {
    /// OpenAI's sign-in service.
    pub const ISSUER: &str = "https://auth.openai.com";

    /// The one in `file`, which only its owner can read.
    pub fn at(file: PathBuf) -> Self {
        Self(file)
    }

    /// Whether there are tokens to use.
    pub fn is_signed_in(&self) -> bool {
        self.read().session.is_some_and(|session| !session.refresh_token.is_empty())
    }

    /// Signs in at `issuer`, and gives the account's email address. What is stored changes only if all goes well.
    pub async fn sign_in(&self, issuer: &str, browser: &dyn Browser) -> Result<String> {
        let issuer = issuer.trim_end_matches('/');
        let service = call(&format!("{issuer}/.well-known/openid-configuration"), Content::None).await?;
        let mut page = web_address(text(&service["authorization_endpoint"]))?;
        let Stored { host_id, session: earlier } = self.with_a_host_id().await?;
        let known_client = earlier.filter(|earlier| earlier.issuer == issuer).map(|earlier| earlier.client_id);

        let (attempt, nonce) = (Attempt::new().await?, random_word()?);
        let (redirect, verifier) = (format!("{}/auth/callback", attempt.origin), attempt.verifier.clone());
        page.query_pairs_mut()
            .extend_pairs([("response_type", "code"), ("client_id", known_client.as_deref().unwrap_or(NEW_CLIENT))])
            .extend_pairs(known_client.is_none().then_some(("agent_name_hint", "loopwright")))
            .extend_pairs([("ext_agent_host_id", &host_id), ("redirect_uri", &redirect)])
            .extend_pairs([("scope", &*format!("{OTHER_SCOPES} {PLAN_SCOPE}")), ("resource", RESOURCE)])
            .extend_pairs([("state", &attempt.state), ("nonce", &nonce)]);
        let returned = attempt.visit(page, browser).await?;
        let issued = returned.get("client_id").filter(|id| *id != NEW_CLIENT).cloned();
        let client_id = known_client.or(issued).ok_or_else(|| SignInError::new("no client was registered"))?;

        let [token_endpoint, revocation_endpoint] =
            ["token_endpoint", "revocation_endpoint"].map(|name| text(&service[name]).to_owned());
        let session =
            Session { issuer: issuer.to_owned(), client_id, token_endpoint, revocation_endpoint, ..Session::default() };
        let grant = [("code", &*returned["code"]), ("code_verifier", &verifier), ("redirect_uri", &redirect)];
        let (session, answer) = session.exchange("authorization_code", &grant).await?;
        let keys = call(text(&service["jwks_uri"]), Content::None).await?;
        let claims =
            verified(text(&answer["id_token"]), &keys, &Expected { issuer, client: &session.client_id, nonce: &nonce });
        let claims = claims.map_err(|check| SignInError::new(format!("the ID token has the wrong {check}")))?;
        if !text(&answer["scope"]).split(' ').any(|scope| scope == PLAN_SCOPE) || session.refresh_token.is_empty() {
            return Err(SignInError::new("the use of the ChatGPT plan was not allowed, or the plan does not offer it"));
        }
        let _lock = self.lock().await?;
        self.write(&Stored { host_id, session: Some(session) })?;
        Ok(text(&claims["email"]).to_owned())
    }

    /// Forgets the tokens and has them revoked. They are forgotten even if that fails. False if there were none.
    pub async fn sign_out(&self) -> Result<bool> {
        let _lock = self.lock().await?;
        let mut stored = self.read();
        let Some(session) = stored.session.take() else { return Ok(false) };
        self.write(&stored)?;
        if !session.refresh_token.is_empty() {
            let form = [
                ("token", &*session.refresh_token),
                ("token_type_hint", "refresh_token"),
                ("client_id", &session.client_id),
            ];
            call(&session.revocation_endpoint, Content::Form(&form)).await?;
        }
        Ok(true)
    }

    /// A refresh token works once, so one process at a time renews, and the others take what it has stored.
    async fn renew(self, refused: Option<String>) -> Result<String> {
        let _lock = self.lock().await?;
        let mut stored = self.read();
        let session = stored.session.as_mut().filter(|session| !session.refresh_token.is_empty());
        let session = session.ok_or_else(|| SignInError::new("it has ended"))?;
        if !session.is_good(refused.as_deref()) {
            match session.clone().exchange("refresh_token", &[("refresh_token", &session.refresh_token)]).await {
                Ok((renewed, _)) => *session = renewed,
                Err(error) if error.may_heal => return Err(error),
                Err(error) => {
                    (session.access_token, session.refresh_token) = Default::default();
                    return self.write(&stored).and(Err(error));
                }
            }
        }
        let token = session.access_token.clone();
        self.write(&stored).map(|()| token)
    }

    async fn with_a_host_id(&self) -> Result<Stored> {
        let _lock = self.lock().await?;
        let mut stored = self.read();
        if stored.host_id.is_empty() {
            // A UUID of version 4.
            let hex = format!("{:032x}", u128::from_be_bytes(random()?));
            stored.host_id =
                format!("urn:uuid:{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..]);
            self.write(&stored)?;
        }
        Ok(stored)
    }

    async fn lock(&self) -> Result<File> {
        let path = self.0.with_extension("lock");
        let locking = move || private_folder(path.parent().unwrap_or(&path)).and_then(|()| wait_for_lock(&path));
        let locked = tokio::task::spawn_blocking(locking).await.unwrap_or_else(|error| Err(error.into()));
        locked.map_err(|error| self.unwritable(&error))
    }

    fn read(&self) -> Stored {
        serde_json::from_slice(&std::fs::read(&self.0).unwrap_or_default()).unwrap_or_default()
    }

    fn write(&self, stored: &Stored) -> Result<()> {
        write_private(&self.0, json!(stored).to_string().as_bytes()).map_err(|error| self.unwritable(&error))
    }

    fn unwritable(&self, error: &std::io::Error) -> SignInError {
        SignInError::new(format!("cannot write {}: {error}", self.0.display()))
    }
}

impl Session {
    fn is_good(&self, refused: Option<&str>) -> bool {
        let is_fresh = Timestamp::now().as_second() < self.expires_at.saturating_sub(MARGIN);
        is_fresh && !self.access_token.is_empty() && refused != Some(&self.access_token)
    }

    /// Trades a grant for new tokens. The service's whole answer comes with them.
    async fn exchange(mut self, grant_type: &str, grant: &[(&str, &str)]) -> Result<(Self, Value)> {
        let form =
            [&[("grant_type", grant_type), ("client_id", &self.client_id), ("resource", RESOURCE)], grant].concat();
        let answer = call(&self.token_endpoint, Content::Form(&form)).await?;
        let token = answer["access_token"].as_str().filter(|token| !token.is_empty());
        self.access_token =
            token.ok_or_else(|| SignInError::transient("the sign-in service gave no token"))?.to_owned();
        self.refresh_token = answer["refresh_token"].as_str().map_or(self.refresh_token, str::to_owned);
        self.expires_at = Timestamp::now().as_second().saturating_add(answer["expires_in"].as_i64().unwrap_or(3600));
        Ok((self, answer))
    }
}

#[async_trait]
impl KeySource for ChatGpt {
    async fn key(&self, refused: Option<&str>) -> std::result::Result<String, Failure> {
        if let Some(session) = self.read().session.filter(|session| session.is_good(refused)) {
            return Ok(session.access_token);
        }
        // In a task of its own, since a request that is cancelled halfway would lose the only valid refresh token.
        let renewed = tokio::spawn(self.clone().renew(refused.map(str::to_owned))).await;
        renewed.unwrap_or_else(|error| Err(SignInError::transient(error.to_string()))).map_err(|error| {
            let (kind, advice) = match error.may_heal {
                true => (FailureKind::Transient, "check the network"),
                false => (FailureKind::Permanent, "run `loopwright login chatgpt`"),
            };
            Failure::new(kind, format!("cannot renew the sign-in with ChatGPT: {error}; {advice}"))
        })
    }

    fn secrets(&self) -> Vec<String> {
        self.read().session.into_iter().flat_map(|session| [session.access_token, session.refresh_token]).collect()
    }
}
