//! Checking an OpenID Connect ID token.

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::Value;

use crate::model::remote::format::{list, text};

/// How far two clocks may differ, in seconds.
const LEEWAY: i64 = 120;

/// What the token must say.
pub(super) struct Expected<'a> {
    pub issuer: &'a str,
    pub client: &'a str,
    pub nonce: &'a str,
}

/// Its claims, if one of the issuer's `keys` has signed it for this client and this attempt. The error names what is wrong.
pub(super) fn verified(token: &str, keys: &Value, expected: &Expected) -> Result<Value, &'static str> {
    let bytes = |text: &str| BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).unwrap_or_default();
    let (signed, signature) = token.rsplit_once('.').ok_or("form")?;
    let (header, claims) = signed.split_once('.').ok_or("form")?;
    let [header, claims] =
        [header, claims].map(|part| serde_json::from_slice::<Value>(&bytes(part)).unwrap_or_default());
    let has_signed = |key: &Value| {
        let key = RsaPublicKeyComponents { n: bytes(text(&key["n"])), e: bytes(text(&key["e"])) };
        key.verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &bytes(signature)).is_ok()
    };
    let audience = &claims["aud"];
    let checks = [
        ("signature", header["alg"] == "RS256" && list(&keys["keys"]).iter().any(has_signed)),
        ("issuer", claims["iss"] == expected.issuer),
        ("audience", audience == expected.client || list(audience).iter().any(|one| one == expected.client)),
        ("nonce", claims["nonce"] == expected.nonce),
        ("expiry", claims["exp"].as_i64().is_some_and(|end| end > jiff::Timestamp::now().as_second() - LEEWAY)),
    ];
    checks.into_iter().find(|(_, holds)| !holds).map_or(Ok(claims), |(name, _)| Err(name))
}
