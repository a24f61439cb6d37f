//! How long the chat takes to echo a key while a command prints: `cargo bench -p loopwright-cli --bench chat`.

#[cfg(unix)]
#[allow(dead_code)]
#[path = "../tests/cli/desk.rs"]
mod desk;
#[cfg(unix)]
#[allow(dead_code)]
#[path = "../tests/cli/pty.rs"]
mod pty;
#[cfg(unix)]
#[allow(dead_code)]
#[path = "../tests/cli/server.rs"]
mod server;

#[cfg(unix)]
fn main() {
    let steady = "import sys, time
start, sent = time.monotonic(), 0
while True:
    sent += sys.stdout.write(f'{sent:>99}\\n' * 1000)
    sys.stdout.flush()
    time.sleep(max(0, start + sent / 1e7 - time.monotonic()))";
    measure("a silent command", "sleep 600");
    measure("10 MB a second", &format!("python3 -c \"{steady}\""));
    measure("as fast as it can", "yes 'a line of a build log, which goes on and on'");
}

/// It needs a pseudo-terminal.
#[cfg(not(unix))]
fn main() {}

#[cfg(unix)]
fn measure(name: &str, command: &str) {
    use std::io::{Read, Write};
    use std::time::{Duration, Instant};

    const KEYS: usize = 500;
    let desk = desk::Desk::running(&[command]);
    let mut chat = desk.command(&["chat", "Go"]);
    let (mut terminal, _slave) = pty::open_for(&mut chat, 40, 120);
    let mut chat = chat.spawn().unwrap();

    // A thread reads all the time, as a terminal does, and tells what the screen shows after each read.
    let ((sender, screens), mut output) = (std::sync::mpsc::channel(), terminal.try_clone().unwrap());
    std::thread::spawn(move || {
        let (mut parser, mut buffer) = (vt100::Parser::new(40, 120, 0), [0; 1 << 16]);
        while let Ok(count @ 1..) = output.read(&mut buffer) {
            let at = Instant::now();
            parser.process(&buffer[..count]);
            let _ = sender.send((at, parser.screen().contents()));
        }
    });
    let wait_for = |text: &str| loop {
        let (at, screen) = screens.recv_timeout(Duration::from_secs(30)).expect("the chat draws");
        if screen.contains(text) {
            break (at, screen);
        }
    };

    wait_for("Working");
    let (began, mut draft, mut times, mut screen) = (Instant::now(), String::new(), Vec::new(), String::new());
    for letter in ('a'..='z').cycle().take(KEYS) {
        std::thread::sleep(Duration::from_millis(fastrand::u64(10..30)));
        let keys = if draft.len() == 100 { draft.drain(..).map(|_| '\x7f').collect() } else { String::new() };
        terminal.write_all(keys.as_bytes()).unwrap();
        if !keys.is_empty() {
            wait_for("› \n");
        }
        draft.push(letter);
        let (pressed, shown) =
            (Instant::now(), terminal.write_all(&[letter as u8]).map(|()| wait_for(&format!("› {draft}\n"))));
        let (at, latest) = shown.unwrap();
        times.push(at.duration_since(pressed).as_secs_f64() * 1e3);
        screen = latest;
    }
    let printed = screen.lines().find(|line| line.contains("bash ")).and_then(|line| line.rsplit(" · ").next());
    let printed = printed.filter(|size| size.ends_with('B')).unwrap_or("0 B");
    times.sort_by(f64::total_cmp);
    let [median, p99, worst] = [KEYS / 2, KEYS * 99 / 100, KEYS - 1].map(|place| times[place]);
    println!(
        "chat: with {name} ({printed} in {:.1} s), a key echoes in {median:.2} ms; 99% within {p99:.2} ms, the worst in {worst:.2} ms",
        began.elapsed().as_secs_f64()
    );
    desk::signal(&chat, rustix::process::Signal::TERM);
    chat.wait().unwrap();
}
