//! A URL's `sslmode` and `sslrootcert`, with the meaning that `psql` gives them. The driver knows only some of it.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::base::error::{Error, Result};

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

pub(super) fn configure(url: &str) -> Result<(Config, MakeRustlsConnect)> {
    let form = "postgres://USER:PASSWORD@HOST/DATABASE";
    let (start, query) = url.split_once('?').unwrap_or((url, ""));
    let (ours, others): (Vec<&str>, Vec<&str>) = query
        .split('&')
        .filter(|pair| !pair.is_empty())
        .partition(|pair| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert="));
    let ours = ours.join("&");
    let setting =
        |name| url::form_urlencoded::parse(ours.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value);

    // The URL holds a password, so no error quotes it.
    let wrong = |cause: &dyn std::fmt::Display| {
        Error::usage(format!("the Postgres URL cannot be used ({cause}); write it as {form}"))
    };
    if !["postgres://", "postgresql://"].iter().any(|scheme| start.starts_with(scheme)) {
        return Err(wrong(&"it has another scheme"));
    }
    let mut config: Config = format!("{start}?{}", others.join("&"))
        .parse()
        .map_err(|error| wrong(&crate::base::text::with_causes(&error)))?;
    let roots = setting("sslrootcert");
    let (mode, must_verify) = match setting("sslmode").as_deref() {
        Some("disable") => (SslMode::Disable, false),
        None if roots.is_some() => (SslMode::Require, true),
        None | Some("allow" | "prefer") => (SslMode::Prefer, false),
        Some("require") => (SslMode::Require, roots.is_some()),
        Some("verify-ca" | "verify-full") => (SslMode::Require, true),
        Some(_) => return Err(wrong(&"its sslmode is none of disable, prefer, require and verify-full")),
    };
    config.ssl_mode(mode);
    let tls = client(must_verify, roots.as_deref().filter(|file| *file != "system"))
        .map_err(|error| Error::usage(format!("cannot set up TLS for Postgres ({error}); check sslrootcert")))?;
    Ok((config, MakeRustlsConnect::new(tls)))
}

fn client(must_verify: bool, roots: Option<&str>) -> Fallible<ClientConfig> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let trusting = |certificates: Vec<CertificateDer>| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build()
    };
    let verifier: Arc<dyn ServerCertVerifier> = match roots {
        _ if !must_verify => Arc::new(AnyCertificate(provider.clone())),
        None => match rustls_platform_verifier::Verifier::new(provider.clone()) {
            Ok(systems) => Arc::new(systems),
            // A bare container has no certificates.
            Err(_) => trusting(webpki_root_certs::TLS_SERVER_ROOT_CERTS.to_vec())?,
        },
        Some(file) => trusting(CertificateDer::pem_file_iter(file)?.collect::<Result<_, _>>()?)?,
    };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
}

/// For `prefer` and `require`, which encrypt and do not ask who the server is.
#[derive(Debug)]
struct AnyCertificate(Arc<CryptoProvider>);

type Checked<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Checked<ServerCertVerified> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        by: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        verify_tls12_signature(message, by, signed, &self.0.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        by: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        verify_tls13_signature(message, by, signed, &self.0.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}
