//! A hub on loopback that serves one folder under the names of some repositories, and can misbehave.
//!
//! Like the real one, it redirects small files within itself, and weights to another server.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use serde_json::json;
use sha2::{Digest, Sha256};

pub const REPO: &str = "tiny/model";
pub const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// What goes wrong when weights are sent.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    /// Each reply breaks off after this many bytes.
    BreakOff(usize),
    IgnoreRange,
    Corrupt,
    Stall,
}

#[derive(Default)]
pub struct State {
    pub fault: Fault,
    /// Each request's head, in lower case.
    pub requests: Vec<String>,
    repos: Vec<String>,
    stalled: Vec<TcpStream>,
}

pub struct MockHub {
    pub endpoint: String,
    pub state: Arc<Mutex<State>>,
}

impl MockHub {
    pub fn start(folder: PathBuf, repos: &[&str]) -> Self {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [endpoint, store] = listeners.each_ref().map(|one| format!("http://{}", one.local_addr().unwrap()));
        let state = Arc::new(Mutex::new(State {
            repos: repos.iter().map(|repo| repo.to_string()).collect(),
            ..State::default()
        }));
        for listener in listeners {
            let (folder, store, state) = (folder.clone(), store.clone(), state.clone());
            thread::spawn(move || {
                for stream in listener.incoming().flatten() {
                    serve(stream, &folder, &store, &mut state.lock().unwrap());
                }
            });
        }
        Self { endpoint, state }
    }

    pub fn set(&self, fault: Fault) {
        self.state.lock().unwrap().fault = fault;
    }

    pub fn requests(&self, with: &str) -> Vec<String> {
        self.state.lock().unwrap().requests.iter().filter(|head| head.contains(with)).cloned().collect()
    }
}

fn serve(mut stream: TcpStream, folder: &Path, store: &str, state: &mut State) {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let request = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    let (head, request) = (request.clone(), request.to_lowercase());
    let Some((place, name)) = head.split(' ').nth(1).and_then(|path| path.rsplit_once('/')) else { return };
    state.requests.push(request.clone());
    let mut send = |head: String, body: &[u8]| {
        let _ = write!(stream, "HTTP/1.1 {head}\r\nconnection: close\r\n\r\n");
        let _ = stream.write_all(if request.starts_with("head") { &[] } else { body });
    };
    if state.repos.iter().any(|repo| place == format!("/api/models/{repo}/revision")) {
        let mut names: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        let files: Vec<_> = names.iter().map(|name| json!({"rfilename": name.to_str()})).collect();
        return send("200 OK".into(), json!({"sha": COMMIT, "siblings": files}).to_string().as_bytes());
    }
    let is_known = state.repos.iter().any(|repo| place.starts_with(&format!("/{repo}/resolve/")));
    if !is_known && !["/small", "/store"].contains(&place) {
        return send("401 Unauthorized".into(), &[]);
    }
    let Ok(mut body) = fs::read(folder.join(name)) else {
        return send("404 Not Found".into(), &[]);
    };
    let (hash, size) = (format!("{:x}", Sha256::digest(&body)), body.len());
    let commit = format!("x-repo-commit: {COMMIT}");
    match place {
        "/small" => send(format!("200 OK\r\n{commit}\r\netag: \"{hash:.40}\"\r\ncontent-length: {size}"), &body),
        "/store" if state.fault == Fault::Stall => state.stalled.push(stream),
        "/store" => {
            let range = request.lines().find_map(|line| line.strip_prefix("range: bytes=")?.strip_suffix('-'));
            let start = range.filter(|_| state.fault != Fault::IgnoreRange).map_or(0, |start| start.parse().unwrap());
            match state.fault {
                Fault::BreakOff(len) => body.truncate(start + len),
                Fault::Corrupt => body[size - 1] ^= 1,
                _ => {}
            }
            let status = if start > 0 { "206 Partial Content" } else { "200 OK" };
            send(format!("{status}\r\ncontent-length: {}", size - start), &body[start..]);
        }
        _ if name.ends_with(".safetensors") || name.ends_with(".gguf") => {
            let facts = format!("{commit}\r\nx-linked-etag: \"{hash}\"\r\nx-linked-size: {size}");
            send(format!("302 Found\r\n{facts}\r\nlocation: {store}/store/{name}"), &[]);
        }
        _ => send(format!("307 Temporary Redirect\r\nlocation: /small/{name}"), &[]),
    }
}
