use crate::desk::*;
use crate::server::*;

#[track_caller]
fn one_error(done: Done, code: i32, text: &str) {
    let done = done.exits(code).prints("");
    let errors: Vec<&str> = done.err.lines().filter(|line| line.starts_with("error:")).collect();
    assert!(errors.len() == 1 && errors[0].contains(text) && !done.err.contains(KEY), "{}", done.err);
}

#[test]
fn wrong_usage_is_one_line_and_starts_nothing() {
    let desk = Desk::new([say("Done.")]);
    desk.put("broken.json", "{");
    desk.put("wrong.json", r#"{"type": 5}"#);
    desk.put("binary", [0, 1, 2]);
    for (args, text) in [
        (&["run", " "][..], "the prompt is empty"),
        (&["run", "-"], "the prompt is empty"),
        (&["run", "Go", "--workspace", "missing"], "name a folder that exists"),
        (&["run", "Go", "--allow-dir", "missing"], "name a folder that exists"),
        (&["run", "Go", "--model", "gpt-4o"], "write PROVIDER:NAME"),
        (&["run", "Go", "--model", "anthropic"], "set ANTHROPIC_API_KEY"),
        (&["run", "Go", "--fallback", "anthropic"], "set ANTHROPIC_API_KEY"),
        (&["run", "Go", "--model", "local:./missing"], "cannot open the model folder"),
        (&["run", "Go", "--tools", "bsh"], "choose from bash"),
        (&["run", "Go", "--attach", "missing"], "cannot read missing"),
        (&["run", "Go", "--attach", "binary"], "it is not text"),
        (&["run", "Go", "--system", "@missing"], "check the path"),
        (&["run", "Go", "--output-schema", "broken.json"], "not JSON"),
        (&["run", "Go", "--output-schema", "wrong.json"], "not a valid JSON Schema"),
        (&["run", "Go", "--max-steps", "0"], "1 or more"),
        (&["run", "Go", "--max-cost", "1"], "--price"),
        (&["run", "Go", "--mode", "yolo"], "plan"),
        (&["run", "Go", "--id", "../up"], "cannot be a run's id"),
        (&["run", "Go", "--context-window", "100"], "too large for the context window"),
        (&["resume"], "no run has worked in"),
        (&["show", "missing"], "loopwright list"),
        (&["approve", "missing"], "loopwright list"),
        (&["replay", "broken.json"], "line 1 is not an event"),
    ] {
        one_error(desk.run(args), 2, text);
    }
    one_error(desk.command(&["run", "Go"]).fed(&vec![b'x'; 65 << 20]), 2, "larger than 64 MB");
    assert!(desk.server.requests().is_empty());
    desk.run(&["list"]).prints("");

    desk.run(&["run", "--id", "taken", "Go"]).exits(0);
    one_error(desk.run(&["run", "--id", "taken", "Go"]), 2, "already a run named");
    one_error(desk.run(&["approve", "taken"]), 2, "not waiting");
}

#[cfg(unix)]
#[test]
fn a_server_that_refuses_or_is_not_there_is_a_failure_with_the_next_step() {
    let desk = Desk::new([error(401, &format!("Incorrect API key: {KEY}"))]);
    one_error(desk.run(&["run", "Go"]), 1, "OPENAI_API_KEY");
    assert!(desk.server.requests().len() == 1 && !desk.stores(KEY));
    one_error(Desk::new([error(404, "The model `scripted` does not exist")]).run(&["run", "Go"]), 1, "does not exist");

    // Bound, so that nobody else can have the port, but not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = format!("http://{}", closed.local_addr().unwrap());
    one_error(desk.command(&["run", "Go"]).env("OPENAI_BASE_URL", &address).done(), 1, "OPENAI_BASE_URL");
}

#[test]
#[cfg(unix)]
fn doctor_notices_that_bash_is_missing() {
    let desk = Desk::new([say("Unused.")]);
    let doctor = || desk.command(&["doctor", "--offline"]);
    assert!(!doctor().done().out.contains("bash is not"));
    assert!(doctor().env("PATH", desk.path("nowhere")).done().out.contains("bash is not on the PATH"));
}

#[test]
fn doctor_tells_what_works_and_what_does_not() {
    let desk = Desk::new([say("OK")]);
    let report = desk.run(&["doctor"]).exits(0).out;
    assert!(
        report.contains("openai-chat:scripted replied")
            && report.contains("OPENAI_API_KEY = (hidden)")
            && !report.contains(KEY)
    );
    assert!(desk.bare(&["doctor"]).done().exits(2).out.contains("--model local"));
    assert!(Desk::new([error(401, "bad key")]).run(&["doctor"]).exits(1).out.contains("bad key"));
    desk.put("../data/journal.db", "not a database, though long enough to be taken for the start of one".repeat(9));
    assert!(desk.run(&["doctor", "--offline"]).exits(1).out.contains("damaged"));
}

#[test]
fn every_command_has_help_and_a_mistyped_one_starts_no_chat() {
    let desk = Desk::running(&[]);
    for words in [&["--help"][..], &["run", "--help"], &["mcp", "serve", "-h"], &["eval", "--help"]] {
        assert!(desk.run(words).exits(0).out.contains("--model"), "{words:?}");
    }
    assert!(desk.run(&["man"]).exits(0).out.contains(".TH loopwright"));
    desk.run(&["lsit"]).exits(2).says("list");
}
