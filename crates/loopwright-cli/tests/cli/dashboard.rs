use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use crate::desk::*;
use crate::server::*;

fn serve(desk: &Desk) -> Serving {
    Serving::start(&mut desk.bare(&["dashboard"]))
}

fn host_of(serving: &Serving) -> &str {
    serving.line.split('/').nth(2).unwrap()
}

#[track_caller]
fn get(serving: &Serving, path: &str) -> Value {
    let (host, token, mut reply) = (host_of(serving), serving.line.split('/').nth(3).unwrap(), String::new());
    let mut stream = TcpStream::connect(host).unwrap();
    write!(stream, "GET /{token}/{path} HTTP/1.0\r\nHost: {host}\r\n\r\n").unwrap();
    stream.read_to_string(&mut reply).unwrap();
    serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap_or_else(|_| panic!("{reply}"))
}

fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().map(|item| &item[field]).collect()
}

#[test]
fn only_its_own_address_gets_in() {
    let desk = Desk::running(&[]);
    let serving = serve(&desk);
    let (url, wrong) = (serving.line.as_str(), format!("{}0/runs?count=1", serving.line.trim_end_matches('/')));
    assert!(url.starts_with("http://127.0.0.1:"));
    let tries = [(url, &[][..]), (&wrong, &[]), (url, &["Host: example.com"]), (url, &["Origin: http://example.com"])];
    assert_eq!(tries.map(|(url, headers)| status_of(url, headers)), [200, 403, 403, 403]);
}

#[test]
fn a_script_gets_one_step_with_only_its_own_diffs() {
    let desk = Desk::running(&["echo one > a.txt", "echo two > b.txt"]);
    desk.run(&["run", "--id", "r", "Go"]).exits(0);
    let serving = serve(&desk);
    let second = get(&serving, "runs/r/steps/2");
    assert_eq!(second["diffs"], json!({"b.txt": [{"lines": ["+two"]}]}));
    assert!(second["step"].to_string().contains("echo two"));
    assert_eq!(["0", "9"].map(|step| status_of(&format!("{}runs/r/steps/{step}", serving.line), &[])), [400, 400]);
}

#[test]
fn its_token_is_kept_unless_another_program_has_taken_its_port() {
    let desk = Desk::running(&[]);
    let token = |serving: &Serving| serving.line.split('/').nth(3).unwrap().to_owned();
    let (first, second) = (serve(&desk), serve(&desk));
    let (kept, host) = (token(&first), host_of(&first).to_owned());
    assert_eq!(token(&second), kept);
    drop((first, second));
    let _squatter = TcpListener::bind(host);
    assert_ne!(token(&serve(&desk)), kept);
}

#[test]
fn each_request_is_shown_as_it_was_sent_in_every_format_with_no_key() {
    let replies = [call("delegate", json!({"task": "Add."})), say("Two."), say("Done."), error(400, "Refused.")];
    let desk = Desk::new(replies);
    desk.run(&["run", "--id", "r", "--effort", "high", "--extra-body", r#"{"seed":7}"#, "Go"]).exits(0);
    let others = [
        &["--model", "anthropic:claude-sonnet-5-6"][..],
        &["--model", "openai:gpt-6.2-sol", "--max-output-tokens", "999"],
        &["--model", "google:gemini-3.8-flash", "--temperature", "0.5"],
        &["--model", "openai-chat:scripted", "--profile", "small"],
    ];
    for options in others {
        let mut resume = desk.command(&["resume", "r", "Why?"]);
        resume.env("ANTHROPIC_BASE_URL", desk.server.url()).env("GOOGLE_GEMINI_BASE_URL", desk.server.url());
        resume.env("ANTHROPIC_API_KEY", KEY).env("GEMINI_API_KEY", KEY).args(options).done().exits(1);
    }

    let (serving, mut shown) = (serve(&desk), Vec::new());
    let child = get(&serving, "runs/r")["children"][0]["id"].as_str().unwrap().to_owned();
    for agent in ["r", &child] {
        for step in get(&serving, &format!("runs/r/steps?agent={agent}")).as_array().unwrap() {
            let places = each(&step["before"], "place").into_iter().chain([&step["reply"]["place"]]);
            for place in places.filter(|place| place.is_u64()) {
                let wire = get(&serving, &format!("runs/r/wire?agent={agent}&place={place}"));
                assert!(wire["url"].as_str().unwrap().starts_with(&desk.server.url()), "{}", wire["url"]);
                shown.push(wire["body"].as_str().unwrap().to_owned());
            }
        }
    }
    let posts = desk.server.requests().into_iter().filter(|request| request.head.starts_with("post"));
    let mut sent: Vec<String> = posts.map(|request| request.body.to_string()).collect();
    sent[1..].rotate_left(1);
    assert_eq!((shown.len(), shown), (7, sent));
}

#[test]
fn what_sub_agents_spend_counts_while_the_run_goes_on_and_after_a_crash() {
    let desk = Desk::new([call("delegate", json!({"task": "Add."})), say("Two."), Reply::Silence]);
    let mut run = desk.command(&["run", "--id", "r", "Go"]).spawn().unwrap();
    eventually("it asks again", || desk.server.requests().iter().filter(|it| it.head.starts_with("post")).count() == 3);
    let serving = serve(&desk);
    assert_eq!(get(&serving, "runs/r")["tokens"], 2020);
    assert_eq!(each(&get(&serving, "runs?count=9&search=running+GO"), "tokens"), [2020]);
    run.kill().and_then(|()| run.wait()).unwrap();
    assert_eq!(each(&get(&serving, "runs?count=9&search=unfinished"), "tokens"), [2020]);
    assert_eq!(desk.run(&["list", "--json"]).result()["tokens"], 2020);
}

#[test]
fn the_changes_follow_a_run_through_a_rewind_and_a_new_run_of_its_name() {
    let write = |content: &str| call("write_file", json!({"path": "a.txt", "content": content}));
    let desk = Desk::new([write("one\n"), write("one\ntwo\n"), say("Done."), write("other\n"), say("Done.")]);
    desk.run(&["run", "--id", "r", "Go"]).exits(0);
    let serving = serve(&desk);
    let lines = || get(&serving, "runs/r/diff?path=a.txt")[0]["lines"].clone();
    assert_eq!(lines(), json!(["+one", "+two"]));
    assert_eq!(get(&serving, "runs/r/history?path=a.txt")["authors"], json!([[0, 1]]));
    assert_eq!(each(&get(&serving, "runs/r/changes")["files"][0]["touches"], "step"), [1, 2]);

    desk.run(&["rewind", "r", "--to", "1"]).exits(0);
    assert_eq!(lines(), json!(["+one"]));
    desk.run(&["delete", "r"]).exits(0);
    std::fs::remove_file(desk.path("a.txt")).unwrap();
    desk.run(&["run", "--id", "r", "Again"]).exits(0);
    assert_eq!((lines(), each(&get(&serving, "runs/r/tasks"), "prompt")), (json!(["+other"]), vec![&json!("Again")]));
}

#[test]
#[cfg(target_os = "linux")]
fn runs_of_the_first_format_show_their_changes_and_who_made_them() {
    let desk = crate::format_1::desk([say("Unused.")]);
    let serving = serve(&desk);
    assert_eq!(each(&get(&serving, "runs/edits/changes")["files"], "kind"), ["added", "modified", "removed"]);
    assert_eq!(get(&serving, "runs/fork/diff?path=notes.txt")[0]["lines"], json!(["-one", "+two"]));
    assert_eq!(each(&get(&serving, "runs/team/changes")["files"][0]["touches"], "name"), ["writer"]);
}

#[test]
#[ignore = "needs Chromium, Playwright and pytest"]
fn the_page_does_its_work_in_a_browser() {
    let desk = Desk::running(&[]);
    let mut pytest = desk.program("python3");
    pytest.args(["-B", "-m", "pytest", "--quiet", "-p", "no:cacheprovider", &script("dashboard")]);
    pytest.env("LOOPWRIGHT_BIN", desk.bare(&[]).get_program()).done().exits(0);
}
