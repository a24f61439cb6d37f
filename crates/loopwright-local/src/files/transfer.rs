//! Requests to the hub. They block on another thread, so that the caller can cancel while the server is silent.

use std::error::Error as StdError;
use std::io::Read;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use reqwest::blocking::{Client, ClientBuilder, Response};
use reqwest::header::{ACCEPT_ENCODING, RANGE};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Method};
use webpki_root_certs::TLS_SERVER_ROOT_CERTS;

use crate::error::{Result, one_line};
use crate::{Error, Hub};

const CHUNK_BYTES: u64 = 1 << 20;

/// Called while waiting. An error from it ends the wait.
type Tick<'a> = dyn FnMut() -> Result<()> + 'a;

/// Asks for `path` from byte `offset` on, and waits for the response's headers.
pub(super) fn request(hub: &Hub, method: Method, path: &str, offset: u64, tick: &mut Tick) -> Result<Response> {
    let (settings, url) = (hub.clone(), format!("{}/{path}", hub.endpoint.trim_end_matches('/')));
    wait_for(move || send(&settings, method, &url, offset), tick)?.map_err(|error| {
        let advice = "check the network and HF_ENDPOINT, or name a model's folder";
        Error::Network(format!("cannot reach {} ({}); {advice}", hub.endpoint, root_cause(&error)))
    })
}

/// More of the body, and the response again unless the body has ended or broken off.
pub(super) fn read_chunk(mut response: Response, tick: &mut Tick) -> Result<(Vec<u8>, Option<Response>)> {
    let read = move || {
        let mut bytes = Vec::new();
        let has_more = response.by_ref().take(CHUNK_BYTES).read_to_end(&mut bytes).is_ok_and(|size| size > 0);
        (bytes, has_more.then_some(response))
    };
    wait_for(read, tick)
}

fn wait_for<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static, tick: &mut Tick) -> Result<T> {
    let (sender, result) = channel();
    std::thread::spawn(move || sender.send(work()));
    loop {
        tick()?;
        match result.recv_timeout(Duration::from_millis(100)) {
            Err(RecvTimeoutError::Timeout) => {}
            done => return done.map_err(|_| Error::Network("the download failed; try again".into())),
        }
    }
}

fn builder(hub: &Hub, stay_on_hub: bool) -> ClientBuilder {
    let redirects = Policy::custom(move |attempt| {
        let leaves = attempt.previous().iter().any(|url| url.origin() != attempt.url().origin());
        if (stay_on_hub && leaves) || attempt.previous().len() > 10 { attempt.stop() } else { attempt.follow() }
    });
    let builder = Client::builder().user_agent(concat!("loopwright/", env!("CARGO_PKG_VERSION")));
    builder.redirect(redirects).timeout(hub.timeout)
}

fn send(hub: &Hub, method: Method, url: &str, offset: u64) -> reqwest::Result<Response> {
    // A big file's commit and hash are in the hub's own redirect, not in the reply of the store behind it.
    let builder = || builder(hub, method == Method::HEAD);
    // A bare container has no certificates.
    let mozillas = TLS_SERVER_ROOT_CERTS.iter().filter_map(|root| Certificate::from_der(root).ok());
    let client = builder().build().or_else(|_| builder().tls_certs_only(mozillas).build())?;
    let mut request = client.request(method, url).header(ACCEPT_ENCODING, "identity");
    if let Some(token) = &hub.token {
        request = request.bearer_auth(token);
    }
    if offset > 0 {
        request = request.header(RANGE, format!("bytes={offset}-"));
    }
    request.send()
}

fn root_cause(error: &dyn StdError) -> String {
    error.source().map_or_else(|| one_line(error), root_cause)
}
