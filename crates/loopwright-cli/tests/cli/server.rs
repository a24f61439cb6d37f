//! A scripted server that speaks Chat Completions.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

#[derive(Debug, Clone)]
pub struct Request {
    /// The request line and the headers, in lower case.
    pub head: String,
    pub body: Value,
}

impl Request {
    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().map_or(&[], Vec::as_slice)
    }

    /// The content of the messages in this role.
    pub fn said_by(&self, role: &str) -> Vec<&str> {
        let messages = self.messages().iter().filter(|message| message["role"] == role);
        messages.map(|message| message["content"].as_str().unwrap_or_default()).collect()
    }

    pub fn tools(&self) -> Vec<&str> {
        self.body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|tool| tool["function"]["name"].as_str().unwrap())
            .collect()
    }
}

#[derive(Clone)]
pub enum Reply {
    Delta(Value),
    Json(u16, Value),
    Silence,
}

pub fn say(text: &str) -> Reply {
    Reply::Delta(json!({"content": text}))
}

pub fn calls(calls: &[(&str, Value)]) -> Reply {
    let call = |(index, (name, arguments)): (usize, &(&str, Value))| json!({"index": index, "id": "", "function": {"name": name, "arguments": arguments.to_string()}});
    Reply::Delta(json!({"tool_calls": calls.iter().enumerate().map(call).collect::<Vec<_>>()}))
}

pub fn call(name: &str, arguments: Value) -> Reply {
    calls(&[(name, arguments)])
}

pub fn bash(command: &str) -> Reply {
    call("bash", json!({"command": command}))
}

pub fn error(status: u16, message: &str) -> Reply {
    Reply::Json(status, json!({"error": {"message": message}}))
}

#[derive(Clone)]
pub struct Server {
    host: &'static str,
    pub port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// Gives these replies in turn, and the last one from then on. It lists no models.
    pub fn playing(replies: impl IntoIterator<Item = Reply>) -> Self {
        let mut replies: Vec<Reply> = replies.into_iter().collect();
        Self::answering(move |request| match replies.len() {
            _ if ["get /api/", "get /models", "get /v1/models"].iter().any(|path| request.head.starts_with(path)) => {
                error(404, "no such path")
            }
            1 => replies[0].clone(),
            _ => replies.remove(0),
        })
    }

    /// Makes the one call that the task's prompt holds as JSON, `[TOOL, ARGUMENTS]`, and answers with its result.
    pub fn obedient() -> Self {
        Self::answering(|request| match request.said_by("tool").pop() {
            Some(result) => say(&format!("{result}\n(end)")),
            None => {
                let (tool, arguments): (String, Value) = serde_json::from_str(request.said_by("user")[0]).unwrap();
                call(&tool, arguments)
            }
        })
    }

    pub fn answering(respond: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        Self::at("127.0.0.1", respond)
    }

    pub fn at(host: &'static str, respond: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind((host, 0)).unwrap();
        let server = Self { host, port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let (requests, respond) = (server.requests.clone(), Arc::new(Mutex::new(respond)));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (requests, respond) = (requests.clone(), respond.clone());
                std::thread::spawn(move || {
                    let request = read(&stream)?;
                    requests.lock().unwrap().push(request.clone());
                    let reply = respond.lock().unwrap()(&request);
                    write(stream, reply).ok()
                });
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}:{}", self.host, self.port)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn last(&self) -> Request {
        self.requests().pop().expect("a request")
    }

    /// The tool results that the model has been sent.
    pub fn results(&self) -> Vec<String> {
        self.last().said_by("tool").into_iter().map(str::to_owned).collect()
    }
}

fn read(stream: &TcpStream) -> Option<Request> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        reader.read_line(&mut head).ok().filter(|bytes| *bytes > 0)?;
    }
    let head = head.to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    Some(Request { head, body: serde_json::from_slice(&body).unwrap_or_default() })
}

fn write(mut stream: TcpStream, reply: Reply) -> std::io::Result<()> {
    let (status, kind, body) = match reply {
        Reply::Silence => return stream.read(&mut [0]).map(drop),
        Reply::Json(status, body) => (status, "application/json", body.to_string()),
        Reply::Delta(delta) => {
            let usage = json!({"prompt_tokens": 1000, "completion_tokens": 10});
            let chunk = json!({"id": "reply-1", "model": "scripted-v2", "choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}], "usage": usage});
            (200, "text/event-stream", format!("data: {chunk}\n\ndata: [DONE]\n\n"))
        }
    };
    let head =
        format!("HTTP/1.1 {status} X\r\ncontent-type: {kind}\r\ncontent-length: {}\r\nconnection: close", body.len());
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes())
}
