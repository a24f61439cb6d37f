//! Time and disk for each step of a long run over HTTP, beside the floor: sending the same bytes, and appending the
//! step's result to a file.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use loopwright::model::{Connection, Model, Provider};
use loopwright::{Journal, Tool};
use serde_json::{Value, json};

use crate::{time_to_answer, unlimited};

pub const RESULT_BYTES: usize = 2_000;

/// Asks for a call `steps` times and then answers. It reports each request's size, and looks at none of its content.
pub fn serve(steps: usize, sizes: Sender<usize>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let mut step = 0;
        for stream in listener.incoming().flatten() {
            let mut stream = BufReader::with_capacity(1 << 18, stream);
            loop {
                let head = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let lengths = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse::<usize>().ok());
                let Some(length) = lengths.last() else { break };
                std::io::copy(&mut stream.by_ref().take(length as u64), &mut std::io::sink()).unwrap();
                let _ = sizes.send(length);
                step += 1;
                let call =
                    json!({"index": 0, "function": {"name": "read", "arguments": json!({"page": step}).to_string()}});
                let delta = if step > steps { json!({"content": "Done."}) } else { json!({"tool_calls": [call]}) };
                let body = format!(
                    "data: {}\n\ndata: [DONE]\n\n",
                    json!({"choices": [{"delta": delta, "finish_reason": "stop"}]})
                );
                let head =
                    format!("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {}", body.len());
                stream.get_mut().write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
            }
        }
    });
    address
}

/// A model over HTTP that calls `read` so many times.
pub fn reader(steps: usize, sizes: Sender<usize>) -> impl Model {
    let connection = Connection { base_url: Some(format!("http://{}", serve(steps, sizes))), ..Connection::default() };
    Provider::find("openai-chat").unwrap().connect("scripted", connection).unwrap()
}

fn floor(sizes: &[usize]) -> Duration {
    let mut stream = TcpStream::connect(serve(sizes.len(), channel().0)).unwrap();
    stream.set_nodelay(true).unwrap();
    let (mut file, bytes) = (tempfile::tempfile().unwrap(), vec![b'x'; *sizes.iter().max().unwrap()]);
    let start = Instant::now();
    for size in sizes {
        stream.write_all(format!("POST / HTTP/1.1\r\ncontent-length: {size}\r\n\r\n").as_bytes()).unwrap();
        stream.write_all(&bytes[..*size]).unwrap();
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        file.write_all(&[b'x'; RESULT_BYTES]).unwrap();
    }
    start.elapsed()
}

pub async fn measure() {
    for steps in [1_000, 10_000] {
        let (data, (sender, sizes)) = (tempfile::tempdir().unwrap(), channel());
        let model = reader(steps, sender);
        let read = Tool::new("read", "Reads a page.", async |page: Value| {
            Ok(page.to_string() + &"-".repeat(RESULT_BYTES - 12))
        });
        let time =
            time_to_answer(unlimited(model).tool(read.read_only()).journal(Journal::open(data.path()).unwrap())).await;
        let disk: u64 = data.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum();
        let [time, floor] = [time, floor(&sizes.try_iter().collect::<Vec<_>>())].map(|time| time / steps as u32);
        println!(
            "steps: {steps} take {time:.2?} each, the floor {floor:.2?}; {} bytes of disk each",
            disk / steps as u64
        );
    }
}
