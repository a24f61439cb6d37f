//! AWS: Signature Version 4, with the usual chain of credentials.

use std::collections::HashMap;

use async_trait::async_trait;
use aws_lc_rs::digest;
use futures::FutureExt;
use http::request::Parts;
use loopwright_core::Failure;
use reqsign_aws_v4::{
    Credential, DefaultCredentialProvider, PayloadHash, PercentEncodingMode, RequestSigner, SharedConfig,
};
use reqsign_core::{Context, Signer};

use super::context;
use crate::model::remote::Alias;
use crate::model::remote::credentials::{Credentials, Sign};
use crate::model::remote::transport::Body;

const ADVICE: &str = "run `aws sso login` or `aws configure`, check AWS_PROFILE";

struct SigV4(Signer<Credential>, Alias);

pub fn credentials(context: Context, region: &str, label: &Alias) -> Credentials {
    // Every service but S3 signs the path encoded twice, which matters for the colon in a model's id.
    let signer = RequestSigner::new("bedrock", region).with_percent_encoding_mode(PercentEncodingMode::Double);
    Credentials::Cloud(Box::new(SigV4(Signer::new(context, DefaultCredentialProvider::new(), signer), label.clone())))
}

pub fn region_of_the_profile(variables: &HashMap<String, String>) -> Option<String> {
    SharedConfig::new().load(&context::offline(variables)).now_or_never()?.ok()?.region().map(str::to_owned)
}

#[async_trait]
impl Sign for SigV4 {
    async fn sign(&self, request: &mut Parts, body: Option<&Body>) -> Result<(), Failure> {
        let failure = |error| context::failure(&error, &self.1, ADVICE);
        let mut hash = digest::Context::new(&digest::SHA256);
        body.into_iter().flat_map(Body::pieces).for_each(|piece| hash.update(piece));
        let hash: String = hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        request.extensions.insert(PayloadHash::new(hash).map_err(failure)?);
        self.0.sign(request, None).await.map_err(failure)
    }
}
