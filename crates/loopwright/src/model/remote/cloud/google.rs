//! Google Cloud: Application Default Credentials, from a file or else from the machine.

use async_trait::async_trait;
use http::request::Parts;
use loopwright_core::Failure;
use reqsign_core::{Context, Signer};
use reqsign_google::{
    AuthorizedUserCredentialProvider, Credential, OAuth2Credentials, RequestSigner, StaticCredentialProvider,
    VmMetadataCredentialProvider,
};
use serde_json::Value;

use super::context;
use crate::model::remote::Alias;
use crate::model::remote::credentials::{Credentials, Sign};
use crate::model::remote::format::text;
use crate::model::remote::transport::Body;

const ADVICE: &str = "run `gcloud auth application-default login`, check GOOGLE_APPLICATION_CREDENTIALS";
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TOKEN_URI: &str = "https://oauth2.googleapis.com/token";

struct AccessToken(Signer<Credential>, Alias);

pub fn credentials(context: Context, file: Option<Value>, label: &Alias) -> Result<Credentials, String> {
    let signer = signer(context, file).map_err(|error| context::failure(&error, label, ADVICE).message)?;
    Ok(Credentials::Cloud(Box::new(AccessToken(signer, label.clone()))))
}

fn signer(context: Context, file: Option<Value>) -> reqsign_core::Result<Signer<Credential>> {
    let mut signer = RequestSigner::new("aiplatform").with_scope(SCOPE);
    let Some(file) = file else { return Ok(Signer::new(context, VmMetadataCredentialProvider::new(), signer)) };
    // Google's own libraries go to the address in the file.
    let token_uri = file["token_uri"].as_str().unwrap_or(TOKEN_URI);
    signer = signer.with_token_uri(token_uri)?;
    if let Some(project) = file["quota_project_id"].as_str() {
        signer = signer.with_quota_project_id(project);
    }
    if file["type"] != "authorized_user" {
        return Ok(Signer::new(context, StaticCredentialProvider::new(file.to_string()).with_scope(SCOPE), signer));
    }
    let user =
        OAuth2Credentials::new(text(&file["client_id"]), text(&file["client_secret"]), text(&file["refresh_token"]));
    Ok(Signer::new(context, AuthorizedUserCredentialProvider::new(user).with_token_uri(token_uri)?, signer))
}

#[async_trait]
impl Sign for AccessToken {
    async fn sign(&self, request: &mut Parts, _: Option<&Body>) -> Result<(), Failure> {
        self.0.sign(request, None).await.map_err(|error| context::failure(&error, &self.1, ADVICE))
    }
}
