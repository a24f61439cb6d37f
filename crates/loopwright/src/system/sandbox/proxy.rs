//! The way out of the sandbox: an HTTP proxy for granted hosts.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use hyper_util::client::proxy::matcher::Matcher;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::task::JoinSet;

use super::Confinement;
use super::notes::Cause;
use crate::base::net::is_public;
use crate::system::hosts::Hosts;

const LONGEST_HEAD: u64 = 64 << 10;
const MOST_CONNECTIONS: usize = 256;

/// The tasks that serve one command's listeners. Dropping this closes them and their connections.
pub(super) type Servers = JoinSet<io::Result<()>>;

pub(super) type Variables = Vec<(String, String)>;

/// Serves the command's proxy on `listener`, and gives the variables that lead programs to it.
pub(super) fn start(
    listener: std::net::TcpListener,
    command: &Arc<Confinement>,
    servers: &mut Servers,
) -> io::Result<Variables> {
    let (local, command) = (listener.local_addr()?, command.clone());
    let _ = command.proxy_port.set(local.port());
    servers.spawn(listen(listener, move |stream| proxy(stream, command.clone())));
    let address = format!("http://{local}");
    let proxies =
        [("http_proxy", address.as_str()), ("https_proxy", &address), ("no_proxy", "localhost,127.0.0.1,::1")];
    let both_cases = proxies
        .into_iter()
        .flat_map(|(name, value)| [name.to_owned(), name.to_uppercase()].map(|name| (name, value.to_owned())));
    Ok(both_cases.chain([("NODE_USE_ENV_PROXY".to_owned(), "1".to_owned())]).collect())
}

/// Serves each connection to `listener` with `serve`.
pub(super) async fn listen<F>(listener: std::net::TcpListener, serve: impl Fn(TcpStream) -> F) -> io::Result<()>
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    listener.set_nonblocking(true)?;
    let (listener, mut connections) = (TcpListener::from_std(listener)?, JoinSet::new());
    loop {
        tokio::select! {
            accepted = listener.accept(), if connections.len() < MOST_CONNECTIONS => drop(connections.spawn(serve(accepted?.0))),
            Some(_) = connections.join_next() => {}
        }
    }
}

/// Serves one `CONNECT`, or one plain request with a whole URL.
async fn proxy(inside: TcpStream, command: Arc<Confinement>) -> io::Result<()> {
    let mut inside = BufReader::new(inside);
    let head = read_head(&mut inside).await?;
    let Some((host, port, forwarded)) = target(&head) else {
        return inside.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").await;
    };
    let mut outside = match connect(&host, port, &command.hosts).await {
        Ok(Some(outside)) => outside,
        Ok(None) => {
            let authority = if [80, 443].contains(&port) { host } else { format!("{host}:{port}") };
            command.note(Cause::Host, authority);
            return inside.write_all(b"HTTP/1.1 403 Blocked by the sandbox\r\ncontent-length: 0\r\n\r\n").await;
        }
        Err(_) => return inside.write_all(b"HTTP/1.1 502 Host not reached\r\ncontent-length: 0\r\n\r\n").await,
    };
    match forwarded {
        Some(head) => outside.write_all(head.as_bytes()).await?,
        None => inside.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?,
    }
    copy_bidirectional(&mut inside, &mut outside).await.map(drop)
}

async fn read_head(stream: &mut BufReader<TcpStream>) -> io::Result<String> {
    let (mut head, mut limited) = (String::new(), stream.take(LONGEST_HEAD));
    while !head.ends_with("\r\n\r\n") && limited.read_line(&mut head).await? > 0 {}
    Ok(head)
}

/// The host and port that a request is for and, unless it opens a tunnel, the head to send there.
fn target(head: &str) -> Option<(String, u16, Option<String>)> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(head.as_bytes()).ok().filter(httparse::Status::is_complete)?;
    let (method, is_tunnel) = (request.method?, request.method == Some("CONNECT"));
    let url = url::Url::parse(&format!("{}{}", if is_tunnel { "http://" } else { "" }, request.path?)).ok()?;

    // Closed after one request, because the next one on this connection could be for another host.
    let mut forwarded = format!("{method} {} HTTP/1.1\r\nconnection: close\r\n", &url[url::Position::BeforePath..]);
    for header in request.headers.iter().filter(|header| !header.name.to_lowercase().ends_with("connection")) {
        forwarded += &format!("{}: {}\r\n", header.name, String::from_utf8_lossy(header.value));
    }
    Some((url.host_str()?.to_owned(), url.port_or_known_default()?, (!is_tunnel).then(|| forwarded + "\r\n")))
}

/// `None` if the host is not granted. That is decided before its name is looked up, which could itself carry data out.
async fn connect(host: &str, port: u16, hosts: &Hosts) -> io::Result<Option<BufReader<TcpStream>>> {
    if !hosts.cover(host, port) {
        return Ok(None);
    }
    let authority = format!("{host}:{port}");
    let addresses: Vec<SocketAddr> = lookup_host(&authority).await.into_iter().flatten().collect();
    if !hosts.name(host, port) && !addresses.iter().all(|address| is_public(address.ip())) {
        return Ok(None);
    }
    let url =
        format!("{}://{authority}", if port == 80 { "http" } else { "https" }).parse().map_err(io::Error::other)?;
    let is_local = addresses.iter().any(|address| address.ip().is_loopback());
    let Some(upstream) = Matcher::from_env().intercept(&url).filter(|_| !is_local) else {
        return Ok(Some(BufReader::new(TcpStream::connect(&addresses[..]).await?)));
    };
    let (proxy_host, proxy_port) = (upstream.uri().host().unwrap_or_default(), upstream.uri().port_u16().unwrap_or(80));
    let mut tunnel = BufReader::new(TcpStream::connect(format!("{proxy_host}:{proxy_port}")).await?);
    let password = upstream
        .basic_auth()
        .and_then(|value| value.to_str().ok())
        .map(|value| format!("proxy-authorization: {value}\r\n"));
    tunnel
        .write_all(
            format!("CONNECT {authority} HTTP/1.1\r\nhost: {authority}\r\n{}\r\n", password.unwrap_or_default())
                .as_bytes(),
        )
        .await?;
    match read_head(&mut tunnel).await?.split(' ').nth(1) {
        Some("200") => Ok(Some(tunnel)),
        _ => Err(io::Error::other("the user's proxy refused")),
    }
}
