//! What the local HTTP servers share: a port on loopback, and a token.

use std::net::SocketAddr;

use loopwright_config::{Error, Result};
use tokio::net::TcpListener;

pub async fn listen(port: u16) -> Result<(TcpListener, SocketAddr)> {
    let listener = TcpListener::bind(("127.0.0.1", port)).await;
    let bound = listener.and_then(|listener| listener.local_addr().map(|address| (listener, address)));
    bound.map_err(|error| {
        Error::usage(format!("cannot listen on port {port}: {error}; choose another, or 0 for a free one"))
    })
}

pub fn new_token() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| Error::failed(format!("cannot make a token: {error}")))?;
    Ok(format!("{:032x}", u128::from_be_bytes(bytes)))
}
