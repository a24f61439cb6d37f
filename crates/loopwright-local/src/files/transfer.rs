//! One HTTP request to the hub, which can be cancelled even while the server is silent.
//!
//! A thread does the blocking reads and hands over what it gets, so the caller is free to give up.

use std::error::Error as StdError;
use std::io::Read;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::thread;
use std::time::Duration;

use reqwest::blocking::Client;
use reqwest::header::{ACCEPT_ENCODING, HeaderMap, RANGE};
use reqwest::redirect::Policy;
use reqwest::{Method, StatusCode};

use crate::error::{Result, one_line};
use crate::{Error, Hub};

/// Called while waiting. An error from it ends the wait.
pub(super) type Tick<'a> = dyn FnMut() -> Result<()> + 'a;

pub(super) struct Transfer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pieces: Receiver<Piece>,
}

enum Piece {
    Head(StatusCode, HeaderMap),
    Body(Vec<u8>),
    Failed(String),
}

impl Transfer {
    /// Asks for `path` from byte `offset` on, and waits for the reply's headers.
    pub fn start(hub: &Hub, method: Method, path: &str, offset: u64, tick: &mut Tick) -> Result<Self> {
        let (sender, pieces) = sync_channel(16);
        let url = format!("{}/{path}", hub.endpoint.trim_end_matches('/'));
        let settings = hub.clone();
        thread::spawn(move || {
            if let Err(error) = perform(&settings, method, &url, offset, &sender) {
                let _ = sender.send(Piece::Failed(root_cause(&*error)));
            }
        });
        let reason = match receive(&pieces, tick)? {
            Some(Piece::Head(status, headers)) => return Ok(Self { status, headers, pieces }),
            Some(Piece::Failed(reason)) => reason,
            _ => "no reply".to_owned(),
        };
        Err(Error::Network(format!(
            "cannot reach {} ({reason}); check the network and HF_ENDPOINT, or name a model's folder",
            hub.endpoint
        )))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// More of the body, or `None` when it has ended or broken off. The caller knows which by its size.
    pub fn next(&self, tick: &mut Tick) -> Result<Option<Vec<u8>>> {
        Ok(match receive(&self.pieces, tick)? {
            Some(Piece::Body(bytes)) => Some(bytes),
            _ => None,
        })
    }
}

fn receive(pieces: &Receiver<Piece>, tick: &mut Tick) -> Result<Option<Piece>> {
    loop {
        tick()?;
        match pieces.recv_timeout(Duration::from_millis(100)) {
            Err(RecvTimeoutError::Timeout) => {}
            piece => return Ok(piece.ok()),
        }
    }
}

fn perform(
    hub: &Hub,
    method: Method,
    url: &str,
    offset: u64,
    sender: &SyncSender<Piece>,
) -> Result<(), Box<dyn StdError>> {
    // A big file's commit and hash are in the hub's own redirect, not in the reply of the store behind it.
    let stay_on_hub = method == Method::HEAD;
    let redirects = Policy::custom(move |attempt| {
        let leaves = attempt.previous().iter().any(|url| url.origin() != attempt.url().origin());
        if (stay_on_hub && leaves) || attempt.previous().len() > 10 { attempt.stop() } else { attempt.follow() }
    });
    let client = Client::builder()
        .user_agent(concat!("loopwright/", env!("CARGO_PKG_VERSION")))
        .redirect(redirects)
        .timeout(hub.timeout)
        .build()?;
    let mut request = client.request(method, url).header(ACCEPT_ENCODING, "identity");
    if let Some(token) = &hub.token {
        request = request.bearer_auth(token);
    }
    if offset > 0 {
        request = request.header(RANGE, format!("bytes={offset}-"));
    }
    let mut response = request.send()?;
    sender.send(Piece::Head(response.status(), response.headers().clone()))?;
    let mut buffer = vec![0; 1 << 18];
    loop {
        match response.read(&mut buffer)? {
            0 => return Ok(()),
            count => sender.send(Piece::Body(buffer[..count].to_vec()))?,
        }
    }
}

fn root_cause(error: &dyn StdError) -> String {
    error.source().map_or_else(|| one_line(error), root_cause)
}
