//! Keys, the catalogue, and what the user adds to a request.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::desk::*;
use crate::server::*;

const SECRET: &str = "gsk-stored-4711-key";

#[test]
fn a_stored_key_is_used_kept_from_tools_and_forgotten() {
    let desk = Desk::new([call("read_file", json!({"path": "../data/keys/GROQ_API_KEY"})), say("Done.")]);
    let run =
        || desk.command(&["run", "Go", "--model=groq:m", "--mode=full"]).env("GROQ_BASE_URL", desk.server.url()).done();
    run().exits(2).says("needs an API key");
    desk.command(&["login", "groq"]).fed(b"two words").exits(2).says("nothing was stored");
    desk.command(&["login", "grok"]).fed(b"key").exits(2).says("name a provider");
    desk.command(&["login", "Groq"]).fed(format!("\u{feff}{SECRET}\r\n").as_bytes()).exits(0);
    assert_eq!(desk.beside("data/keys/GROQ_API_KEY").metadata().unwrap().permissions().mode() & 0o077, 0);

    run().exits(0);
    let last = desk.server.last();
    assert!(last.head.contains(&format!("bearer {SECRET}\r\n")) && !last.body.to_string().contains(SECRET));
    desk.run(&["logout", "groq"]).exits(0);
    run().exits(2);
    assert!(!desk.stores(SECRET));
}

#[test]
fn extras_reach_the_main_provider_alone_and_no_secret_one_is_stored() {
    let (desk, other) = (Desk::new([error(401, "expired")]), Server::playing([say("Done.")]));
    let mut command = desk.command(&["run", "Go", "--fallback=groq:m", "--temperature=0.5", "--header=X-Team: blue"]);
    command.args([
        "--header",
        &format!("X-Gateway-Key:{SECRET}"),
        "--extra-body",
        r#"{"seed": 7, "stream_options": null}"#,
    ]);
    command.env("GROQ_BASE_URL", other.url()).env("GROQ_API_KEY", "other").done().exits(0);
    let (main, fallback) = (desk.server.last(), other.last());
    assert!(main.head.contains("x-team: blue") && main.head.contains(SECRET) && !fallback.head.contains("x-"));
    assert_eq!(
        (&main.body["seed"], main.body.get("stream_options"), fallback.body.get("seed")),
        (&json!(7), None, None)
    );
    assert_eq!([&main.body["temperature"], &fallback.body["temperature"]], [0.5, 0.5]);
    assert!(!desk.stores(SECRET));
    for wrong in
        ["--header=blue", "--header=a b:c", "--temperature=hot", "--extra-body=[1]", r#"--extra-body={"messages":[]}"#]
    {
        desk.run(&["run", "Go", wrong]).exits(2);
    }
}

#[test]
fn the_catalogue_is_listed_by_words() {
    let desk = Desk::new([say("Unused.")]);
    let listed = desk.run(&["models", "Anthropic:", "sonnet-5-6", "--json"]).exits(0).lines();
    assert_eq!((&listed[0]["window"], &listed[0]["price"]["output"]), (&json!(1_000_000), &json!(10.0)));
    desk.run(&["models", "no-such-thing"]).exits(2).says("no known model");
}
