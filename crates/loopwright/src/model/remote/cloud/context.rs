//! What `reqsign` needs from its host: variables, files, commands, HTTP and cryptography.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RSA_PSS_SHA256, RsaEncoding, RsaKeyPair};
use aws_lc_rs::{digest, hmac};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use loopwright_core::{Failure, FailureKind};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, Result, StaticEnv};
use tokio::time::timeout;
use url::Url;

use crate::base::text::{one_line, with_causes};
use crate::model::remote::Alias;
use crate::model::remote::transport::{address, client, read_up_to};

const ANSWER_BYTES: usize = 1 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// Outside a cloud, a metadata service never answers.
const METADATA_TIMEOUT: Duration = Duration::from_secs(3);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Default)]
struct Host {
    variables: HashMap<String, String>,
    /// Nobody chose the machine's own identity for this run, so it is not sent in the clear.
    may_ask_for_the_machines_identity: bool,
}

/// For the credentials of requests to `base`.
pub fn new(variables: &HashMap<String, String>, base: &Url) -> Context {
    let host = Host { variables: variables.clone(), may_ask_for_the_machines_identity: base.scheme() == "https" };
    offline(variables).with_http_send(host.clone()).with_command_execute(host)
}

/// It reads only variables and files, and its futures never wait.
pub fn offline(variables: &HashMap<String, String>) -> Context {
    let environment = StaticEnv {
        home_dir: variables.get("HOME").or(variables.get("USERPROFILE")).map(PathBuf::from),
        envs: variables.clone(),
    };
    Context::new().with_env(environment).with_file_read(Host::default()).with_crypto(Host::default())
}

/// `advice` says how to set up that cloud's credentials.
pub fn failure(error: &Error, label: &Alias, advice: &str) -> Failure {
    let cause = one_line(&[&[with_causes(error)], error.context()].concat().join(", "), 500);
    let cause = if cause.starts_with("failed to load signing credential") { "none were found" } else { &cause };
    let message = format!("{} has no credentials: {cause}; {advice}, or set {}", label.name, label.key_setting);
    Failure::new(if error.is_retryable() { FailureKind::Transient } else { FailureKind::Permanent }, message)
}

impl FileRead for Host {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        std::fs::read(path).map_err(|error| Error::unexpected(format!("cannot read {path}")).with_source(error))
    }
}

impl HttpSend for Host {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let mut request =
            reqwest::Request::try_from(request).map_err(|_| Error::config_invalid("an address is malformed"))?;
        let is_metadata = address::is_metadata_service(request.url());
        if is_metadata && !self.may_ask_for_the_machines_identity {
            return Err(Error::config_invalid("this machine's own identity is used only for an https:// address"));
        }
        *request.timeout_mut() = Some(if is_metadata { METADATA_TIMEOUT } else { REQUEST_TIMEOUT });
        let host = request.url().host_str().unwrap_or_default().to_owned();
        let response = client(request.url()).map_err(Error::unexpected)?.execute(request).await.map_err(|error| {
            Error::unexpected(format!("cannot reach {host}"))
                .with_source(error.without_url())
                .set_retryable(!is_metadata)
        })?;
        let (mut answer, mut body) = (http::Response::new(()), Vec::new());
        (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
        read_up_to(response, ANSWER_BYTES, &mut body).await;
        Ok(answer.map(|()| body.into()))
    }
}

impl CommandExecute for Host {
    async fn command_execute<'a>(&'a self, program: &'a str, args: &'a [&'a str]) -> Result<CommandOutput> {
        let mut command = tokio::process::Command::new(program);
        // A workspace could hold a module or a program that takes the place of the tool's own.
        command.args(args).env_clear().envs(&self.variables).current_dir("/").stdin(Stdio::null()).kill_on_drop(true);
        let output = timeout(COMMAND_TIMEOUT, command.output()).await;
        let output = output.map_err(|_| Error::unexpected(format!("{program} took over a minute")))?;
        let output = output.map_err(|error| Error::command_unavailable(format!("cannot run {program}: {error}")))?;
        Ok(CommandOutput { status: output.status.code().unwrap_or(-1), stdout: output.stdout, stderr: output.stderr })
    }
}

impl CryptoProvider for Host {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        array(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        array(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }

    fn rsa_pkcs1v15_sha256_sign(&self, private_key_pem: &[u8], message: &[u8]) -> Result<Vec<u8>> {
        sign_with_rsa(&RSA_PKCS1_SHA256, private_key_pem, message)
    }

    fn rsa_pss_sha256_sign(&self, private_key_pem: &[u8], message: &[u8]) -> Result<Vec<u8>> {
        sign_with_rsa(&RSA_PSS_SHA256, private_key_pem, message)
    }

    fn fill_random(&self, bytes: &mut [u8]) -> Result<()> {
        aws_lc_rs::rand::fill(bytes).map_err(|_| Error::unexpected("the system gives no random numbers"))
    }
}

fn array<const N: usize>(digest: impl AsRef<[u8]>) -> Result<[u8; N]> {
    digest.as_ref().try_into().map_err(|_| Error::unexpected("a digest has the wrong length"))
}

fn sign_with_rsa(padding: &'static dyn RsaEncoding, pem: &[u8], message: &[u8]) -> Result<Vec<u8>> {
    let text: String =
        String::from_utf8_lossy(pem).lines().map(str::trim).filter(|line| !line.starts_with('-')).collect();
    let der = BASE64_STANDARD.decode(text).unwrap_or_default();
    let key = RsaKeyPair::from_pkcs8(&der).or_else(|_| RsaKeyPair::from_der(&der));
    let key = key.map_err(|_| Error::credential_invalid("the private key is no RSA key in PEM"))?;
    let mut signature = vec![0; key.public_modulus_len()];
    let signed = key.sign(padding, &SystemRandom::new(), message, &mut signature);
    signed.map(|()| signature).map_err(|_| Error::credential_invalid("the private key cannot sign"))
}
