//! An HTTP server on raw TCP, so that a test decides every byte and every way to stop.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

#[derive(Clone, Default)]
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    /// Each is one HTTP chunk.
    pub chunks: Vec<Vec<u8>>,
    /// The silence between the headers and the first chunk.
    pub delay: Duration,
    pub end: End,
}

/// What follows the last chunk.
#[derive(Clone, Copy, Default, Debug, PartialEq)]
pub enum End {
    /// The end of the body.
    #[default]
    Clean,
    /// The connection closes.
    Cut,
    /// Silence.
    Stall,
    /// The last chunk again, for ever.
    Repeat,
    /// Nothing at all is sent, and the connection closes.
    Hangup,
}

impl Answer {
    pub fn ok<T: Into<Vec<u8>>>(chunks: impl IntoIterator<Item = T>) -> Self {
        Self { status: 200, chunks: chunks.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self { status, ..Self::ok([body.to_string()]) }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::json(status, json!({"error": {"message": message}}))
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn then(self, end: End) -> Self {
        Self { end, ..self }
    }
}

#[derive(Clone)]
pub struct Received {
    /// Which connection it came on, counted from 0.
    pub connection: usize,
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: String,
}

impl Received {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub struct Server {
    pub url: String,
    script: Arc<Script>,
    /// Dropping it stops the server.
    _task: JoinSet<()>,
}

struct Script {
    answers: Vec<Answer>,
    received: Mutex<Vec<Received>>,
}

impl Server {
    /// Gives the answers in order, and then the last one again.
    pub async fn start(answers: impl IntoIterator<Item = Answer>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let script = Arc::new(Script { answers: answers.into_iter().collect(), received: Mutex::default() });
        let (mut task, shared) = (JoinSet::new(), Arc::clone(&script));
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                connections.spawn(serve(socket, connections.len(), Arc::clone(&shared)));
            }
        });
        Self { url, script, _task: task }
    }

    pub fn received(&self) -> Vec<Received> {
        self.script.received.lock().unwrap().clone()
    }
}

async fn serve(socket: TcpStream, connection: usize, script: Arc<Script>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut socket = BufReader::new(socket);
    loop {
        let request = read_request(&mut socket, connection).await?;
        let answer = {
            let mut received = script.received.lock().unwrap();
            received.push(request);
            &script.answers[received.len().min(script.answers.len()) - 1]
        };
        if answer.end == End::Hangup {
            return Ok(());
        }
        let headers: String = answer.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        socket
            .write_all(
                format!("HTTP/1.1 {} X\r\ntransfer-encoding: chunked\r\n{headers}\r\n", answer.status).as_bytes(),
            )
            .await?;
        if !answer.delay.is_zero() {
            tokio::time::sleep(answer.delay).await;
        }
        let framed = |chunk: &Vec<u8>| [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat();
        socket
            .write_all(&answer.chunks.iter().filter(|chunk| !chunk.is_empty()).flat_map(framed).collect::<Vec<_>>())
            .await?;
        match answer.end {
            End::Clean => socket.write_all(b"0\r\n\r\n").await?,
            End::Cut | End::Hangup => return Ok(()),
            End::Stall => std::future::pending().await,
            End::Repeat => loop {
                socket.write_all(&framed(answer.chunks.last().unwrap())).await?;
            },
        }
    }
}

async fn read_request(socket: &mut BufReader<TcpStream>, connection: usize) -> io::Result<Received> {
    let mut lines = (&mut *socket).lines();
    let first = lines.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
    let mut headers = HashMap::new();
    while let Some((name, value)) = lines.next_line().await?.as_deref().and_then(|line| line.split_once(": ")) {
        headers.insert(name.to_owned(), value.to_owned());
    }
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    socket.read_exact(&mut body).await?;
    let path = first.split(' ').nth(1).unwrap().to_owned();
    Ok(Received { connection, path, headers, body: String::from_utf8(body).unwrap() })
}
