//! Signing in to a server through the user's browser, and keeping the tokens.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::Router;
use axum::http::Uri;
use parking_lot::Mutex;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession, CredentialStore, OAuthAddressPolicy,
    OAuthClientConfig, StoredCredentials,
};
use serde_json::json;
use tokio::net::TcpListener;

use super::OAuthClient;
use super::oauth_client::RootedClient;
use crate::base::storage::private_folder;
use crate::base::text::fingerprint;

const PATIENCE: Duration = Duration::from_secs(300);

/// The tokens for one address: in a file for its owner alone, or else in memory.
#[derive(Clone)]
pub(super) struct Tokens {
    file: Option<PathBuf>,
    held: Arc<Mutex<Option<StoredCredentials>>>,
}

impl Tokens {
    pub fn new(folder: Option<&PathBuf>, url: &str) -> Self {
        Self {
            file: folder.map(|folder| folder.join(fingerprint(url.as_bytes())).with_extension("json")),
            held: Arc::default(),
        }
    }

    fn read(&self) -> Option<StoredCredentials> {
        match &self.file {
            Some(file) => serde_json::from_slice(&std::fs::read(file).ok()?).ok(),
            None => self.held.lock().clone(),
        }
    }

    fn write(&self, credentials: Option<StoredCredentials>) -> Result<(), AuthError> {
        let write = |path: &PathBuf| -> std::io::Result<()> {
            let folder = path.parent().unwrap_or(path);
            private_folder(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(json!(credentials).to_string().as_bytes())?;
            file.persist(path).map(drop).map_err(|error| error.error)
        };
        self.file.iter().try_for_each(write).map_err(|error| AuthError::CredentialStoreError(error.to_string()))?;
        *self.held.lock() = credentials;
        Ok(())
    }

    pub fn secrets(&self) -> Vec<String> {
        let tokens = json!(self.read().and_then(|stored| stored.token_response));
        ["access_token", "refresh_token"].iter().filter_map(|name| tokens[name].as_str().map(str::to_owned)).collect()
    }

    async fn manager(&self, url: &str) -> Result<AuthorizationManager, AuthError> {
        let mut manager = match (AuthorizationManager::new(url).await, url.parse()) {
            (Err(_), Ok(address)) => {
                let client = Arc::new(RootedClient(OAuthAddressPolicy::new(&address)));
                AuthorizationManager::new_with_oauth_http_client(address, client).await?
            }
            (usual, _) => usual?,
        };
        manager.set_credential_store(self.clone());
        Ok(manager)
    }

    /// What adds the stored token to requests and renews it. `None` if the user has not signed in.
    pub async fn signed_in(&self, url: &str, client: &OAuthClient) -> Result<Option<AuthorizationManager>, AuthError> {
        if self.read().is_none() {
            return Ok(None);
        }
        let mut manager = self.manager(url).await?;
        if !manager.initialize_from_store().await? {
            return Ok(None);
        }
        if let Some((id, secret)) = client.client_id.as_ref().zip(client.client_secret.as_ref()) {
            manager.configure_client(OAuthClientConfig::new(id, url).with_client_secret(secret))?;
        }
        Ok(Some(manager))
    }

    /// Answers a server's `challenge`, which is its `WWW-Authenticate` header.
    pub async fn sign_in(
        &self,
        url: &str,
        client: &OAuthClient,
        challenge: &str,
        open: &(dyn Fn(&str) + Send + Sync),
    ) -> Result<AuthorizationManager, AuthError> {
        let failed =
            |error: std::io::Error| AuthError::AuthorizationFailed(format!("cannot wait for the browser: {error}"));
        let listener = TcpListener::bind(("127.0.0.1", client.callback_port)).await.map_err(failed)?;
        let origin = format!("http://{}", listener.local_addr().map_err(failed)?);

        let mut manager = self.manager(url).await?;
        manager.set_metadata(manager.resolve_metadata_from_challenge(Some(challenge)).await?.metadata);
        let mut request = AuthorizationRequest::new(format!("{origin}/callback")).with_client_name("loopwright");
        request.client_id.clone_from(&client.client_id);
        request.client_secret.clone_from(&client.client_secret);
        request.client_metadata_url.clone_from(&client.client_metadata_url);
        request.use_initial_scopes = true;
        // A server that asks for one more scope still wants those that it had.
        if let Some(stored) = self.read().filter(|_| challenge.contains("insufficient_scope")) {
            request.scopes = manager.select_initial_scopes(&[]).await;
            let earlier: Vec<String> =
                stored.granted_scopes.into_iter().filter(|scope| !request.scopes.contains(scope)).collect();
            request.scopes.extend(earlier);
        }
        let session = AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?;
        if !session.get_authorization_url().starts_with("http") {
            return Err(AuthError::AuthorizationFailed("its sign-in page is no web address".into()));
        }

        let (sender, mut visits) = tokio::sync::mpsc::unbounded_channel();
        let visit = async move |uri: Uri| {
            let _ = sender.send(uri);
            "You can close this page and go back to loopwright."
        };
        let serving = tokio::spawn(
            axum::serve(listener, Router::new().route("/callback", axum::routing::get(visit))).into_future(),
        );
        let _serving = tokio_util::task::AbortOnDropHandle::new(serving);
        open(session.get_authorization_url());
        let visited = tokio::time::timeout(PATIENCE, visits.recv()).await.ok().flatten();
        let visited = visited.ok_or(AuthError::AuthorizationFailed("nobody signed in within five minutes".into()))?;
        session.handle_callback_url(&format!("{origin}{visited}")).await?;
        Ok(session.auth_manager)
    }
}

#[async_trait]
impl CredentialStore for Tokens {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read())
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.write(Some(credentials))
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.write(None)
    }
}
