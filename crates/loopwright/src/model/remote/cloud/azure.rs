//! Microsoft Entra ID: a service principal, a workload's identity, the Azure CLI's user, or the machine's identity.

use async_trait::async_trait;
use http::request::Parts;
use loopwright_core::Failure;
use reqsign_azure_storage::{
    AzureCliCredentialProvider, ClientCertificateCredentialProvider, ClientSecretCredentialProvider, Credential,
    ImdsCredentialProvider, RequestSigner, WorkloadIdentityCredentialProvider,
};
use reqsign_core::{Context, ProvideCredential, ProvideCredentialChain, Result, Signer};
use url::Url;

use super::context;
use crate::model::remote::Alias;
use crate::model::remote::credentials::{Credentials, KeyHeader, Sign};
use crate::model::remote::transport::Body;

const ADVICE: &str = "run `az login`, check AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET";

/// The signer serves only as the cache of the token.
struct Entra(Signer<Credential>, Alias);

/// Asks for tokens for this resource.
#[derive(Debug)]
struct Identity(&'static str);

pub fn credentials(context: Context, base: &Url, label: &Alias) -> Credentials {
    let resource = match base.host_str().unwrap_or_default() {
        host if host.ends_with(".services.ai.azure.com") => "https://ai.azure.com",
        host if host.ends_with(".azure.us") => "https://cognitiveservices.azure.us",
        host if host.ends_with(".azure.cn") => "https://cognitiveservices.azure.cn",
        _ => "https://cognitiveservices.azure.com",
    };
    Credentials::Cloud(Box::new(Entra(Signer::new(context, Identity(resource), RequestSigner::new()), label.clone())))
}

impl ProvideCredential for Identity {
    type Credential = Credential;

    /// An identity that the variables name comes first, and its failure is final: no other takes its place.
    async fn provide_credential(&self, context: &Context) -> Result<Option<Credential>> {
        let scope = &format!("{}/.default", self.0);
        if let found @ Some(_) =
            ClientSecretCredentialProvider::new().with_scope(scope).provide_credential(context).await?
        {
            return Ok(found);
        }
        if let found @ Some(_) =
            ClientCertificateCredentialProvider::new().with_scope(scope).provide_credential(context).await?
        {
            return Ok(found);
        }
        if let found @ Some(_) =
            WorkloadIdentityCredentialProvider::new().with_scope(scope).provide_credential(context).await?
        {
            return Ok(found);
        }
        let ambient = ProvideCredentialChain::new()
            .push(AzureCliCredentialProvider::new().with_scope(scope))
            .push(ImdsCredentialProvider::new().with_resource(self.0));
        ambient.provide_credential(context).await
    }
}

#[async_trait]
impl Sign for Entra {
    async fn sign(&self, request: &mut Parts, _: Option<&Body>) -> std::result::Result<(), Failure> {
        match self.0.credential_for(None).await.map_err(|error| context::failure(&error, &self.1, ADVICE))? {
            Credential::BearerToken { token, .. } => KeyHeader::Bearer.add(&token, "the token", &mut request.headers),
            _ => Ok(()),
        }
    }
}
